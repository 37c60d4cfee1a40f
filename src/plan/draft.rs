//! What one object needs: nothing, to be created, or an apply whose effect a dry run will show.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Action, Change};
use super::compare::{Spot, counterpart, covers};
use super::fields;
use super::mask::Mask;
use super::outline::{self, OUTLINE, has_decrypted_values};
use super::set::{MANAGER, PART_OF, Set};
use super::takeover::{Takeover, are_taken, other_manager, takeover, undeclared};
use super::visible::Lens;
use crate::manifest::{Config, FieldPath, Id, Json, Kind, Object, Step};
use crate::nim;

/// The terms on which a set's objects are compared and applied.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub set: &'a Set,
    pub config: &'a Config,
    /// The workloads whose replicas an autoscaler decides.
    pub autoscaled: &'a BTreeSet<Id>,
    /// Take objects from other sets and tools.
    pub adopt: bool,
}

pub enum Comparison {
    Current,
    Differs(Draft),
    /// Someone else, named here, manages it.
    Foreign(&'static str),
}

/// An apply that is ready to send.
#[derive(Debug, Clone)]
pub struct Draft {
    pub body: Value,
    takeover: Option<Takeover>,
    /// Paths in the live object.
    ignored: Vec<FieldPath>,
    /// The write is needed for the set's own bookkeeping, even if nothing visible changes.
    is_due: bool,
    is_rewritten: bool,
    /// A takeover whose apply never followed has left us fields that Git never declared.
    has_leftovers: bool,
    is_adoption: bool,
    taken_from: Option<&'static str>,
}

/// The targets of these HorizontalPodAutoscalers.
pub fn autoscaled<'a>(autoscalers: impl Iterator<Item = &'a Value>) -> BTreeSet<Id> {
    let target = |autoscaler: &Value| {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        Kind::of(target).id(autoscaler.namespace(), target["name"].text())
    };
    autoscalers.map(target).collect()
}

pub fn compare(object: &Object, live: Option<&Value>, terms: Terms) -> Comparison {
    let mut body = object.json.clone();
    body["metadata"]["labels"][PART_OF] = terms.set.id.as_str().into();
    body["metadata"]["annotations"][OUTLINE] = outline::write(object).into();
    let mut draft = Draft {
        body,
        takeover: None,
        ignored: Vec::new(),
        is_due: true,
        is_rewritten: false,
        has_leftovers: false,
        is_adoption: false,
        taken_from: None,
    };
    let Some(live) = live else { return Comparison::Differs(draft) };

    draft.taken_from = other_manager(live, terms.set);
    if let Some(manager) = draft.taken_from.filter(|_| !terms.adopt) {
        return Comparison::Foreign(manager);
    }
    draft.ignored = leave_ignored(&mut draft.body, &object.id, live, terms);
    let is_same_outline = live.annotation(OUTLINE) == draft.body.annotation(OUTLINE);
    draft.is_adoption = !terms.set.owns(live);
    if draft.is_adoption && object.id.kind == nim::PIPELINE {
        keep_members(&mut draft.body, live);
    }
    draft.takeover = takeover(live, &draft.body, &draft.ignored, draft.is_adoption, false);
    draft.is_due = draft.is_adoption || !is_same_outline || draft.takeover.is_some();
    draft.is_rewritten = object.id.kind.is_custom() && is_written_back(live);
    draft.has_leftovers = is_same_outline && !undeclared(live, &draft.body).is_empty();
    if !draft.is_due && !draft.has_leftovers && covers(live, &draft.body, Spot::default(), draft.is_rewritten)
    {
        return Comparison::Current;
    }
    Comparison::Differs(draft)
}

/// A pipeline's members are applied as one value, so adopting it would strip the operator's empty structs.
fn keep_members(body: &mut Value, live: &Value) {
    let (held, declared) = (&live["spec"]["services"], &body["spec"]["services"]);
    if held.is_array() && nim::same(held, declared) && covers(held, declared, Spot::default(), true) {
        body["spec"]["services"] = held.clone();
    }
}

fn is_written_back(live: &Value) -> bool {
    let entries = live["metadata"]["managedFields"].items();
    entries.iter().any(|entry| entry["operation"] == "Update" && entry["subresource"].is_null())
}

/// Makes `body` leave the ignored fields as they are, and returns their paths in `live`.
fn leave_ignored(body: &mut Value, id: &Id, live: &Value, terms: Terms) -> Vec<FieldPath> {
    let expand = |object: &Value| -> Vec<_> {
        terms.config.ignored(id).iter().flat_map(|it| it.expand(object)).collect()
    };
    let (mut ignored, declared) = (expand(live), expand(body));
    // An autoscaler rests at zero, so stopping and starting stay with Git.
    if terms.autoscaled.contains(id) && body["spec"]["replicas"] != 0 && live["spec"]["replicas"].count() > 0
    {
        ignored.push("spec.replicas".into());
    }
    // What someone removed stays removed, but a new list item starts with Git's values.
    for path in declared.iter().rev() {
        if translate(path, body, live).is_some_and(|at| at.get(live).is_none()) {
            path.remove(body);
        }
    }
    let owners = if ignored.is_empty() { Vec::new() } else { fields::owners(live) };
    for path in ignored.iter().rev() {
        let (Some(at), Some(value)) = (translate(path, live, body), path.get(live)) else { continue };
        // Dropping a field that is ours alone would reset it.
        if owners.iter().any(|owner| owner.manager() != MANAGER && owner.owns(path, live)) {
            at.remove(body);
        } else {
            set(&at, body, value);
        }
    }
    ignored
}

/// The same field in another version of the object, whose lists may be in another order.
fn translate(path: &FieldPath, mut from: &Value, mut to: &Value) -> Option<FieldPath> {
    let steps = path.0.iter().map(|step| match step {
        Step::Key(key) => {
            (from, to) = (&from[key], &to[key]);
            Some(step.clone())
        }
        Step::Index(index) => {
            let at = counterpart(to, *index, &from[index])?;
            (from, to) = (&from[index], &to[at]);
            Some(Step::Index(at))
        }
    });
    steps.collect::<Option<_>>().map(FieldPath)
}

/// Sets a field whose parent exists.
fn set(path: &FieldPath, body: &mut Value, value: &Value) {
    let Some((last, parent)) = path.0.split_last() else { return };
    match (FieldPath(parent.to_vec()).get_mut(body), last) {
        (Some(Value::Object(map)), Step::Key(key)) => drop(map.insert(key.clone(), value.clone())),
        (Some(Value::Array(items)), Step::Index(index)) => items[*index] = value.clone(),
        _ => {}
    }
}

/// Merges maps by key and list items by name, so that the defaults inside them stay.
fn lay_over(under: &mut Value, over: &Value) {
    match over {
        Value::Object(map) if under.is_object() => {
            map.iter().for_each(|(key, value)| lay_over(&mut under[key], value));
        }
        Value::Array(items) => {
            let merged = items.iter().enumerate().map(|(index, item)| {
                let mut merged =
                    counterpart(under, index, item).map(|at| under[at].clone()).unwrap_or_default();
                lay_over(&mut merged, item);
                merged
            });
            *under = merged.collect();
        }
        _ => *under = over.clone(),
    }
}

impl Draft {
    /// The merge patch that must go before the apply.
    pub fn takeover_patch(&self) -> Option<&Value> {
        self.takeover.as_ref().map(|takeover| &takeover.patch)
    }

    /// The same apply, once the fields that others put in place of declared ones are taken away too.
    /// It is for when the server refuses the two side by side, as `value` and `valueFrom`.
    pub fn without_usurpers(&self, live: &Value) -> Option<Self> {
        let wider = takeover(live, &self.body, &self.ignored, self.is_adoption, true)?;
        let is_wider = wider.stale.len() > self.takeover.as_ref().map_or(0, |takeover| takeover.stale.len());
        is_wider.then(|| Self { takeover: Some(wider), ..self.clone() })
    }

    /// Takes out what the takeover will remove and a dry run cannot show.
    pub fn remove_stale(&self, predicted: &mut Value) {
        self.takeover.iter().for_each(|takeover| fields::remove(&takeover.stale, predicted));
    }

    /// Whether the takeover only tidies up the owners, and so can follow the apply.
    pub fn may_apply_first(&self) -> bool {
        !self.is_adoption && !self.has_stale_fields()
    }

    pub fn has_stale_fields(&self) -> bool {
        self.takeover.as_ref().is_some_and(|takeover| !takeover.stale.is_empty())
    }

    /// A stand-in for the dry run's answer, where the server gives none.
    pub fn overlay(&self, live: &Value) -> Value {
        let mut overlaid = live.clone();
        fields::remove(&undeclared(live, &self.body), &mut overlaid);
        lay_over(&mut overlaid, &self.body);
        FieldPath::from("metadata.managedFields").remove(&mut overlaid);
        overlaid
    }

    /// The change as far as it can be told without the server, if there is one and the apply alone makes it.
    pub fn foreseen(&self, object: &Object, live: &Value) -> Option<Change> {
        self.may_apply_first().then(|| self.change(object, live, &self.overlay(live)))?
    }

    /// The change, if it only takes back values that someone else has overwritten. No dry run could say more of that.
    pub fn reversal(&self, object: &Object, live: &Value) -> Option<Change> {
        self.foreseen(object, live).filter(|change| are_taken(live, &change.fields))
    }

    pub fn is_due(&self) -> bool {
        self.is_due
    }

    /// The visible change from `live` to `predicted`, if there is one.
    pub fn change(&self, object: &Object, live: &Value, predicted: &Value) -> Option<Change> {
        let lens = Lens {
            is_taking_over: self.takeover.is_some() || self.is_adoption || self.has_leftovers,
            is_rewritten: self.is_rewritten,
        };
        let (before, after) = lens.view(live, predicted, &object.json);
        if before == after && !self.is_adoption {
            return None;
        }
        let action = if self.is_adoption { Action::Adopt } else { Action::Update };
        // Another tool may have decrypted what is live, and left no note of that.
        let distrusts_old = has_decrypted_values(live) || !object.decrypted.is_empty();
        let mask = Mask { known: &object.decrypted, distrusts_old };
        let change = Change::new(action, &object.id).showing(&before, &after, &mask);
        Some(Change { reason: self.taken_from.map(|manager| format!("taken from {manager}")), ..change })
    }
}
