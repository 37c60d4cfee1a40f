//! Edits by hand are undone.

use sandbox::wait_until;
use serde_json::{Value, json};

use super::install::items;
use super::{Install, assert_enforces, edit, llama, settings, wait_for};
use crate::support::manifests::config_map;
use crate::support::nim::assert_entry;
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
    assert!(install.requests()[before..].iter().all(|it| !it.dry_run), "a plain edit needs no dry run");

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
    assert_eq!(
        lines.iter().filter(|line| line["message"].to_string().ends_with("drift undone\"")).count(),
        6
    );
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

#[test]
fn drift_that_is_not_undone_is_not_called_undone() {
    let project = Project::new(&NEW);
    let secret = crate::support::manifests::object("v1", "Secret", "key", json!({"data": {"a": "Z2l0"}}));
    let commit = project.publish(&[&settings("1"), &secret]);
    let agent = project.agent(&[]);
    project.wait_for_state(&commit, "ready");
    edit(&project, "Secret", "key", json!({"immutable": true, "data": {"a": "aGFuZA=="}}));
    agent.wait_for_log("drift cannot be undone");
    agent.wait_for_metric("nimsync_errors_total", &["sync"], 1);
    assert!(project.stored_report(&commit)["drift"][0]["refusal"].to_string().contains("immutable"));

    edit(&project, "ConfigMap", "settings", json!({"metadata": {"finalizers": ["example.com/wait"]}}));
    NEW.delete("ConfigMap", &project.namespace, "settings");
    agent.wait_for_log("was deleted: it is made again once the old one is gone");
    let log = agent.log();
    assert!(log.matches("cannot be undone").count() == 1 && !log.contains("deleted: drift undone"));
}

#[test]
fn an_edit_to_a_models_service_or_deployment_fails_it_and_the_way_out_works() {
    let project = Project::new(&NEW);
    project.publish(&[&llama(1)]);
    project.run(&["sync"]).exits(0);
    let status = || project.run(&["status", "-o", "json"]).json();
    let recovery = || wait_until("the model to be ready", || status()["objects"][0]["state"] == "ready");
    let assert_named = |words: &[&str]| {
        wait_until("the failure", || status()["objects"][0]["state"] == "failed");
        assert_entry(&status(), "llama", "failed", words);
    };

    edit(&project, "Service", "llama", json!({"spec": {"selector": {"app": "nothing"}}}));
    assert_named(&["kubectl-patch", "selects none of its pods", "app=nothing"]);
    NEW.delete("Service", &project.namespace, "llama");
    recovery();

    let mut spec = project.get("Deployment", "llama").unwrap()["spec"].take();
    spec["template"]["spec"]["containers"][0]["image"] = "nvcr.io/nim/other:1".into();
    edit(&project, "Deployment", "llama", json!({"spec": spec}));
    assert_named(&["kubectl-patch changed the image of its Deployment", "annotate deployment llama"]);
    let hashes = json!({"nvidia.com/last-applied-hash": null, "nvidia.com/parent-spec-hash": null});
    edit(&project, "Deployment", "llama", json!({"metadata": {"annotations": hashes}}));
    recovery();
}

#[test]
fn a_deleted_record_comes_back_with_its_report_and_as_the_same_cluster() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("1")]);
    let agent = project.agent(&[]);
    let cluster = project.wait_for_state(&first, "ready")["cluster"].take();
    NEW.delete("ConfigMap", &project.state_namespace(), &format!("nimsync-{}", project.namespace));
    agent.wait_for_log("record was deleted");
    project.run(&["status"]).exits(0);
    assert_eq!(project.stored_report(&first)["state"], "ready");
    assert_eq!(project.wait_for_state(&project.publish(&[&settings("2")]), "ready")["cluster"], cluster);
    assert_eq!(agent.log().matches("record was deleted").count(), 1);
}
