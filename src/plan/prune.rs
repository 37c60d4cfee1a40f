//! What becomes of a member that has left Git.

use serde_json::Value;

use super::Set;
use crate::manifest::annotation::{PRUNE, REPLACE};
use crate::manifest::{Id, Json, Kind};
use crate::nim;

/// Says why a member that left Git is still there, so that this is reported only once.
pub const KEPT: &str = "nimsync.dev/kept";

/// Labels and annotations that keep an object, ours and other tools', each with the value that does it.
pub const OPT_OUTS: [(&str, &str); 8] = [
    (PRUNE, "never"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Prune=confirm"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
    ("helm.sh/resource-policy", "keep"),
];

const HOLDS_DATA: [Kind; 4] = [Kind::NAMESPACE, Kind::PVC, Kind::PV, Kind::CRD];

/// More deletions than this need approval if they are also most of the set.
const FEW: usize = 4;

#[derive(Debug, PartialEq)]
pub enum Fate {
    Delete,
    Keep(String),
}

pub fn lets_data_go(live: &Value) -> bool {
    live.annotation(PRUNE) == Some("always")
}

/// The mark by which an object asks to stay, if it has one.
pub fn opt_out(live: &Value) -> Option<String> {
    let says = |(mark, value): &&(&str, &str)| {
        let written = [live.annotation(mark), live.label(mark)].into_iter().flatten();
        written.flat_map(|text| text.split(',')).any(|option| option.trim().eq_ignore_ascii_case(value))
    };
    OPT_OUTS.iter().find(says).map(|(mark, value)| format!("{mark}: {value}"))
}

pub fn fate(live: &Value, set: &Set) -> Fate {
    let id = Id::of(live);
    if id == Kind::NAMESPACE.id("", &set.namespace) {
        Fate::Keep("it holds the set's record".into())
    } else if let Some(mark) = opt_out(live) {
        Fate::Keep(format!("it is marked {mark}"))
    } else if lets_data_go(live) {
        Fate::Delete
    } else if let Some(value) = live.annotation(PRUNE) {
        // Whoever misspelt this meant something, and only keeping can be undone.
        Fate::Keep(format!("{PRUNE} is {value:?}, which is neither always nor never"))
    } else if HOLDS_DATA.contains(&id.kind) {
        Fate::Keep(format!("it may hold data; annotate it with {PRUNE}=always to let it go"))
    } else {
        Fate::Delete
    }
}

/// Says what a commit would delete, if that is too much to do unasked.
///
/// `deleted` counts what goes with a namespace or CRD too; `remaining` are the members that stay in Git.
pub fn mass_deletion(deleted: usize, remaining: usize) -> Option<String> {
    match remaining {
        0 if deleted > 0 => Some(format!("it would delete all of the set: {deleted} in all")),
        _ => (deleted > FEW && deleted > remaining)
            .then(|| format!("it would delete {deleted} of {} objects", deleted + remaining)),
    }
}

/// Whether an object may be deleted and made again to change an immutable field; if not, what to do.
pub fn is_replaceable(desired: &Value, live: &Value, set: &Set) -> Result<(), String> {
    let kind = Kind::of(live);
    let drops_claims = live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    if HOLDS_DATA.contains(&kind) || kind == nim::CACHE || drops_claims {
        Err("it holds data, so it is never recreated: give the new one another name".into())
    } else if desired.annotation(REPLACE) != Some("allow") {
        Err(format!("give it another name, or annotate it with `{REPLACE}: allow` to have it recreated"))
    } else if !set.owns(live) {
        Err("adopt it unchanged first; only a member is recreated".into())
    } else if let Fate::Keep(why) = fate(live, set) {
        Err(format!("it is not recreated, since {why}"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_kept(kind: &str, name: &str, annotations: Value) -> bool {
        let live =
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}});
        fate(&live, &Set::new("models", "nimsync")) != Fate::Delete
    }

    #[test]
    fn data_stays_unless_the_live_object_lets_it_go() {
        assert!(is_kept("PersistentVolumeClaim", "a", json!({})));
        assert!(!is_kept("PersistentVolumeClaim", "a", json!({PRUNE: "always"})));
        assert!(is_kept("Namespace", "nimsync", json!({PRUNE: "always"})));
        assert!(!is_kept("ConfigMap", "a", json!({})));
        assert!(is_kept("ConfigMap", "a", json!({PRUNE: "false"})));
        assert!(is_kept(
            "ConfigMap",
            "a",
            json!({"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"})
        ));
    }

    #[test]
    fn the_guard_holds_all_of_a_set_or_five_and_more_than_half() {
        for (deleted, remaining, is_held) in
            [(0, 0, false), (1, 0, true), (4, 1, false), (5, 5, false), (5, 4, true)]
        {
            assert_eq!(
                mass_deletion(deleted, remaining).is_some(),
                is_held,
                "{deleted} deleted, {remaining} remain"
            );
        }
    }
}
