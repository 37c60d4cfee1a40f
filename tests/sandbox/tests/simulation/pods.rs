//! The simulated nodes.

use std::sync::LazyLock;

use sandbox::{Cluster, Node, Options};
use serde_json::{Value, json};

use crate::edited;

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    Cluster::start(Options::plain().nodes(1, 2).node(Node::new("reserved", 8).taint("team", "a")))
});

pub fn pod(namespace: &str, tag: &str, container: Value) -> Value {
    let container = edited(json!({"name": "model", "image": format!("example.com/model:{tag}")}), container);
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "model", "namespace": namespace},
        "spec": {"containers": [container]},
    })
}

fn wait_for_container(namespace: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let pod =
        CLUSTER.wait_for("Pod", namespace, "model", |pod| holds(&pod["status"]["containerStatuses"][0]));
    pod["status"]["containerStatuses"][0].clone()
}

#[test]
fn a_pod_waits_for_gpus_until_their_holder_is_gone() {
    let [first, second] = ["holder", "waiter"].map(|prefix| CLUSTER.namespace(prefix));
    let gpus = json!({"resources": {"limits": {"nvidia.com/gpu": 2}}});
    CLUSTER.create(pod(&first, "1", gpus.clone()));
    wait_for_container(&first, |container| container["ready"] == true);
    CLUSTER.create(pod(&second, "1", gpus));
    CLUSTER
        .wait_for("Pod", &second, "model", |pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable");

    CLUSTER.delete("Pod", &first, "model");
    wait_for_container(&second, |container| container["ready"] == true);
    assert_eq!(CLUSTER.get("Pod", &first, "model"), None);
}

#[test]
fn a_missing_tag_backs_off_and_says_why() {
    let namespace = CLUSTER.namespace("pull");
    CLUSTER.create(pod(&namespace, "missing", json!({})));
    let status = wait_for_container(&namespace, |c| c["state"]["waiting"]["reason"] == "ImagePullBackOff");
    assert!(status["state"]["waiting"]["message"].as_str().unwrap().ends_with("not found"));
}

#[test]
fn a_crashed_container_has_a_log() {
    let namespace = CLUSTER.namespace("crash");
    CLUSTER.create(pod(&namespace, "1-crash", json!({})));
    wait_for_container(&namespace, |container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff");
    let log = CLUSTER.kubectl(&["logs", "model", "-n", &namespace, "--previous", "--tail=1"]);
    assert_eq!(log, "RuntimeError: CUDA out of memory while loading the model\n");
}

#[test]
fn a_pod_starts_once_its_secret_has_the_key() {
    let namespace = CLUSTER.namespace("secret");
    let from = json!({"secretKeyRef": {"name": "ngc-api-secret", "key": "HF_TOKEN"}});
    CLUSTER.create(pod(&namespace, "1", json!({"env": [{"name": "TOKEN", "valueFrom": from}]})));
    let blames = |cause: &str| wait_for_container(&namespace, |c| c["state"]["waiting"]["message"] == cause);
    blames("secret \"ngc-api-secret\" not found");
    CLUSTER.add_ngc_secrets(&namespace);
    blames(&format!("couldn't find key HF_TOKEN in Secret {namespace}/ngc-api-secret"));
    CLUSTER.patch("Secret", &namespace, "ngc-api-secret", json!({"stringData": {"HF_TOKEN": "x"}}));
    wait_for_container(&namespace, |container| container["ready"] == true);
}

#[test]
fn jobs_complete_or_fail() {
    let namespace = CLUSTER.namespace("jobs");
    for (tag, count) in [("works", "succeeded"), ("crash", "failed")] {
        let spec = edited(pod(&namespace, tag, json!({}))["spec"].take(), json!({"restartPolicy": "Never"}));
        CLUSTER.create(json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": tag, "namespace": namespace},
            "spec": {"backoffLimit": 0, "template": {"spec": spec}},
        }));
        CLUSTER.wait_for("Job", &namespace, tag, |job| job["status"][count] == 1);
    }
}

#[test]
fn a_volume_goes_with_its_claim() {
    let namespace = CLUSTER.nim_namespace("volumes");
    let claim = CLUSTER.get("PersistentVolumeClaim", &namespace, "models").unwrap();
    let exists =
        || CLUSTER.get("PersistentVolume", "", claim["spec"]["volumeName"].as_str().unwrap()).is_some();
    assert!(exists());
    CLUSTER.delete("PersistentVolumeClaim", &namespace, "models");
    CLUSTER.wait_until("the volume to go", || !exists());
}
