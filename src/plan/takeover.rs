//! Git wins: fields that must leave an object are first made ours alone, so that the apply removes them.

use serde_json::{Value, json};

use super::compare::{Spot, covers};
use super::fields::{self, Field, FieldSet, Owner, descendants, is_list_item, resolve};
use super::outline::{self, OUTLINE};
use super::prune::{KEPT, OPT_OUTS};
use super::set::{MANAGER, PART_OF, Set, is_applied};
use crate::manifest::{FieldPath, Json};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Another tool that syncs objects, and deletes those that bear its marks.
struct Syncer {
    name: &'static str,
    managers: &'static [&'static str],
    /// Any one of these labels and annotations says that it manages an object.
    marks: &'static [&'static str],
}

const SYNCERS: [Syncer; 3] = [
    Syncer {
        name: "Argo CD",
        managers: &["argocd-controller", "argocd-application-controller"],
        marks: &[
            "argocd.argoproj.io/tracking-id",
            "argocd.argoproj.io/instance",
            "argocd.argoproj.io/installation-id",
        ],
    },
    Syncer {
        name: "Flux",
        managers: &["kustomize-controller", "helm-controller"],
        marks: &[
            "kustomize.toolkit.fluxcd.io/name",
            "kustomize.toolkit.fluxcd.io/namespace",
            "helm.toolkit.fluxcd.io/name",
            "helm.toolkit.fluxcd.io/namespace",
        ],
    },
    Syncer {
        name: "Helm",
        managers: &["helm"],
        marks: &["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"],
    },
];

/// What is not drift even if kubectl added it. Undoing `rollout restart` would restart a second time.
const SPARED: [&str; 5] = [
    "volumeName",
    "finalizers",
    "ownerReferences",
    "kubectl.kubernetes.io/restartedAt",
    "deployment.kubernetes.io/revision",
];

#[derive(Debug, Clone)]
pub struct Takeover {
    /// A merge patch of the metadata, to send before the apply.
    pub patch: Value,
    /// The fields that the apply will then remove.
    pub stale: FieldSet,
}

/// Who else manages an object, if anyone does.
pub fn other_manager(live: &Value, set: &Set) -> Option<&'static str> {
    if set.owns(live) || live.annotation(KEPT).is_some() {
        return None;
    }
    if live.label(PART_OF).is_some_and(|id| id != set.id) {
        return Some(if is_applied(live) { "another nimsync set" } else { "another ApplySet" });
    }
    let entries = live["metadata"]["managedFields"].items();
    let manages = |syncer: &&Syncer| {
        syncer.marks.iter().any(|mark| live.label(mark).or(live.annotation(mark)).is_some())
            || entries.iter().any(|entry| syncer.managers.contains(&entry["manager"].text()))
    };
    SYNCERS.iter().find(manages).map(|syncer| syncer.name)
}

/// Plans the takeover that applying `body` needs, if it needs one. `ignored` are paths in `live`.
pub fn takeover(
    live: &Value,
    body: &Value,
    ignored: &[FieldPath],
    is_adoption: bool,
    takes_usurpers: bool,
) -> Option<Takeover> {
    let marks = stale_marks(live, body, is_adoption);
    let is_superseded = |manager: &str| {
        is_kubectl(manager) || is_adoption && SYNCERS.iter().any(|syncer| syncer.managers.contains(&manager))
    };
    let entries = live["metadata"]["managedFields"].items();
    let is_same_outline = live.annotation(OUTLINE) == body.annotation(OUTLINE);
    let mut taken = clashing_defaults(live, body);
    if marks.is_empty()
        && taken.is_empty()
        && !takes_usurpers
        && is_same_outline
        && !entries.iter().any(|entry| is_superseded(entry["manager"].text()))
    {
        return None;
    }

    let earlier = outline::read(live);
    let is_declared = |field: &Field| resolve(field, body).is_some();
    let is_ignored = |field: &Field| {
        !ignored.is_empty()
            && resolve(field, live).is_some_and(|at| ignored.iter().any(|it| at.0.starts_with(&it.0)))
    };
    let is_spared = |field: &Field| {
        let mut keys = field.iter().filter_map(|step| step.strip_prefix("f:"));
        keys.any(|key| SPARED.contains(&key) || OPT_OUTS.iter().any(|(mark, _)| *mark == key))
            || field[0] == "f:status"
    };

    let mut owners = fields::owners(live);
    for owner in
        owners.iter_mut().filter(|owner| owner.manager() != MANAGER && owner.subresource() != "status")
    {
        let is_superseded = is_superseded(owner.manager());
        let given = give_up(owner, |field| {
            let has_left_git = || !is_declared(field) && resolve(field, &earlier).is_some();
            let is_unwanted = is_superseded || takes_usurpers && is_usurper(field, live, body);
            !is_ignored(field) && (is_unwanted && (is_declared(field) || !is_spared(field)) || has_left_git())
        });
        taken.extend(given);
    }
    if taken.is_empty() && marks.is_empty() {
        return None;
    }

    let mut patch = json!({"metadata": {"resourceVersion": live.resource_version()}});
    let mut stale: FieldSet = taken.iter().filter(|field| !is_declared(field)).cloned().collect();
    for (section, mark) in marks {
        patch["metadata"][section][mark] = Value::Null;
        stale.insert(vec!["f:metadata".into(), format!("f:{section}"), format!("f:{mark}")]);
    }
    if !taken.is_empty() {
        let new = json!({"manager": MANAGER, "operation": "Apply", "apiVersion": body["apiVersion"], "fieldsType": "FieldsV1"});
        match owners
            .iter_mut()
            .find(|owner| owner.manager() == MANAGER && owner.entry["operation"] == "Apply")
        {
            Some(ours) => ours.fields.extend(taken),
            None => owners.push(Owner { entry: &new, fields: taken }),
        }
        let remaining = owners.iter().filter(|owner| !owner.fields.is_empty());
        patch["metadata"]["managedFields"] = remaining.map(Owner::to_json).collect();
    }
    Some(Takeover { patch, stale })
}

/// Whether an undeclared field lies in a map or list from which something declared is missing.
fn is_usurper(field: &Field, live: &Value, body: &Value) -> bool {
    let at = |length: usize, object| resolve(&field[..length], object)?.get(object);
    let Some((length, declared)) =
        (0..=field.len()).rev().find_map(|length| Some((length, at(length, body)?)))
    else {
        return false;
    };
    let Some(held) = at(length, live).filter(|_| length < field.len() && field[0] != "f:metadata") else {
        return false;
    };
    let lacks = |item| !held.items().iter().any(|other| covers(other, item, Spot::default(), false));
    declared.entries().any(|(key, _)| held[key].is_null()) || declared.items().iter().any(lacks)
}

/// A default has no owner, so no apply removes it; yet the server refuses it beside another strategy.
fn clashing_defaults(live: &Value, body: &Value) -> FieldSet {
    let mut fields = FieldSet::new();
    for key in ["strategy", "updateStrategy"] {
        let (old, new) = (&live["spec"][key]["rollingUpdate"], &body["spec"][key]);
        let is_replaced =
            ["Recreate", "OnDelete"].contains(&new["type"].text()) && new["rollingUpdate"].is_null();
        if is_replaced && old.is_object() && new["type"] != live["spec"][key]["type"] {
            let parent = vec!["f:spec".into(), format!("f:{key}"), "f:rollingUpdate".into()];
            fields.extend(old.entries().map(|(inner, _)| [&parent[..], &[format!("f:{inner}")]].concat()));
            fields.insert(parent);
        }
    }
    fields
}

/// Takes the chosen fields from an owner. A list item goes whole; a map stays while anything in it does.
fn give_up(owner: &mut Owner, is_chosen: impl Fn(&Field) -> bool) -> FieldSet {
    let all = std::mem::take(&mut owner.fields);
    let mut given: FieldSet = all.iter().filter(|field| is_chosen(field)).cloned().collect();
    for field in given.clone().iter().rev() {
        let staying: Vec<_> =
            descendants(&all, field).filter(|inner| !given.contains(*inner)).cloned().collect();
        if is_list_item(field) {
            given.extend(staying);
        } else if !staying.is_empty() {
            given.remove(field);
        }
    }
    owner.fields = &all - &given;
    given
}

/// Labels and annotations that would make another tool, or a later pass, misjudge the object.
fn stale_marks(live: &Value, body: &Value, is_adoption: bool) -> Vec<(&'static str, &'static str)> {
    let foreign = SYNCERS.iter().flat_map(|syncer| syncer.marks).filter(|_| is_adoption);
    let marks = [KEPT, LAST_APPLIED].iter().chain(foreign);
    let placed = marks.flat_map(|mark| [("labels", *mark), ("annotations", *mark)]);
    let has = |object: &Value, section: &str, mark: &str| !object["metadata"][section][mark].is_null();
    placed.filter(|(section, mark)| has(live, section, mark) && !has(body, section, mark)).collect()
}

/// The fields of ours that `body` does not declare, and that an apply would therefore drop.
pub fn undeclared(live: &Value, body: &Value) -> FieldSet {
    let ours = live["metadata"]["managedFields"].items().iter().filter(|entry| entry["manager"] == MANAGER);
    ours.map(Owner::read)
        .flat_map(|owner| owner.fields)
        .filter(|field| resolve(field, body).is_none())
        .collect()
}

/// The manager that last wrote one of these fields. A removal leaves none.
pub fn last_editor(live: &Value, paths: &[FieldPath]) -> Option<String> {
    let owners = fields::owners(live);
    let others = owners
        .iter()
        .filter(|owner| !owner.manager().starts_with(MANAGER) && owner.subresource() != "status");
    let editors = others.filter(|owner| paths.iter().any(|path| owner.touches(path, live)));
    editors.max_by_key(|owner| owner.entry["time"].time()).map(|owner| owner.manager().to_owned())
}

/// Whether kubectl owns any of its fields, which may then be drift.
pub fn has_hand_edits(live: &Value) -> bool {
    live["metadata"]["managedFields"].items().iter().any(|entry| is_kubectl(entry["manager"].text()))
}

/// Each of its commands is a manager of its own.
pub(super) fn is_kubectl(manager: &str) -> bool {
    manager.starts_with("kubectl")
}

/// Whether each of these fields has passed from us to another manager, as an edit makes it do.
pub fn are_taken(live: &Value, paths: &[FieldPath]) -> bool {
    let (ours, others): (Vec<_>, Vec<_>) =
        fields::owners(live).into_iter().partition(|owner| owner.manager() == MANAGER);
    let is_with = |owners: &[Owner], path| owners.iter().any(|owner| owner.touches(path, live));
    !paths.is_empty() && paths.iter().all(|path| is_with(&others, path) && !is_with(&ours, path))
}

/// A merge patch that restates all ownership in the object's own API version. The server converts the
/// object to each owner's version, and fails if that one lacks a field.
pub fn migrate_owners(live: &Value) -> Value {
    let mut entries: Vec<_> = fields::owners(live).iter().map(Owner::to_json).collect();
    entries.iter_mut().for_each(|entry| entry["apiVersion"] = live["apiVersion"].clone());
    json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}})
}

/// A merge patch that takes an object out of its set and changes nothing else. Our fields pass to
/// kubectl's manager, which is the one that every other tool knows how to take over from.
pub fn release(live: &Value) -> Value {
    let owners = fields::owners(live);
    let entries = owners.iter().map(|owner| {
        let mut entry = owner.to_json();
        if owner.manager() == MANAGER {
            (entry["manager"], entry["operation"]) = ("kubectl-client-side-apply".into(), "Update".into());
        }
        entry
    });
    json!({"metadata": {
        "resourceVersion": live.resource_version(),
        "labels": {PART_OF: null},
        "annotations": {OUTLINE: null, KEPT: null},
        "managedFields": Value::from_iter(entries),
    }})
}
