//! A model that should run, once its workload has the right template.

use jiff::SignedDuration;
use serde_json::Value;

use super::{CHECK_OPERATOR, INGRESS, edits, is_leaving, model};
use crate::health::{self, Pods, Scene, State, Verdict};
use crate::manifest::{Json, Kind};
use crate::nim::rendering::pod_spec;
use crate::nim::repair::is_scaled_right;
use crate::nim::spec::same;
use crate::nim::{Model, Workload, is_nemo};

/// Ample for a controller that is running to react.
const MOMENT: SignedDuration = SignedDuration::from_secs(3);

pub fn verdict(model: &Model, resource: &Value, workload: &Value, scene: &Scene) -> Verdict {
    let kind = workload["kind"].text();
    if model.workload() != Workload::KServe && !is_scaled_right(model, workload, scene.live) {
        let step = format!("scale the {kind} to {}, or let nimsync do so", model.replicas().max(1));
        return match workload["spec"]["replicas"] == 0 && scene.since_apply() > MOMENT {
            true => Verdict::failing(format!("its {kind} stays at zero, and the operator leaves it there"))
                .next(step),
            false => scene.awaiting(format_args!("its {kind} to be scaled to {}", model.replicas()), &step),
        };
    }
    let is_leaving = &|pod: &Value| is_leaving(pod, scene);
    let pods = Pods { is_leaving, ..Pods::new(model::pods(model, scene), pod_spec(model, workload), scene) };
    let verdict = match model.workload() {
        Workload::Deployment => health::rollout(workload, pods),
        Workload::MultiNode | Workload::KServe => foreign(model, workload, pods),
    };
    match verdict.state {
        State::Ready => {
            let doubt = edits::of_service(model, workload, scene)
                .or_else(|| unconfirmed(resource, workload, scene))
                .or_else(|| unexposed(model, scene));
            doubt.or_else(|| just_edited(model, scene)).unwrap_or(verdict)
        }
        _ => verdict,
    }
}

pub fn ready_pods(pods: &[&Value]) -> u64 {
    pods.iter().filter(|pod| !pod.is_terminating() && health::is_ready(pod)).count() as u64
}

/// A LeaderWorkerSet or an InferenceService. Their status may not say which generation it is about.
fn foreign(model: &Model, workload: &Value, mut pods: Pods) -> Verdict {
    let (status, scene) = (&workload["status"], pods.scene);
    let image = &pods.spec["containers"][0]["image"];
    let has_image = |pod: &Value| pod["spec"]["containers"].items().iter().any(|it| it["image"] == *image);
    // Knative pins the image to its digest, and ends idle pods.
    let is_knative = ["Serverless", "Knative"].contains(&status["deploymentMode"].text());
    let before = pods.all.len();
    pods.all.retain(|pod| is_knative || has_image(pod) || pod.is_terminating() || health::is_finished(pod));

    let (ready, wanted, condition) = match model.workload() {
        Workload::KServe => (ready_pods(&pods.all), model.replicas(), workload.condition("PredictorReady")),
        _ => {
            let ready = status["readyReplicas"].count().min(status["updatedReplicas"].count());
            (
                ready.unsigned_abs(),
                workload["spec"]["replicas"].as_u64().unwrap_or(1),
                workload.condition("Available"),
            )
        }
    };
    let writes =
        workload["metadata"]["managedFields"].items().iter().filter(|it| it["subresource"].is_null());
    let is_observed = match status["observedGeneration"].is_null() {
        true => writes.into_iter().all(|write| scene.since(&write["time"]) > MOMENT),
        false => model.workload() == Workload::KServe || health::is_observed(workload),
    };
    let tally = format!("{ready} of {wanted} ready");
    let is_complete =
        pods.all.len() == before && (ready >= wanted || is_knative) && condition["status"] == "True";
    match pods.trouble() {
        Some(trouble) if trouble.state == State::Failed => trouble,
        Some(wait) => wait.because(format_args!("{tally}: ")),
        None if is_complete && is_observed => Verdict::ready(tally),
        None if before > 0 || is_complete => Verdict::progressing(tally),
        None => match health::warning(workload, scene) {
            Some(warning) => Verdict::failing(format!("has no pods: {warning}")),
            None => {
                scene.awaiting("its first pod", &format!("check the controller of {}", Kind::of(workload)))
            }
        },
    }
}

/// The operator calls a model ready only once it has answered a query.
fn unconfirmed(resource: &Value, workload: &Value, scene: &Scene) -> Option<Verdict> {
    if resource["status"]["state"] == "Ready" {
        return None;
    }
    let conditions = workload["status"]["conditions"].items().iter();
    let changes =
        conditions.flat_map(|it| [&it["lastUpdateTime"], &it["lastTransitionTime"]]).filter_map(Json::time);
    let applied_at = changes.fold(scene.applied_at, Ord::max);
    let scene = Scene { applied_at, ..*scene };
    let step = "check that the operator is running and can reach /v1/models at the model's Service";
    Some(scene.awaiting("the operator to confirm that its ready pods answer", step))
}

/// Which of a NeMo service's own settings reach its pods is not known, so any edit may be about to replace them.
fn just_edited(model: &Model, scene: &Scene) -> Option<Verdict> {
    let is_edited = scene.previous.is_some_and(|old| !same(&old["spec"], model.spec));
    (is_nemo(&model.id.kind) && is_edited && scene.since_apply() < MOMENT)
        .then(|| Verdict::progressing("waits for the operator to act on the edit"))
}

/// Edits that replace no pod show in the operator's other objects.
fn unexposed(model: &Model, scene: &Scene) -> Option<Verdict> {
    let (expose, hpa) = (&model.spec["expose"], &model.spec["scale"]["hpa"]);
    let lags = |kind: Kind, is_right: &dyn Fn(&Value) -> bool| {
        let id = kind.id(&model.id.namespace, &model.id.name);
        scene.live.get(&id).map_or(scene.live.lacks(&id), |it| !is_right(&it["spec"])).then_some(kind)
    };
    let is_scaled =
        |spec: &Value| spec["maxReplicas"] == hpa["maxReplicas"] && spec["minReplicas"] == model.replicas();
    let service = &expose["service"]["type"];
    let lagging = [
        (!["", "ClusterIP"].contains(&service.text()))
            .then(|| lags(Kind::SERVICE, &|spec| spec["type"] == *service)),
        model.is_autoscaled().then(|| lags(Kind::HPA, &is_scaled)),
        (expose["ingress"]["enabled"] == true).then(|| lags(INGRESS, &|_| true)),
    ];
    let kind =
        lagging.into_iter().flatten().flatten().next().filter(|_| model.workload() != Workload::KServe)?;
    Some(scene.awaiting(format_args!("the operator to write its {}", kind.name), CHECK_OPERATOR))
}
