//! The diff shows what the apply will change, nothing else, and no secret.

use serde_json::json;

use crate::support::kinds::*;
use crate::support::manifests::{config_map, object, service};
use crate::support::probes::changes;
use crate::support::{NEW, Project, Run};

/// The lines that a diff adds and removes.
fn edits(diff: Run) -> Vec<String> {
    let lines = diff.out.lines().filter(|line| line.starts_with(['+', '-']));
    lines.map(|line| format!("{}{}", &line[..1], line[1..].trim())).collect()
}

#[test]
fn a_pipeline_that_the_operator_rewrote_shows_only_the_edit() {
    let project = Project::new(&NEW);
    let first = ("a", json!({"env": [{"name": "EMPTY", "value": ""}], "metrics": {"enabled": false}}));
    project.sync(&[&chain(&[first.clone(), ("b", json!({}))])]);
    project.assert_in_sync();
    project.publish(&[&chain(&[first, ("b", json!({"image": {"tag": "1.0.1"}}))])]);
    assert_eq!(edits(project.run(&["diff"]).exits(1)), [r#"-tag: "1.0.0""#, r#"+tag: "1.0.1""#]);
    project.run(&["sync"]).exits(0);
    project.assert_in_sync();
}

#[test]
fn defaults_and_spellings_do_not_show_beside_an_edit_g21() {
    let project = Project::new(&NEW);
    let web = |image: &str, cpu| {
        let main = json!({"name": "main", "image": image, "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": cpu}}});
        patched(
            &deployment("web", "1"),
            json!({"spec": {"minReadySeconds": 0, "template": {"spec": {"containers": [main]}}}}),
        )
    };
    project.sync(&[&web("app:1", json!(1))]);
    project.publish(&[&web("app:1", json!("1000m"))]);
    project.assert_in_sync();
    project.publish(&[&web("app:2", json!("1"))]);
    assert_eq!(edits(project.run(&["diff"]).exits(1)), ["-image: app:1", "+image: app:2"]);
}

#[test]
fn a_key_removed_from_string_data_leaves_and_no_value_shows_g19() {
    let project = Project::new(&NEW);
    project.sync(&[&secret("key", json!({"same": "opal-1", "edited": "opal-2", "gone": "opal-3"}))]);
    project.publish(&[&secret("key", json!({"same": "opal-1", "edited": "opal-4"}))]);
    let diff = project.run(&["diff"]).exits(1).hides("opal").hides("b3BhbC");
    assert_eq!(edits(diff), ["-edited: (hidden)", "-gone: (hidden)", "+edited: (hidden) changed"]);
    project.run(&["sync", "-o", "json"]).exits(0).hides("opal").hides("b3BhbC");
    assert_eq!(project.live("Secret", "key")["data"], json!({"same": "b3BhbC0x", "edited": "b3BhbC00"}));
    project.publish(&[&note("other")]);
    project.run(&["diff"]).says("delete Secret").hides("b3BhbC");
}

#[test]
fn an_invalid_secret_is_never_quoted_g15() {
    let project = Project::new(&NEW);
    let docker =
        json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "731942"}});
    let misplaced = json!({"stringdata": {"pin": "731942"}});
    let rests =
        [json!({"stringData": {"pin": 731942}}), json!({"data": {"pin": "731942!"}}), docker, misplaced];
    for rest in rests {
        project.publish(&[&object("v1", "Secret", "pin", rest)]);
        for command in [&["diff"][..], &["sync"], &["status", "HEAD", "-o", "json"]] {
            let run = project.run(command).hides("731942").hides("NzMxOTQy").says("pin");
            assert_ne!(run.code, 0, "{run}");
        }
    }
}

#[test]
fn the_last_applied_annotation_shows_nowhere_g16() {
    let project = Project::new(&NEW);
    NEW.kubectl_with(&["apply", "-n", &project.namespace, "-f", "-"], &secret("key", json!({"a": "opal-1"})));
    project.publish(&[&secret("key", json!({"a": "opal-2"}))]);
    for command in ["diff", "sync"] {
        project
            .run(&[command, "-o", "json"])
            .says("adopt")
            .hides("opal")
            .hides("b3BhbC")
            .hides("last-applied");
    }
    assert!(!project.live("Secret", "key").to_string().contains("opal"));
}

#[test]
fn tokens_and_url_passwords_are_hidden_in_any_kind() {
    let project = Project::new(&NEW);
    let settings = |word: &str| {
        let token = format!("ghp_{}", word.repeat(9));
        config_map("settings", json!({"token": token, "proxy": format!("http://me:{word}@proxy:3128")}))
    };
    project.sync(&[&settings("opal")]);
    project.publish(&[&settings("jade")]);
    for command in [&["diff"][..], &["diff", "--base", "HEAD~"], &["sync", "-o", "json"]] {
        project.run(command).says("token: (hidden) changed").hides("opal").hides("jade");
    }
}

#[test]
fn a_user_who_may_only_read_gets_the_same_diff() {
    let project = Project::new(&NEW);
    project.sync(&[
        &service("llama", json!({"env": [{"name": "A", "value": "1"}]})),
        &deployment("web", "1"),
        &note("a"),
    ]);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    project.publish(&[&service("llama", json!({"replicas": 2})), &deployment("web", "2"), &note("b")]);
    let limited = project.run_with_rights(rules, &["diff"]).exits(1).says("compared locally");
    assert_eq!(edits(limited), edits(project.run(&["diff"])));
}

#[test]
fn two_commits_are_compared_without_a_cluster() {
    let project = Project::new(&NEW);
    project.publish(&[&service("llama", json!({})), &claim("data"), &note("a")]);
    project.publish(&[&service("llama", json!({"replicas": 3})), &note("b")]);
    let mut command = project.command(&["diff", "--base", "HEAD~", "-o", "json"]);
    let diff = Run::of(command.env("KUBECONFIG", "/nonexistent")).exits(1).json();
    let expected = [
        "create ConfigMap/b",
        "delete ConfigMap/a",
        "keep PersistentVolumeClaim/data",
        "update NIMService/llama",
    ];
    assert_eq!(changes(&diff), expected);
    assert_eq!(diff["gpus"], json!({"before": 1, "after": 3, "capacity": null}));
}
