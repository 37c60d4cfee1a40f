//! What a NIM container shows of itself: its profiles, its store of weights and `/v1/models`.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::client::{Change, Client, Json, Task};

pub const PROFILES: [&str; 5] = ["tp1", "tp2", "tp4", "tp8", "tp1-buildable"];

/// A profile's tags follow from its name: `tp2` needs two GPUs, and a `buildable` one suits a NIMBuild.
pub fn profile_tags(name: &str) -> Value {
    let tp = name.split('-').find_map(|word| word.strip_prefix("tp")).unwrap_or("1");
    let tags = json!({"feat_lora": "false", "llm_engine": "vllm", "pp": "1", "precision": "bf16", "tp": tp});
    match name.contains("buildable") {
        true => tags.with(&json!({"llm_engine": "tensorrt_llm", "trtllm_buildable": "true"})),
        false => tags,
    }
}

pub fn manifest() -> Value {
    let profiles = PROFILES.map(|name| json!({"id": name, "tags": profile_tags(name)}));
    json!({"schema_version": "2.0", "profiles": profiles})
}

pub fn prints_manifest(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "NIMCache" || pod.name().ends_with("-local-manifest-pod")
}

/// What identifies the volume in which the pod keeps weights, if it keeps any.
pub fn store(client: &Client, pod: &Value) -> Option<String> {
    let holds_weights =
        |volume: &&Value| ["nim-cache-volume", "model-store"].contains(&volume["name"].text());
    let claim =
        &pod["spec"]["volumes"].items().iter().find(holds_weights)?["persistentVolumeClaim"]["claimName"];
    let claim = client.mirrored("PersistentVolumeClaim", pod.namespace(), claim.text());
    Some(claim.map_or(pod.uid().into(), |claim| claim["spec"]["volumeName"].text().into()))
}

/// Answers `/v1/models` at the cluster IP, which is on loopback, of each model's Service.
pub async fn serve(client: &Client) -> Result<Task> {
    let (client, mut services) = (client.clone(), client.follow("Service").await?);
    let mut task = Task::new();
    task.spawn(async move {
        let mut servers = HashMap::<(Ipv4Addr, u16), Task>::new();
        while let Some(Change { object: service, deleted }) = services.next().await {
            let Some(address) = address(&service) else { continue };
            if deleted {
                servers.remove(&address);
            } else if let Ok(listener) = TcpListener::bind(address).await {
                let client = client.clone();
                let models = axum::routing::get(async move || models(&client, &service));
                let router = axum::Router::new().route("/v1/models", models);
                servers
                    .entry(address)
                    .or_default()
                    .spawn(async { drop(axum::serve(listener, router).await) });
            }
        }
    });
    Ok(task)
}

fn address(service: &Arc<Value>) -> Option<(Ipv4Addr, u16)> {
    let ip = service["spec"]["clusterIP"].text().parse().ok().filter(Ipv4Addr::is_loopback)?;
    let port = service["spec"]["ports"][0]["port"].count().try_into().ok()?;
    let owner = service["metadata"]["ownerReferences"][0]["kind"].text();
    ["NIMService", "InferenceService"].contains(&owner).then_some((ip, port))
}

fn models(client: &Client, service: &Value) -> Result<axum::Json<Value>, StatusCode> {
    let serves = |pod: &Arc<Value>| {
        service["spec"]["selector"].entries().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
            && pod.condition("Ready")["status"] == "True"
            && !pod.is_terminating()
    };
    if !client.mirrored_in("Pod", service.namespace()).iter().any(serves) {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    Ok(axum::Json(json!({"object": "list", "data": [{"id": service.name(), "object": "model"}]})))
}
