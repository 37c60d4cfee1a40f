//! Kubeconfigs mean what they mean to kubectl.

use std::fs;

use serde_json::{Value, json};

use crate::support::manifests::config_map;
use crate::support::{NEW, Project, Run};

fn sync_as(project: &Project, user: impl FnOnce(&str) -> Value) -> Run {
    let file = project.user.kubeconfig.display().to_string();
    let mut config: Value =
        NEW.kubectl(&["config", "view", "--raw", "-o=json", "--kubeconfig", &file]).parse().unwrap();
    config["users"][0]["user"] = user(config["users"][0]["user"]["token"].as_str().unwrap());
    let file = project.home.path().join("kubeconfig");
    fs::write(&file, config.to_string()).unwrap();
    project.publish(&[&config_map("settings", json!({}))]);
    Run::of(project.command(&["sync"]).env("KUBECONFIG", file))
}

#[test]
fn a_token_file_may_end_in_a_line_break() {
    let mut project = Project::new(&NEW);
    let name = project.namespace.clone();
    project.user = NEW.service_account(&name, "default");
    let account = format!("--serviceaccount={name}:default");
    NEW.kubectl(&["create", "clusterrolebinding", &name, "--clusterrole=cluster-admin", &account]);
    let file = project.home.path().join("token");
    let with_file = |token: &str| {
        fs::write(&file, format!("{token}\n")).unwrap();
        json!({"tokenFile": file})
    };
    sync_as(&project, with_file).exits(0);
}

#[test]
fn a_plugin_that_fails_is_told_by_its_message_and_not_by_its_output() {
    let mut project = Project::new(&NEW);
    project.user = NEW.service_account(&project.namespace, "default");
    for (script, words) in
        [("echo op''al; echo log in >&2; exit 1", "log in"), ("echo [op''al", "no ExecCredential")]
    {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script]});
        sync_as(&project, |_| json!({"exec": exec})).exits(2).says(words).hides("opal");
    }
}
