//! The annotations of nimsync's that a manifest may have.

use serde_json::Value;

use super::Json;

pub const PREFIX: &str = "nimsync.dev/";

/// `never` turns adapting off for an object.
pub const ADAPT: &str = "nimsync.dev/adapt";
/// Lists the rules that an object silences.
pub const ALLOW: &str = "nimsync.dev/allow";
/// Lists the members that must be ready before an object is written.
pub const DEPENDS_ON: &str = "nimsync.dev/depends-on";
/// `never` keeps an object that leaves Git, and `always` lets its data go.
pub const PRUNE: &str = "nimsync.dev/prune";
/// `allow` lets an object be made again when an immutable field changes.
pub const REPLACE: &str = "nimsync.dev/replace";
/// `remove` stops a model by taking its resource away.
pub const STOP: &str = "nimsync.dev/stop";

// nimsync writes the rest, and they come back in a manifest that was exported from a cluster.

/// Lists the models of an object that nimsync holds at zero because the operator cannot.
pub const HELD: &str = "nimsync.dev/held-at-zero";
/// The keys of the manifest that a member was last applied with.
pub const OUTLINE: &str = "nimsync.dev/outline";
/// Some edits, such as a removal, cannot be told from the spec and the workload alone. For those this lists
/// `MODEL=HASH/SHAPE`: the operator's hash of the workload before the edit, and the shape that it stood for.
pub const REPLACES: &str = "nimsync.dev/replaces";
/// Lists the members that have left Git and stay in the pipeline, disabled.
pub const RETIRED: &str = "nimsync.dev/retired";

/// Each with the values that it takes; none for free text.
pub const ALL: [(&str, &[&str]); 10] = [
    (ADAPT, &["never"]),
    (ALLOW, &[]),
    (DEPENDS_ON, &[]),
    (HELD, &[]),
    (OUTLINE, &[]),
    (PRUNE, &["always", "never"]),
    (REPLACE, &["allow"]),
    (REPLACES, &[]),
    (RETIRED, &[]),
    (STOP, &["remove"]),
];

/// The entries of an annotation that is a list with commas.
pub fn listed<'a>(object: &'a Value, annotation: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let entries = object.annotation(annotation).unwrap_or_default().split(',');
    entries.map(str::trim).filter(|entry| !entry.is_empty())
}
