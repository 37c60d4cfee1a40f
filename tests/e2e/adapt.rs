//! Manifests that the installed operator cannot take as they are written.

use sandbox::{Cluster, Options};
use serde_json::{Value, json};

use crate::support::manifests::service;
use crate::support::nim::*;
use crate::support::{NEW, Project};

const PROXY: &str = "http://proxy.example:3128";

fn proxy() -> Value {
    json!({"httpsProxy": PROXY, "noProxy": "localhost"})
}

#[test]
fn a_proxy_without_a_certificate_works_on_3_0_1() {
    let project = Project::new(&REFUSING);
    let report = project.sync(&[
        &cache("weights", &format!("{LLAMA}:1.12.0"), json!({"proxy": proxy()})),
        &service("llama", json!({"proxy": proxy(), "storage": on_cache("weights")})),
        &pipeline("rag", &[&service("embed", json!({"proxy": proxy()}))]),
    ]);
    for (kind, name) in [("Job", "weights-job"), ("Deployment", "llama"), ("Deployment", "embed")] {
        assert_eq!(project.variable(kind, name, "https_proxy").as_deref(), Some(PROXY), "{name}");
    }
    assert!(findings(&report, "proxy-as-variables").contains("spec.services[0].spec.proxy: "), "{report:#}");
    project.assert_in_sync();
}

#[test]
fn an_operator_upgrade_restarts_no_adapted_model_and_wakes_no_stopped_one() {
    let cluster = Cluster::start(Options::operator("3.0.1"));
    let project = Project::new(&cluster);
    let llama = |tag| service("llama", json!({"proxy": proxy(), "image": {"tag": tag}}));
    let stopped = service("mistral", json!({"replicas": 0}));
    project.sync(&[&llama("1"), &stopped]);
    let before = project.get("NIMService", "llama").unwrap();

    cluster.upgrade_operator("3.1.2");
    assert_entry(&project.sync(&[&llama("1"), &stopped]), "mistral", "stopped", &[]);
    assert_eq!(project.get("NIMService", "llama").unwrap()["spec"]["env"], before["spec"]["env"]);
    assert_eq!(project.get("NIMService", "mistral").unwrap()["spec"]["replicas"], 0);

    project.sync(&[&llama("2"), &stopped]);
    let spec = project.get("NIMService", "llama").unwrap()["spec"].take();
    assert_eq!((&spec["proxy"], &spec["env"]), (&proxy(), &Value::Null));
    project.assert_in_sync();
}

#[test]
fn edits_to_a_member_reach_its_pods_on_3_1_2() {
    let project = Project::new(&NEW);
    let rag = |spec| pipeline("rag", &[&service("embed", spec)]);
    project.sync(&[&rag(json!({"env": [{"name": "OLD", "value": "1"}], "labels": {"old": "x"}}))]);

    let report = project.sync(&[&rag(json!({"image": {"tag": "2.0.0"}}))]);
    assert!(findings(&report, "member-patched").contains("NIMService embed"), "{report:#}");
    let template = project.get("Deployment", "embed").unwrap()["spec"]["template"].take();
    assert_eq!(template["spec"]["containers"][0]["image"], "nvcr.io/nim/meta/llama:2.0.0");
    assert_eq!(
        (project.variable("Deployment", "embed", "OLD"), &template["metadata"]["labels"]["old"]),
        (None, &Value::Null)
    );
    project.assert_in_sync();
}

#[test]
fn a_dropped_member_stops_and_leaves_its_weights_behind() {
    for cluster in [&*OLDEST, &*NEW] {
        let project = Project::new(cluster);
        let (embed, rank) =
            (service("embed", json!({})), service("rank", json!({"storage": {"pvc": own_claim()}})));
        project.sync(&[&pipeline("rag", &[&embed, &rank])]);
        project.sync(&[&pipeline("rag", &[&embed])]);
        cluster.wait_until("the member's pod to go", || project.gpu_pods("rank").is_empty());
        project.assert_in_sync();

        project.sync(&[&pipeline("rag", &[&embed, &rank])]);
        assert_eq!(cluster.downloads(&project.namespace), 2);
    }
}

#[test]
fn a_cache_that_1_0_0_cannot_read_is_warned_of_and_fails_with_the_way_out() {
    let project = Project::new(&OLDEST);
    project.publish(&[
        &cache("new", &format!("{LLAMA}:1.3.3"), json!({})),
        &cache("old", "nvcr.io/nim/meta/llama3-8b-instruct:1.0.3", json!({})),
        &service("llama", json!({"storage": on_cache("new")})),
    ]);
    project.run(&["check", "--cluster"]).exits(0).says("old-manifest-parser").says("1.0.1");
    let report = project.run(&["sync", "-o", "json"]).exits(1).json();
    assert_entry(&report, "old", "ready", &[]);
    assert_entry(
        &report,
        "llama",
        "failed",
        &["waits for cache new", "cannot unmarshal", "1.0.1", "storage.pvc"],
    );
}
