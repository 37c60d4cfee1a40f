//! Small manifests, as YAML.

use serde_json::{Value, json};

/// A NIMService with one GPU on the claim `models`, and `spec` merged into its own.
pub fn service(name: &str, spec: Value) -> String {
    let mut own = json!({
        "image": {"repository": "nvcr.io/nim/meta/llama", "tag": "1.0.0", "pullSecrets": ["ngc-secret"]},
        "authSecret": "ngc-api-secret",
        "storage": {"pvc": {"name": "models"}},
        "resources": {"limits": {"nvidia.com/gpu": 1}},
        "expose": {"service": {"port": 8000}},
        "replicas": 1,
    });
    json_patch::merge(&mut own, &spec);
    object("apps.nvidia.com/v1alpha1", "NIMService", name, json!({"spec": own}))
}

pub fn config_map(name: &str, data: Value) -> String {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> String {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &rest);
    nimsync::manifest::yaml::write(&object)
}
