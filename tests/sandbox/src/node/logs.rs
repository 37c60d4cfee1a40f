//! The kubelet's HTTPS port, from which the API server fetches pod logs.

use std::collections::HashMap;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use http::StatusCode;
use serde_json::Value;

use super::model;
use super::script::{Fate, Script};
use crate::client::{Client, Json, Task};

pub async fn serve(client: &Client, folder: &std::path::Path) -> Result<(u16, Task)> {
    let route = "/containerLogs/{namespace}/{pod}/{container}";
    let router = axum::Router::new().route(route, axum::routing::get(log)).with_state(client.clone());
    crate::https::serve(folder, router).await
}

async fn log(
    State(client): State<Client>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(query): Query<HashMap<String, String>>,
) -> Result<String, StatusCode> {
    let pod = client.mirrored("Pod", &namespace, &pod).ok_or(StatusCode::NOT_FOUND)?;
    let container = pod["spec"]["containers"].items().iter().find(|found| found["name"] == *container);
    let lines = lines(&pod, container.ok_or(StatusCode::NOT_FOUND)?);
    let tail = query.get("tailLines").and_then(|count| count.parse().ok()).unwrap_or(usize::MAX);
    Ok(lines[lines.len().saturating_sub(tail)..].join("\n") + "\n")
}

fn lines(pod: &Value, container: &Value) -> Vec<String> {
    if model::prints_manifest(pod) {
        return vec![model::manifest().to_string()];
    }
    let last = match Script::of(container).fate {
        Fate::Crashes => "RuntimeError: CUDA out of memory while loading the model",
        Fate::Works => "INFO done",
        _ => "INFO still loading",
    };
    vec![format!("INFO starting {}", container["image"].text()), "INFO loading the model".into(), last.into()]
}
