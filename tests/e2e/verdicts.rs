//! What a report says of models that work, that take long, and that are broken.

use sandbox::{Cluster, Options};
use serde_json::json;

use crate::support::manifests::{object, service};
use crate::support::nim::*;
use crate::support::{NEW, Project};

#[test]
fn each_failure_names_its_root_cause() {
    for cluster in [&*REFUSING, &*NEW] {
        let project = Project::new(cluster);
        let tagged = |name, tag| service(name, json!({"image": {"tag": tag}}));
        let image = format!("{LLAMA}:1.12.0");
        project.publish(&[
            &tagged("fine", "1"),
            &tagged("untagged", "missing"),
            &tagged("crashing", "crash"),
            &tagged("greedy", "oom"),
            &service("huge", json!({"resources": {"limits": {"nvidia.com/gpu": 100}}})),
            &service("keyless", json!({"authSecret": "absent"})),
            &service("diskless", json!({"storage": {"pvc": {"name": "absent"}}})),
            &service("classless", json!({"runtimeClassName": "absent"})),
            &cache("lost", &image, json!({"nodeSelector": {"pool": "nowhere"}})),
            &service("waiting", json!({"storage": on_cache("lost")})),
            &service("cacheless", json!({"storage": on_cache("absent")})),
            &pipeline("rag", &[&tagged("embed", "1"), &tagged("rank", "missing")]),
        ]);
        let report = project.run(&["sync", "-o", "json"]).exits(1).json();
        assert_entry(&report, "fine", "ready", &[]);
        for (name, words) in [
            ("untagged", &["cannot pull nvcr.io/nim/meta/llama:missing", "check the tag"][..]),
            ("crashing", &["container crashing-ctr exited", "nimsync status"]),
            ("greedy", &["out of memory"]),
            ("huge", &["fits no node", "Insufficient nvidia.com/gpu"]),
            ("keyless", &["CreateContainerConfigError", "absent"]),
            ("diskless", &["\"absent\" not found", "create the claim"]),
            ("classless", &["cannot create a pod", "RuntimeClass"]),
            ("waiting", &["waits for cache lost: pod lost-pod fits no node", "selector"]),
            ("cacheless", &["cache absent, which does not exist"]),
            ("rag", &["member rank: ", "cannot pull"]),
        ] {
            assert_entry(&report, name, "failed", words);
        }
    }
}

#[test]
fn a_model_that_loads_for_long_is_progressing() {
    let project = Project::new(&NEW);
    project.publish(&[&service("llama", json!({"image": {"tag": "never-ready"}}))]);
    let report = project.run(&["sync", "--timeout", "12s", "-o", "json"]).exits(1).json();
    assert_eq!(report["state"], "progressing");
    assert_entry(&report, "llama", "progressing", &["0 of 1 ready"]);
}

#[test]
fn a_broken_edit_fails_though_the_status_was_ready_and_its_fix_is_ready() {
    let project = Project::new(&NEW);
    project.sync(&[&service("llama", json!({}))]);
    // Nothing but the pull secret changes.
    project.publish(&[&service("llama", json!({"image": {"pullSecrets": ["absent"]}}))]);
    assert_entry(&project.run(&["sync", "-o", "json"]).exits(1).json(), "llama", "failed", &["cannot pull"]);
    project.sync(&[&service("llama", json!({}))]);
    project.assert_in_sync();
}

#[test]
fn edits_that_replace_no_pod_are_ready() {
    for cluster in [&*REFUSING, &*NEW] {
        let project = Project::new(cluster);
        project.sync(&[&service("llama", json!({}))]);
        let pods = project.gpu_pods("");
        let expose = json!({"service": {"type": "NodePort"}});
        let edit = json!({"expose": expose, "resources": {"limits": {"nvidia.com/gpu": "1"}}, "startupProbe": {"enabled": true}});
        project.sync(&[&annotated(&service("llama", edit), "team", "search")]);
        assert_eq!(project.get("Service", "llama").unwrap()["spec"]["type"], "NodePort");
        assert_eq!(project.gpu_pods(""), pods);
    }
}

#[test]
fn an_edit_that_the_operator_keeps_from_a_multi_node_model_is_ready_without_a_rollout() {
    let project = Project::new(&NEW);
    let mut spec = json!({"replicas": 1, "multiNode": {"parallelism": {"pipeline": 2, "tensor": 1}}});
    project.sync(&[&service("llama", spec.clone())]);
    (spec["args"], spec["image"]) = (json!(["--verbose"]), json!({"pullPolicy": "Always"}));
    let report = project.sync(&[&service("llama", spec)]);
    assert_eq!((&report["state"], &report["models"][0]["effect"]), (&json!("ready"), &json!("none")));
    assert_ne!(findings(&report, "ignored-field"), "");
}

#[test]
fn a_removal_is_not_ready_until_the_operator_has_acted_even_for_a_later_process() {
    let cluster = Cluster::start(Options::operator("3.1.2"));
    let project = Project::new(&cluster);
    project.sync(&[&service("llama", json!({"env": [{"name": "NIM_LOG_LEVEL", "value": "DEBUG"}]}))]);
    cluster.stop_operator();
    project.publish(&[&service("llama", json!({}))]);
    project.run(&["sync", "--no-wait"]).exits(0);

    let report = project.run(&["sync", "--timeout", "2s", "-o", "json"]).exits(1).json();
    assert_entry(&report, "llama", "progressing", &["waits for the operator"]);
    cluster.start_operator("3.1.2");
    project.run(&["sync"]).exits(0);
    assert_ne!(project.variable("Deployment", "llama", "NIM_LOG_LEVEL").as_deref(), Some("DEBUG"));
    project.assert_in_sync();
}

#[test]
fn built_in_kinds_are_judged_by_their_pods() {
    let project = Project::new(&NEW);
    let template = |name, image, restart| {
        let spec = json!({"restartPolicy": restart, "containers": [{"name": "main", "image": image}]});
        json!({"metadata": {"labels": {"app": name}}, "spec": spec})
    };
    let workload = |kind, name, image, replicas| {
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(name, image, "Always")});
        object("apps/v1", kind, name, json!({"spec": spec}))
    };
    let job = |name, image| {
        object(
            "batch/v1",
            "Job",
            name,
            json!({"spec": {"backoffLimit": 0, "template": template(name, image, "Never")}}),
        )
    };
    let class = format!("{}-late", project.namespace);
    let late = json!({"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"});
    let claim = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    project.publish(&[
        &workload("Deployment", "web", "web:1", 2),
        &workload("Deployment", "web-broken", "web:missing", 1),
        &workload("Deployment", "idle", "web:1", 0),
        &workload("StatefulSet", "db", "db:1", 1),
        &job("done", "job:1"),
        &job("dies", "job:crash"),
        &object("storage.k8s.io/v1", "StorageClass", &class, late),
        &object("v1", "PersistentVolumeClaim", "unused", json!({"spec": claim})),
    ]);
    let report = project.run(&["sync", "-o", "json"]).exits(1).json();
    for name in ["web", "db", "done", "unused"] {
        assert_entry(&report, name, "ready", &[]);
    }
    assert_entry(&report, "idle", "stopped", &[]);
    assert_entry(&report, "web-broken", "failed", &["cannot pull web:missing"]);
    assert_entry(&report, "dies", "failed", &["gave up", "exited"]);
}

#[test]
fn a_custom_resource_is_not_ready_before_its_first_status() {
    let project = Project::new(&NEW);
    let group = format!("{}.example.com", project.namespace);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Dial", "plural": "dials"}, "versions": [version]});
    let name = format!("dials.{group}");
    NEW.apply(
        "default",
        &object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec})),
    );
    NEW.kubectl(&["wait", "--for=condition=Established", "crd", &name]);

    project.publish(&[&object(&format!("{group}/v1"), "Dial", "one", json!({}))]);
    let report = project.run(&["sync", "--timeout", "2s", "-o", "json"]).exits(1).json();
    assert_entry(&report, "one", "progressing", &["its controller to report"]);
    let status = r#"{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}"#;
    NEW.kubectl(&[
        "-n",
        &project.namespace,
        "patch",
        &name,
        "one",
        "--subresource=status",
        "--type=merge",
        "-p",
        status,
    ]);
    project.run(&["sync"]).exits(0);
}

#[test]
fn a_pod_that_a_quota_refuses_fails_its_model() {
    let project = Project::new(&NEW);
    let quota = json!({"spec": {"hard": {"requests.nvidia.com/gpu": "0"}}});
    NEW.apply(&project.namespace, &object("v1", "ResourceQuota", "gpus", quota));
    NEW.wait_for("ResourceQuota", &project.namespace, "gpus", |quota| quota["status"]["used"].is_object());
    project.publish(&[&service("llama", json!({}))]);
    let report = project.run(&["sync", "-o", "json"]).exits(1).json();
    assert_entry(&report, "llama", "failed", &["exceeded quota: gpus"]);
}

#[test]
fn a_build_waits_for_its_cache_and_is_then_ready() {
    let project = Project::new(&NEW);
    let buildable = json!({"source": {"ngc": {"model": {"buildable": true, "engine": "tensorrt_llm"}}}});
    let image = json!({"repository": LLAMA, "tag": "1.12.0", "pullSecrets": ["ngc-secret"]});
    let report = project.sync(&[
        &cache("weights", &format!("{LLAMA}:1.12.0"), buildable),
        &resource("NIMBuild", "engine", json!({"image": image, "nimCache": {"name": "weights"}})),
    ]);
    assert_entry(&report, "engine", "ready", &["built"]);
}
