//! The chart and the kustomize base.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use nimsync::manifest::yaml;
use sandbox::{Program, programs};
use serde_json::{Value, json};

use super::install::{DEPLOY, Install, helm, items, template};
use super::{llama, settings};
use crate::support::manifests::{object, service};
use crate::support::{NEW, Project, Run};

fn values(more: Value) -> Value {
    let mut values = json!({"image": "nimsync", "source": "https://git.example.com/ml/models.git"});
    json_patch::merge(&mut values, &more);
    values
}

fn assert_generated(file: &str, rendered: &str) {
    let header =
        "# Generated from deploy/chart. To renew it: INSTA_UPDATE=always cargo test --test e2e deploy";
    let (file, rendered) = (format!("{DEPLOY}/{file}"), format!("{header}\n{}\n", rendered.trim_end()));
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&file, &rendered).unwrap();
    }
    assert!(
        fs::read_to_string(&file).unwrap() == rendered,
        "{file} is out of date; its first line says what to do"
    );
}

#[test]
fn the_kustomizations_are_what_the_chart_renders() {
    let confined = template("nimsync", "nimsync", &values(json!({"namespaces": ["nim"]})));
    assert!(!confined.contains("ClusterRole"));
    assert_generated("base/agent.yaml", &confined);
    let wide = template("nimsync", "nimsync", &values(json!({"clusterWide": true})));
    let roles = Vec::from_iter(wide.split("---\n").filter(|it| it.contains("\nkind: ClusterRole")));
    assert_generated("cluster-wide/rbac.yaml", &roles.join("---\n"));

    let objects = |text: &str| {
        let documents = yaml::documents(&yaml::decode("", text.as_bytes()).unwrap()).unwrap();
        let objects = documents.into_iter().map(|it| it.json).filter(|it| it["kind"] != "Namespace");
        BTreeSet::from_iter(objects.map(|it| it.to_string()))
    };
    let mut kustomize = Command::new(programs::path(Program::Kustomize));
    let built = sandbox::run(kustomize.args(["build", &format!("{DEPLOY}/cluster-wide")]));
    assert_eq!(objects(&built), objects(&wide));
}

#[test]
fn the_chart_refuses_values_that_would_give_away_secrets_unasked() {
    for (more, words) in [
        (json!({}), "set either"),
        (json!({"clusterWide": "false"}), "set either"),
        (json!({"clusterWide": true, "namespaces": ["nim"]}), "set either"),
        (json!({"namespaces": ["nim", "nimsync"]}), "install it in another"),
        (json!({"namespaces": ["nim"], "source": "https://me:opal@git.example.com/a"}), "holds a password"),
    ] {
        Run::of(&mut helm("nimsync", "nimsync", &values(more))).exits(1).says(words).hides("opal");
    }
}

#[test]
fn the_base_starts_a_pod_under_the_restricted_level() {
    NEW.kubectl_with(&["apply", "--filename", "-"], "apiVersion: v1\nkind: Namespace\nmetadata: {name: nim}");
    NEW.kubectl(&["apply", "--warnings-as-errors", "--kustomize", &format!("{DEPLOY}/base")]);
    let labels = &NEW.get("Namespace", "", "nimsync").unwrap()["metadata"]["labels"];
    assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted");
    NEW.wait_for("Deployment", "nimsync", "nimsync", |it| it["status"]["readyReplicas"] == 1);
}

#[test]
fn the_example_repository_needs_no_right_that_the_chart_lacks() {
    let project = Project::new(&NEW);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/example-repo/clusters/staging");
    let rendered = project.run(&["render", example, "-o", "json"]).exits(0).json();
    let objects = items(&rendered).cloned().map(|mut object| {
        let is_namespace = object["kind"] == "Namespace";
        object["metadata"][if is_namespace { "name" } else { "namespace" }] =
            project.namespace.as_str().into();
        object.to_string()
    });
    let objects: Vec<_> = objects.collect();
    let commit = project.publish(&Vec::from_iter(objects.iter().map(String::as_str)));
    let install = Install::new(&project, json!({}));
    let _agent = install.start();
    project.wait_for_state(&commit, "ready");
    let denied: Vec<_> = install.requests().into_iter().filter(|it| it.code == Some(403)).collect();
    assert_eq!(denied, []);
}

#[test]
fn a_kind_that_is_not_granted_fails_its_commit_until_it_is() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("1")]);
    let _agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&first, "ready");

    let commit = project.publish(&[&settings("2"), &object("v1", "ServiceAccount", "robot", json!({}))]);
    let report = project.wait_for_state(&commit, "failed");
    assert!(report["summary"].as_str().unwrap().contains("serviceaccounts"), "{report}");
    super::assert_enforces(&project, "1");

    Install::new(
        &project,
        json!({"rbac": {"moreKinds": [{"apiGroups": [""], "resources": ["serviceaccounts"]}]}}),
    );
    project.wait_for_state(&commit, "ready");
}

#[track_caller]
fn says(report: &Value, rule: &str, words: &str) {
    let found = items(&report["findings"]).find(|it| it["rule"] == rule);
    assert!(found.is_some_and(|it| it["message"].as_str().unwrap().contains(words)), "{report}");
}

#[test]
fn secrets_that_may_not_be_read_are_said_to_be_unchecked_until_they_may() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&llama(1), &settings("1")]);
    let install = Install::new(
        &project,
        json!({"rbac": {"kinds": [{"apiGroups": [""], "resources": ["configmaps"]}]}}),
    );
    let _agent = install.start();
    says(&project.wait_for_state(&first, "ready"), "not-visible", "Secret");

    NEW.delete("Secret", &project.namespace, "ngc-secret");
    Install::new(&project, json!({}));
    let account = format!("--as=system:serviceaccount:{}:nimsync", project.state_namespace());
    sandbox::wait_until("the right", || {
        NEW.try_kubectl(&["auth", "can-i", "get", "secrets", &account], "").is_ok()
    });
    let report = project.wait_for_state(&project.publish(&[&llama(1), &settings("2")]), "ready");
    says(&report, "missing-secret", "ngc-secret");
    assert!(items(&report["findings"]).all(|it| it["rule"] != "not-visible"), "{report}");
}

#[test]
fn a_confined_agent_says_what_it_cannot_see_and_stays_inside() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&llama(1)]);
    let _agent = Install::new(&project, json!({"namespaces": [project.namespace]})).start();
    says(&project.wait_for_state(&first, "ready"), "not-visible", "Node");

    // Until the verdict is stored, `status` judges by its own user's rights.
    let slow = project.publish(&[&service("llama", json!({"image": {"tag": "1.0.0-slow-600"}}))]);
    project.wait_for_state(&slow, "progressing");
    says(&project.run(&["status", &slow, "-o", "json"]).exits(1).json(), "not-visible", "Node");

    let outside = object("v1", "ConfigMap", "outside", json!({"metadata": {"namespace": "default"}}));
    let report = project.wait_for_state(&project.publish(&[&llama(1), &outside]), "failed");
    says(&report, "namespace-not-allowed", "default/outside");
}

#[test]
fn the_alerts_use_metrics_that_the_agent_has() {
    let project = Project::new(&NEW);
    project.publish(&[&llama(0)]);
    let agent = Install::new(&project, json!({})).start();
    agent.wait_for_metric("nimsync_model_state", &["stopped"], 1);
    let values = values(json!({"clusterWide": true, "monitoring": {"alerts": true, "serviceMonitor": true}}));
    let rendered = template("nimsync", "nimsync", &values);
    let names = regex::Regex::new("nimsync_[a-z_]+").unwrap();
    assert_eq!(names.find_iter(&rendered).count(), rendered.matches("- alert:").count());
    for name in names.find_iter(&rendered) {
        assert!(agent.metric(name.as_str(), &[]).is_some(), "{name:?}");
    }
}
