//! What leaves Git leaves the cluster, unless that would lose data or too much.

use serde_json::json;

use crate::support::kinds::*;
use crate::support::manifests::{object, service};
use crate::support::probes::changes;
use crate::support::{NEW, Project};

const PRUNE: &str = "nimsync.dev/prune";
const CLAIM: &str = "PersistentVolumeClaim";

#[test]
fn weights_outlive_their_cache_and_are_not_downloaded_again() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &weights("llama")]);
    let uid = project.uid(CLAIM, "llama-pvc");
    let expected = ["delete NIMCache/llama", "keep PersistentVolumeClaim/llama-pvc"];
    assert_eq!(project.changes_of(&[&note("a")]), expected);
    project.run(&["sync"]).exits(0).says("it holds the weights of NIMCache");
    assert!(!project.has("NIMCache", "llama"));
    project.assert_in_sync();

    project.sync(&[&note("a"), &weights("llama")]);
    assert_eq!((project.uid(CLAIM, "llama-pvc"), NEW.downloads(&project.namespace)), (uid, 1));
}

#[test]
fn a_dropped_member_of_a_pipeline_leaves_its_volume() {
    let project = Project::new(&NEW);
    let pvc = json!({"create": true, "name": "own", "size": "1Gi", "volumeAccessMode": "ReadWriteMany"});
    project.sync(&[&chain(&[("a", json!({})), ("b", json!({"storage": {"pvc": pvc}}))])]);
    let report = project.sync(&[&chain(&[("a", json!({}))])]);
    assert_eq!(changes(&report), ["keep PersistentVolumeClaim/own", "update NIMPipeline/chain"]);
    NEW.wait_until("the member to go", || !project.has("Deployment", "b"));
    let metadata = &project.live(CLAIM, "own")["metadata"];
    assert!(metadata["ownerReferences"].is_null() && metadata["deletionTimestamp"].is_null(), "{metadata}");
    project.assert_in_sync();
}

#[test]
fn data_is_kept_and_reported_once_until_the_live_object_lets_it_go() {
    let project = Project::new(&NEW);
    let (other, crd) = (format!("{}-more", project.namespace), widgets(&project.group(), &[("v1", &["a"])]));
    project.sync(&[
        &note("a"),
        &claim("data"),
        &namespace(&other),
        &crd,
        &annotated(&note("b"), PRUNE, "never"),
    ]);
    let kept = changes(&project.sync(&[&note("a")]));
    assert!(kept.len() == 4 && kept.iter().all(|change| change.starts_with("keep ")), "{kept:?}");
    project.assert_in_sync();

    project.edit(CLAIM, "data", json!({"metadata": {"annotations": {PRUNE: "always"}}}));
    assert_eq!(
        changes(&project.sync(&[&note("a"), &note("b")])),
        ["delete PersistentVolumeClaim/data", "update ConfigMap/b"]
    );
    assert!(!project.has(CLAIM, "data") && NEW.get("Namespace", "", &other).is_some());
}

#[test]
fn weights_go_if_their_owner_or_their_volume_says_so() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &annotated(&weights("a"), PRUNE, "always"), &weights("b")]);
    project.edit(CLAIM, "b-pvc", json!({"metadata": {"annotations": {PRUNE: "always"}}}));
    project.try_sync(&[&note("a")]).exits(0).says("4 deleted");
    assert!(!project.has(CLAIM, "a-pvc") && !project.has(CLAIM, "b-pvc"));
}

#[test]
fn a_mass_deletion_is_held_until_it_is_approved_g2() {
    let project = Project::new(&NEW);
    project.sync(&[&notes(9)]);
    let (commit, before) = (project.publish(&[&notes(4), &note("new")]), project.writes().len());
    project.run(&["diff"]).exits(1).says("will be held");
    project.run(&["sync"]).exits(1).says("held").says("5 of 9").says("nimsync approve");
    assert_eq!(project.writes().len(), before);
    project.run(&["approve", &commit]).exits(0);
    project.run(&["diff"]).exits(1).hides("will be held");
    project.run(&["sync"]).exits(0).says("5 deleted");

    project.try_sync(&[]).exits(1).says("all of the set");
    project.run(&["sync", "--allow-mass-delete"]).exits(0);
    assert!(!project.has("ConfigMap", "new"));
}

#[test]
fn what_goes_with_a_namespace_is_counted_and_never_called_kept() {
    let project = Project::new(&NEW);
    let other = NEW.namespace("doomed");
    project.sync(&[
        &note("a"),
        &annotated(&namespace(&other), PRUNE, "always"),
        &inside(&other, &claim("data")),
    ]);
    NEW.apply(&other, &notes(5));
    assert_eq!(
        project.changes_of(&[&note("a")]),
        [format!("delete Namespace/{other}"), format!("delete {CLAIM}/data")]
    );
    project.run(&["sync"]).exits(1).says("held").says("7 of 8");
    project.run(&["sync", "--allow-mass-delete", "--no-wait"]).exits(0);
    assert!(NEW.get("Namespace", "", &other).is_none_or(|it| it["status"]["phase"] == "Terminating"));
}

#[test]
fn weights_that_are_marked_to_stay_keep_their_namespace() {
    let (project, other) = (Project::new(&NEW), NEW.nim_namespace("doomed"));
    project.sync(&[
        &note("a"),
        &annotated(&namespace(&other), PRUNE, "always"),
        &inside(&other, &weights("llama")),
    ]);
    let cache = NEW.get("NIMCache", &other, "llama").unwrap();
    let owner = json!({"apiVersion": cache["apiVersion"], "kind": "NIMCache", "name": "llama", "uid": cache["metadata"]["uid"]});
    NEW.patch(
        CLAIM,
        &other,
        "llama-pvc",
        json!({"metadata": {"annotations": {PRUNE: "never"}, "ownerReferences": [owner]}}),
    );
    project.publish(&[&note("a")]);
    project
        .run(&["sync", "--allow-mass-delete"])
        .exits(0)
        .says("llama-pvc would go with it, and is marked to stay");
    assert_eq!(NEW.get("Namespace", "", &other).unwrap()["status"]["phase"], "Active");
}

#[test]
fn a_failed_fetch_or_render_deletes_nothing_g1() {
    let project = Project::new(&NEW);
    let (url, server) = project.repo.serve();
    project.publish(&[&note("a"), &note("b")]);
    project.run(&["sync", &url]).exits(0);
    project.repo.write("kustomization.yaml", "resources: [absent.yaml]\n").publish("Break the build");
    project.run(&["sync", &url]).exits(1).says("absent.yaml");
    drop(server);
    project.run(&["sync", &url]).exits(2);
    assert_eq!(project.writes().len(), 2);
}

#[test]
fn a_child_that_bears_a_copy_of_the_label_is_not_deleted_g3() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &note("b")]);
    let copied = &project.live("ConfigMap", "a")["metadata"];
    let metadata = json!({"labels": copied["labels"], "annotations": copied["annotations"]});
    project.apply_as("operator", &patched(&note("child"), json!({"metadata": metadata})));
    assert_eq!(changes(&project.sync(&[&note("a")])), ["delete ConfigMap/b"]);
    assert!(project.has("ConfigMap", "child"));
}

#[test]
fn an_object_that_moves_to_another_api_group_is_not_deleted_g4() {
    // Events are the one kind that two groups still serve.
    let project = Project::new(&NEW);
    let about = json!({"kind": "Pod", "namespace": project.namespace, "name": "a"});
    let mut old = json!({"eventTime": "2025-01-01T00:00:00.000000Z", "action": "A", "reason": "R", "type": "Normal", "reportingInstance": "i"});
    let mut new = old.clone();
    (old["involvedObject"], old["reportingComponent"]) = (about.clone(), "example.com/c".into());
    (new["regarding"], new["reportingController"]) = (about, "example.com/c".into());
    project.sync(&[&note("a"), &object("v1", "Event", "moved", old)]);
    project.sync(&[&note("a"), &object("events.k8s.io/v1", "Event", "moved", new)]);
    assert!(project.has("Event", "moved") && project.writes().iter().all(|request| request.verb != "delete"));
}

#[test]
fn the_state_namespace_is_never_deleted_g6() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &annotated(&namespace(&project.state_namespace()), PRUNE, "always")]);
    project.try_sync(&[&note("a")]).exits(0).says("1 kept").says("it holds the set's record");
}

#[test]
fn a_namespace_that_another_set_uses_is_kept_g7() {
    let (project, neighbour) = (Project::new(&NEW), Project::new(&NEW));
    project.sync(&[&note("a"), &annotated(&namespace(&neighbour.namespace), PRUNE, "always")]);
    neighbour.sync(&[&note("b")]);
    project.try_sync(&[&note("a")]).exits(0).says("1 kept").says("of another set still needs it");
    assert!(neighbour.has("ConfigMap", "b"));
}

#[test]
fn a_deletion_that_admission_denies_is_reported_and_tried_again_g9() {
    let project = Project::new(&NEW);
    let (name, api) = (&project.namespace, "admissionregistration.k8s.io/v1");
    project.sync(&[&note("a"), &secret("guarded", json!({}))]);
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["secrets"]});
    let only_here = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    NEW.create(
        json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": only_here},
            "validations": [{"expression": "false", "message": "not today"}],
        }}),
    );
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    NEW.create(json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name}, "spec": binding}));
    let is_denied =
        || NEW.try_kubectl(&["delete", "secret", "guarded", "-n", name, "--dry-run=server"], "").is_err();
    NEW.wait_until("the policy", is_denied);

    project.try_sync(&[&note("a")]).exits(1).says("not today");
    NEW.delete("ValidatingAdmissionPolicyBinding", "", name);
    NEW.wait_until("the policy to go", || !is_denied());
    project.run(&["sync"]).exits(0).says("1 deleted");
    assert!(!project.has("Secret", "guarded"));
}

#[test]
fn a_finalizer_is_waited_for_and_never_stripped() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &note("slow")]);
    let uid = project.uid("ConfigMap", "slow");
    project.edit("ConfigMap", "slow", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    for documents in [&[&*note("a")][..], &[&note("a"), &note("slow")]] {
        project.publish(documents);
        project.run(&["sync", "--timeout", "500ms"]).exits(1).says("progressing").says("example.com/hold");
    }
    project.edit("ConfigMap", "slow", json!({"metadata": {"finalizers": null}}));
    project.run(&["sync"]).exits(0);
    assert_ne!(project.uid("ConfigMap", "slow"), uid);
}

#[test]
fn a_deleted_model_takes_its_pods_along() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &service("llama", json!({}))]);
    assert_eq!(project.sync(&[&note("a")])["gpus"]["after"], 0);
    NEW.wait_until("the pods to go", || NEW.list("Pod", &project.namespace).is_empty());
}

#[test]
fn a_resource_is_gone_before_the_operator_that_came_with_it() {
    let project = Project::new(&NEW);
    let (group, crd) = (project.group(), widgets(&project.group(), &[("v1", &["a"])]));
    let one =
        patched(&widget(&group, "v1", json!({})), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    project.sync(&[&crd, &one, &deployment("operator", "1")]);
    project.publish(&[&crd]);
    let kubectl = |arguments: &[&str]| {
        NEW.kubectl(&[arguments, &[&format!("widgets.{group}/one"), "-n", &project.namespace]].concat())
    };
    std::thread::scope(|scope| {
        let sync = scope.spawn(|| project.run(&["sync"]));
        NEW.wait_until("the deletion", || kubectl(&["get", "-o", "json"]).contains("deletionTimestamp"));
        assert!(project.has("Deployment", "operator"));
        kubectl(&["patch", "--type=merge", "-p", r#"{"metadata": {"finalizers": null}}"#]);
        sync.join().unwrap();
    });
    project.run(&["sync"]).exits(0);
    assert!(!project.has("Deployment", "operator"));
}
