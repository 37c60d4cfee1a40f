use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::State::{Failed, Progressing, Ready, Stopped};
use super::*;
use crate::manifest::Live;

const APPLIED: &str = "2030-01-01T00:00:00Z";

fn judge(object: &Value, others: &[Value], seconds: i64) -> Verdict {
    let live: Live = others.iter().cloned().collect();
    let applied_at: Timestamp = APPLIED.parse().unwrap();
    let now = applied_at + SignedDuration::from_secs(seconds);
    verdict(object, &Scene { live: &live, now, applied_at, unsettled_at: applied_at, previous: None })
}

#[track_caller]
fn assert_is(verdict: Verdict, state: State, words: &str) {
    assert!(verdict.state == state && verdict.reason.contains(words), "{verdict:?}");
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "n", "uid": name, "generation": 2});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn deployment(replicas: i64, available: i64) -> Value {
    let status = json!({"observedGeneration": 2, "replicas": replicas, "updatedReplicas": replicas,
        "availableReplicas": available,
        "conditions": [{"type": "Progressing", "message": "ReplicaSet \"web-new\" is progressing."}]});
    object("apps/v1", "Deployment", "web", json!({"replicas": replicas}), status)
}

fn pod(name: &str, status: Value) -> Value {
    let containers = json!([{"resources": {"limits": {"example.com/gpu": "2"}}}]);
    let mut pod = object("v1", "Pod", name, json!({"containers": containers}), status);
    let owner = name.rsplit_once('-').unwrap().0;
    pod["metadata"]["labels"] = json!({"pod-template-hash": owner.rsplit('-').next()});
    pod["metadata"]["ownerReferences"] = json!([{"name": owner}]);
    pod
}

fn waiting(reason: &str) -> Value {
    let last = json!({"terminated": {"exitCode": 3, "message": "the end of the log"}});
    json!({"containerStatuses": [{"name": "c", "state": {"waiting": {"reason": reason}}, "lastState": last}]})
}

fn unschedulable() -> Value {
    let message = "0/1 nodes are available: 1 Insufficient example.com/gpu. preemption: no use.";
    pod("web-new-a", json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}))
}

fn event(about: &Value, kind: &str, reason: &str, second: u8) -> Value {
    json!({"apiVersion": "v1", "kind": "Event", "type": kind, "reason": reason, "message": "told",
        "metadata": {"namespace": "n", "name": format!("{}.{second}", about.name())},
        "involvedObject": {"kind": about["kind"], "name": about.name(), "uid": about.uid()},
        "lastTimestamp": format!("2030-01-01T00:00:{second:02}Z")})
}

#[test]
fn a_status_of_an_earlier_generation_is_never_ready() {
    let mut web = deployment(1, 1);
    assert_is(judge(&web, &[], 0), Ready, "1 of 1");
    web["status"]["observedGeneration"] = 1.into();
    assert_is(judge(&web, &[], 0), Progressing, "see this change");
    assert_is(judge(&web, &[], 301), Failed, "five minutes");

    let stale = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
    assert_eq!(judge(&object("a.io/v1", "Widget", "w", json!({}), stale), &[], 0).state, Progressing);
}

#[test]
fn a_broken_pod_counts_though_the_condition_names_the_replica_set_that_it_replaced() {
    let verdict = judge(&deployment(1, 0), &[pod("web-back-a", waiting("InvalidImageName"))], 0);
    assert!(verdict.may_pass);
    assert_is(verdict, Failed, "InvalidImageName");
}

#[test]
fn a_pod_whose_claim_has_just_been_bound_waits_for_the_scheduler() {
    let message = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
    let mut web = pod(
        "web-a",
        json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}),
    );
    web["spec"]["volumes"] = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
    let claim = [object("v1", "PersistentVolumeClaim", "data", json!({}), json!({"phase": "Bound"}))];
    assert_is(judge(&web, &claim, 60), Progressing, "the scheduler");
    assert_is(judge(&web, &claim, 301), Failed, "kube-scheduler");
}

#[test]
fn an_event_is_spent_a_minute_after_its_time_unless_its_subject_is_there() {
    let [here, gone] = ["web-a", "web-b"].map(|name| pod(name, json!({})));
    let [of_here, of_gone] = [&here, &gone].map(|pod| {
        let mut event = event(pod, "Warning", "FailedMount", 0);
        event["involvedObject"]["apiVersion"] = "v1".into();
        event
    });
    let live = Live::from_iter([here, of_here, of_gone]);
    let after = |seconds| {
        spent_events(&live, APPLIED.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds))
    };
    assert_eq!((after(59), after(60)), (vec![], vec![Kind::EVENT.id("n", "web-b.0")]));
}

#[test]
fn a_pod_that_cannot_start_fails_its_deployment_with_the_cause() {
    for reason in ["ImagePullBackOff", "CreateContainerConfigError", "CrashLoopBackOff", "SomethingNew"] {
        assert_is(judge(&deployment(1, 0), &[pod("web-new-a", waiting(reason))], 0), Failed, reason);
    }
    assert_is(
        judge(&deployment(1, 0), &[pod("web-new-a", waiting("ContainerCreating"))], 0),
        Progressing,
        "starting",
    );
}

#[test]
fn a_crash_names_the_container_and_keeps_its_output_out() {
    let verdict = judge(&deployment(1, 0), &[pod("web-new-a", waiting("CrashLoopBackOff"))], 0);
    assert_eq!(verdict.crashed, Some((Kind::POD.id("n", "web-new-a"), "c".into())));
    assert!(verdict.reason.contains("code 3") && !verdict.reason.contains("the end of the log"));
}

#[test]
fn pods_of_an_old_template_or_of_a_namesake_are_not_blamed() {
    let others = ["web-old-a", "web-admin-new-a"].map(|name| pod(name, waiting("CrashLoopBackOff")));
    let mut web = deployment(1, 0);
    assert_eq!(judge(&web, &others[1..], 0).state, Progressing);
    web["status"]["replicas"] = 2.into();
    assert_eq!(judge(&web, &others, 0).state, Progressing);
}

#[test]
fn zero_replicas_is_stopped_only_once_the_pods_are_gone() {
    let mut leaving = pod("web-old-a", json!({}));
    leaving["metadata"]["deletionTimestamp"] = APPLIED.into();
    assert_is(judge(&deployment(0, 0), &[leaving.clone()], 0), Progressing, "web-old-a");
    assert_is(judge(&deployment(0, 0), &[leaving], 400), Failed, "stuck");
    assert_eq!(judge(&deployment(0, 0), &[pod("web-old-a", json!({"phase": "Failed"}))], 0).state, Stopped);
}

#[test]
fn a_pod_waits_for_devices_only_if_those_being_freed_are_enough() {
    let node = |gpus: u8| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}, "status": {"allocatable": {"example.com/gpu": gpus}}});
    let mut holder = pod("other-x-a", json!({}));
    holder["spec"]["nodeName"] = "one".into();
    let with =
        |holder: &Value, gpus| judge(&deployment(1, 0), &[unschedulable(), holder.clone(), node(gpus)], 0);
    assert_is(with(&holder, 2), Failed, "1 Insufficient example.com/gpu); stop something else");
    holder["metadata"]["deletionTimestamp"] = APPLIED.into();
    assert_is(with(&holder, 2), Progressing, "other-x-a is giving up");
    assert_eq!(with(&holder, 1).state, Failed);
}

#[test]
fn a_pod_for_which_a_node_is_provisioned_is_progressing_until_that_is_given_up() {
    let mut others = vec![unschedulable(), event(&unschedulable(), "Normal", "TriggeredScaleUp", 1)];
    assert_is(judge(&deployment(1, 0), &others, 500), Progressing, "provisioned");
    others.push(event(&unschedulable(), "Warning", "FailedScaleUp", 2));
    assert_eq!(judge(&deployment(1, 0), &others, 500).state, Failed);
}

#[test]
fn a_warning_counts_until_the_pod_gets_further() {
    let creating = pod("web-new-a", waiting("ContainerCreating"));
    let mut others = vec![event(&creating, "Warning", "FailedMount", 1), creating.clone()];
    assert_is(judge(&deployment(1, 0), &others, 5), Failed, "FailedMount");
    others.push(event(&creating, "Normal", "Pulling", 2));
    assert_is(judge(&deployment(1, 0), &others, 5), Progressing, "pulling");
}

#[test]
fn a_job_is_ready_only_when_complete() {
    let job = |condition| {
        object(
            "batch/v1",
            "Job",
            "j",
            json!({}),
            json!({"conditions": [{"type": condition, "status": "True"}]}),
        )
    };
    let ended = json!({"phase": "Failed", "containerStatuses": [{"name": "c", "state": {"terminated": {"exitCode": 1}}}]});
    let pods = [pod("j-a", ended)];
    assert_is(judge(&job("None"), &pods, 0), Progressing, "tries again: pod j-a crashed");
    assert_is(judge(&job("Failed"), &pods, 0), Failed, "code 1");
    assert_eq!(judge(&job("Complete"), &pods, 0).state, Ready);
}

#[test]
fn a_claim_that_waits_for_its_first_pod_blocks_nothing() {
    let claim = object("v1", "PersistentVolumeClaim", "c", json!({}), json!({"phase": "Pending"}));
    assert_eq!(judge(&claim, &[], 0).state, Progressing);
    assert_eq!(judge(&claim, &[event(&claim, "Normal", "WaitForFirstConsumer", 0)], 0).state, Ready);
    assert_eq!(judge(&claim, &[event(&claim, "Warning", "ProvisioningFailed", 0)], 0).state, Failed);
}

#[test]
fn a_custom_resource_without_status_is_ready_only_if_its_kind_has_none() {
    let policy = object("a.io/v1", "Policy", "p", json!({}), Value::Null);
    let schema = json!({"openAPIV3Schema": {"properties": {"status": {"properties": {"conditions": {}}}}}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "policies.a.io"},
        "spec": {"group": "a.io", "names": {"kind": "Policy"}, "versions": [{"schema": schema, "subresources": {"status": {}}}]}});
    assert_eq!(judge(&policy, &[], 0).state, Ready);
    assert_eq!(judge(&policy, &[crd], 0).state, Progressing);
}

#[test]
fn a_false_ready_condition_fails_only_for_a_fault() {
    for (reason, state) in [("Issuing", Progressing), ("ReconcileError", Failed)] {
        let status = json!({"conditions": [{"type": "Ready", "status": "False", "reason": reason}]});
        assert_is(judge(&object("a.io/v1", "Widget", "w", json!({}), status), &[], 0), state, reason);
    }
}

#[test]
fn a_stateful_set_waits_for_the_pods_above_its_partition() {
    let status = json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 1});
    for (partition, state) in [(0, Progressing), (2, Ready)] {
        let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        assert_eq!(judge(&object("apps/v1", "StatefulSet", "s", spec, status.clone()), &[], 0).state, state);
    }
}
