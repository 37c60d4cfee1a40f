//! What the simulated parts share: requests on plain JSON, mirrors kept by watch, and a controller loop.

mod controller;
mod json;
mod mirror;

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use kube::api::ApiResource;
use serde_json::{Value, json};

pub use controller::{Controller, Next, Task};
pub use json::{Json, condition, digest, now};
pub use mirror::Change;

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    manager: &'static str,
    /// By lowercase kind and by plural.
    resources: Arc<Mutex<HashMap<String, ApiResource>>>,
    mirrors: Arc<mirror::Mirrors>,
    /// Where controllers note the errors that they retry.
    log: Arc<File>,
}

impl Client {
    pub fn new(kube: kube::Client, log: File) -> Self {
        Self { kube, manager: "sandbox", resources: Arc::default(), mirrors: Arc::default(), log: log.into() }
    }

    /// The same connection and mirrors, writing under another field manager.
    pub fn managed_by(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
    }

    pub async fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let path = self.path(kind, namespace).await?;
        unless(404, self.read(&format!("{path}/{name}")).await.and_then(parse))
    }

    pub async fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        let list = parse(self.read(&self.path(kind, namespace).await?).await?)?;
        Ok(list["items"].items().to_vec())
    }

    pub async fn read(&self, path: &str) -> Result<String> {
        self.send(http::Request::get(path).body(Vec::new())?).await
    }

    pub async fn create(&self, object: Value) -> Result<Value> {
        let path = self.path(object["kind"].text(), object.namespace()).await?;
        self.write(Method::POST, &path, "application/json", object.without_nulls()).await
    }

    /// Creates the object unless it exists.
    pub async fn ensure(&self, object: Value) -> Result<()> {
        if self.mirrored(object["kind"].text(), object.namespace(), object.name()).is_none() {
            unless(409, self.create(object).await)?;
        }
        Ok(())
    }

    pub async fn replace(&self, object: Value) -> Result<Value> {
        let path = self.path_of(&object).await?;
        self.write(Method::PUT, &path, "application/json", object.without_nulls()).await
    }

    pub async fn merge(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> Result<Value> {
        let path = format!("{}/{name}", self.path(kind, namespace).await?);
        self.write(Method::PATCH, &path, "application/merge-patch+json", patch).await
    }

    /// Writes the whole status, if it differs.
    pub async fn set_status(&self, object: &Value, status: Value) -> Result<()> {
        let status = status.without_nulls();
        if object["status"].clone().without_nulls() != status {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": object["metadata"]["uid"]},
                {"op": "add", "path": "/status", "value": status},
            ]);
            let path = format!("{}/status", self.path_of(object).await?);
            self.write(Method::PATCH, &path, "application/json-patch+json", patch).await?;
        }
        Ok(())
    }

    pub async fn delete(&self, object: &Value, grace_seconds: Option<u32>) -> Result<()> {
        let options = json!({
            "preconditions": {"uid": object["metadata"]["uid"]},
            "gracePeriodSeconds": grace_seconds,
            "propagationPolicy": "Background",
        });
        let request =
            http::Request::delete(self.path_of(object).await?).body(serde_json::to_vec(&options)?)?;
        unless(404, self.send(request).await).map(drop)
    }

    /// Records a warning Event, once for each object and text.
    pub async fn warn(&self, object: &Value, reason: &str, message: &str) -> Result<()> {
        let uid = &object["metadata"]["uid"];
        let (name, namespace) = (object.name(), object.namespace());
        self.ensure(json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{name}.{}", digest(&json!([uid, reason, message]))), "namespace": namespace},
            "involvedObject": {
                "apiVersion": object["apiVersion"], "kind": object["kind"],
                "name": name, "namespace": namespace, "uid": uid,
            },
            "type": "Warning", "reason": reason, "message": message, "source": {"component": self.manager},
            "count": 1, "firstTimestamp": now(), "lastTimestamp": now(),
        }))
        .await
    }

    pub async fn write(&self, method: Method, path: &str, content_type: &str, body: Value) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{path}?fieldManager={}&fieldValidation=Ignore", self.manager))
            .header("content-type", content_type);
        let object = parse(self.send(request.body(serde_json::to_vec(&body)?)?).await?)?;
        self.mirrors.wrote(&object);
        Ok(object)
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<String> {
        match tokio::time::timeout(DEADLINE, self.kube.request_text(request)).await? {
            Err(kube::Error::Api(status)) => {
                Err(Refusal { code: status.code, message: status.message }.into())
            }
            result => Ok(result?),
        }
    }

    async fn path_of(&self, object: &Value) -> Result<String> {
        Ok(format!("{}/{}", self.path(object["kind"].text(), object.namespace()).await?, object.name()))
    }

    async fn path(&self, kind: &str, namespace: &str) -> Result<String> {
        let ApiResource { group, api_version, plural, .. } = self.resource(kind).await?;
        let root = if group.is_empty() { "api" } else { "apis" };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        Ok(format!("/{root}/{api_version}{scope}/{plural}"))
    }

    pub async fn resource(&self, kind: &str) -> Result<ApiResource> {
        let known = || self.resources.lock().unwrap().get(&kind.to_lowercase()).cloned();
        if let Some(resource) = known() {
            return Ok(resource);
        }
        let discovery = kube::Discovery::new(self.kube.clone()).run_aggregated();
        let discovery = tokio::time::timeout(DEADLINE, discovery).await??;
        // The core group comes first, and so keeps the name Event.
        for (resource, _) in discovery.groups_alphabetical().iter().flat_map(|g| g.resources_by_stability()) {
            for name in [resource.kind.to_lowercase(), resource.plural.clone()] {
                self.resources.lock().unwrap().entry(name).or_insert_with(|| resource.clone());
            }
        }
        let message = format!("the cluster has no kind {kind}");
        known().ok_or_else(|| Refusal { code: 404, message }.into())
    }
}

/// An error that the API server sent.
#[derive(Debug)]
struct Refusal {
    code: u16,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// The HTTP status, if the error came from the API server.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.code)
}

/// Turns one HTTP status into `None`.
pub fn unless<T>(code: u16, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if status_code(&error) == Some(code) => Ok(None),
        result => result.map(Some),
    }
}

fn parse(text: String) -> Result<Value> {
    serde_json::from_str(&text).context("the API server sent no JSON")
}
