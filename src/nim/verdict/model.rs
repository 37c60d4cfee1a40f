//! The way from a spec to a workload: the pipeline, the cache and the operator must each do their part.

use serde_json::Value;

use super::{CHECK_OPERATOR, cache, edits, serving};
use crate::health::{self, Pods, Scene, State, Verdict, quote};
use crate::manifest::{Id, Json, Kind};
use crate::nim::rendering::{GATE, lag};
use crate::nim::repair::has_weights;
use crate::nim::shape::is_passed_on;
use crate::nim::{Model, Operator, Workload};

pub fn verdict(model: &Model, scene: &Scene, operator: Option<Operator>) -> Verdict {
    let resource = model.resource(scene.live);
    if !model.enabled {
        return match resource {
            Some(_) => scene.awaiting("the operator to delete its NIMService", CHECK_OPERATOR),
            None if scene.live.get(&model.id).is_some() => Verdict::stopped("disabled"),
            None => draining(model, scene),
        };
    }
    let Some(resource) = resource else { return unborn(model, scene) };
    if resource.is_terminating() {
        return health::terminating(resource);
    }
    if model.is_member() && !is_passed_on(model, resource) {
        return match operator.is_some_and(Operator::loses_member_edits) {
            true => Verdict::failing("the operator lost the edit, and its NIMService runs the old spec")
                .next("patch the NIMService, or let nimsync do so"),
            false => scene.awaiting("the operator to update its NIMService", CHECK_OPERATOR),
        };
    }
    let kind = model.workload_id().kind;
    let workload = model.live_workload(scene.live);
    if workload.is_none() && !scene.live.sees(&kind, &model.id.namespace) {
        let unseen = Verdict::failing(format!("nimsync cannot see its {}, and so cannot tell", kind.name));
        let step = format!("check that {kind} is installed, and allow nimsync to list and watch it");
        return complaint(resource).unwrap_or(unseen.next(step));
    }
    if model.is_stopped() {
        return stopping(model, resource, scene, operator);
    }
    if let Some(obstacle) = weights(model, scene).or_else(|| complaint(resource)) {
        return obstacle;
    }
    unwritten(model, resource, scene, operator)
        .unwrap_or_else(|| serving::verdict(model, resource, workload.unwrap_or(&Value::Null), scene))
}

/// The wait for the operator to write this spec into the workload, unless that is over.
pub fn unwritten(
    model: &Model,
    resource: &Value,
    scene: &Scene,
    operator: Option<Operator>,
) -> Option<Verdict> {
    let kind = model.workload_id().kind.name;
    let what = match model.live_workload(scene.live) {
        None => format!("the operator to create its {kind}"),
        Some(workload) => {
            let field = lag(model, workload, scene.live, operator)?;
            if let Some(edit) = edits::of_workload(model, workload, field) {
                return Some(edit);
            }
            format!("the operator to write the new {field} into its {kind}")
        }
    };
    let warning =
        || health::warning(resource, scene).map(|it| Verdict::failing(format!("the operator says: {it}")));
    Some(complaint(resource).or_else(warning).unwrap_or_else(|| scene.awaiting(what, CHECK_OPERATOR)))
}

/// All of a model's pods, whichever kind of workload made them.
pub fn pods<'a>(model: &Model, scene: &Scene<'a>) -> Vec<&'a Value> {
    let Id { namespace, name, .. } = &model.id;
    let lws = model.id_of(Workload::MultiNode).name;
    Pods::named_after(namespace, name, scene, |pod| {
        let is_deployments = pod.label("app") == Some(name) && pod.label("job-name").is_none();
        is_deployments
            || [pod.label("app"), pod.label("leaderworkerset.sigs.k8s.io/name")].contains(&Some(&lws))
                && model.workload() == Workload::MultiNode
            || pod.label("serving.kserve.io/inferenceservice") == Some(name)
    })
}

/// The verdict on the model's cache, unless that is ready.
pub fn weights(model: &Model, scene: &Scene) -> Option<Verdict> {
    cache::obstacle(&model.cache()?, scene)
}

fn unborn(member: &Model, scene: &Scene) -> Verdict {
    match scene.live.get(&member.id).filter(|namesake| !namesake.is_terminating()) {
        Some(_) => Verdict::failing(format!("{} exists and is not this pipeline's", member.id))
            .next("rename the member, or remove that NIMService"),
        None => scene.awaiting("the operator to create its NIMService", CHECK_OPERATOR),
    }
}

/// The operator's own report of a failure. One from before the apply lingers for a moment.
fn complaint(resource: &Value) -> Option<Verdict> {
    let message = quote(&resource.condition("Failed")["message"]);
    let steps = [
        ("configMap.name: Required", "name a certConfigMap, or let nimsync adapt the proxy"),
        (
            "unrecognized type",
            "a selector, label or name reads as a number or a boolean: see `nimsync check`",
        ),
        ("neither external PVC", "give it a source under spec.storage"),
        ("no matches for kind", "install what serves that kind"),
    ];
    let step = steps.iter().find(|(sign, _)| message.contains(sign)).map_or("correct the spec", |it| it.1);
    (resource["status"]["state"] == "Failed")
        .then(|| Verdict::failing(format!("the operator says: {message}")).next(step))
}

/// At zero the operator's status means nothing: it can be Ready, or frozen on an old failure.
fn stopping(model: &Model, resource: &Value, scene: &Scene, operator: Option<Operator>) -> Verdict {
    let workload = model.live_workload(scene.live);
    let blocked = weights(model, scene).filter(|_| !has_weights(model, scene.live));
    match (unwritten(model, resource, scene, operator), &blocked) {
        (Some(wait), None) => return wait,
        // The operator will write the workload with a replica, and someone must be there to take it back.
        (Some(_), Some(cache)) if model.is_held() && cache.state == State::Progressing => {
            return cache.clone();
        }
        _ => {}
    }
    let Some(workload) = workload.filter(|_| model.workload() != Workload::KServe) else {
        return draining(model, scene);
    };
    let kind = workload["kind"].text();
    if workload["spec"]["replicas"] != 0 {
        let step = format!("scale the {kind} to zero, or let nimsync do so");
        return match blocked {
            Some(cache) => {
                Verdict::failing(format!("is not stopped, since the operator {}", cache.reason)).next(step)
            }
            None => scene.awaiting(format_args!("its {kind} to be scaled to zero"), &step),
        };
    }
    let is_stale = model.workload() == Workload::Deployment && !health::is_observed(workload);
    match draining(model, scene) {
        Verdict { state: State::Stopped, .. } if is_stale || workload["status"]["replicas"].count() > 0 => {
            scene.awaiting(format_args!("its {kind} to scale down"), "check its controller")
        }
        verdict => verdict,
    }
}

pub fn draining(model: &Model, scene: &Scene) -> Verdict {
    if !scene.live.sees(&Kind::POD, &model.id.namespace) {
        return Verdict::failing("nimsync cannot see whether its pods are gone")
            .next("allow it to list and watch pods");
    }
    let mut all = pods(model, scene);
    if model.workload() == Workload::KServe && model.enabled {
        let is_gated = model.spec["nodeSelector"][GATE].is_string();
        all.retain(|pod| !health::is_finished(pod) && (!is_gated || pod["spec"]["nodeName"].is_string()));
        let staying = all.iter().filter(|pod| !pod.is_terminating()).count();
        let step = "annotate it with `nimsync.dev/stop: remove`";
        match (staying, model.is_held()) {
            (0, _) => {}
            (_, true) => {
                return Verdict::failing(format!("is not stopped: KServe keeps {staying} of its pods"))
                    .next(step);
            }
            (_, false) => return scene.awaiting(format_args!("KServe to end {staying} of its pods"), step),
        }
    }
    Pods::new(all, &Value::Null, scene).draining()
}
