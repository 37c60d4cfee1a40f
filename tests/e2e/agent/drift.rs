//! Edits by hand are undone.

use sandbox::wait_until;
use serde_json::{Value, json};

use super::install::items;
use super::{Install, assert_enforces, edit, llama, settings, wait_for};
use crate::support::manifests::config_map;
use crate::support::{NEW, Project};

const LABEL: &str = "applyset.kubernetes.io/part-of";

#[test]
fn each_kind_of_drift_is_undone_for_that_object_alone_and_recorded() {
    let project = Project::new(&NEW);
    let commit = project.publish(&[&settings("1"), &config_map("other", json!({})), &llama(1)]);
    let install = Install::new(&project, json!({}));
    let agent = install.start();
    project.wait_for_state(&commit, "ready");
    let before = install.requests().len();
    let mut count = 0;
    let mut recorded = || {
        count += 1;
        wait_until("the drift's record", || items(&project.stored_report(&commit)["drift"]).count() >= count);
        let drift = &project.stored_report(&commit)["drift"][count - 1];
        json!([drift["name"], drift["fields"], drift["manager"], drift["isDeletion"]])
    };

    assert_enforces(&project, "1");
    assert_eq!(recorded(), json!(["settings", ["data.a"], "kubectl-patch", false]));

    edit(&project, "NIMService", "llama", json!({"spec": {"nodeSelector": {"a": "b"}}}));
    wait_for(&project, "NIMService", "llama", |it| it["spec"]["nodeSelector"].is_null());
    let drift = recorded();
    assert!(drift[1][0].as_str().unwrap().starts_with("spec.nodeSelector"), "{drift}");

    NEW.delete("ConfigMap", &project.namespace, "settings");
    assert_eq!(recorded(), json!(["settings", [], null, true]));
    assert_eq!(project.get("ConfigMap", "settings").unwrap()["data"]["a"], "1");

    for (kind, name) in [("ConfigMap", "settings"), ("NIMService", "llama")] {
        edit(&project, kind, name, json!({"metadata": {"labels": {LABEL: null}}}));
        wait_for(&project, kind, name, |it| it["metadata"]["labels"][LABEL].is_string());
        let drift = recorded();
        assert_eq!((&drift[0], &drift[3]), (&json!(name), &json!(false)));
    }

    agent.wait_for_metric("nimsync_commit_state", &["ready"], 1);
    install.wait_out_a_quiet_spell();
    edit(&project, "Deployment", "llama", json!({"spec": {"replicas": 0}}));
    assert_eq!(recorded(), json!(["llama", ["spec.replicas"], "kubectl-patch", false]));

    assert!(install.requests()[before..].iter().all(|it| it.name != "other" && it.verb != "list"));
    agent.wait_for_metric("nimsync_drift_total", &[], 6);
    let lines: Vec<Value> = agent.log().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines.iter().filter(|line| line["message"] == "drift undone").count(), 6);
    assert!(lines.iter().all(|line| line["message"] != "updated"));
}

#[test]
fn a_fight_with_another_writer_slows_down_and_is_reported() {
    let project = Project::new(&NEW);
    let commit = project.publish(&[&settings("1")]);
    let agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&commit, "ready");
    (0..11).for_each(|_| assert_enforces(&project, "1"));
    agent.wait_for_metric("nimsync_fights_total", &[], 1);
    agent.wait_for_log("backing off");
    assert!(items(&project.stored_report(&commit)["drift"]).any(|drift| drift["isFight"] == true));
    project.wait_for_state(&project.publish(&[&settings("2")]), "ready");
}
