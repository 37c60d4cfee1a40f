//! Small manifests of more kinds, as YAML.

use serde_json::{Value, json};

use super::manifests::{config_map, object, service};

pub fn parse(manifest: &str) -> Value {
    nimsync::manifest::yaml::read("", manifest.as_bytes()).unwrap().remove(0).json
}

/// The manifest with a merge patch applied.
pub fn patched(manifest: &str, patch: Value) -> String {
    let mut json = parse(manifest);
    json_patch::merge(&mut json, &patch);
    nimsync::manifest::yaml::write(&json)
}

pub fn annotated(manifest: &str, key: &str, value: &str) -> String {
    patched(manifest, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn inside(namespace: &str, manifest: &str) -> String {
    patched(manifest, json!({"metadata": {"namespace": namespace}}))
}

/// A ConfigMap whose content does not matter.
pub fn note(name: &str) -> String {
    config_map(name, json!({"a": "1"}))
}

/// So many of them, as one text.
pub fn notes(count: usize) -> String {
    (0..count).map(|index| note(&format!("note-{index}"))).collect::<Vec<_>>().join("---\n")
}

pub fn namespace(name: &str) -> String {
    object("v1", "Namespace", name, json!({}))
}

pub fn secret(name: &str, values: Value) -> String {
    object("v1", "Secret", name, json!({"stringData": values}))
}

pub fn claim(name: &str) -> String {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// The words of the image's tag decide what the sandbox makes of the pods.
pub fn deployment(name: &str, tag: &str) -> String {
    let pod = json!({"containers": [{"name": "main", "image": format!("example.com/app:{tag}")}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

pub fn job(name: &str, tag: &str) -> String {
    let containers = json!([{"name": "main", "image": format!("example.com/app:{tag}")}]);
    let template = json!({"spec": {"restartPolicy": "Never", "containers": containers}});
    object("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": template}}))
}

/// A NIMCache for which the operator makes the claim `NAME-pvc`.
pub fn weights(name: &str) -> String {
    let ngc = json!({
        "modelPuller": "nvcr.io/nim/meta/llama:1.0.0", "pullSecret": "ngc-secret", "authSecret": "ngc-api-secret",
        "model": {"engine": "tensorrt_llm", "tensorParallelism": "1"},
    });
    let pvc = json!({"create": true, "size": "50Gi", "volumeAccessMode": "ReadWriteMany"});
    let spec = json!({"source": {"ngc": ngc}, "storage": {"pvc": pvc}});
    object("apps.nvidia.com/v1alpha1", "NIMCache", name, json!({"spec": spec}))
}

/// The NIMPipeline `chain`. Each member's spec is that of [`service`].
pub fn chain(members: &[(&str, Value)]) -> String {
    let member = |(name, spec): &(&str, Value)| json!({"name": name, "enabled": true, "spec": parse(&service(name, spec.clone()))["spec"]});
    let services = Value::from_iter(members.iter().map(member));
    object("apps.nvidia.com/v1alpha1", "NIMPipeline", "chain", json!({"spec": {"services": services}}))
}

/// The CRD of `Widget`, with the text fields that each version's spec has. The last version is stored.
pub fn widgets(group: &str, versions: &[(&str, &[&str])]) -> String {
    let version = |(index, (name, fields)): (usize, &(&str, &[&str]))| {
        let fields = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "string"}))));
        let schema =
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        json!({"name": name, "served": true, "storage": index + 1 == versions.len(), "schema": {"openAPIV3Schema": schema}})
    };
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": Value::from_iter(versions.iter().enumerate().map(version)),
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    )
}

pub fn widget(group: &str, version: &str, spec: Value) -> String {
    object(&format!("{group}/{version}"), "Widget", "one", json!({"spec": spec}))
}
