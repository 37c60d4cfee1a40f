//! What the agent costs, and what it tells those who run it.

use std::collections::BTreeSet;

use nimsync::manifest::{Json, Kind, PART_OF};
use nimsync::plan::Set;
use serde_json::{Value, json};

use super::{Install, llama, settings};
use crate::support::manifests::service;
use crate::support::{NEW, Project};

#[test]
fn a_one_model_commit_takes_eight_requests_and_idling_takes_none() {
    commit_and_idle(|_| json!({}));
}

#[test]
fn a_commit_takes_eight_requests_without_cluster_wide_rights_too() {
    commit_and_idle(|project| json!({"namespaces": [project.namespace]}));
}

fn commit_and_idle(values: fn(&Project) -> Value) {
    let project = Project::new(&NEW);
    let others = ["a", "b", "c"].map(|name| service(name, json!({"replicas": 0}))).join("\n---\n");
    let first = project.publish(&[&llama(1), &others, &settings("1")]);
    let install = Install::new(&project, values(&project));
    let agent = install.start();
    project.wait_for_state(&first, "ready");
    install.wait_out_a_quiet_spell();

    let before = install.requests().len();
    project.wait_for_state(&project.publish(&[&llama(2), &others, &settings("1")]), "ready");
    let is_announced = || install.requests()[before..].iter().any(|it| it.resource == "events");
    sandbox::wait_until("the Event", is_announced);
    let (asked, logged) = (install.requests(), agent.log());
    let uris: Vec<_> = asked[before..].iter().map(|it| format!("{} {}", it.verb, it.uri)).collect();
    assert!(uris.len() <= 8, "{uris:#?}");

    install.wait_out_a_quiet_spell();
    assert_eq!(install.requests()[asked.len()..], []);
    assert_eq!(agent.log(), logged);
}

#[test]
fn starting_the_first_model_lists_nothing() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&llama(0)]);
    let install = Install::new(&project, json!({}));
    let _agent = install.start();
    project.wait_for_state(&first, "ready");
    install.wait_out_a_quiet_spell();

    let before = install.requests().len();
    project.wait_for_state(&project.publish(&[&llama(1)]), "ready");
    let reads = install.requests().into_iter().skip(before).filter(|it| !it.is_write());
    let reads = BTreeSet::from_iter(reads.map(|it| format!("{} {}", it.verb, it.name)));
    assert_eq!(Vec::from_iter(reads), ["get ngc-api-secret", "get ngc-secret"]);
}

#[test]
fn a_secret_outside_the_set_is_read_again_only_once_it_has_changed() {
    let project = Project::new(&NEW);
    let install = Install::new(&project, json!({"namespaces": [project.namespace]}));
    let publish = |number: &str| {
        let (before, commit) = (install.requests().len(), project.publish(&[&llama(1), &settings(number)]));
        let report = project.wait_for_state(&commit, "ready");
        let lacks = report["findings"].items().iter().filter(|it| it["rule"] == "missing-secret");
        let reads = install.requests().into_iter().skip(before).filter(|it| it.resource == "secrets");
        (
            Vec::from_iter(lacks.map(|it| it["message"].text().to_owned())),
            Vec::from_iter(reads.map(|it| it.name)),
        )
    };
    // As on a Secret that a member's controller made.
    let set = Set::new(&project.namespace, &project.state_namespace());
    NEW.patch("Secret", &project.namespace, "ngc-secret", json!({"metadata": {"labels": {PART_OF: set.id}}}));
    let first = project.publish(&[&llama(1), &settings("1")]);
    let _agent = install.start();
    project.wait_for_state(&first, "ready");
    let lack = vec![format!("{} does not exist", Kind::SECRET.id(&project.namespace, "ngc-secret"))];

    NEW.delete("Secret", &project.namespace, "ngc-secret");
    install.wait_out_a_quiet_spell();
    assert_eq!(publish("2"), (lack.clone(), vec!["ngc-secret".to_owned()]));
    assert_eq!(publish("3"), (lack, vec![]));

    let create = ["create", "secret", "generic", "ngc-secret", "--from-literal=.dockercfg={}", "--namespace"];
    NEW.kubectl(&[&create[..], &[&project.namespace]].concat());
    install.wait_out_a_quiet_spell();
    assert_eq!(publish("4"), (vec![], vec!["ngc-secret".to_owned()]));
}

#[test]
fn logs_events_and_metrics_tell_of_a_broken_model_and_the_probes_pass() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&llama(1)]);
    let agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&first, "ready");
    let broken = service("llama", json!({"replicas": 2, "image": {"repository": "nvcr.io/Capitals"}}));
    project.wait_for_state(&project.publish(&[&broken]), "failed");

    agent.wait_for_metric("nimsync_commit_state", &["failed"], 1);
    agent.wait_for_metric("nimsync_model_state", &[r#"model="llama""#, "failed"], 1);
    for (name, value) in [("leader", 1), ("model_gpus", 2), ("gpus_requested", 2), ("lag_seconds", 0)] {
        assert_eq!(agent.metric(&format!("nimsync_{name}"), &[]), Some(value), "{name}");
    }
    assert_eq!([agent.get("/healthz").0, agent.get("/readyz").0], [200, 200]);

    let has_event = |reason: &str, kind: &str| {
        NEW.list("Event", &project.state_namespace())
            .iter()
            .any(|it| it["reason"] == reason && it["type"] == kind)
    };
    sandbox::wait_until("the Events", || {
        has_event("CommitReady", "Normal") && has_event("CommitFailed", "Warning")
    });
    let lines: Vec<Value> = agent.log().lines().map(|line| line.parse().unwrap()).collect();
    let told = lines.iter().map(|line| line.get("state").unwrap_or(&line["message"]).as_str().unwrap());
    let mut told: Vec<_> = told.collect();
    // A failure's cause can grow more exact.
    told.dedup_by(|a, b| (*a, *b) == ("failed", "failed"));
    assert_eq!(
        told,
        ["listening", "leading", "created", "progressing", "ready", "updated", "progressing", "failed"]
    );
}
