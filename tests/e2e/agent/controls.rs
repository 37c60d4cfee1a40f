//! `suspend`, `resume`, `approve` and `--dry-run`.

use serde_json::json;

use super::{Install, assert_enforces, edit, llama, settings, wait_for};
use crate::support::manifests::config_map;
use crate::support::nim::pipeline;
use crate::support::{NEW, Project};

#[test]
fn a_suspended_set_is_left_alone_and_resume_catches_up() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("1")]);
    let install = Install::new(&project, json!({}));
    let agent = install.start();
    project.wait_for_state(&first, "ready");
    project.run(&["sync"]).exits(2).says("holds the set");

    project.run(&["suspend", "--reason", "node upgrade"]).exits(0);
    agent.wait_for_metric("nimsync_suspended", &[], 1);
    project.run(&["status"]).says("node upgrade");
    project.sync(&[&settings("2"), &config_map("by-sync", json!({}))]);
    edit(&project, "ConfigMap", "settings", json!({"data": {"a": "by hand"}}));
    let third = project.publish(&[&settings("3")]);
    sandbox::wait_until("the lag to show", || agent.metric("nimsync_lag_seconds", &[]) > Some(1));
    assert_eq!(project.get("ConfigMap", "settings").unwrap()["data"]["a"], "by hand");

    project.run(&["resume"]).exits(0);
    project.wait_for_state(&third, "ready");
    assert_eq!(project.get("ConfigMap", "by-sync"), None);
    assert_enforces(&project, "3");
}

#[test]
fn one_suspended_object_keeps_its_edit_while_the_rest_is_synced() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("1"), &llama(1)]);
    let agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&first, "ready");
    project.run(&["suspend", "NIMService/llama", "--reason", "incident"]).exits(0);
    agent.wait_for_log("incident");
    edit(&project, "NIMService", "llama", json!({"spec": {"replicas": 2}}));
    let second = project.publish(&[&settings("2"), &llama(1)]);
    project.wait_for_state(&second, "progressing");
    assert_enforces(&project, "2");
    assert_eq!(project.get("NIMService", "llama").unwrap()["spec"]["replicas"], 2);

    project.run(&["resume", "llama"]).exits(0);
    project.wait_for_state(&second, "ready");
    assert_eq!(project.get("NIMService", "llama").unwrap()["spec"]["replicas"], 1);
}

#[test]
fn suspend_names_a_members_pipeline_and_resume_says_only_what_it_did() {
    let project = Project::new(&NEW);
    project.sync(&[&pipeline("rag", &[&llama(1)])]);
    project.run(&["resume"]).exits(0).says("is not suspended").hides("is resumed");

    let rag = format!("NIMPipeline/{}/rag", project.namespace);
    project.run(&["suspend", "llama"]).exits(2).says(&format!("`nimsync suspend {rag}`"));
    project.run(&["suspend", &rag]).exits(0);
    project.run(&["resume"]).exits(0).says("is not suspended").says("rag stays suspended");
    project.run(&["resume", "llama"]).exits(2).says("rag stays suspended");
    project.run(&["suspend"]).exits(0);
    project.run(&["resume", "rag"]).exits(0).says("rag is resumed; the whole set stays suspended");
    project.run(&["resume"]).exits(0).says("is resumed").hides("stays");

    let events = project.cluster.list("Event", &project.state_namespace());
    assert_eq!(events.iter().filter(|event| event["reason"] == "Resumed").count(), 2);
}

#[test]
fn a_mass_deletion_waits_for_approval_even_on_a_return_to_a_commit_that_was_ready() {
    let project = Project::new(&NEW);
    let small = project.publish(&[&settings("1")]);
    let _agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&small, "ready");
    let many = ["a", "b", "c", "d", "e"].map(|name| config_map(name, json!({}))).join("\n---\n");
    let large = project.publish(&[&settings("2"), &many]);
    project.wait_for_state(&large, "ready");
    let reset = |commit: &str| {
        project.repo.git(&["reset", "--hard", commit]);
        project.repo.push();
    };

    let withdrawn = project.publish(&[&settings("3")]);
    project.wait_for_state(&withdrawn, "held");
    reset(&large);
    project.wait_for_state(&withdrawn, "superseded");

    reset(&small);
    project.wait_for_state(&small, "held");
    assert_enforces(&project, "2");
    project.run(&["approve", &small[..7]]).exits(0);
    project.wait_for_state(&small, "ready");
    wait_for(&project, "ConfigMap", "settings", |it| it["data"]["a"] == "1");
    assert_eq!(project.get("ConfigMap", "a"), None);
}

#[test]
fn a_dry_run_tells_what_it_would_do_and_writes_nothing() {
    let project = Project::new(&NEW);
    project.sync(&[&settings("1")]);
    let install = Install::new(&project, json!({"args": ["--dry-run"]}));
    let agent = install.start();
    agent.wait_for_log("No changes");
    edit(&project, "ConfigMap", "settings", json!({"data": {"a": "by hand"}}));
    agent.wait_for_log("would update");
    project.publish(&[&llama(1)]);
    agent.wait_for_log("would create");
    agent.wait_for_log("would delete");
    NEW.delete("Secret", &project.namespace, "ngc-secret");
    let mut numbers = 2..;
    sandbox::wait_until("a commit's diff to tell of the Secret", || {
        let commit = project.publish(&[&llama(1), &settings(&numbers.next().unwrap().to_string())]);
        agent.wait_for_log(&commit[..7]);
        agent.log().contains("ngc-secret does not exist")
    });
    assert_eq!(agent.get("/readyz").0, 200);
    assert_eq!(NEW.requests(&install.user).into_iter().find(|it| it.is_write()), None);
}
