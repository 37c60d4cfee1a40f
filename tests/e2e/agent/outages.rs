//! Bad commits, and the loss of what the agent depends on.

use sandbox::{Cluster, Options, wait_until};
use serde_json::{Value, json};

use super::{Install, assert_enforces, llama, settings, wait_for};
use crate::support::manifests::object;
use crate::support::{NEW, Project, Run};

#[test]
fn the_last_good_commit_stays_enforced_through_a_bad_one_a_kill_and_an_outage_of_git() {
    let project = Project::new(&NEW);
    let good = project.publish(&[&settings("1")]);
    let (url, server) = project.repo.serve();
    let install = Install::new(&project, json!({"source": url}));
    let leader = install.start();
    project.wait_for_state(&good, "ready");
    let bad = project.publish(&[&settings("2"), "kind: [broken"]);
    project.wait_for_state(&bad, "failed");
    assert_enforces(&project, "1");

    let mut standby = install.start();
    standby.wait_for_log("standing by");
    drop(leader);
    assert_enforces(&project, "1");
    standby.wait_for_metric("nimsync_commit_state", &["failed"], 1);

    drop(server);
    wait_until("failed fetches", || standby.metric("nimsync_errors_total", &["source"]) > Some(3));
    assert_enforces(&project, "1");
    assert!(standby.log().matches("trying again").count() < 3, "a lasting fault is logged once");
    standby.process.signal("TERM");
    standby.process.exit_code();
    let restarted = install.start();
    assert_enforces(&project, "1");
    assert_eq!(restarted.get("/healthz").0, 200);
    assert_eq!(project.stored_report(&good)["state"], "ready");
}

#[test]
fn a_refused_object_is_tried_again_and_its_commit_turns_ready() {
    let project = Project::new(&NEW);
    let quota = object("v1", "ResourceQuota", "none", json!({"spec": {"hard": {"configmaps": "0"}}}));
    NEW.apply(&project.namespace, &quota);
    let commit = project.publish(&[&settings("1")]);
    let agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&commit, "failed");
    assert_eq!(agent.get("/readyz").0, 200);
    NEW.delete("ResourceQuota", &project.namespace, "none");
    project.wait_for_state(&commit, "ready");
}

#[test]
fn a_first_commit_turns_ready_once_its_kind_is_installed() {
    let project = Project::new(&NEW);
    let group = format!("{}.example.com", project.namespace);
    let commit = project.publish(&[&object(&format!("{group}/v1"), "Widget", "one", json!({}))]);
    let kinds = json!([{"apiGroups": [group], "resources": ["widgets"]}]);
    let _agent = Install::new(&project, json!({"rbac": {"moreKinds": kinds}})).start();
    project.wait_for_state(&commit, "failed");
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    NEW.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]},
    }));
    project.wait_for_state(&commit, "ready");
}

#[test]
fn a_confined_agent_follows_a_sync_that_made_its_namespace() {
    let project = Project::new(&NEW);
    project.sync(&[&object("v1", "Namespace", &project.namespace, json!({})), &settings("1")]);
    let commit = project.publish(&[&settings("2")]);
    let _agent =
        Install::new(&project, json!({"namespaces": [project.namespace], "clusterWide": false})).start();
    project.wait_for_state(&commit, "ready");
}

#[test]
fn an_agent_stops_rather_than_move_a_set_to_another_source() {
    let project = Project::new(&NEW);
    project.sync(&[&settings("1")]);
    project.repo.write("other/objects.yaml", llama(1)).publish("Add a folder");
    let mut command = Install::new(&project, json!({"path": "other"})).command();
    let run = Run::of(command.env_remove("NIMSYNC_LISTEN")).exits(2).says("--change-source");
    assert!(run.err.lines().all(|line| line.parse::<Value>().is_ok()), "{run}");
    assert!(project.get("ConfigMap", "settings").is_some());
}

#[test]
fn the_agent_outlasts_the_api_server_and_notices_an_operator_upgrade() {
    let cluster = Cluster::start(Options::operator("3.0.1"));
    let project = Project::new(&cluster);
    let first = project.publish(&[&settings("1"), &llama(0)]);
    let install = Install::new(&project, json!({}));
    let agent = install.start();
    project.wait_for_state(&first, "ready");
    assert_ne!(project.get("NIMService", "llama").unwrap()["spec"]["replicas"], 0);

    cluster.stop_api_server();
    let second = project.publish(&[&settings("2"), &llama(0)]);
    agent.wait_for_log("lost the Lease");
    assert_eq!([agent.get("/healthz").0, agent.get("/readyz").0], [200, 503]);
    cluster.start_api_server();
    project.wait_for_state(&second, "ready");
    assert_enforces(&project, "2");
    assert_eq!(agent.get("/readyz").0, 200);

    cluster.upgrade_operator("3.1.2");
    wait_for(&project, "NIMService", "llama", |it| it["spec"]["replicas"] == 0);
}

#[test]
fn a_confined_agent_notices_an_operator_upgrade_with_a_commit() {
    let cluster = Cluster::start(Options::operator("3.0.1"));
    let project = Project::new(&cluster);
    let first = project.publish(&[&settings("1"), &llama(0)]);
    let _agent = Install::new(&project, json!({"namespaces": [project.namespace]})).start();
    project.wait_for_state(&first, "ready");
    let is_native = || project.get("NIMService", "llama").unwrap()["spec"]["replicas"] == 0;
    assert!(!is_native());

    cluster.upgrade_operator("3.1.2");
    // The server takes a moment to publish the new CRDs.
    let mut numbers = 2..;
    sandbox::wait_until("a commit to be applied for the new operator", || {
        let commit = project.publish(&[&settings(&numbers.next().unwrap().to_string()), &llama(0)]);
        project.wait_for_state(&commit, "ready");
        is_native()
    });
}
