//! Repeats the steps that were traced with NVIDIA's operator, and compares what the stand-in does.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use sandbox::{Change, Cluster, Options, shared};
use serde_json::{Value, json};

use crate::{autoscaled, cache, cached_service, edited, is_ready, pipeline, service};

const KINDS: [&str; 7] =
    ["NIMService", "NIMCache", "NIMPipeline", "Deployment", "Job", "PersistentVolumeClaim", "Pod"];
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a step must stay as traced, so that doing too much shows too.
const QUIET: Duration = Duration::from_secs(1);

#[test]
fn the_stand_in_follows_the_traces_of_3_0_1() {
    replay("3.0.1");
}

#[test]
fn the_stand_in_follows_the_traces_of_3_1_2() {
    replay("3.1.2");
}

fn replay(version: &str) {
    let Some(traces) = shared(&format!("nim-operator/traces/v{version}")) else { return };
    // Pods start slowly enough for the operator to see them unready, as in the traces.
    let options = Options::operator(version).nodes(4, 4).pod_times(Duration::from_secs(1), Duration::ZERO);
    let cluster = Cluster::start(options);
    let story =
        || Story { cluster: &cluster, namespace: cluster.nim_namespace("trace"), traces: traces.clone() };
    thread::scope(|scope| {
        for tell in [one_model, faulty_models, caches, pipelines, autoscaling] {
            scope.spawn(move || tell(&story()));
        }
    });
}

fn one_model(story: &Story) {
    let llama =
        |changes| service("llama", edited(json!({"resources": {"limits": {"nvidia.com/gpu": 2}}}), changes));
    story.apply("01", &[llama(json!({}))]);
    story.apply("01b", &[llama(json!({}))]);
    for (step, tag) in [("02", "1.13.0"), ("03", "missing"), ("04", "1.12.0")] {
        story.apply(step, &[llama(json!({"image": {"tag": tag}}))]);
    }
    story.apply("05", &[llama(json!({"replicas": 0}))]);
    story.apply("06", &[llama(json!({}))]);
    story.patch("07", "Deployment", "llama", json!({"spec": {"replicas": 0}}));
    story.patch("08", "NIMService", "llama", json!({"metadata": {"annotations": {"example.com/a": "b"}}}));
    story.step("09", || {
        let version = story.traces.file_name().unwrap().to_str().unwrap();
        story.cluster.start_operator(version);
        Ok(())
    });
    story.apply("10", &[llama(json!({"env": [{"name": "A", "value": "b"}]}))]);
}

fn faulty_models(story: &Story) {
    story.apply("11", &[service("big", json!({"resources": {"limits": {"nvidia.com/gpu": 8}}}))]);
    let url = "http://127.0.0.1:3128";
    let proxy = json!({"httpProxy": url, "httpsProxy": url, "noProxy": "localhost"});
    story.apply("12", &[service("proxied", json!({"proxy": proxy}))]);
    story.cluster.kubectl(&[
        "delete",
        "nimservice",
        "proxied",
        "--cascade=foreground",
        "-n",
        &story.namespace,
    ]);
    story.apply("20", &[service("sel", json!({"nodeSelector": {"nvidia.com/gpu.present": "true"}}))]);
}

fn caches(story: &Story) {
    let both = [cache("weights", json!({})), cached_service("cached", "weights", json!({}))];
    story.apply("13", &both);
    story.kubectl("14", "delete nimservice/cached nimcache/weights");

    story.prepare(&both);
    story.cluster.delete("NIMCache", &story.namespace, "weights");
    story
        .cluster
        .wait_for("NIMService", &story.namespace, "cached", |cached| cached["status"]["state"] == "Failed");
    story.prepare(&[cache("keep", json!({}))]);
    story.apply("23", &[cached_service("cached", "weights", json!({"replicas": 0}))]);
    story.kubectl("24", "delete nimcache/keep --cascade=orphan");
}

fn pipelines(story: &Story) {
    story.apply("15", &[pipeline(true, json!({}))]);
    story.apply("16", &[pipeline(true, json!({"replicas": 0}))]);
    story.apply("17", &[pipeline(false, json!({}))]);

    story.cluster.kubectl(&["delete", "nimpipeline", "rag", "-n", &story.namespace]);
    story.prepare(&[pipeline(true, json!({}))]);
    story.apply("18", &[pipeline(true, json!({"image": {"tag": "1.13.0"}}))]);
    story.patch("19", "NIMService", "embed", json!({"spec": {"image": {"tag": "1.13.0"}}}));
}

fn autoscaling(story: &Story) {
    story.prepare(&[service("auto", autoscaled())]);
    story.apply(
        "21",
        &[service("auto", edited(autoscaled(), json!({"replicas": 0, "scale": {"enabled": false}})))],
    );
    story.apply("22", &[service("auto", autoscaled())]);
}

/// Steps that follow each other in one namespace.
struct Story<'a> {
    cluster: &'a Cluster,
    namespace: String,
    traces: PathBuf,
}

impl Story<'_> {
    fn send(&self, objects: &[Value]) -> anyhow::Result<()> {
        self.cluster.try_apply(&self.namespace, &objects.iter().map(Value::to_string).collect::<String>())
    }

    fn prepare(&self, objects: &[Value]) {
        self.send(objects).unwrap();
        for object in objects {
            let name = object["metadata"]["name"].as_str().unwrap();
            self.cluster.wait_for(object["kind"].as_str().unwrap(), &self.namespace, name, is_ready);
        }
        thread::sleep(QUIET);
    }

    fn apply(&self, step: &str, objects: &[Value]) {
        self.step(step, || self.send(objects));
    }

    fn patch(&self, step: &str, kind: &str, name: &str, patch: Value) {
        self.kubectl(step, &format!("patch {kind} {name} --type=merge -p {patch}"));
    }

    fn kubectl(&self, step: &str, command: &str) {
        let args: Vec<_> = command.split(' ').chain(["-n", &self.namespace]).collect();
        self.step(step, || self.cluster.try_kubectl(&args, "").map(drop));
    }

    fn step(&self, step: &str, act: impl FnOnce() -> anyhow::Result<()>) {
        let trace = self.trace(step);
        let mut changes = self.cluster.record(&KINDS, &self.namespace);
        let outcome = act();
        if let Some(refusal) = trace.first().and_then(|event| event["message"].as_str()) {
            let error = outcome.expect_err(refusal).to_string();
            return assert!(error.contains(refusal), "step {step}: {error}");
        }
        outcome.unwrap();

        let (mut traced, mut seen) = (Summary::default(), Summary::default());
        trace.iter().for_each(|event| traced.note(&event["object"], event["type"] == "DELETED"));
        let (start, mut differed) = (Instant::now(), Instant::now());
        while differed.elapsed() < QUIET {
            changes().iter().for_each(|Change { object, deleted }| seen.note(object, *deleted));
            if seen != traced {
                differed = Instant::now();
                assert!(
                    start.elapsed() < PATIENCE,
                    "step {step}\nseen   {}\ntraced {}",
                    seen.beyond(&traced),
                    traced.beyond(&seen)
                );
            }
            thread::sleep(Duration::from_millis(50));
        }
    }

    fn trace(&self, step: &str) -> Vec<Value> {
        let mut files = fs::read_dir(&self.traces).unwrap().map(Result::unwrap);
        let file =
            files.find(|file| file.file_name().to_string_lossy().starts_with(&format!("{step}-"))).unwrap();
        fs::read_to_string(file.path())
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// Where each object that a step touched ends up, less all that differs from run to run.
#[derive(Default, PartialEq)]
struct Summary(BTreeMap<String, Value>);

impl Summary {
    fn note(&mut self, object: &Value, deleted: bool) {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        let (kind, owner) = (object["kind"].as_str().unwrap(), &metadata["ownerReferences"][0]["kind"]);
        if kind == "Pod" {
            // Pods have random names, so note only which sorts came to serve and which went.
            let serves = owner == "ReplicaSet"
                && metadata["deletionTimestamp"].is_null()
                && status["containerStatuses"][0]["ready"] == true;
            if serves || deleted {
                let sort = json!([owner, spec["containers"][0]["image"], deleted]);
                self.0.insert(format!("Pod {sort}"), true.into());
            }
            return;
        }
        let facts = match kind {
            _ if deleted => json!("deleted"),
            "Job" => json!([status["succeeded"], spec["backoffLimit"], spec["ttlSecondsAfterFinished"]]),
            "PersistentVolumeClaim" => json!([status["phase"], status["capacity"], owner]),
            "Deployment" => deployment(object),
            _ => resource(object),
        };
        self.0.insert(format!("{kind} {}", metadata["name"]), facts);
    }

    fn beyond(&self, other: &Self) -> Value {
        self.0.clone().into_iter().filter(|(name, facts)| other.0.get(name) != Some(facts)).collect()
    }
}

fn deployment(deployment: &Value) -> Value {
    let (metadata, spec) = (&deployment["metadata"], &deployment["spec"]);
    let container = &spec["template"]["spec"]["containers"][0];
    json!({
        "labels": metadata["labels"],
        "marks": metadata["annotations"].as_object().map(|marks| marks.keys().collect::<Vec<_>>()),
        "replicas": spec["replicas"], "strategy": spec["strategy"], "selector": spec["selector"],
        "template": spec["template"]["metadata"],
        "container": (["name", "image", "resources", "startupProbe"].map(|field| &container[field])),
        "available": deployment["status"]["availableReplicas"],
    })
}

fn resource(resource: &Value) -> Value {
    let (metadata, status) = (&resource["metadata"], &resource["status"]);
    // Left out: the conditions that the real operator's writes race for, and the reason that alternates.
    let raced = ["NIM_CACHE_PVC_CREATED", "NIM_CACHE_JOB_CREATED", "NIM_CACHE_RECONCILE_FAILED"];
    // The traces lack the event in which a disabled member leaves `states`.
    let states = (resource["spec"]["services"][0]["enabled"] == true).then(|| &status["states"]);
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let conditions: Value = conditions
        .filter(|condition| !raced.contains(&condition["type"].as_str().unwrap()))
        .map(|condition| {
            let reason = condition["reason"].as_str().unwrap().trim_start_matches("Deployment");
            (condition["type"].as_str().unwrap(), json!([condition["status"], reason, condition["message"]]))
        })
        .collect();
    json!({
        "generation": metadata["generation"], "finalizers": metadata["finalizers"], "spec": resource["spec"],
        "state": status["state"], "states": states, "pvc": status["pvc"], "conditions": conditions,
    })
}
