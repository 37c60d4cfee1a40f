//! Repositories with links, charts and encrypted files, from Git to the cluster.

use std::fs;
use std::process::Command;

use sandbox::{Program, Repo};
use serde_json::json;

use crate::support::manifests::config_map;
use crate::support::{NEW, Project, Run, nimsync};

const CHART: &str = "apiVersion: v2\nname: llm\nversion: 1.0.0\n";

#[test]
fn a_linked_template_is_rendered_and_a_link_that_leaves_is_refused_g24() {
    let repo = Repo::new();
    repo.write("chart/Chart.yaml", CHART).write("shared/a.yaml", config_map("a", json!({})));
    repo.link("chart/templates/a.yaml", "../../shared/a.yaml").commit("Link");
    let render = || Run::of(nimsync().args(["render", "chart"]).current_dir(repo.path()));
    render().exits(0).says("name: a");
    repo.link("chart/templates/b.yaml", "../../../b.yaml").commit("Leave");
    render().exits(2).says("chart/templates/b.yaml: leads out of the repository");
}

#[test]
fn a_chart_sees_the_cluster_and_its_random_password_is_set_once() {
    let project = Project::new(&NEW);
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n  password: p{{ randAlphaNum 20 }}\n  \
                  nim: '{{ .Capabilities.APIVersions.Has \"apps.nvidia.com/v1alpha1/NIMService\" }}'\n";
    project.repo.write("Chart.yaml", CHART).write("templates/a.yaml", secret).publish("Add a chart");
    project.run(&["sync"]).exits(0).says("renders differently each time");
    let data = project.get("Secret", "login").unwrap()["data"].clone();
    assert!(data["password"].is_string() && data["nim"] == "dHJ1ZQ==");
    project.assert_in_sync();
}

#[test]
fn an_encrypted_secret_is_applied_only_with_its_key_and_never_shown() {
    let project = Project::new(&NEW);
    project.repo.write("kustomization.yaml", "resources: [a.yaml]\n");
    project.repo.write(
        "a.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {key: hunter2}\n",
    );
    let mut sops = Command::new(sandbox::programs::path(Program::Sops));
    sops.args([
        "encrypt",
        "--in-place",
        "--encrypted-regex",
        "^stringData$",
        "--age",
        sandbox::AGE_RECIPIENT,
        "a.yaml",
    ]);
    Run::of(sops.env_clear().current_dir(project.repo.path())).exits(0);
    project.repo.publish("Add a secret");

    project.run(&["check"]).exits(0);
    project.run(&["render"]).exits(0).says("ENC[");
    assert_ne!(project.run(&["sync"]).says("SOPS_AGE_KEY_FILE").code, 0);
    assert_eq!(project.get("Secret", "login"), None);

    let key = project.home.path().join("key");
    fs::write(&key, sandbox::age_key()).unwrap();
    for (command, code) in [("diff", 1), ("sync", 0), ("diff", 0)] {
        let run = Run::of(project.command(&[command]).env("SOPS_AGE_KEY_FILE", &key));
        run.exits(code).hides("hunter2").hides("aHVudGVyMg");
    }
    assert_eq!(project.get("Secret", "login").unwrap()["data"]["key"], "aHVudGVyMg==");
}
