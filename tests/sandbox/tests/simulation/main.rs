//! Holds the sandbox itself to what it promises.

mod control_plane;
mod pods;
mod stand_in;
mod traces;

use serde_json::{Value, json};

const LLAMA: &str = "nvcr.io/nim/meta/llama-3.1-8b-instruct";

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "apps.nvidia.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A merge patch.
fn edited(mut value: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else { return patch };
    if !value.is_object() {
        value = json!({});
    }
    for (name, change) in fields {
        let old = value.as_object_mut().unwrap().remove(&name);
        if !change.is_null() {
            value[name] = edited(old.unwrap_or_default(), change);
        }
    }
    value
}

fn service_spec(changes: Value) -> Value {
    let spec = json!({
        "authSecret": "ngc-api-secret", "replicas": 1,
        "image": {"repository": LLAMA, "tag": "1.12.0", "pullSecrets": ["ngc-secret"]},
        "expose": {"service": {"port": 8000, "type": "ClusterIP"}},
        "resources": {"limits": {"nvidia.com/gpu": 1}}, "storage": {"pvc": {"name": "models"}},
    });
    edited(spec, changes)
}

fn service(name: &str, changes: Value) -> Value {
    resource("NIMService", name, service_spec(changes))
}

fn cached_service(name: &str, cache: &str, changes: Value) -> Value {
    service(name, edited(json!({"storage": {"pvc": null, "nimCache": {"name": cache}}}), changes))
}

fn cache(name: &str, changes: Value) -> Value {
    let puller = format!("{LLAMA}:1.12.0");
    let ngc = json!({"authSecret": "ngc-api-secret", "modelPuller": puller, "pullSecret": "ngc-secret"});
    let claim = json!({"create": true, "size": "50Gi", "volumeAccessMode": "ReadWriteMany"});
    resource("NIMCache", name, edited(json!({"source": {"ngc": ngc}, "storage": {"pvc": claim}}), changes))
}

fn pipeline(enabled: bool, changes: Value) -> Value {
    let member = json!({"name": "embed", "enabled": enabled, "spec": service_spec(changes)});
    resource("NIMPipeline", "rag", json!({"services": [member]}))
}

fn autoscaled() -> Value {
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}});
    let hpa = json!({"minReplicas": 1, "maxReplicas": 2, "metrics": [{"type": "Resource", "resource": cpu}]});
    json!({"replicas": null, "scale": {"enabled": true, "hpa": hpa}})
}

fn is_ready(resource: &Value) -> bool {
    resource["status"]["state"] == "Ready"
}
