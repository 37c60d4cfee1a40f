//! A stand-in for KServe in its Standard mode: an InferenceService becomes the Deployment `NAME-predictor`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::{Client, Controller, Json, Next, Task, condition};

pub const API_VERSION: &str = "serving.kserve.io/v1beta1";
const GENERATION: &str = "sandbox.nimsync.dev/generation";
const PORT: u16 = 8000;

pub async fn start(client: &Client) -> Result<Task> {
    for object in installation() {
        client.ensure(object).await?;
    }
    let services = Controller::of_spec(client, "InferenceService").owns(&["Deployment", "Service"]);
    services.start(client.managed_by("kserve"), reconcile).await
}

/// What the NIM operator looks for to learn KServe's mode.
fn installation() -> [Value; 3] {
    let name = "kserve-controller-manager";
    let labels = json!({"control-plane": name, "app.kubernetes.io/name": name});
    let pod = json!({"containers": [{"name": "manager", "image": "kserve/kserve-controller"}]});
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kserve"}}),
        json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "inferenceservice-config", "namespace": "kserve"},
            "data": {"deploy": json!({"defaultDeploymentMode": "RawDeployment"}).to_string()},
        }),
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": name, "namespace": "kserve", "labels": labels},
            "spec": {
                "replicas": 0, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }),
    ]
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
    let front =
        json!({"spec": {"selector": live["spec"]["selector"]["matchLabels"], "ports": [{"port": PORT}]}});
    client.ensure(service.child("v1", "Service", live.name(), front)).await?;
    let front = client.mirrored("Service", service.namespace(), live.name());
    let url = front.map(|front| format!("http://{}:{PORT}", front["spec"]["clusterIP"].text()));

    let generation = &service["metadata"]["generation"];
    let mut status = service["status"]
        .with(&json!({"observedGeneration": generation, "url": url, "address": {"url": url}}));
    for kind in ["PredictorReady", "Ready"] {
        let message = (!ready).then_some("Deployment does not have minimum availability.");
        condition(&mut status, kind, ready, if ready { "" } else { "MinimumReplicasUnavailable" }, message);
    }
    client.set_status(&service, status).await?;
    Ok(None)
}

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
