//! A sync waits for its objects, and a verdict is about the applied commit.

use std::thread;

use serde_json::json;

use crate::support::kinds::*;
use crate::support::manifests::object;
use crate::support::{NEW, Project};

#[test]
fn a_job_is_ready_only_once_it_is_complete_g11() {
    let project = Project::new(&NEW);
    project.publish(&[&job("done", "1"), &job("broken", "crash"), &job("running", "slow-60")]);
    project.run(&["sync", "--no-wait"]).exits(0);
    NEW.wait_for("Job", &project.namespace, "broken", |job| job["status"]["failed"] == 1);
    NEW.wait_for("Job", &project.namespace, "done", |job| !job["status"]["completionTime"].is_null());
    let report = project.run(&["sync", "--timeout", "1s", "-o", "json"]).exits(1).json();
    let states: Vec<_> = report["objects"].as_array().unwrap().iter().map(|it| &it["state"]).collect();
    assert_eq!(states, ["failed", "ready", "progressing"]);
}

#[test]
fn the_status_of_the_previous_generation_does_not_count_g12() {
    let project = Project::new(&NEW);
    project.sync(&[&deployment("web", "1")]);
    project.publish(&[&deployment("web", "never-ready")]);
    let report = project.run(&["sync", "--timeout", "1s", "-o", "json"]).exits(1).json();
    assert_eq!(report["state"], "progressing");
}

#[test]
fn a_claim_that_waits_for_its_pod_does_not_hold_that_pod_back_g13() {
    let project = Project::new(&NEW);
    let class = json!({"provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"});
    let class = object("storage.k8s.io/v1", "StorageClass", &project.namespace, class);
    let late = patched(&claim("late"), json!({"spec": {"storageClassName": project.namespace}}));
    let web = annotated(&deployment("web", "1"), "nimsync.dev/depends-on", "PersistentVolumeClaim/late");
    project.try_sync(&[&class, &late, &web]).exits(0).says("binds when a pod first uses it");
}

#[test]
fn a_newer_commit_ends_the_wait_for_an_older_one_g14() {
    let project = Project::new(&NEW);
    let stuck = project.publish(&[&deployment("web", "never-ready")]);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| project.run(&["sync", "--ref", &stuck]));
        NEW.wait_until("the first report", || project.run(&["status", &stuck]).code == 1);
        project.sync(&[&deployment("web", "1")]);
        waiting.join().unwrap().exits(1).says("superseded");
    });
    project.run(&["status", &stuck]).exits(1).says("superseded");
}

#[test]
fn a_broken_rollout_fails_early_and_the_next_report_says_that_it_was_failing() {
    let project = Project::new(&NEW);
    let broken = deployment("web", "1").replace("example.com/app", "example.com/App");
    project.try_sync(&[&broken]).exits(1).says("failed").hides("failing before");
    project.run(&["sync"]).exits(1).says("failed").hides("failing before");
    project.try_sync(&[&broken, &note("a")]).exits(1).says("failing before this commit");
    project.run(&["sync"]).exits(1).says("failing before this commit");
    let otherwise = deployment("web", "1").replace("example.com/app", "example.com/Other");
    project.try_sync(&[&otherwise, &note("a")]).exits(1).says("example.com/Other").hides("failing before");
}

#[test]
fn status_waits_for_a_commit_that_is_not_synced_yet() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a")]);
    let commit = project.publish(&[&note("a"), &deployment("web", "slow-1")]);
    thread::scope(|scope| {
        let waiting =
            scope.spawn(|| project.run(&["status", &commit, "--wait", "--timeout", "90s", "-o", "json"]));
        project.run(&["sync", "--no-wait"]).exits(0).says("progressing");
        assert_eq!(waiting.join().unwrap().exits(0).json()["state"], "ready");
    });
}
