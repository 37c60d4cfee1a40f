//! Stopping models by commit, and starting them again.

use std::collections::BTreeSet;

use sandbox::{Change, Cluster, Options};
use serde_json::{Value, json};

use crate::support::manifests::service;
use crate::support::nim::*;
use crate::support::{NEW, Project};

/// A model of each shape that the release has. `count` is the replicas of each, or null to run as usual.
fn shapes(version: &str, count: Value) -> Vec<String> {
    let or = |usual: u8| if count.is_null() { json!(usual) } else { count.clone() };
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}});
    let hpa = json!({"minReplicas": 2, "maxReplicas": 3, "metrics": [{"type": "Resource", "resource": cpu}]});
    let member = service("embed", json!({"replicas": or(1), "storage": {"pvc": own_claim()}}));
    let mut shapes = vec![
        cache("weights", "nvcr.io/nim/meta/llama3-8b-instruct:1.0.3", json!({})),
        service("plain", json!({"replicas": or(2)})),
        service("cached", json!({"replicas": or(1), "storage": on_cache("weights")})),
        service("auto", json!({"replicas": count, "scale": {"enabled": true, "hpa": hpa}})),
        pipeline("rag", &[&member, &service("bystander", json!({}))]),
    ];
    if version >= "2" {
        let spec = json!({"image": {"repository": "nvcr.io/nvidia/guardrails", "tag": "1"}, "replicas": or(1),
            "expose": {"service": {"port": 8000}}, "configStore": {"pvc": {"name": "models"}},
            "resources": {"limits": {"nvidia.com/gpu": 1}}});
        shapes.push(resource("NemoGuardrail", "rails", spec));
    }
    if version >= "3" {
        let multi_node = json!({"parallelism": {"pipeline": 2, "tensor": 1}});
        shapes.push(service("multi", json!({"replicas": or(1), "multiNode": multi_node})));
    }
    shapes
}

fn scheduled(changes: Vec<Change>) -> BTreeSet<String> {
    let scheduled = changes.iter().filter(|change| change.object["spec"]["nodeName"].is_string());
    scheduled.map(|change| change.object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

fn every_shape_stops_and_comes_back(cluster: &Cluster, version: &str) {
    let project = Project::new(cluster);
    let with_born = |count: Value, born: u8| {
        [
            shapes(version, count),
            vec![service("born", json!({"replicas": born, "storage": on_cache("weights")}))],
        ]
        .concat()
    };
    let mut pods = cluster.record(&["Pod"], &project.namespace);

    assert_entry(&project.sync_all(&with_born(Value::Null, 0)), "born", "stopped", &[]);
    let running = project.gpu_pods("");
    let bystander = project.gpu_pods("bystander");
    let downloads = cluster.downloads(&project.namespace);
    let started = scheduled(pods());
    assert!(started.iter().all(|pod| !pod.starts_with("born")), "{started:?}");

    let report = project.sync_all(&with_born(json!(0), 0));
    for name in ["plain", "cached", "auto"] {
        assert_entry(&report, name, "stopped", &[]);
    }
    assert_eq!(project.gpu_pods(""), bystander);
    assert_eq!(report["gpus"]["after"], 1);
    assert!(
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["severity"] == "note" || it["rule"] == "old-manifest-parser"),
        "{report:#}"
    );
    assert_eq!(
        findings(&report, "log-noise-at-zero").contains("nimsync.dev/stop"),
        ["2.0.2", "3.0.1"].contains(&version)
    );
    project.assert_in_sync();
    let while_stopping = pods();
    let mut names = while_stopping.iter().map(|change| change.object["metadata"]["name"].as_str().unwrap());
    assert_eq!(
        names.find(|&name| !started.contains(name) && !name.starts_with("born")),
        None,
        "a stop made a pod"
    );

    project.sync_all(&with_born(Value::Null, 1));
    assert_eq!(project.gpu_pods("").len(), running.len() + 1);
    assert_eq!(project.gpu_pods("bystander"), bystander);
    assert_eq!(cluster.downloads(&project.namespace), downloads);
    project.assert_in_sync();
}

#[test]
fn every_shape_stops_and_comes_back_on_1_0_0() {
    every_shape_stops_and_comes_back(&OLDEST, "1.0.0");
}

#[test]
fn every_shape_stops_and_comes_back_on_2_0_2() {
    every_shape_stops_and_comes_back(&Cluster::start(Options::operator("2.0.2").nodes(2, 16)), "2.0.2");
}

#[test]
fn every_shape_stops_and_comes_back_on_3_0_1() {
    every_shape_stops_and_comes_back(&REFUSING, "3.0.1");
}

#[test]
fn every_shape_stops_and_comes_back_on_3_0_2() {
    every_shape_stops_and_comes_back(&Cluster::start(Options::operator("3.0.2").nodes(2, 16)), "3.0.2");
}

#[test]
fn every_shape_stops_and_comes_back_on_3_1_2() {
    every_shape_stops_and_comes_back(&NEW, "3.1.2");
}

#[test]
fn a_swap_waits_for_the_gpus_that_the_stopped_model_still_holds() {
    for (cluster, gpu) in [(&*REFUSING, "swap-old"), (&*NEW, "swap-new")] {
        // Tainted, so that other tests' pods stay off it.
        cluster.add_node(sandbox::Node::new(gpu, 1).label("pool", gpu).taint("pool", gpu));
        let project = Project::new(cluster);
        let model = |name, tag, replicas| {
            let tolerations = json!([{"key": "pool", "operator": "Exists", "effect": "NoSchedule"}]);
            service(
                name,
                json!({"replicas": replicas, "image": {"tag": tag}, "nodeSelector": {"pool": gpu}, "tolerations": tolerations}),
            )
        };
        // It outstays the grace that a failure gets.
        project.sync(&[&model("llama", "1-linger-13", 1)]);
        let report = project.sync(&[&model("llama", "1-linger-13", 0), &model("mistral", "1", 1)]);
        assert_entry(&report, "llama", "stopped", &[]);
        assert_entry(&report, "mistral", "ready", &[]);
    }
}

#[test]
fn a_held_model_is_scaled_once_for_each_stop_and_start() {
    let (project, names) = (Project::new(&REFUSING), ["a", "b", "c", "d"]);
    let sync = |running: &[&str]| {
        let before = project.writes().len();
        let model = |name| service(name, json!({"replicas": u8::from(running.contains(&name))}));
        project.sync_all(&names.map(model));
        let scales = project.writes().into_iter().skip(before).filter(|it| it.subresource == "scale");
        let mut scaled = Vec::from_iter(scales.map(|it| it.name));
        scaled.sort();
        scaled
    };
    assert_eq!(sync(&names), [""; 0]);
    assert_eq!(sync(&["d"]), ["a", "b", "c"]);
    assert_eq!(sync(&["a", "b", "c"]), names);
}

#[test]
fn an_edit_to_a_held_model_takes_no_gpu() {
    let project = Project::new(&REFUSING);
    project.sync(&[&service("llama", json!({}))]);
    project.sync(&[&service("llama", json!({"replicas": 0}))]);
    let mut pods = REFUSING.record(&["Pod"], &project.namespace);

    project.publish(&[&service("llama", json!({"replicas": 0, "image": {"tag": "2.0.0"}}))]);
    project.run(&["sync", "--no-wait"]).exits(0);
    let deployment = project.get("Deployment", "llama").unwrap();
    assert!(deployment["spec"]["template"].to_string().contains(":2.0.0"));
    assert_eq!(deployment["spec"]["replicas"], 0);

    REFUSING.patch("Deployment", &project.namespace, "llama", json!({"spec": {"replicas": 1}}));
    assert_entry(&project.run(&["sync", "-o", "json"]).exits(0).json(), "llama", "stopped", &[]);
    assert_eq!(scheduled(pods()), BTreeSet::new());
}

#[test]
fn a_model_stops_while_its_cache_is_missing() {
    for cluster in [&*REFUSING, &*NEW] {
        let project = Project::new(cluster);
        let weights = cache("weights", &format!("{LLAMA}:1.12.0"), json!({}));
        let model =
            |replicas| service("llama", json!({"replicas": replicas, "storage": on_cache("weights")}));
        project.sync(&[&weights, &model(1)]);
        project.publish(&[&model(1)]);
        project.run(&["sync", "--no-wait"]);
        cluster.wait_for("NIMService", &project.namespace, "llama", |it| it["status"]["state"] == "Failed");

        assert_entry(&project.sync(&[&model(0)]), "llama", "stopped", &[]);
        assert_eq!(project.gpu_pods(""), [""; 0]);
        assert_entry(&project.sync(&[&weights, &model(1)]), "llama", "ready", &[]);
        assert_eq!(cluster.downloads(&project.namespace), 1);
    }
}

#[test]
fn a_stop_that_waits_for_a_cache_says_who_can_finish_it() {
    let project = Project::new(&REFUSING);
    let weights = cache("weights", &format!("{LLAMA}:1.12.0-slow-60"), json!({}));
    project.publish(&[&weights, &service("llama", json!({"replicas": 0, "storage": on_cache("weights")}))]);
    project.run(&["sync", "--no-wait"]).exits(0).says("waits for cache weights").says("agent");
}

#[test]
fn a_model_that_is_removed_while_stopped_keeps_its_weights() {
    let project = Project::new(&REFUSING);
    let model = |replicas| {
        let model = service("llama", json!({"replicas": replicas, "storage": {"pvc": own_claim()}}));
        annotated(&model, "nimsync.dev/stop", "remove")
    };
    project.sync(&[&model(1)]);
    let claim = project.get("PersistentVolumeClaim", "llama-pvc").unwrap();

    assert_entry(&project.sync(&[&model(0)]), "llama", "stopped", &[]);
    assert_eq!((project.get("NIMService", "llama"), project.gpu_pods("")), (None, vec![]));
    project.assert_in_sync();

    assert_entry(&project.sync(&[&model(1)]), "llama", "ready", &[]);
    assert_eq!(
        project.get("PersistentVolumeClaim", "llama-pvc").unwrap()["metadata"]["uid"],
        claim["metadata"]["uid"]
    );
    assert_eq!(REFUSING.downloads(&project.namespace), 1);
}

#[test]
fn a_model_that_was_scaled_to_zero_by_hand_is_woken() {
    let project = Project::new(&REFUSING);
    project.sync(&[&service("llama", json!({}))]);
    REFUSING.patch("Deployment", &project.namespace, "llama", json!({"spec": {"replicas": 0}}));
    REFUSING.wait_until("its pod to go", || project.gpu_pods("").is_empty());
    project.run(&["sync"]).exits(0);
    assert_eq!(project.gpu_pods("").len(), 1);
}

#[test]
fn kserve_is_not_called_stopped_while_it_keeps_a_pod() {
    let project = Project::new(&REFUSING);
    let model = |replicas| service("llama", json!({"replicas": replicas, "inferencePlatform": "kserve"}));
    project.sync(&[&model(1)]);
    project.publish(&[&model(0)]);
    let report = project.run(&["sync", "-o", "json"]).exits(1).json();
    assert_entry(&report, "llama", "failed", &["KServe keeps 1", "nimsync.dev/stop: remove"]);
}
