//! A commit becomes the cluster's state.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::kinds::*;
use crate::support::manifests::{config_map, object, service};
use crate::support::nim::on_cache;
use crate::support::probes::changes;
use crate::support::{NEW, Project};

#[test]
fn a_commit_that_sets_zero_replicas_frees_the_gpus() {
    let project = Project::new(&NEW);
    let settings = config_map("settings", json!({"a": "1"}));
    project.publish(&[&settings, &service("llama", json!({}))]);
    project.run(&["sync", &project.repo.url()]).exits(0).says("2 created");
    project.assert_in_sync();

    let commit = project.publish(&[&settings, &service("llama", json!({"replicas": 0}))]);
    project.run(&["diff"]).exits(1).says("1 to update").says("-  replicas: 1\n+  replicas: 0\n");
    let report = project.run(&["sync", &project.repo.url(), "-o", "json"]).exits(0).json();
    assert_eq!((&report["commit"], &report["state"]), (&json!(commit), &json!("ready")));
    assert_eq!((&report["gpus"]["before"], &report["gpus"]["after"]), (&json!(1), &json!(0)));
    assert_eq!(report["objects"][1]["state"], "stopped");
    assert_eq!(NEW.list("Pod", &project.namespace).len(), 0);
    assert_eq!(
        project.run(&["status", &commit[..8], "-o", "json"]).exits(0).json()["objects"],
        report["objects"]
    );
}

#[test]
fn a_field_that_leaves_git_leaves_the_cluster_though_the_operator_took_it_over() {
    let project = Project::new(&NEW);
    project.sync(&[&service("llama", json!({"resources": {"limits": {"cpu": 2}}}))]);
    project.publish(&[&service("llama", json!({}))]);
    project.run(&["diff"]).exits(1).says("-      cpu: \"2\"\n").hides("\n+ ");
    project.run(&["sync"]).exits(0);
    assert_eq!(project.get("NIMService", "llama").unwrap()["spec"]["resources"]["limits"].get("cpu"), None);
    project.assert_in_sync();
}

#[test]
fn the_example_repository_syncs_and_then_differs_in_nothing() {
    let project = Project::new(&NEW);
    let copy = ["-r", concat!(env!("CARGO_MANIFEST_DIR"), "/example-repo/."), "."];
    sandbox::run(std::process::Command::new("cp").args(copy).current_dir(project.repo.path()));
    project.repo.write("base/namespace.yaml", namespace(&project.namespace)).remove("clusters/prod");
    project.repo.publish("Copy the example");
    project.run(&["sync"]).exits(0).says("stopped");
    project.assert_in_sync();
}

#[test]
fn a_zoo_of_built_in_kinds_is_applied_once_g20_g21() {
    let project = Project::new(&NEW);
    project.sync(&[&include_str!("zoo.yaml").replace("UNIQUE", &project.namespace)]);
    project.assert_in_sync();
}

#[test]
fn a_quiet_sync_lists_each_kind_once_and_asks_for_no_object() {
    let project = Project::new(&NEW);
    project.sync(&[&notes(40), &secret("key", json!({"a": "1"})), &deployment("web", "1")]);
    let before = NEW.requests(&project.user).len();
    project.run(&["sync"]).exits(0).says("no changes");
    let mut requests = NEW.requests(&project.user).split_off(before);
    requests.retain(|it| {
        !it.resource.is_empty() && it.namespace != project.state_namespace() && it.verb != "watch"
    });
    let mut kinds = BTreeSet::new();
    assert!(requests.iter().all(|it| it.verb == "list" && kinds.insert(&it.resource)), "{requests:#?}");
    assert!(kinds.contains(&"configmaps".to_owned()));
}

#[test]
fn however_many_secrets_the_models_name_no_other_is_read() {
    let project = Project::new(&NEW);
    let names = ["a", "b", "c", "d", "e", "f"];
    let models = names.map(|name| service(name, json!({"authSecret": name})));
    project.publish(&models.each_ref().map(String::as_str));
    project.run(&["diff"]).exits(1).says("/f does not exist");
    let reads = NEW.requests(&project.user).into_iter().filter(|it| it.resource == "secrets");
    let reads = BTreeSet::from_iter(reads.map(|it| it.name));
    assert_eq!(Vec::from_iter(reads), [&names[..], &["ngc-secret"]].concat());
}

#[test]
fn writes_go_in_tiers_and_deletions_last() {
    let project = Project::new(&NEW);
    project.sync(&[&service("old", json!({})), &note("leaving")]);
    let (before, other) = (project.writes().len(), format!("{}-more", project.namespace));
    let new = service("new", json!({"storage": {"pvc": null, "nimCache": {"name": "cache"}}}));
    let old = service("old", json!({"replicas": 0}));
    project.sync(&[&new, &weights("cache"), &note("settings"), &namespace(&other), &old]);
    let mut order: Vec<_> = project.writes().drain(before..).map(|request| request.name).collect();
    order.retain(|name| name != "cache-pvc");
    order.dedup();
    assert_eq!(order, ["old", &other, "settings", "cache", "new", "leaving"]);
}

#[test]
fn a_swap_stops_nothing_if_the_start_would_be_refused() {
    let project = Project::new(&NEW);
    project.sync(&[&service("old", json!({}))]);
    let homeless = inside("no-such-namespace", &service("new", json!({})));
    project.try_sync(&[&service("old", json!({"replicas": 0})), &homeless]).exits(1).says("was left running");
    assert_eq!(project.live("NIMService", "old")["spec"]["replicas"], 1);
}

#[test]
fn a_swap_stops_nothing_if_what_the_start_needs_would_be_refused() {
    let project = Project::new(&NEW);
    project.sync(&[&service("old", json!({}))]);
    let stopped = service("old", json!({"replicas": 0}));
    let key = |kind| object("v1", "Secret", "key", json!({"type": kind, "stringData": {"NGC_API_KEY": "a"}}));
    let (direct, cached) =
        (service("new", json!({"authSecret": "key"})), service("new", json!({"storage": on_cache("cache")})));
    let cache = weights("cache").replace("ngc-api-secret", "key");
    let waiting = annotated(&service("new", json!({})), "nimsync.dev/depends-on", "Secret/key");
    let other = format!("{}-new", project.namespace);
    let abroad = [namespace(&other), inside(&other, &direct), inside(&other, &key("kubernetes.io/tls"))];
    for start in [direct.clone(), [cached, cache].join("\n---\n"), waiting, abroad.join("\n---\n")] {
        let sync = project.try_sync(&[&stopped, &start, &key("kubernetes.io/tls")]);
        sync.exits(1).says("was left running, since the swap needs Secret");
        assert_eq!(project.live("NIMService", "old")["spec"]["replicas"], 1);
    }
    let other = format!("{}-newer", project.namespace);
    project.publish(&[
        &stopped,
        &namespace(&other),
        &inside(&other, &direct),
        &inside(&other, &key("Opaque")),
    ]);
    project.run(&["sync", "--no-wait"]).exits(0);
    assert_eq!(project.live("NIMService", "old")["spec"]["replicas"], 0);
}

#[test]
fn a_namespace_a_crd_and_their_contents_arrive_in_one_commit() {
    let project = Project::new(&NEW);
    let (group, new) = (project.group(), format!("{}-new", project.namespace));
    let one = inside(&new, &widget(&group, "v1", json!({"size": "s"})));
    let documents = [one, inside(&new, &note("a")), widgets(&group, &[("v1", &["size"])]), namespace(&new)];
    assert_eq!(project.changes_of(&[&documents.join("---\n")]).len(), 4);
    project.run(&["diff"]).says("4 to create").says("cannot try a Widget").hides("error");
    project.run(&["sync"]).exits(0).says("4 created");
    project.assert_in_sync();
}

#[test]
fn an_object_moves_to_a_new_api_version_with_a_new_field() {
    let project = Project::new(&NEW);
    let (group, v1) = (project.group(), ("v1", &["size", "shape"][..]));
    project.sync(&[&widgets(&group, &[v1]), &widget(&group, "v1", json!({"size": "s", "shape": "round"}))]);
    project.apply_as("controller", &widget(&group, "v1", json!({"size": "s"})));
    let kind = format!("widgets.{group}");
    let read = || parse(&NEW.kubectl(&["get", &kind, "one", "-n", &project.namespace, "-o", "json"]));
    let uid = read()["metadata"]["uid"].take();

    let crd = widgets(&group, &[v1, ("v2", &["size", "shape", "colour"])]);
    project.sync(&[&crd, &widget(&group, "v2", json!({"size": "s", "colour": "red"}))]);
    let blue = widget(&group, "v2", json!({"size": "s", "colour": "blue"}));
    project.publish(&[&crd, &blue]);
    project.run(&["diff"]).exits(1).says("+  colour: blue").hides("error");
    project.run(&["sync"]).exits(0);
    assert_eq!(
        (&read()["metadata"]["uid"], &read()["spec"]),
        (&uid, &json!({"size": "s", "colour": "blue"}))
    );
    project.assert_in_sync();
}

#[test]
fn a_refusal_fails_that_object_only_and_nothing_is_deleted() {
    let project = Project::new(&NEW);
    project.sync(&[&note("stays"), &note("leaving")]);
    let bad = object("v1", "Service", "bad", json!({"spec": {"ports": [{"port": 99999}]}}));
    project
        .try_sync(&[&note("stays"), &note("new"), &bad])
        .exits(1)
        .says("was refused at objects.yaml:23: spec.ports[0].port: Invalid value: 99999")
        .says("1 created")
        .says("nothing was deleted");
    assert!(project.has("ConfigMap", "new") && project.has("ConfigMap", "leaving"));
    assert_eq!(changes(&project.sync(&[&note("stays"), &note("new")])), ["delete ConfigMap/leaving"]);
}

#[test]
fn an_autoscalers_replicas_are_never_forced_back_or_reset() {
    let project = Project::new(&NEW);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 5}});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec);
    let replicas = || project.live("Deployment", "web")["spec"]["replicas"].take();
    let two = patched(&deployment("web", "1"), json!({"spec": {"replicas": 2}}));
    project.sync(&[&two]);
    project.sync(&[&deployment("web", "1"), &autoscaler]);
    assert_eq!(replicas(), 2);
    project.edit("Deployment", "web", json!({"spec": {"replicas": 3}}));
    project.sync(&[&annotated(&two, "a", "b"), &autoscaler]);
    assert_eq!(replicas(), 3);
    project.assert_in_sync();
}

#[test]
fn git_wins_over_kubectl_and_leaves_what_controllers_add() {
    let project = Project::new(&NEW);
    let container = |env: Value| {
        let main = json!({"name": "main", "image": "example.com/app:1", "args": ["a"], "env": env});
        json!({"spec": {"template": {"spec": {"containers": [main]}}}})
    };
    let web = patched(&deployment("web", "1"), container(json!([{"name": "A", "value": "1"}])));
    project.sync(&[&web]);
    let mut edit = container(json!([{"name": "RENAMED", "value": "1"}]));
    edit["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["a", "b"]);
    project.edit("Deployment", "web", edit);
    project.apply_as("mesh", &annotated(&object("apps/v1", "Deployment", "web", json!({})), "mesh", "on"));
    project.run(&["diff"]).exits(1).says("RENAMED").hides("mesh");
    project.run(&["sync"]).exits(0);
    let live = project.live("Deployment", "web");
    let main = &live["spec"]["template"]["spec"]["containers"][0];
    assert_eq!((&main["env"], &main["args"]), (&json!([{"name": "A", "value": "1"}]), &json!(["a"])));
    assert_eq!(live["metadata"]["annotations"]["mesh"], "on");
    project.assert_in_sync();
}

#[test]
fn a_default_that_clashes_with_a_new_value_gives_way() {
    let project = Project::new(&NEW);
    let port =
        |kind| object("v1", "Service", "web", json!({"spec": {"type": kind, "ports": [{"port": 80}]}}));
    project.sync(&[&deployment("web", "1"), &port("NodePort")]);
    let recreate = patched(&deployment("web", "1"), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    project.publish(&[&recreate, &port("ClusterIP")]);
    project.run(&["diff"]).exits(1).says("Recreate").hides("error");
    project.run(&["sync"]).exits(0);
    assert_eq!(project.live("Deployment", "web")["spec"]["strategy"], json!({"type": "Recreate"}));
    project.assert_in_sync();
}

#[test]
fn a_dead_api_service_blocks_no_other_group() {
    // It would stall the deletion of namespaces in a shared cluster.
    let cluster = sandbox::Cluster::start(sandbox::Options::plain());
    let project = Project::new(&cluster);
    project.sync(&[&note("a"), &note("b")]);
    cluster.create(json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.dead.example.com"},
        "spec": {"group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
            "service": {"namespace": "default", "name": "absent"}},
    }));
    let record = format!("nimsync-{}", project.namespace);
    let kinds = "applyset.kubernetes.io/contains-group-kinds";
    let patch = json!({"metadata": {"annotations": {kinds: "ConfigMap,Widget.dead.example.com"}}});
    cluster.patch("ConfigMap", &project.state_namespace(), &record, patch);
    cluster.wait_until("the group to be stale", || {
        project.run(&["diff"]).out.contains("its API server is down")
    });

    assert_eq!(
        changes(&project.sync(&[&note("a"), &note("c")])),
        ["create ConfigMap/c", "delete ConfigMap/b"]
    );
    let record = cluster.get("ConfigMap", &project.state_namespace(), &record).unwrap();
    assert_eq!(record["metadata"]["annotations"][kinds], "ConfigMap,Widget.dead.example.com");
}
