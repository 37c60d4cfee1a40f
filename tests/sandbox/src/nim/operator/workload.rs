//! What runs a service's pods: a Deployment, a LeaderWorkerSet or an InferenceService.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Operator;
use super::pod::Weights;
use crate::client::Json;
use crate::nim::{kserve, leader_worker_set};

/// Whether the workload is ready, and the operator's words for it.
pub type Readiness = (bool, String);

pub fn kind(service: &Value) -> &'static str {
    match &service["spec"] {
        spec if spec["inferencePlatform"] == "kserve" => "InferenceService",
        spec if spec["multiNode"].is_object() => "LeaderWorkerSet",
        _ => "Deployment",
    }
}

impl Operator {
    /// Writes the workload if need be, and gives it as it is now.
    pub(super) async fn sync_workload(&self, service: &Value, weights: &Weights) -> Result<Value> {
        let pod = self.pod_spec(service, weights)?;
        let (workload, force) = match kind(service) {
            "InferenceService" => (self.inference_service(service, pod), false),
            "LeaderWorkerSet" => (self.leader_worker_set(service, pod)?, false),
            _ => self.deployment(service, pod),
        };
        self.sync(service, workload.clone(), force).await?;
        let live = self.client.mirrored(kind(service), service.namespace(), workload.name());
        Ok(live.map_or(workload, |live| (*live).clone()))
    }

    /// Also says whether to undo scaling by hand.
    fn deployment(&self, service: &Value, pod: Value) -> (Value, bool) {
        let (name, spec) = (service.name(), &service["spec"]);
        let live = self.client.mirrored("Deployment", service.namespace(), name);
        let current = live.map(|live| live["spec"]["replicas"].clone());
        let autoscaled = spec["scale"]["enabled"] == true;
        let replicas = match (autoscaled, self.since(3, 0, 2)) {
            (true, true) => current.clone().unwrap_or_else(|| spec["scale"]["hpa"]["minReplicas"].clone()),
            (true, false) => Value::Null,
            (false, _) => spec["replicas"].clone(),
        };
        let enforced = self.since(3, 1, 2) && service["kind"] == "NIMService" && replicas.is_number();
        let force = enforced && current.is_some_and(|current| current != replicas);
        let body = json!({"spec": {
            "replicas": replicas, "strategy": strategy(), "selector": {"matchLabels": {"app": name}},
            "template": self.template(service, json!({"app": name}), pod),
        }});
        (service.child("apps/v1", "Deployment", name, body), force)
    }

    fn leader_worker_set(&self, service: &Value, pod: Value) -> Result<Value> {
        let (name, spec) = (format!("{}-lws", service.name()), &service["spec"]);
        ensure!(
            spec["replicas"].is_number() || !self.since(3, 0, 2),
            "error converting unstructured object to LeaderWorkerSet: unrecognized type: int32"
        );
        let template = |role: &str| {
            let mut template =
                self.template(service, json!({"app": name, "nim-llm-role": role}), pod.clone());
            let container = &mut template["spec"]["containers"][0];
            container["name"] = format!("nim-{role}").into();
            leave_out(container, &["command", "args", "imagePullPolicy"]);
            template
        };
        let templates = json!({
            "size": spec["multiNode"]["parallelism"]["pipeline"].or(1),
            "leaderTemplate": template("leader"), "workerTemplate": template("worker"),
        });
        let body = json!({"spec": {"replicas": spec["replicas"], "leaderWorkerTemplate": templates}});
        Ok(service.child(leader_worker_set::API_VERSION, "LeaderWorkerSet", &name, body))
    }

    fn inference_service(&self, service: &Value, mut pod: Value) -> Value {
        let spec = &service["spec"];
        let bound = |field| {
            if spec["scale"]["enabled"] == true { &spec["scale"]["hpa"][field] } else { &spec["replicas"] }
        };
        pod["containers"][0]["name"] = "kserve-container".into();
        leave_out(&mut pod["containers"][0], &["command", "args"]);
        let predictor = pod.with(&json!({
            "minReplicas": bound("minReplicas"), "maxReplicas": bound("maxReplicas"), "deploymentStrategy": strategy(),
            "labels": {"app": service.name()}, "annotations": self.annotations(service),
        }));
        service.child(
            kserve::API_VERSION,
            "InferenceService",
            service.name(),
            json!({"spec": {"predictor": predictor}}),
        )
    }

    fn template(&self, service: &Value, own_labels: Value, pod: Value) -> Value {
        let metadata = match self.since(1, 0, 1) {
            true => {
                json!({"labels": own_labels.with(&self.labels(service)), "annotations": self.annotations(service)})
            }
            false => json!({"labels": own_labels}),
        };
        json!({"metadata": metadata, "spec": pod})
    }

    pub(super) fn readiness(&self, service: &Value, workload: &Value) -> Readiness {
        let named = format!("{} {:?}", kind(service).to_lowercase(), workload.name());
        let exact = self.since(3, 0, 2) && service["kind"] == "NIMService";
        let holds = |condition| workload.condition(condition)["status"] == "True";
        match kind(service) {
            "InferenceService" => {
                (holds("PredictorReady"), workload.condition("PredictorReady")["message"].text().into())
            }
            _ if exact && workload["spec"]["replicas"] == 0 => (false, format!("{named} is scaled down")),
            "LeaderWorkerSet" if holds("Available") => (true, format!("{named} is ready")),
            "LeaderWorkerSet" => (false, format!("{named} is not ready")),
            _ => rollout(workload, &named, !exact),
        }
    }
}

/// The operator's templates differ in what they pass on to the main container.
fn leave_out(container: &mut Value, fields: &[&str]) {
    fields.iter().for_each(|field| container[field] = Value::Null);
}

fn strategy() -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "25%", "maxSurge": 0}})
}

/// Like `kubectl rollout status`, but blind to `observedGeneration`: just after an edit it judges the old rollout.
fn rollout(deployment: &Value, named: &str, minds_old_pods: bool) -> Readiness {
    let wanted = deployment["spec"]["replicas"].count();
    let [all, updated, available] =
        ["replicas", "updatedReplicas", "availableReplicas"].map(|field| deployment["status"][field].count());
    let waiting = |what: String| (false, format!("Waiting for {named} rollout to finish: {what}...\n"));
    if deployment.condition("Progressing")["reason"] == "ProgressDeadlineExceeded" {
        (false, format!("{named} exceeded its progress deadline"))
    } else if updated < wanted {
        waiting(format!("{updated} out of {wanted} new replicas have been updated"))
    } else if minds_old_pods && all > updated {
        waiting(format!("{} old replicas are pending termination", all - updated))
    } else if available < updated {
        waiting(format!("{available} of {updated} updated replicas are available"))
    } else {
        (true, format!("{named} successfully rolled out\n"))
    }
}
