//! Each user's requests, from the API server's audit log.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::Json;
use crate::credentials::OWN_USER;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, such as `nimservices`. Empty for discovery and other paths.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    pub user_agent: String,
    pub uri: String,
    /// The HTTP status, once the server has logged its answer.
    pub code: Option<u16>,
}

impl Request {
    /// Whether it asks for a change, and not as a dry run.
    pub fn is_write(&self) -> bool {
        !self.dry_run && !["get", "list", "watch"].contains(&self.verb.as_str())
    }
}

pub(crate) fn policy() -> Value {
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [
        {"level": "None", "users": [OWN_USER, "system:apiserver"]},
        {"level": "Metadata"},
    ]})
}

/// In order of arrival. The server logs a request before it handles it, so none that was answered is missing.
pub(crate) fn requests(log: &Path, user: &str) -> Result<Vec<Request>> {
    let mark = format!("\"username\":{}", json!(user));
    let (mut requests, mut places) = (Vec::new(), HashMap::new());
    for line in fs::read_to_string(log)?.lines().filter(|line| line.contains(&mark)) {
        // The last line may be half written.
        let Ok(event) = serde_json::from_str::<Value>(line) else { continue };
        // A later stage knows more: the answer, and the name of what was created.
        match *places.entry(event["auditID"].text().to_owned()).or_insert(requests.len()) {
            place if place < requests.len() => requests[place] = request(&event),
            _ => requests.push(request(&event)),
        }
    }
    Ok(requests)
}

fn request(event: &Value) -> Request {
    let target = &event["objectRef"];
    Request {
        verb: event["verb"].text().into(),
        resource: target["resource"].text().into(),
        subresource: target["subresource"].text().into(),
        namespace: target["namespace"].text().into(),
        name: target["name"].text().into(),
        dry_run: event["requestURI"].text().contains("dryRun=All"),
        user_agent: event["userAgent"].text().into(),
        uri: event["requestURI"].text().into(),
        code: event["responseStatus"]["code"].as_u64().and_then(|code| code.try_into().ok()),
    }
}
