//! A commit becomes the cluster's state.

use serde_json::json;

use crate::support::manifests::{config_map, service};
use crate::support::{NEW, Project};

#[test]
fn a_commit_that_sets_zero_replicas_frees_the_gpus() {
    let project = Project::new(&NEW);
    let settings = config_map("settings", json!({"a": "1"}));
    project.publish(&[&settings, &service("llama", json!({}))]);
    project.run(&["sync", &project.repo.url()]).exits(0).says("2 created");
    project.assert_in_sync();

    let commit = project.publish(&[&settings, &service("llama", json!({"replicas": 0}))]);
    project.run(&["diff"]).exits(1).says("1 to update").says("-  replicas: 1\n+  replicas: 0\n");
    let report = project.run(&["sync", &project.repo.url(), "-o", "json"]).exits(0).json();
    assert_eq!((&report["commit"], &report["state"]), (&json!(commit), &json!("ready")));
    assert_eq!((&report["gpus"]["before"], &report["gpus"]["after"]), (&json!(1), &json!(0)));
    assert_eq!(report["objects"][1]["state"], "stopped");
    assert_eq!(NEW.list("Pod", &project.namespace).len(), 0);
    assert_eq!(
        project.run(&["status", &commit[..8], "-o", "json"]).exits(0).json()["objects"],
        report["objects"]
    );
}

#[test]
fn a_field_that_leaves_git_leaves_the_cluster_though_the_operator_took_it_over() {
    let project = Project::new(&NEW);
    project.sync(&[&service("llama", json!({"resources": {"limits": {"cpu": 2}}}))]);
    project.publish(&[&service("llama", json!({}))]);
    project.run(&["diff"]).exits(1).says("-      cpu: \"2\"\n").hides("\n+ ");
    project.run(&["sync"]).exits(0);
    assert_eq!(project.get("NIMService", "llama").unwrap()["spec"]["resources"]["limits"].get("cpu"), None);
    project.assert_in_sync();
}
