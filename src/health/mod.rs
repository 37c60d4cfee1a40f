//! Live objects to verdicts, for every kind that needs no knowledge of NIM.

mod claim;
mod custom;
mod event;
mod pod;
mod scheduling;
mod verdict;
mod workload;

pub use custom::unreported;
pub use event::{spent_events, warning};
pub use pod::{Pods, is_finished, is_ready};
pub use verdict::{PATIENCE, Scene, State, Verdict, quote};
pub use workload::{is_observed, job, rollout};

use serde_json::Value;

use crate::manifest::{Json, Kind};

const REPLICATED: [Kind; 4] = [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET, Kind::REPLICA_SET];

/// The kinds that a verdict on this kind reads, beside the object itself.
pub fn related(kind: &Kind) -> Vec<Kind> {
    if REPLICATED.contains(kind) || *kind == Kind::JOB {
        vec![Kind::POD, Kind::EVENT]
    } else if [Kind::POD, Kind::PVC].contains(kind) {
        vec![Kind::EVENT]
    } else {
        Vec::new()
    }
}

pub fn verdict(object: &Value, scene: &Scene) -> Verdict {
    if object.is_terminating() {
        return terminating(object);
    }
    let kind = Kind::of(object);
    match (&*kind.group, &*kind.name) {
        ("apps", "Deployment") => workload::deployment(object, scene),
        ("apps", "StatefulSet") => workload::stateful_set(object, scene),
        ("apps", "DaemonSet") => workload::daemon_set(object, scene),
        ("apps", "ReplicaSet") => workload::replica_set(object, scene),
        ("batch", "Job") => job(object, scene).unwrap_or_else(|| Verdict::progressing("is running")),
        ("", "Pod") => pod::verdict(object, scene),
        ("", "PersistentVolumeClaim") => claim::verdict(object, scene),
        _ if kind == Kind::CRD => custom::definition(object),
        _ => custom::verdict(object, &kind, scene),
    }
}

/// An accepted deletion is not absence.
pub fn terminating(object: &Value) -> Verdict {
    let finalizers: Vec<_> = object["metadata"]["finalizers"].items().iter().map(Json::text).collect();
    match finalizers.is_empty() {
        true => Verdict::progressing("is being deleted"),
        false => Verdict::progressing(format!("is being deleted, and waits for {}", finalizers.join(", "))),
    }
}

#[cfg(test)]
mod tests;
