//! Whether a pod that fits no node now is going to.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::Value;

use super::{PATIENCE, Pods, Scene, State, Verdict, claim, event, is_finished, quote};
use crate::manifest::{Json, Kind, Quantity};

/// What Cluster Autoscaler and Karpenter tell a pod when they add a node for it, and when they give up.
const NODE_COMING: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
const NO_NODE_COMING: [&str; 2] = ["NotTriggerScaleUp", "FailedScaleUp"];
/// A GPU node must boot and then install its driver.
const NODE_START: SignedDuration = SignedDuration::from_mins(20);

/// Why the pod has no node, if it has none.
pub fn obstacle(pod: &Value, pods: &Pods) -> Option<Verdict> {
    let condition = pod.condition("PodScheduled");
    if condition["status"] != "False" {
        return None;
    }
    let message = quote(&condition["message"]);
    // The rest tells what the scheduler tried next.
    let cause = message.split(" preemption:").next().unwrap_or_default();
    let cause = cause.trim_end_matches(" no new claims to deallocate,").trim_end_matches('.');

    Some(if condition["reason"] == "SchedulingGated" {
        Verdict::progressing("waits at a scheduling gate")
    } else if pod["status"]["nominatedNodeName"].is_string() {
        Verdict::progressing("waits for pods of lower priority to make room")
    } else if let Some(verdict) = cause.contains("unbound").then(|| unbound_claim(pod, pods)).flatten() {
        verdict
    } else if let Some((resource, holder)) = being_freed(pod, cause, pods) {
        Verdict::progressing(format!("waits for the {resource} that pod {holder} is giving up"))
    } else if node_is_coming(pod, pods) {
        Verdict::progressing("waits for a node that is being provisioned")
    } else {
        Verdict::failing(format!("fits no node (Unschedulable: {cause})")).next(remedy(cause))
    })
}

fn remedy(cause: &str) -> &'static str {
    let remedies = [
        ("persistentvolumeclaim", "create the claim, or correct its name"),
        ("PersistentVolumeClaim", "check the claim's storage class"),
        ("Insufficient", "stop something else, ask for less, or add a node"),
        ("taint", "add a toleration"),
        ("selector", "correct the node selector or affinity"),
    ];
    let found = remedies.into_iter().find(|(sign, _)| cause.contains(sign));
    found.map_or("compare what it asks for with the nodes", |(_, remedy)| remedy)
}

fn unbound_claim(pod: &Value, pods: &Pods) -> Option<Verdict> {
    let names = pods.spec["volumes"].items().iter().map(|it| it["persistentVolumeClaim"]["claimName"].text());
    let claims: Vec<_> =
        names.filter_map(|name| pods.scene.live.get(&Kind::PVC.id(pod.namespace(), name))).collect();
    // The pod's condition stays as it is until the scheduler's next try.
    if !claims.is_empty() && claims.iter().all(|claim| claim["status"]["phase"] == "Bound") {
        return Some(pods.scene.awaiting("the scheduler to see its volume", "check kube-scheduler"));
    }
    claims.into_iter().find_map(|claim| {
        let verdict = claim::verdict(claim, pods.scene);
        let is_telling = verdict.state == State::Failed
            || verdict.state == State::Progressing && claim::is_being_provisioned(claim);
        is_telling.then(|| verdict.because(format_args!("waits for claim {}: ", claim.name())))
    })
}

/// A resource that the pod lacks and a pod that holds it, if there is room once the leaving pods are gone.
fn being_freed<'a>(pod: &'a Value, cause: &str, pods: &Pods<'a>) -> Option<(&'a str, &'a str)> {
    let live = pods.scene.live;
    let asked = containers(pod).flat_map(|it| it["requests"].entries().chain(it["limits"].entries()));
    let lacking = asked.map(|(name, _)| name).filter(|name| cause.contains(&format!("Insufficient {name}")));
    // Devices come first: only their holders are all known.
    let resource = lacking.max_by_key(|name| name.contains('/'))?;

    let mut nodes: BTreeMap<&str, (u64, Option<&str>)> = BTreeMap::new();
    for other in live.of_kind(&Kind::POD).filter(|other| !is_finished(other)) {
        let Some(node) = other["spec"]["nodeName"].as_str() else { continue };
        let (staying, leaver) = nodes.entry(node).or_default();
        match amount(other, resource) {
            0 => {}
            _ if is_leaving(other, pods) => *leaver = Some(other.name()),
            held => *staying = staying.saturating_add(held),
        }
    }
    nodes.into_iter().find_map(|(name, (staying, leaver))| {
        let needed = staying.saturating_add(amount(pod, resource));
        let has_room = live.get(&Kind::NODE.id("", name)).is_none_or(|node| {
            is_selected(node, pods) && units(&node["status"]["allocatable"][resource]) >= needed
        });
        leaver.filter(|_| has_room).map(|leaver| (resource.as_str(), leaver))
    })
}

fn is_leaving(pod: &Value, pods: &Pods) -> bool {
    match pod.is_terminating() {
        true => pods.scene.since(&pod["metadata"]["deletionTimestamp"]) < PATIENCE,
        false => (pods.is_leaving)(pod),
    }
}

fn node_is_coming(pod: &Value, pods: &Pods) -> bool {
    let Scene { live, .. } = pods.scene;
    let is_news =
        |event: &Value| [NODE_COMING, NO_NODE_COMING].as_flattened().contains(&event["reason"].text());
    let is_booting = |node: &Value| {
        let ready = node.condition("Ready");
        let created = &node["metadata"]["creationTimestamp"];
        !ready.is_null() && ready["status"] != "True" && pods.scene.since(created) < NODE_START
    };
    match event::latest(pod, live, is_news) {
        Some(event) if NODE_COMING.contains(&event["reason"].text()) => true,
        _ => live.of_kind(&Kind::NODE).any(|node| is_booting(node) && is_selected(node, pods)),
    }
}

fn is_selected(node: &Value, pods: &Pods) -> bool {
    let mut selector = pods.spec["nodeSelector"].entries();
    node["spec"]["unschedulable"] != true && selector.all(|(key, value)| node.label(key) == value.as_str())
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["containers"].items().iter().map(|container| &container["resources"])
}

fn amount(pod: &Value, resource: &str) -> u64 {
    let of = |it: &Value| units(it["requests"].get(resource).unwrap_or(&it["limits"][resource]));
    containers(pod).map(of).fold(0, u64::saturating_add)
}

fn units(quantity: &Value) -> u64 {
    Quantity::of(quantity).map_or(0, Quantity::units)
}
