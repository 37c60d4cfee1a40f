//! Writes to what the operator made, where it will not make them itself.
//!
//! Each follows from the live objects alone, and is no longer asked for once it has been made.

mod volumes;

use jiff::SignedDuration;
use serde_json::{Map, Value, json};

pub use volumes::{KEPT_BY, MADE_BY, kept_volumes, maker_of, protect, stores, volumes};

use super::model::is_owned_by;
use super::rendering::lag;
use super::shape::is_passed_on;
use super::{GROUP, Model, Operator, Workload, adapt, models};
use crate::health::Scene;
use crate::manifest::{Id, Json, Kind, Live};

/// How long an edit is left to the operator, whose own write would collide with a repair.
const OPERATORS_TURN: SignedDuration = SignedDuration::from_secs(3);

#[derive(Debug, Clone, PartialEq)]
pub struct Repair {
    pub target: Id,
    /// A JSON merge patch.
    pub patch: Value,
    pub subresource: Option<&'static str>,
    pub why: String,
}

/// What a live object needs now. Time alone can change the answer, for some seconds after an apply.
pub fn repairs(object: &Value, scene: &Scene, operator: Option<Operator>) -> Vec<Repair> {
    if Kind::of(object).group != GROUP {
        return Vec::new();
    }
    let mut repairs = volumes::release_new(object, scene);
    if !adapt::is_allowed(object) || object.is_terminating() {
        return repairs;
    }
    for model in models(object).iter().filter(|model| model.enabled) {
        let Some(resource) = model.resource(scene.live).filter(|it| !it.is_terminating()) else { continue };
        let is_current = !model.is_member() || is_passed_on(model, resource);
        if !is_current {
            repairs.extend(pass_on(model, resource, scene, operator));
        }
        if model.is_stopped() && (is_current || model.is_held()) {
            repairs.extend(stop(model, resource, scene));
        } else if is_current {
            repairs.extend(wake(model, resource, scene, operator));
        }
    }
    repairs
}

fn pass_on(member: &Model, child: &Value, scene: &Scene, operator: Option<Operator>) -> Option<Repair> {
    let is_lost = operator.is_some_and(Operator::loses_member_edits) || scene.since_apply() > OPERATORS_TURN;
    is_lost.then(|| Repair {
        target: member.id.clone(),
        patch: json!({"metadata": {"uid": child.uid()}, "spec": replacing(&child["spec"], &member.full_spec())}),
        subresource: None,
        why: format!("it differs from its entry in pipeline {}", member.parent.name()),
    })
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, new: &Value) -> Value {
    let Value::Object(fields) = new else { return new.clone() };
    let removed = old
        .entries()
        .filter(|(key, _)| !fields.contains_key(*key))
        .map(|(key, _)| (key.clone(), Value::Null));
    let changed = fields.iter().filter(|(key, value)| old[key] != **value);
    removed
        .chain(changed.map(|(key, value)| (key.clone(), replacing(&old[key], value))))
        .collect::<Map<_, _>>()
        .into()
}

fn stop(model: &Model, resource: &Value, scene: &Scene) -> Vec<Repair> {
    let is_operators = !model.is_held() && has_weights(model, scene.live) && is_operators_turn(model, scene);
    // Both kinds, since the operator leaves the old workload behind when a model changes shape.
    let ids = [Workload::Deployment, Workload::MultiNode].map(|workload| model.id_of(workload));
    let name = &model.id.name;
    let running = ids.iter().filter_map(|id| scene.live.get(id)).filter(|it| it["spec"]["replicas"] != 0);
    let ours = running.filter(|workload| is_owned_by(workload, resource) && !is_operators);
    ours.map(|workload| scale(workload, 0, format!("{name} is stopped, so it is scaled to 0"))).collect()
}

fn wake(model: &Model, resource: &Value, scene: &Scene, operator: Option<Operator>) -> Option<Repair> {
    let workload = model.live_workload(scene.live).filter(|workload| is_owned_by(workload, resource))?;
    let (has, wanted) = (workload["spec"]["replicas"].as_u64()?, model.replicas());
    let is_due = model.workload() != Workload::KServe
        && !is_scaled_right(model, workload, scene.live)
        && (has == 0 || !is_operators_turn(model, scene))
        // Or pods would start from an old template, or without their weights.
        && has_weights(model, scene.live)
        && lag(model, workload, scene.live, operator).is_none();
    is_due.then(|| {
        scale(
            workload,
            wanted,
            format!("it is scaled from {has} to the {wanted} that {} wants", model.id.name),
        )
    })
}

/// Whether a running model's workload has a count that the spec allows.
pub(super) fn is_scaled_right(model: &Model, workload: &Value, live: &Live) -> bool {
    let has = workload["spec"]["replicas"].as_u64().unwrap_or(1);
    let is_scaled_by_another = || {
        live.named(&Kind::HPA, workload.namespace(), "").any(|autoscaler| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            let is_operators = autoscaler.owners().iter().any(|owner| Kind::of(owner).group == GROUP);
            target["kind"] == workload["kind"] && target["name"] == workload.name() && !is_operators
        })
    };
    match model.is_autoscaled() {
        true => has >= model.replicas().max(1),
        false => has == model.replicas() || has > 0 && is_scaled_by_another(),
    }
}

/// The operator touches no workload while the model's cache is missing or not ready.
pub(super) fn has_weights(model: &Model, live: &Live) -> bool {
    model
        .cache()
        .is_none_or(|id| live.get(&id).map_or(!live.lacks(&id), |it| it["status"]["state"] == "Ready"))
}

fn is_operators_turn(model: &Model, scene: &Scene) -> bool {
    let has_same_count = |old: &Model| old.id == model.id && old.spec["replicas"] == model.spec["replicas"];
    scene.since_apply() < OPERATORS_TURN
        && !scene.previous.is_some_and(|old| models(old).iter().any(has_same_count))
}

fn scale(workload: &Value, replicas: u64, why: String) -> Repair {
    let target = Id::of(workload);
    let subresource = (target.kind == Kind::DEPLOYMENT).then_some("scale");
    Repair { target, patch: json!({"spec": {"replicas": replicas}}), subresource, why }
}

#[cfg(test)]
mod tests;
