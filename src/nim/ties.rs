//! How the checks of one object depend on others.

use serde_json::Value;

use super::needs::{Claim, claims, needs};
use super::{CACHE, INFERENCE_SERVICE, LEADER_WORKER_SET, Model, models};
use crate::manifest::{Id, Kind};

pub struct Ties {
    /// The objects that its checks read, in Git or in the cluster.
    pub reads: Box<[Id]>,
    /// What others may read of it: itself, and the claims that the operator makes for it.
    pub provides: Box<[Id]>,
}

impl Ties {
    /// The kinds that a model cannot run without.
    const NEEDED: [Kind; 4] = [Kind::SECRET, Kind::CONFIG_MAP, Kind::PVC, CACHE];

    /// All kinds that checks read.
    pub fn kinds_read() -> impl Iterator<Item = Kind> {
        Self::NEEDED.into_iter().chain([Kind::NODE, Kind::DEPLOYMENT, LEADER_WORKER_SET, INFERENCE_SERVICE])
    }

    pub fn of(object: &Value) -> Self {
        let (id, claims) = (Id::of(object), claims(object));
        let mut reads: Vec<_> = needs(object).into_iter().map(|need| need.id).collect();
        reads.extend(claims.iter().map(|claim| claim.id.clone()));
        reads.extend(models(object).iter().map(Model::workload_id));
        reads.extend((id.kind == CACHE).then(any_node));
        reads.sort();
        reads.dedup();
        let made = claims.into_iter().filter(Claim::is_created).map(|claim| claim.id);
        let provides = made.chain(Self::NEEDED.contains(&id.kind).then_some(id)).collect();
        Self { reads: reads.into(), provides }
    }

    /// What to look up in the cluster so that the object can be checked.
    pub fn references(&self) -> impl Iterator<Item = &Id> {
        self.reads.iter().filter(|id| Self::NEEDED.contains(&id.kind))
    }

    /// The id under which an object stands in `reads`.
    pub fn as_read(id: Id) -> Id {
        if id.kind == Kind::NODE { any_node() } else { id }
    }
}

/// A cache's pod may run on any.
fn any_node() -> Id {
    Kind::NODE.id("", "")
}
