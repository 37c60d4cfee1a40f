//! A set's record, its reports, and the syncs that it refuses.

use std::thread;

use base64::Engine;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::kinds::*;
use crate::support::manifests::config_map;
use crate::support::{NEW, Project, Run};

fn version(number: usize) -> String {
    config_map("settings", json!({"version": number.to_string()}))
}

fn record(project: &Project) -> Value {
    NEW.get("ConfigMap", &project.state_namespace(), &format!("nimsync-{}", project.namespace)).unwrap()
}

#[test]
fn the_record_follows_the_apply_set_convention() {
    let project = Project::new(&NEW);
    let (name, state) = (format!("nimsync-{}", project.namespace), project.state_namespace());
    let annotation =
        |key| record(&project)["metadata"]["annotations"][format!("applyset.kubernetes.io/{key}")].take();
    project.sync(&[&note("a"), &deployment("web", "1")]);
    let writes =
        NEW.requests(&project.user).into_iter().filter(|it| it.is_write() && it.resource == "configmaps");
    assert_eq!(writes.filter(|it| it.code == Some(201)).map(|it| it.name).next(), Some(name.clone()));
    let hash = Sha256::digest(format!("{name}.{state}.ConfigMap."));
    let id = format!("applyset-{}-v1", base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(hash));
    assert_eq!(record(&project)["metadata"]["labels"]["applyset.kubernetes.io/id"], id);
    assert_eq!(project.live("ConfigMap", "a")["metadata"]["labels"]["applyset.kubernetes.io/part-of"], id);
    assert_eq!(annotation("contains-group-kinds"), "ConfigMap,Deployment.apps");
    assert_eq!(annotation("additional-namespaces"), project.namespace);
    project.sync(&[&note("a")]);
    assert_eq!(annotation("contains-group-kinds"), "ConfigMap");

    let theirs = json!({"metadata": {"annotations": {"applyset.kubernetes.io/tooling": "kubectl/v1"}}});
    NEW.patch("ConfigMap", &state, &name, theirs);
    project.run(&["sync"]).exits(2).says("kubectl/v1");
}

#[test]
fn a_set_is_named_after_its_folder_and_needs_no_name_while_it_is_alone() {
    let project = Project::new(&NEW);
    let run = |arguments: &[&str]| Run::of(project.command(arguments).env_remove("NIMSYNC_NAME"));
    project.repo.write("prod/a.yaml", note("a")).write("test/b.yaml", note("b")).publish("Add two folders");
    assert_eq!(run(&["sync", "prod", "-o", "json"]).exits(0).json()["name"], "prod");
    run(&["history"]).exits(0).says("Add two folders");
    run(&["sync", &project.repo.url(), "--path", "test"]).exits(0);
    run(&["history"]).exits(2).says("--name").says("prod, test");
}

#[test]
fn another_source_is_refused_unless_it_is_meant() {
    let project = Project::new(&NEW);
    project.repo.write("prod/a.yaml", notes(2)).write("test/b.yaml", notes(1)).publish("Add two folders");
    project.run(&["sync", "prod"]).exits(0);
    project.run(&["diff", "test"]).says("a sync would be refused");
    project.run(&["sync", "test"]).exits(2).says("--change-source");
    assert!(project.has("ConfigMap", "note-1"));
    project.run(&["sync", "test", "--change-source"]).exits(0).says("1 deleted");
}

#[test]
fn a_stale_checkout_is_refused_unless_it_is_meant() {
    let project = Project::new(&NEW);
    let old = project.publish(&[&version(1)]);
    project.sync(&[&version(2)]);
    project.repo.git(&["reset", "--hard", &old]);
    project.run(&["sync"]).exits(2).says("stale").says("--ref");
    project.run(&["sync", "--ref", &old]).exits(0);
    assert_eq!(project.live("ConfigMap", "settings")["data"]["version"], "1");
}

#[test]
fn a_force_push_is_followed_g22() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&version(1)]);
    project.publish(&[&version(2)]);
    project.run(&["sync", &project.repo.url()]).exits(0);
    project.repo.git(&["reset", "--hard", &first]);
    project.repo.push();
    assert_eq!(project.run(&["sync", &project.repo.url(), "-o", "json"]).exits(0).json()["commit"], first);
    assert_eq!(project.live("ConfigMap", "settings")["data"]["version"], "1");
}

#[test]
fn an_annotated_tag_is_reported_as_its_commit_g26() {
    let project = Project::new(&NEW);
    let tagged = project.publish(&[&version(1)]);
    project.repo.git(&["tag", "--annotate", "--message", "Release", "v1"]);
    project.publish(&[&version(2)]);
    let report = project.run(&["sync", &project.repo.url(), "--ref", "v1", "-o", "json"]).exits(0).json();
    assert_eq!(report["commit"], tagged);
}

#[test]
fn uncommitted_files_are_reported_apart_from_their_commit() {
    let project = Project::new(&NEW);
    let commit = project.publish(&[&version(1)]);
    project.repo.write("objects.yaml", version(2));
    project.run(&["sync"]).exits(0).says("worktree-");
    assert_ne!(project.run(&["status", &commit]).code, 0);
}

#[test]
fn history_keeps_the_newest_fifty_reports() {
    let project = Project::new(&NEW);
    project.sync(&[&version(0)]);
    let first = format!("nimsync-{}.{}", project.namespace, project.repo.git(&["rev-parse", "HEAD"]));
    // Fifty syncs would take long, so the record is told of reports that it does not have.
    let mut stored: Value =
        serde_json::from_str(record(&project)["data"]["record.json"].as_str().unwrap()).unwrap();
    stored["reports"].as_array_mut().unwrap().extend((0..48).map(|number| json!(format!("{number:040}"))));
    let patch = json!({"data": {"record.json": stored.to_string()}});
    NEW.patch("ConfigMap", &project.state_namespace(), &format!("nimsync-{}", project.namespace), patch);
    project.sync(&[&version(1)]);
    assert!(NEW.get("ConfigMap", &project.state_namespace(), &first).is_some());
    project.try_sync(&["kind: ["]).exits(1);
    assert!(NEW.get("ConfigMap", &project.state_namespace(), &first).is_none());

    let history = project.run(&["history", "-o", "json"]).exits(0).json();
    let states: Vec<_> =
        history["reports"].as_array().unwrap().iter().map(|report| &report["state"]).collect();
    assert_eq!(states[..2], ["failed", "ready"]);
    project.run(&["history"]).exits(0).says("1 updated").says("objects.yaml");
}

#[test]
fn two_syncs_at_once_leave_the_cluster_as_the_commit_in_force_has_it() {
    let project = Project::new(&NEW);
    let all = |number: usize| notes(60).replace("a: \"1\"", &format!("a: \"v{number}\""));
    project.sync(&[&all(0)]);
    let commits = [1, 2].map(|number| project.publish(&[&all(number)]));
    let runs = thread::scope(|scope| {
        let syncs = commits.each_ref().map(|commit| scope.spawn(|| project.run(&["sync", "--ref", commit])));
        syncs.map(|sync| sync.join().unwrap())
    });
    assert!(runs.iter().any(|run| run.code == 0), "{}\n{}", runs[0], runs[1]);
    let applied = project.run(&["history", "-o", "json"]).json()["commit"].take();
    project.run(&["diff", "--ref", applied.as_str().unwrap()]).exits(0);
}

#[test]
fn a_folder_is_the_same_source_once_it_is_in_a_repository() {
    let project = Project::new(&NEW);
    let (git, aside) = (project.repo.path().join(".git"), project.home.path().join("git"));
    project.repo.git(&["remote", "remove", "origin"]);
    project.repo.write("prod/objects.yaml", note("a")).commit("Start");
    std::fs::rename(&git, &aside).unwrap();
    project.run(&["sync", "--path", "prod"]).exits(0);
    std::fs::rename(&aside, &git).unwrap();
    project.run(&["sync", "--path", "prod"]).exits(0);
}
