use std::sync::Arc;

use serde_json::{Value, json};

use super::{Stop, model_states, stop_progress, verdict};
use crate::health::State::{self, Failed, Progressing, Ready, Stopped};
use crate::manifest::annotation::HELD;
use crate::manifest::{Live, Object};
use crate::nim::adapt;
use crate::nim::fixtures::*;

#[track_caller]
fn assert_is(objects: &[&Value], seconds: i64, state: State, words: &str) {
    let verdict = verdict(objects[0], &scene(&live(objects), seconds), operator("3.0.1"));
    assert!(verdict.state == state && verdict.reason.contains(words), "{verdict:?}");
}

fn held(spec: Value) -> Value {
    merged(service(spec), json!({"metadata": {"annotations": {HELD: "llama"}}}))
}

#[test]
fn an_operator_that_does_not_act_gets_five_minutes() {
    let edited = service(json!({"image": {"tag": "2"}}));
    assert_is(&[&edited, &deployment(1)], 299, Progressing, "the new image");
    assert_is(&[&edited, &deployment(1)], 300, Failed, "check that the NIM Operator is running");
    let unconfirmed = merged(service(json!({})), json!({"status": {"state": "NotReady"}}));
    assert_is(&[&unconfirmed, &deployment(1)], 300, Failed, "/v1/models");
}

#[test]
fn a_load_of_twenty_minutes_is_progressing() {
    let conditions =
        json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
    let loading =
        merged(deployment(1), json!({"status": {"availableReplicas": 0, "conditions": conditions}}));
    assert_is(&[&service(json!({})), &loading], 1200, Progressing, "0 of 1");
}

#[test]
fn the_status_alone_makes_nothing_ready() {
    let blind = verdict(&service(json!({})), &scene(&Live::default(), 0), None);
    assert!(blind.state == Failed && blind.reason.contains("cannot see its Deployment"), "{blind:?}");
    let of_an_earlier_life = owned(deployment(1), &resource("NIMService", "earlier", json!({})));
    assert_is(&[&service(json!({})), &of_an_earlier_life], 0, Progressing, "create its Deployment");
}

#[test]
fn a_removal_waits_for_the_operator_through_later_edits_and_not_after_its_revert() {
    let with = |names: &[&str]| {
        service(json!({"env": names.iter().map(|name| json!({"name": name})).collect::<Value>()}))
    };
    let apply = |written: Value, old: &Value| {
        let written = Arc::new(Object::new(written, Default::default()));
        adapt(&written, operator("3.0.1"), Some(&live(&[old, &deployment(1)]))).object.json.clone()
    };
    let first = apply(with(&["A"]), &with(&["A", "B"]));
    let second = apply(with(&[]), &first);
    assert_is(&[&first, &deployment(1)], 0, Progressing, "the new spec");
    assert_is(&[&second, &deployment(1)], 0, Progressing, "the new spec");
    assert_is(&[&apply(with(&["A", "B"]), &second), &deployment(1)], 0, Ready, "");
    let rewritten =
        merged(deployment(1), json!({"metadata": {"annotations": {"nvidia.com/last-applied-hash": "next"}}}));
    assert_is(&[&second, &rewritten], 0, Ready, "");
}

#[test]
fn a_status_that_froze_at_zero_does_not_fail_a_stop() {
    assert_is(
        &[&merged(held(json!({})), json!({"status": {"state": "Failed"}})), &deployment(0)],
        0,
        Stopped,
        "",
    );
}

#[test]
fn a_pod_waits_for_the_gpus_of_a_model_that_is_about_to_stop() {
    let pod = |name: &str, rest| {
        let containers = json!([{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]);
        let own = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
        object("v1", "Pod", &format!("{name}-a"), merged(own, rest))
    };
    let condition =
        json!({"type": "PodScheduled", "status": "False", "message": "1 Insufficient nvidia.com/gpu"});
    let waiting = pod("llama", json!({"status": {"conditions": [condition]}}));
    let holder = pod("other", json!({"spec": {"nodeName": "one"}}));
    for (replicas, state) in [(0, Progressing), (1, Failed)] {
        let other = resource("NIMService", "other", json!({"replicas": replicas}));
        assert_is(
            &[&service(json!({})), &deployment(1), &waiting, &holder, &other],
            0,
            state,
            "nvidia.com/gpu",
        );
    }
}

#[test]
fn a_new_caches_passing_error_is_no_failure_however_long_its_image_takes() {
    let condition =
        json!({"type": "NIM_CACHE_RECONCILE_FAILED", "status": "True", "message": "Pod \"c-pod\" not found"});
    let cache = merged(
        resource("NIMCache", "c", json!({})),
        json!({"status": {"state": "NotReady", "conditions": [condition]}}),
    );
    assert_is(&[&cache, &object("v1", "Pod", "c-pod", json!({}))], 1200, Progressing, "c-pod is starting");
}

#[test]
fn a_cache_whose_job_simply_runs_is_downloading() {
    let cache = merged(resource("NIMCache", "c", json!({})), json!({"status": {"state": "InProgress"}}));
    let job = object("batch/v1", "Job", "c-job", json!({}));
    assert_eq!(verdict(&cache, &scene(&live(&[&cache, &job]), 0), None).reason, "downloading");
}

#[test]
fn a_build_that_says_failed_while_its_cache_downloads_is_progressing() {
    let build = merged(
        resource("NIMBuild", "b", json!({"nimCache": {"name": "c"}})),
        json!({"status": {"state": "Failed"}}),
    );
    let cache = resource("NIMCache", "c", json!({}));
    assert_is(
        &[&build, &merged(cache.clone(), json!({"status": {"state": "InProgress"}}))],
        60,
        Progressing,
        "cache c",
    );
    assert_is(&[&build, &cache], 60, Failed, "");
}

#[test]
fn a_member_whose_name_is_taken_fails() {
    assert_is(&[&pipeline(json!({})), &service(json!({})), &deployment(1)], 0, Failed, "not this pipeline's");
}

#[test]
fn a_held_stop_is_applied_only_once_the_operator_has_written_the_workload() {
    let progress = |objects: &[&Value], seconds| {
        stop_progress(objects[0], &scene(&live(objects), seconds), operator("3.0.1"))
    };
    assert_eq!(progress(&[&held(json!({})), &deployment(0)], 0), Stop::Applied);
    assert_eq!(progress(&[&held(json!({})), &deployment(1)], 0), Stop::Pending);
    let edited = held(json!({"image": {"tag": "2"}}));
    assert_eq!(progress(&[&edited, &deployment(0)], 0), Stop::Pending);
    assert!(matches!(progress(&[&edited, &deployment(0)], 10), Stop::Blocked(_)));
}

#[test]
fn each_model_has_its_counts_and_its_endpoint() {
    let rag = pipeline(json!({"replicas": 2}));
    let child = owned(service(json!({"replicas": 2})), &rag);
    let workload = merged(deployment(2), json!({"status": {"readyReplicas": 1, "availableReplicas": 1}}));
    let state = model_states(&rag, &scene(&live(&[&child, &workload]), 0), None).remove(0);
    assert_eq!((state.ready, state.wanted, state.verdict.state), (1, 2, Progressing));
    assert_eq!(state.endpoint.as_deref(), Some("llama.n.svc:8000"));
}
