//! Whether a model really serves. The operator's status lags and hides most faults, so it never decides alone.

mod cache;
mod edits;
mod model;
mod serving;
mod stop;

use serde_json::Value;

pub use stop::{Stop, stop_progress};

use super::{BUILD, CACHE, GROUP, Model, Operator, PIPELINE, Workload, is_nemo, models};
use crate::health::{self, Scene, State, Verdict};
use crate::manifest::{Id, Json, Kind};

const INGRESS: Kind = Kind::fixed("networking.k8s.io", "Ingress");
const CHECK_OPERATOR: &str = "check that the NIM Operator is running, and read its log";

/// One model as `status` shows it.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelState {
    pub id: Id,
    pub ready: u64,
    pub wanted: u64,
    /// Where it answers inside the cluster, or outside if it is exposed. None while no replica is ready.
    pub endpoint: Option<String>,
    pub verdict: Verdict,
}

/// The kinds that the verdict and the repairs of an object read, beside NVIDIA's own, claims, autoscalers and nodes.
pub fn related(object: &Value) -> Vec<Kind> {
    let kind = Kind::of(object);
    if kind.group != GROUP {
        return health::related(&kind);
    }
    let mut kinds = vec![Kind::POD, Kind::EVENT];
    kinds.extend((kind == CACHE || kind == BUILD).then_some(Kind::JOB));
    for model in models(object).iter().filter(|model| model.enabled) {
        let expose = &model.spec["expose"];
        kinds.push(model.workload_id().kind);
        kinds.extend(model.cache().map(|_| Kind::JOB));
        kinds.extend((model.workload() != Workload::KServe).then_some(Kind::SERVICE));
        kinds.extend((expose["ingress"]["enabled"] == true).then_some(INGRESS));
    }
    kinds.sort();
    kinds.dedup();
    kinds
}

/// The verdict on any live object.
pub fn verdict(object: &Value, scene: &Scene, operator: Option<Operator>) -> Verdict {
    let kind = Kind::of(object);
    if kind.group != GROUP || object.is_terminating() {
        health::verdict(object, scene)
    } else if kind == CACHE {
        cache::verdict(object, scene)
    } else if kind == BUILD {
        cache::build(object, scene)
    } else if kind == PIPELINE {
        pipeline(object, scene, operator)
    } else {
        match &models(object)[..] {
            [model] => model::verdict(model, scene, operator),
            _ => health::verdict(object, scene),
        }
    }
}

/// The verdict on a manifest that is stopped by being taken away, once its resource is gone.
pub fn verdict_when_removed(object: &Value, scene: &Scene) -> Verdict {
    let verdict = Verdict::worst(models(object).iter().map(|model| model::draining(model, scene)));
    verdict
        .filter(|verdict| verdict.state.is_open())
        .unwrap_or_else(|| Verdict::stopped("removed while it is stopped"))
}

/// The models of a live object, each with its own verdict.
pub fn model_states(object: &Value, scene: &Scene, operator: Option<Operator>) -> Vec<ModelState> {
    let state = |model: &Model| {
        let workload = model.live_workload(scene.live).unwrap_or(&Value::Null);
        let ready = match model.workload() {
            Workload::KServe => serving::ready_pods(&model::pods(model, scene)),
            _ => workload["status"]["readyReplicas"].as_u64().unwrap_or(0),
        };
        let scaled =
            workload["spec"]["replicas"].as_u64().filter(|_| model.is_autoscaled() && !model.is_stopped());
        let wanted = model.replicas().max(scaled.unwrap_or(0));
        let endpoint = (ready > 0).then(|| endpoint(model, scene));
        ModelState {
            id: model.id.clone(),
            ready,
            wanted,
            endpoint,
            verdict: model::verdict(model, scene, operator),
        }
    };
    models(object).iter().map(state).collect()
}

fn endpoint(model: &Model, scene: &Scene) -> String {
    let reported = &model.resource(scene.live).unwrap_or(&Value::Null)["status"]["model"];
    let port = model.spec["expose"]["service"]["port"].as_u64().unwrap_or(8000);
    match (reported["externalEndpoint"].text(), model.workload()) {
        ("", Workload::KServe) => health::quote(&reported["clusterEndpoint"]),
        ("", _) => format!("{}.{}.svc:{port}", model.id.name, model.id.namespace),
        _ => health::quote(&reported["externalEndpoint"]),
    }
}

fn pipeline(pipeline: &Value, scene: &Scene, operator: Option<Operator>) -> Verdict {
    let members = models(pipeline);
    let of =
        |it: &Model| model::verdict(it, scene, operator).because(format_args!("member {}: ", it.id.name));
    let verdicts: Vec<_> = members.iter().map(of).collect();
    let count = |state| verdicts.iter().filter(|verdict| verdict.state == state).count();
    let (ready, stopped) = (count(State::Ready), count(State::Stopped));
    match Verdict::worst(verdicts) {
        Some(worst) if worst.state.is_open() => worst,
        _ if ready == 0 => Verdict::stopped("no member runs"),
        _ if stopped == 0 => Verdict::ready(format!("{ready} of {ready} members ready")),
        _ => Verdict::ready(format!("{ready} of {} members ready, {stopped} stopped", members.len())),
    }
}

/// Whether a pod belongs to a model that is stopped or being deleted, and so is about to free its GPUs.
fn is_leaving(pod: &Value, scene: &Scene) -> bool {
    let Some(name) = pod.label("app.kubernetes.io/name").or(pod.label("app")) else { return false };
    let deployment = scene.live.get(&Kind::DEPLOYMENT.id(pod.namespace(), name));
    let nemo = deployment.into_iter().flat_map(Json::owners).map(Kind::of).find(is_nemo);
    let Some(resource) = scene.live.get(&nemo.unwrap_or(super::SERVICE).id(pod.namespace(), name)) else {
        return false;
    };
    let pipelines = resource.owners().iter().filter(|owner| Kind::of(owner) == PIPELINE);
    let mut pipelines =
        pipelines.filter_map(|it| scene.live.get(&PIPELINE.id(pod.namespace(), it["name"].text())));
    let stops = |it: &Model| it.id.name == name && it.is_stopped() && it.workload() != Workload::KServe;
    resource.is_terminating() || models(pipelines.next().unwrap_or(resource)).iter().any(stops)
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod traces;
