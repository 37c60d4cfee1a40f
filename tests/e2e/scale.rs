//! `nimsync scale`, in real repositories.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use sandbox::Repo;
use serde_json::json;

use crate::support::manifests::service;
use crate::support::{NEW, Project, Run, nimsync};

#[track_caller]
fn scale(repo: &Repo, arguments: &str) -> Run {
    Run::of(nimsync().arg("scale").args(arguments.split(' ')).current_dir(repo.path()))
}

fn read(repo: &Repo, path: &str) -> String {
    fs::read_to_string(repo.path().join(path)).unwrap()
}

/// llama runs three replicas, and mistral is stopped.
fn two_models() -> Repo {
    let repo = Repo::new();
    repo.git(&["config", "user.name", "Tester"]);
    repo.git(&["config", "user.email", "tester@example.com"]);
    repo.write(
        "llama.yaml",
        service("llama", json!({"replicas": 3})).replace("replicas: 3", "replicas: 3 # busy"),
    );
    repo.write("mistral.yaml", service("mistral", json!({"replicas": 0}))).publish("Add the models");
    repo
}

#[test]
fn a_swap_is_one_pushed_commit_of_only_its_lines() {
    let repo = two_models();
    repo.write("notes.txt", "unrelated").git(&["add", "notes.txt"]);
    scale(&repo, "llama=0 mistral=1 --push").exits(0).says("GPUs 3 → 1").says("Pushed main to origin");

    let commit = repo.git(&["show", "--numstat", "--format=%s", "origin/main"]);
    assert_eq!(commit, "Scale llama=0 mistral=1\n\n1\t1\tllama.yaml\n1\t1\tmistral.yaml");
    assert!(read(&repo, "llama.yaml").contains("replicas: 0 # busy\n"));
    assert_eq!(repo.git(&["status", "--porcelain"]), "A  notes.txt");
    scale(&repo, "llama=0").exits(0).says("Nothing to change");
    assert_eq!(repo.git(&["rev-list", "--count", "HEAD"]), "2");
}

#[test]
fn on_restores_the_count_from_before_the_stop() {
    let repo = two_models();
    let before = read(&repo, "llama.yaml");
    scale(&repo, "llama=0").exits(0);
    repo.git(&["mv", "llama.yaml", "moved.yaml"]);
    repo.write("moved.yaml", format!("# later\n{}", read(&repo, "moved.yaml"))).commit("Move it");

    let outcome = scale(&repo, "llama=on mistral=on -o json")
        .exits(0)
        .says("mistral running, so it gets one replica")
        .json();
    assert_eq!(read(&repo, "moved.yaml"), format!("# later\n{before}"));
    assert_eq!(outcome["gpus"], json!({"before": 0, "after": 4, "capacity": null}));
    assert_eq!(outcome["commit"], repo.git(&["rev-parse", "HEAD"]));
}

#[test]
fn on_finds_the_last_count_behind_a_broken_commit() {
    let (repo, model) = (two_models(), |replicas: u8| service("llama", json!({"replicas": replicas})));
    for text in [model(2), model(5), model(5) + "broken: [\n", model(0)] {
        repo.write("llama.yaml", text).commit("Change it");
    }
    scale(&repo, "llama=on").exits(0);
    assert_eq!(read(&repo, "llama.yaml"), model(5));
}

#[test]
fn on_restores_autoscaling_that_was_turned_off_by_hand() {
    let repo = two_models();
    let model = |replicas: Option<u32>| {
        service(
            "llama",
            json!({"replicas": replicas, "scale": {"enabled": replicas.is_none(), "hpa": {"maxReplicas": 4}}}),
        )
    };
    repo.write("llama.yaml", model(None)).commit("Autoscale");
    repo.write("llama.yaml", model(Some(0))).commit("Stop");
    scale(&repo, "llama=on").exits(0);
    assert_eq!(read(&repo, "llama.yaml"), model(None));
}

#[test]
fn on_gives_an_autoscaled_model_no_count_even_if_it_had_one() {
    let repo = two_models();
    let model = |replicas: Option<u32>| {
        service("llama", json!({"replicas": replicas, "scale": {"enabled": true, "hpa": {"maxReplicas": 4}}}))
    };
    repo.write("llama.yaml", model(Some(2))).commit("Autoscale");
    scale(&repo, "llama=0").exits(0);
    scale(&repo, "llama=on").exits(0).hides("one replica");
    assert_eq!(read(&repo, "llama.yaml"), model(None));
}

#[test]
fn one_overlay_is_scaled_on_a_branch_and_the_other_is_left_alone() {
    let repo = two_models();
    repo.write("base/llama.yaml", read(&repo, "llama.yaml")).remove("llama.yaml");
    repo.write("base/kustomization.yaml", "resources: [llama.yaml]\n");
    repo.write("prod/kustomization.yaml", "resources: [../base]\n");
    repo.write("test/kustomization.yaml", "resources: [../base]\n").publish("Add overlays");

    scale(&repo, "llama=0").exits(2).says("prod/kustomization.yaml").says("--path");
    scale(&repo, "llama=0 --path prod --branch stop --push").exits(0);
    assert_eq!(repo.git(&["diff", "--name-only", "origin/main", "origin/stop"]), "prod/kustomization.yaml");
    scale(&repo, "llama=on --path prod").exits(0).says("GPUs 0 → 3");
    assert_eq!(repo.git(&["diff", "main"]), "");
}

#[test]
fn a_failure_leaves_the_files_and_the_branch_as_they_were() {
    let repo = two_models();
    scale(&repo, "llama=0 mistrl=1").exits(2).says("did you mean `mistral`?");
    scale(&repo, "llama=-1").exits(2).says("NAME=N");
    let hook = repo.write(".git/hooks/pre-commit", "#!/bin/false\n").path().join(".git/hooks/pre-commit");
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
    scale(&repo, "llama=0 --branch stop").exits(2).says("nothing was changed");
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    assert_eq!(repo.git(&["branch"]), "* main");
}

#[test]
fn uncommitted_work_is_never_committed() {
    let repo = two_models();
    scale(&repo, "llama=5 --no-commit").exits(0).says("Edited llama.yaml");
    scale(&repo, "llama=0").exits(2).says("llama.yaml has changes that are not committed");
    assert!(read(&repo, "llama.yaml").contains("replicas: 5"));
    assert_eq!(repo.git(&["rev-list", "--count", "HEAD"]), "1");
}

#[test]
fn a_scaled_model_stops_at_the_next_sync() {
    let project = Project::new(&NEW);
    project.repo.git(&["config", "user.name", "Tester"]);
    project.repo.git(&["config", "user.email", "tester@example.com"]);
    project.sync(&[&service("llama", json!({}))]);
    project.run(&["scale", "llama=0"]).exits(0);
    assert_eq!(project.run(&["sync", "-o", "json"]).exits(0).json()["objects"][0]["state"], "stopped");
}
