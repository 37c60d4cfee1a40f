use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::manifest::Json;

fn object(api: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": "nim"}, "spec": spec})
}

fn nim(kind: &str, name: &str, spec: Value) -> Value {
    object("apps.nvidia.com/v1alpha1", kind, name, spec)
}

fn model(name: &str, replicas: u64, gpus: u64) -> Value {
    nim("NIMService", name, json!({"replicas": replicas, "resources": {"limits": {GPU: gpus}}}))
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    *field.split('.').fold(&mut object, |at, key| &mut at[key]) = value;
    object
}

fn node(name: &str, gpus: u64) -> Value {
    let metadata = json!({"name": name, "labels": {"nvidia.com/gpu.product": "L40S"}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": {GPU: gpus.to_string()}}})
}

fn pod(app: &str, node: &str, gpus: u64) -> Value {
    let spec = json!({"nodeName": node, "containers": [{"resources": {"limits": {GPU: gpus}}}]});
    with(object("v1", "Pod", &format!("{app}-{node}"), spec), "metadata.labels.app", app.into())
}

fn cluster(objects: &[Value]) -> Live {
    let mut live: Live = objects.iter().cloned().collect();
    for kind in [Kind::NODE, Kind::POD, crate::nim::BUILD] {
        live.mark_listed(&kind, "");
    }
    live
}

fn of(before: &[Value], after: &[Value], live: Option<&Live>) -> Ledger {
    ledger(&Vec::from_iter(before), &Vec::from_iter(after), live, None, None)
}

fn said(ledger: &Ledger) -> String {
    let lines = ledger
        .findings
        .iter()
        .map(|found| format!("{} | {}", found.message, found.fix.as_deref().unwrap_or("")));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn demand_is_gpus_times_pods_times_replicas() {
    let profiles = json!([{"name": "tp4", "config": {"tp": "4"}}, {"name": "plain", "config": {}}]);
    let live = cluster(&[with(
        nim("NIMCache", "weights", json!({})),
        "status",
        json!({"state": "Ready", "profiles": profiles}),
    )]);
    let cached =
        |name: &str, profile: &str| json!({"storage": {"nimCache": {"name": name, "profile": profile}}});
    let two = json!({"limits": {GPU: "2"}});
    let devices = json!([{"count": 2}, {}, {"deviceClassName": "nic.example.com"}]);
    for (spec, gpus, peak, estimated) in [
        (json!({"resources": two}), 2, None, false),
        (
            json!({"resources": two, "replicas": 3, "multiNode": {"parallelism": {"pipeline": 2}}}),
            12,
            None,
            false,
        ),
        (
            json!({"resources": two, "scale": {"enabled": true, "hpa": {"minReplicas": 2, "maxReplicas": 5}}}),
            4,
            Some(10),
            false,
        ),
        (json!({"resources": {"limits": {"nvidia.com/mig-1g.10gb": 1}}}), 0, None, false),
        (cached("weights", "tp4"), 4, None, false),
        (cached("weights", "plain"), 1, None, false),
        (cached("weights", "not-cached"), 0, None, false),
        (cached("not-ready", "tp4"), 1, None, true),
        (
            json!({"replicas": 2, "draResources": [{"claimCreationSpec": {"devices": devices}}]}),
            6,
            None,
            false,
        ),
        (json!({"replicas": 3, "draResources": [{"resourceClaimName": "shared"}]}), 1, None, true),
    ] {
        let after = of(&[], &[nim("NIMService", "a", spec.clone())], Some(&live)).models[0].after;
        assert_eq!((after.gpus, after.peak_gpus, after.estimated), (gpus, peak, estimated), "{spec}");
    }
}

#[test]
fn held_models_and_disabled_members_ask_for_nothing() {
    let held =
        with(model("a", 1, 2), "metadata.annotations", json!({crate::manifest::annotation::HELD: "a"}));
    let spec = &model("", 1, 4)["spec"];
    let members = json!([{"name": "b", "spec": spec}, {"name": "c", "enabled": true, "spec": spec}]);
    let ledger = of(&[], &[held, nim("NIMPipeline", "rag", json!({"services": members}))], None);
    assert_eq!(ledger.gpus, Gpus { before: 0, after: 4, capacity: None });
    assert_eq!(serde_json::from_value::<Ledger>(json!(ledger)).unwrap(), ledger);
}

#[test]
fn only_an_edit_that_reaches_the_pods_restarts_a_model() {
    let rewritten = json!({
        "replicas": 1, "resources": {"limits": {GPU: "2"}}, "inferencePlatform": "standalone", "livenessProbe": {},
        "expose": {"ingress": {"spec": {}}, "service": {"port": 8000}}, "storage": {"nimCache": {}, "pvc": {}},
        "scale": {"hpa": {"maxReplicas": 0, "minReplicas": 1}},
    });
    let before = [nim("NIMService", "a", rewritten)];
    for (field, value, effect) in [
        ("metadata.labels.team", json!("search"), Effect::None),
        ("spec.metrics.enabled", json!(true), Effect::None),
        ("spec.expose.service.type", json!("NodePort"), Effect::None),
        ("spec.storage.pvc.size", json!("80Gi"), Effect::None),
        ("spec.replicas", json!(2), Effect::Scales),
        ("spec.replicas", json!(0), Effect::Stops),
        ("spec.expose.service.port", json!(9000), Effect::GoesOffline),
        ("spec.image.tag", json!("2"), Effect::GoesOffline),
        ("spec.livenessProbe.enabled", json!(false), Effect::GoesOffline),
        ("spec.storage.emptyDir", json!({}), Effect::GoesOffline),
    ] {
        let ledger = of(&before, &[with(model("a", 1, 2), field, value)], None);
        assert_eq!(ledger.models[0].effect, effect, "{field}");
        assert_eq!(said(&ledger).contains("offline"), effect == Effect::GoesOffline, "{field}");
    }
    assert_eq!(of(&[model("a", 2, 1)], &[model("a", 2, 2)], None).models[0].effect, Effect::Restarts);
}

#[test]
fn capacity_is_what_other_workloads_leave() {
    let ended = with(pod("done", "n0", 4), "status.phase", "Succeeded".into());
    let cordoned = with(node("n1", 4), "spec.unschedulable", true.into());
    let live = cluster(&[
        node("n0", 8),
        cordoned,
        pod("training", "n0", 3),
        ended,
        pod("a", "n1", 1),
        model("a", 1, 1),
    ]);
    let ledger = of(&[model("a", 1, 1)], &[model("a", 1, 1)], Some(&live));
    assert_eq!((ledger.gpus.capacity, said(&ledger).as_str()), (Some(6), ""));
    assert_eq!(of(&[], &[], Some(&Live::default())).gpus.capacity, None);

    let held = |row: &NodeGpus| Vec::from_iter(row.held.iter().map(|held| (held.gpus, held.model.is_some())));
    assert_eq!(Vec::from_iter(holdings(&live).iter().map(held)), [[(3, false)], [(1, true)]]);
}

#[test]
fn a_swap_fits_in_the_gpus_that_it_frees() {
    let live = cluster(&[node("n0", 4), pod("a", "n0", 4)]);
    assert_eq!(said(&of(&[model("a", 1, 4)], &[model("a", 0, 4), model("b", 1, 4)], Some(&live))), "");
}

#[test]
fn a_misfit_is_told_why_and_what_would_make_room() {
    let tainted = with(node("n2", 8), "spec.taints", json!([{"key": "reserved", "effect": "NoSchedule"}]));
    let live = cluster(&[
        node("n0", 4),
        node("n1", 4),
        tainted,
        pod("a", "n0", 2),
        pod("b", "n1", 1),
        pod("c", "n1", 1),
    ]);
    let running = [model("a", 1, 2), model("b", 1, 1), model("c", 1, 1)];
    let adding = |new: Value| said(&of(&running, &[&running[..], &[new]].concat(), Some(&live)));
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "nvidia.com/gpu.product", "operator": "NotIn", "values": ["L40S"]}]}]});

    assert_eq!(adding(model("new", 2, 2)), "");
    assert_eq!(adding(with(model("new", 1, 8), "spec.tolerations", json!([{"operator": "Exists"}]))), "");
    let misfits = [
        model("new", 1, 3),
        model("new", 2, 4),
        model("new", 9, 1),
        model("new", 1, 8),
        model("new", 1, 16),
        with(model("new", 1, 1), "spec.nodeSelector", json!({"nvidia.com/gpu.product": "H100"})),
        with(
            model("new", 1, 1),
            "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            terms,
        ),
        with(model("new", 1, 0), "spec.resources.limits", json!({"nvidia.com/mig-1g.10gb": 1})),
        nim("NIMBuild", "engine", json!({"resources": {"limits": {GPU: 4}}})),
    ];
    insta::assert_snapshot!(misfits.map(adding).join("\n"));
}

#[test]
fn a_quota_and_a_budget_bind_though_the_nodes_have_room() {
    let quota = object("v1", "ResourceQuota", "gpus", json!({"hard": {"requests.nvidia.com/gpu": "5"}}));
    let live = cluster(&[node("n0", 8), quota, pod("training", "n0", 1), pod("a", "n0", 2)]);
    let (a, b) = (model("a", 1, 2), model("b", 1, 3));
    assert_eq!(
        said(&ledger(&[&a], &[&a, &b], Some(&live), Some(4), None)),
        "the models ask for 5 GPUs, and the budget is 4 | stop a model, or raise the budget in nimsync.yaml\n\
         the models in nim ask for 5 GPUs, and ResourceQuota nim/gpus leaves them 4 | raise the quota; or \
         stopping a would make room"
    );
    assert_eq!(said(&ledger(&[&a], &[&a, &model("b", 1, 2)], Some(&live), Some(4), None)), "");
}

#[test]
fn absurd_counts_neither_overflow_nor_take_long() {
    let live = cluster(&[node("n0", 8)]);
    let ledger = of(&[], &[model("a", u64::MAX, 1), model("b", u64::MAX, u64::MAX)], Some(&live));
    assert_eq!((ledger.gpus.after, ledger.findings.len()), (u64::MAX, 2));
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn stopping_the_named_models_makes_room(
        placed in prop::collection::vec(prop::collection::vec(1u64..3, 0..5), 1..4),
        replicas in 1u64..4,
        gpus in 1u64..9,
    ) {
        let (mut objects, mut running) = (Vec::new(), Vec::new());
        for (n, sizes) in placed.iter().enumerate() {
            objects.push(node(&format!("n{n}"), 8));
            for (m, size) in sizes.iter().enumerate() {
                objects.push(pod(&format!("m{n}{m}"), &format!("n{n}"), *size));
                running.push(model(&format!("m{n}{m}"), 1, *size));
            }
        }
        let live = cluster(&objects);
        let mut after = [&running[..], &[model("new", replicas, gpus)]].concat();
        let advice = said(&of(&running, &after, Some(&live)));
        let places: u64 = placed.iter().map(|sizes| (8 - sizes.iter().sum::<u64>()) / gpus).sum();
        prop_assert_eq!(advice.is_empty(), places >= replicas);
        if let Some((_, named)) = advice.split_once("stopping") {
            after.retain(|model| !named.contains(model.name()));
            prop_assert_eq!(said(&of(&running, &after, Some(&live))), "");
        }
    }
}
