//! A stand-in for KServe in its Standard mode: an InferenceService becomes the Deployment `NAME-predictor`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::{Client, Controller, Json, Next, Task, condition};

pub const API_VERSION: &str = "serving.kserve.io/v1beta1";

pub async fn start(client: &Client) -> Result<Task> {
    let services = Controller::of_spec(client, "InferenceService").owns(&["Deployment"]);
    services.start(client.managed_by("kserve"), reconcile).await
}

async fn reconcile(client: Client, service: Arc<Value>) -> Next {
    if service.is_terminating() {
        return Ok(None);
    }
    let wanted = deployment(&service);
    let mark = &wanted["metadata"]["annotations"][GENERATION];
    let live = match client.mirrored("Deployment", service.namespace(), wanted.name()) {
        Some(live) if live["metadata"]["annotations"][GENERATION] == *mark => (*live).clone(),
        Some(_) => client.replace(wanted).await?,
        None => client.create(wanted).await?,
    };
    let ready = live["status"]["availableReplicas"].count() >= live["spec"]["replicas"].count();
    let mut status =
        service["status"].with(&json!({"observedGeneration": service["metadata"]["generation"]}));
    for kind in ["PredictorReady", "Ready"] {
        let message = (!ready).then_some("Deployment does not have minimum availability.");
        condition(&mut status, kind, ready, if ready { "" } else { "MinimumReplicasUnavailable" }, message);
    }
    client.set_status(&service, status).await?;
    Ok(None)
}

const GENERATION: &str = "sandbox.nimsync.dev/generation";

fn deployment(service: &Value) -> Value {
    let (predictor, metadata) = (&service["spec"]["predictor"], &service["metadata"]);
    let name = format!("{}-predictor", service.name());
    let selector = json!({"app": format!("isvc.{name}")});
    let own = json!({"component": "predictor", "serving.kserve.io/inferenceservice": service.name()});
    let labels = metadata["labels"].with(&predictor["labels"]).with(&own).with(&selector);
    // KServe's own autoscaler keeps a pod even where zero are asked for.
    let floor = i64::from(metadata["annotations"]["serving.kserve.io/autoscalerClass"] != "none");
    let body = json!({
        "metadata": {"labels": labels, "annotations": {GENERATION: metadata["generation"].to_string()}},
        "spec": {
            "replicas": predictor["minReplicas"].or(1).count().max(floor),
            "strategy": predictor["deploymentStrategy"],
            "selector": {"matchLabels": selector},
            // The server drops those of the predictor's fields that a pod lacks.
            "template": {"metadata": {"labels": labels, "annotations": predictor["annotations"]}, "spec": predictor},
        },
    });
    service.child("apps/v1", "Deployment", &name, body)
}
