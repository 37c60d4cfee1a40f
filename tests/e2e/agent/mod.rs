//! The agent keeps a cluster in sync. Each test installs the chart, and runs the agent as its pod would.

mod controls;
mod deploy;
mod drift;
mod install;
mod operations;
mod outages;
mod replicas;
mod triggers;

use sandbox::{Cluster, wait_until};
use serde_json::{Value, json};

use crate::support::manifests::{config_map, service};
use crate::support::{NEW, OLD, Project};
pub use install::Install;

fn settings(value: &str) -> String {
    config_map("settings", json!({"a": value}))
}

fn llama(replicas: u32) -> String {
    service("llama", json!({"replicas": replicas}))
}

#[track_caller]
fn wait_for(project: &Project, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    project.cluster.wait_for(kind, &project.namespace, name, holds)
}

fn edit(project: &Project, kind: &str, name: &str, patch: Value) {
    project.cluster.patch(kind, &project.namespace, name, patch);
}

/// Edits the ConfigMap `settings` by hand, and waits until it has this value again.
#[track_caller]
fn assert_enforces(project: &Project, value: &str) {
    edit(project, "ConfigMap", "settings", json!({"data": {"a": "by hand"}}));
    wait_for(project, "ConfigMap", "settings", |it| it["data"]["a"] == value);
}

fn stop_and_start(cluster: &Cluster, values: fn(&Project) -> Value) {
    let project = Project::new(cluster);
    let pods = || cluster.list("Pod", &project.namespace);
    let running = project.publish(&[&llama(1)]);
    let agent = Install::new(&project, values(&project)).start();
    project.wait_for_state(&running, "ready");

    let report = project.wait_for_state(&project.publish(&[&llama(0)]), "ready");
    assert_eq!((&report["objects"][0]["state"], pods().len()), (&json!("stopped"), 0));

    edit(&project, "NIMService", "llama", json!({"spec": {"replicas": 3}}));
    wait_for(&project, "NIMService", "llama", |it| it["spec"]["replicas"] != 3);
    edit(&project, "Deployment", "llama", json!({"spec": {"replicas": 2}}));
    wait_for(&project, "Deployment", "llama", |it| it["spec"]["replicas"] == 0);
    wait_until("the pods to go", || pods().is_empty());
    agent.wait_for_metric("nimsync_model_state", &["stopped"], 1);

    project.repo.git(&["revert", "--no-commit", "HEAD"]);
    let report = project.wait_for_state(&project.repo.publish("Start llama again"), "ready");
    assert_eq!(report["objects"][0]["state"], "ready");
    assert!(pods().iter().any(|pod| pod["status"]["containerStatuses"][0]["ready"] == true));
    project.run(&["diff"]).exits(0);
}

#[test]
fn the_agent_makes_its_state_namespace_if_it_may() {
    let project = Project::new(&NEW);
    let commit = project.publish(&[&settings("1")]);
    let _agent = project.agent(&[]);
    project.wait_for_state(&commit, "ready");
}

#[test]
fn a_model_stops_stays_stopped_and_serves_again_on_3_1_2() {
    stop_and_start(&NEW, |_| json!({}));
}

#[test]
fn a_model_stops_stays_stopped_and_serves_again_on_3_0_1() {
    stop_and_start(&OLD, |_| json!({}));
}

#[test]
fn a_model_stops_stays_stopped_and_serves_again_on_3_0_1_without_cluster_wide_rights() {
    stop_and_start(&OLD, |project| json!({"namespaces": [project.namespace]}));
}
