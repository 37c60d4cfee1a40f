use super::*;
use crate::manifest::annotation::HELD;
use crate::nim::fixtures::*;

fn patches(objects: &[&Value], version: &str) -> Vec<Value> {
    let repairs = repairs(objects[0], &scene(&live(objects), 10), operator(version));
    repairs.into_iter().map(|repair| repair.patch).collect()
}

fn scaling(replicas: u8) -> [Value; 1] {
    [json!({"spec": {"replicas": replicas}})]
}

const NONE: [Value; 0] = [];

fn claim(owner: &Value) -> Value {
    owned(object("v1", "PersistentVolumeClaim", "llama-pvc", json!({})), owner)
}

#[test]
fn a_held_workload_is_put_back_at_zero_unless_it_is_anothers() {
    let held = merged(service(json!({})), json!({"metadata": {"annotations": {HELD: "llama"}}}));
    assert_eq!(patches(&[&held, &deployment(1)], "3.0.1"), scaling(0));
    assert_eq!(patches(&[&held, &deployment(0)], "3.0.1"), NONE);
    let namesake = merged(deployment(1), json!({"metadata": {"ownerReferences": null}}));
    assert_eq!(patches(&[&held, &namesake], "3.0.1"), NONE);
}

#[test]
fn a_model_is_woken_only_from_the_right_template_and_with_its_weights() {
    let autoscaled = service(json!({"scale": {"enabled": true, "hpa": {"minReplicas": 2}}}));
    assert_eq!(patches(&[&autoscaled, &deployment(0)], "3.1.2"), scaling(2));
    assert_eq!(patches(&[&autoscaled, &deployment(3)], "3.1.2"), NONE);
    for spec in [json!({"image": {"tag": "2"}}), json!({"storage": {"nimCache": {"name": "gone"}}})] {
        assert_eq!(patches(&[&service(spec), &deployment(0)], "3.0.1"), NONE);
    }
}

#[test]
fn scaling_by_hand_is_undone_but_not_that_of_the_users_own_autoscaler() {
    let target = json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "llama"}}});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "mine", target);
    assert_eq!(patches(&[&service(json!({})), &deployment(4)], "3.0.1"), scaling(1));
    assert_eq!(patches(&[&service(json!({})), &deployment(4), &autoscaler], "3.0.1"), NONE);
}

#[test]
fn one_patch_gives_a_child_its_members_spec_with_removals_and_dependencies() {
    let mut rag = pipeline(json!({"replicas": 2, "labels": {"kept": "x"}}));
    rag["spec"]["services"][0]["dependencies"] = json!([{"name": "db", "envName": "DB", "envValue": "db:1"}]);
    let child = owned(service(json!({"labels": {"kept": "x", "old": "y"}, "runtimeClassName": "old"})), &rag);
    let patched = merged(child.clone(), patches(&[&rag, &child], "3.1.2").remove(0));
    let wanted = json!({"replicas": 2, "labels": {"kept": "x"}, "env": [{"name": "DB", "value": "db:1"}]});
    assert_eq!(patched["spec"], service(wanted)["spec"]);
    assert_eq!(patches(&[&rag, &patched], "3.1.2"), NONE);
}

#[test]
fn a_released_claim_is_still_known_as_its_makers_and_is_kept_once_that_is_gone() {
    let rag = merged(
        pipeline(json!({})),
        json!({"metadata": {"labels": {"applyset.kubernetes.io/part-of": "set"}}}),
    );
    let child = owned(service(json!({})), &rag);
    let before = live(&[&rag, &child, &claim(&child)]);
    assert_eq!(protect(&rag, &before), repairs(&rag, &scene(&before, 0), operator("3.1.2")));
    let released = merged(claim(&child), protect(&rag, &before).remove(0).patch);
    assert!(released.owners().is_empty());

    let after = live(&[&rag, &child, &released]);
    assert_eq!((protect(&rag, &after), kept_volumes(&after, "set")), (vec![], vec![]));
    assert_eq!(volumes(&rag, &after), [&released]);
    assert_eq!(kept_volumes(&live(&[&released]), "set"), [&released]);
}

#[test]
fn a_claim_that_another_model_uses_or_that_nobody_made_is_not_disposable() {
    let llama = service(json!({"storage": {"pvc": {"name": "models"}}}));
    let plain = object("v1", "PersistentVolumeClaim", "models", json!({}));
    let other = resource("NIMService", "other", json!({"storage": {"pvc": {"name": "llama-pvc"}}}));
    let live = live(&[&llama, &other, &claim(&llama), &plain]);
    assert_eq!((volumes(&llama, &live).len(), protect(&llama, &live).len()), (0, 1));
}

#[test]
fn a_claim_is_left_alone_while_it_is_being_bound() {
    let llama = service(json!({}));
    let live = live(&[&merged(claim(&llama), json!({"status": {"phase": "Pending"}}))]);
    assert_eq!([0, 10].map(|seconds| repairs(&llama, &scene(&live, seconds), None).len()), [0, 1]);
}
