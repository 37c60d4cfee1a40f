//! Manifests of NVIDIA's other kinds, and what tests ask about models.

use std::sync::LazyLock;

use sandbox::Cluster;
use serde_json::{Value, json};

use super::manifests::object;
use super::{Project, roomy};

pub const LLAMA: &str = "nvcr.io/nim/meta/llama-3.1-8b-instruct";

/// The last release that refuses `replicas: 0` and mishandles a proxy.
pub static REFUSING: LazyLock<Cluster> = LazyLock::new(|| roomy("3.0.1"));
pub static OLDEST: LazyLock<Cluster> = LazyLock::new(|| roomy("1.0.0"));

pub fn resource(kind: &str, name: &str, spec: Value) -> String {
    object("apps.nvidia.com/v1alpha1", kind, name, json!({"spec": spec}))
}

/// A NIMCache that makes its own claim, with `spec` merged into its own.
pub fn cache(name: &str, image: &str, spec: Value) -> String {
    let mut own = json!({
        "source": {"ngc": {"modelPuller": image, "pullSecret": "ngc-secret", "authSecret": "ngc-api-secret"}},
        "storage": {"pvc": own_claim()},
    });
    json_patch::merge(&mut own, &spec);
    resource("NIMCache", name, own)
}

pub fn own_claim() -> Value {
    json!({"name": null, "create": true, "size": "1Gi", "volumeAccessMode": "ReadWriteMany"})
}

pub fn on_cache(name: &str) -> Value {
    json!({"pvc": null, "nimCache": {"name": name}})
}

/// Its members are these NIMServices.
pub fn pipeline(name: &str, services: &[&str]) -> String {
    let member = |service: &&str| {
        let service = parse(service);
        json!({"name": service["metadata"]["name"], "enabled": true, "spec": service["spec"]})
    };
    resource("NIMPipeline", name, json!({"services": services.iter().map(member).collect::<Value>()}))
}

pub fn annotated(manifest: &str, key: &str, value: &str) -> String {
    let mut object = parse(manifest);
    object["metadata"]["annotations"][key] = value.into();
    nimsync::manifest::yaml::write(&object)
}

fn parse(manifest: &str) -> Value {
    nimsync::manifest::yaml::read("", manifest.as_bytes()).unwrap().remove(0).json
}

/// The report's entry for an object.
#[track_caller]
pub fn entry<'a>(report: &'a Value, name: &str) -> &'a Value {
    let entry = report["objects"].as_array().unwrap().iter().find(|entry| entry["name"] == name);
    entry.unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

#[track_caller]
pub fn assert_entry(report: &Value, name: &str, state: &str, words: &[&str]) {
    let entry = entry(report, name);
    let reason = entry["reason"].as_str().unwrap();
    assert!(entry["state"] == state && words.iter().all(|word| reason.contains(word)), "{entry:#}");
}

/// The messages of a rule's findings, a line each.
pub fn findings(report: &Value, rule: &str) -> String {
    let found = report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == rule);
    found.map(|finding| format!("{}\n", finding["message"].as_str().unwrap())).collect()
}

impl Project<'_> {
    pub fn sync_all(&self, documents: &[String]) -> Value {
        self.sync(&documents.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The names of the pods that ask for GPUs and start with `prefix`.
    pub fn gpu_pods(&self, prefix: &str) -> Vec<String> {
        let pods = self.cluster.list("Pod", &self.namespace).into_iter();
        let pods = pods
            .filter(|pod| pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"].is_string());
        let names = pods.map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned());
        names.filter(|name| name.starts_with(prefix)).collect()
    }

    /// The value of a variable in a Deployment's or a Job's pods.
    pub fn variable(&self, kind: &str, name: &str, variable: &str) -> Option<String> {
        let workload = self.get(kind, name).unwrap();
        let variables = workload["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
        variables.iter().find(|it| it["name"] == variable).map(|it| it["value"].as_str().unwrap().to_owned())
    }
}
