//! Living with others: ignored fields, order, immutable fields.

use serde_json::json;

use crate::support::kinds::*;
use crate::support::manifests::{config_map, object};
use crate::support::{NEW, Project};

const DEPENDS_ON: &str = "nimsync.dev/depends-on";

fn replaceable(manifest: &str) -> String {
    annotated(manifest, "nimsync.dev/replace", "allow")
}

fn frozen(value: &str) -> String {
    patched(&config_map("frozen", json!({"a": value})), json!({"immutable": true}))
}

#[test]
fn an_ignored_field_binds_the_apply_as_well_as_the_diff() {
    let project = Project::new(&NEW);
    let rules =
        "ignore:\n- {kind: Deployment, name: web, fields: ['spec.template.spec.containers[*].image']}\n";
    project.repo.write("nimsync.yaml", rules);
    let image =
        || project.live("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"].take();
    project.sync(&[&deployment("web", "1")]);
    project.publish(&[&deployment("web", "2")]);
    project.assert_in_sync();
    NEW.kubectl(&["set", "image", "-n", &project.namespace, "deployment/web", "main=example.com/app:3"]);
    project.assert_in_sync();
    project.publish(&[&annotated(&deployment("web", "2"), "a", "b")]);
    project.run(&["diff"]).exits(1).hides("+      - image").hides("app:2");
    project.run(&["sync"]).exits(0);
    assert_eq!(image(), "example.com/app:3");
}

#[test]
fn a_dependent_is_written_once_its_dependency_is_ready() {
    let project = Project::new(&NEW);
    let after = |name| annotated(&note(&format!("after-{name}")), DEPENDS_ON, &format!("Job/{name}"));
    let documents = [job("good", "slow-1"), after("good"), job("bad", "crash"), after("bad")];
    project.try_sync(&[&documents.join("---\n")]).exits(1).says("was not applied, since it depends on Job");
    let created = project.live("ConfigMap", "after-good")["metadata"]["creationTimestamp"].take();
    assert!(created.as_str() >= project.live("Job", "good")["status"]["completionTime"].as_str());
    assert!(!project.has("ConfigMap", "after-bad"));
}

#[test]
fn a_cycle_of_dependencies_is_refused() {
    let project = Project::new(&NEW);
    let cycle =
        [("a", "ConfigMap/b"), ("b", "ConfigMap/a")].map(|(name, on)| annotated(&note(name), DEPENDS_ON, on));
    project.try_sync(&[&cycle[0], &cycle[1]]).exits(1).says("wait for each other").says("objects.yaml:");
    assert_eq!(project.writes(), []);
}

#[test]
fn sync_waves_are_written_in_order_and_deleted_in_reverse() {
    let project = Project::new(&NEW);
    let wave = |name, wave| annotated(&note(name), "argocd.argoproj.io/sync-wave", wave);
    project.sync(&[&wave("a", "10"), &wave("b", "2"), &wave("c", "-1"), &note("d")]);
    project.sync(&[&note("d")]);
    let order: String = project.writes().into_iter().map(|request| request.name).collect();
    assert_eq!(order, "cdbaabc");
}

#[test]
fn an_immutable_field_is_a_clear_error_until_a_replacement_is_allowed() {
    let project = Project::new(&NEW);
    project.sync(&[&frozen("1"), &job("once", "1")]);
    project.publish(&[&frozen("2"), &job("once", "2")]);
    project.run(&["diff"]).exits(1).says("immutable").says("nimsync.dev/replace: allow");
    project
        .run(&["sync"])
        .exits(1)
        .says("immutable")
        .says("nimsync.dev/replace: allow")
        .hides("termination-log");

    project.publish(&[&replaceable(&frozen("2")), &replaceable(&job("once", "2"))]);
    project.run(&["diff"]).exits(1).says("recreated");
    project.run(&["sync"]).exits(0);
    assert_eq!(project.live("ConfigMap", "frozen")["data"]["a"], "2");
    project.assert_in_sync();
}

#[test]
fn nothing_is_recreated_if_it_holds_data_or_its_replacement_is_invalid_g8() {
    let project = Project::new(&NEW);
    let port = |port: u32| {
        replaceable(&object("v1", "Service", "web", json!({"spec": {"ports": [{"port": port}]}})))
    };
    project.sync(&[&frozen("1"), &claim("data"), &port(80)]);
    let invalid = patched(&replaceable(&frozen("2")), json!({"data": {"no spaces": "1"}}));
    let shared = patched(&replaceable(&claim("data")), json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    project.try_sync(&[&invalid, &shared, &port(99999)]).exits(1).says("refused too").says("it holds data");
    assert!(project.writes().iter().all(|request| request.verb != "delete"));
}

#[test]
fn a_replacement_waits_for_a_finalizer_without_hammering_the_server() {
    let project = Project::new(&NEW);
    project.sync(&[&frozen("1")]);
    project.edit("ConfigMap", "frozen", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    project.publish(&[&replaceable(&frozen("2"))]);
    project.run(&["sync", "--timeout", "1s"]).exits(1).says("example.com/hold");
    assert_eq!(project.writes().iter().filter(|request| request.verb == "delete").count(), 1);
    project.edit("ConfigMap", "frozen", json!({"metadata": {"finalizers": null}}));
    project.run(&["sync"]).exits(0);
}

#[test]
fn an_edit_by_any_tool_that_clashes_with_git_is_undone() {
    let project = Project::new(&NEW);
    let main = json!({"name": "main", "image": "example.com/app:1", "env": [{"name": "A", "value": "1"}]});
    let web =
        patched(&deployment("web", "1"), json!({"spec": {"template": {"spec": {"containers": [main]}}}}));
    project.sync(&[
        &web,
        &object("v1", "Service", "web", json!({"spec": {"ports": [{"name": "http", "port": 80}]}})),
    ]);
    let variable = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    for (object, path, value) in [
        ("service/web", "/spec/ports/0/port", json!(81)),
        ("deployment/web", "/spec/template/spec/containers/0/env/0", variable),
    ] {
        let patch = json!([{"op": "replace", "path": path, "value": value}]).to_string();
        NEW.kubectl(&[
            "patch",
            object,
            "-n",
            &project.namespace,
            "--field-manager=dashboard",
            "--type=json",
            "-p",
            &patch,
        ]);
    }
    project.run(&["diff"]).exits(1).says("-    port: 81").says("-          valueFrom:").hides("error");
    project.run(&["sync"]).exits(0).says("2 updated");
    project.assert_in_sync();
}
