//! A small cluster for the tests of adapting, repairing and judging.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{CACHE, Operator, SERVICE, Version};
use crate::health::Scene;
use crate::manifest::{Json, Kind, Live};

pub fn operator(version: &str) -> Option<Operator> {
    Some(version.parse::<Version>().unwrap().into())
}

pub fn merged(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "n", "uid": format!("{kind}-{name}")});
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    object("apps.nvidia.com/v1alpha1", kind, name, json!({"spec": spec, "status": {"state": "Ready"}}))
}

pub fn service(spec: Value) -> Value {
    resource("NIMService", "llama", merged(json!({"image": {"repository": "llama", "tag": "1"}}), spec))
}

pub fn pipeline(spec: Value) -> Value {
    let member = json!({"name": "llama", "enabled": true, "spec": service(spec)["spec"]});
    resource("NIMPipeline", "rag", json!({"services": [member]}))
}

pub fn owned(object: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid()});
    merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

/// What the operator makes of [`service`], fully rolled out.
pub fn deployment(replicas: u64) -> Value {
    let rest = json!({
        "metadata": {"annotations": {"nvidia.com/last-applied-hash": "first"}},
        "spec": {"replicas": replicas, "template": {"spec": {"containers": [{"image": "llama:1"}]}}},
        "status": {"replicas": replicas, "updatedReplicas": replicas, "availableReplicas": replicas},
    });
    owned(object("apps/v1", "Deployment", "llama", rest), &service(json!({})))
}

pub fn live(objects: &[&Value]) -> Live {
    let mut live: Live = objects.iter().copied().cloned().collect();
    for kind in [Kind::DEPLOYMENT, Kind::POD, Kind::JOB, SERVICE, CACHE] {
        live.mark_listed(&kind, "");
    }
    live
}

/// So many seconds after the apply.
pub fn scene(live: &Live, seconds: i64) -> Scene<'_> {
    let applied_at = Timestamp::UNIX_EPOCH;
    Scene {
        live,
        now: applied_at + SignedDuration::from_secs(seconds),
        applied_at,
        unsettled_at: applied_at,
        previous: None,
    }
}
