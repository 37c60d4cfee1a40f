//! The GPU ledger: what a commit asks for, what it does to each model, and whether it fits.

mod demand;
mod fit;
mod nodes;
mod quota;
mod schedule;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::ptr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use nodes::{Holding, NodeGpus, holdings};
pub use schedule::tolerates;

use super::{GPU, Operator, shape};
use crate::check::Finding;
use crate::check::catalogue::Explanation;
use crate::manifest::{Id, Kind, Live};
use demand::Demand;

pub const RULES: &[Explanation] = &[
    Explanation {
        name: "gpus-do-not-fit",
        summary: "No node has room for a model's pods.",
        text: "A pod needs all its GPUs on one node that its selector matches and whose taints it tolerates, so \
               a model can fail to fit though the cluster has enough GPUs in sum. The finding names the models \
               whose stopping would make room. It is a warning, since nodes may be added and workloads end.",
    },
    Explanation {
        name: "gpu-quota",
        summary: "A namespace's models ask for more GPUs than its ResourceQuota allows.",
        text: "The pods past the quota are never created, whatever the nodes have free. Raise the quota, or \
               stop a model in that namespace.",
    },
    Explanation {
        name: "gpu-budget",
        summary: "The models ask for more GPUs than the budget in `nimsync.yaml`.",
        text: "The budget needs no cluster, so a review can show this before the merge. An autoscaled model \
               counts at its fewest replicas. Stop a model, or raise the budget.",
    },
    Explanation {
        name: "restart-outage",
        summary: "An edit restarts a model that has one replica.",
        text: "The operator stops an old pod before it starts a new one, so that a rollout needs no spare GPUs. \
               With one replica the model is offline until the new pod has loaded it, and stays so if that pod \
               fails. To avoid the gap, go to two replicas in an earlier commit.",
    },
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub gpus: Gpus,
    /// Every model of either side, sorted by id.
    pub models: Vec<ModelChange>,
    /// They name their objects only: [`attach`](super::attach) adds the lines.
    pub findings: Vec<Finding>,
}

/// Whole GPUs. MIG slices are pools of their own, and not counted here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpus {
    pub before: u64,
    pub after: u64,
    /// What the nodes have, less what other workloads hold. `None` where the nodes cannot be seen.
    pub capacity: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelChange {
    #[serde(flatten)]
    pub id: Id,
    pub before: Size,
    pub after: Size,
    pub effect: Effect,
}

/// What a model asks for: an autoscaled one, at its fewest replicas.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub replicas: u64,
    pub gpus: u64,
    /// What an autoscaled model asks for at its most replicas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_gpus: Option<u64>,
    /// The count comes from a profile or claim that cannot be read yet, so one GPU a pod is assumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    None,
    Starts,
    Stops,
    Scales,
    /// Its pods are replaced in turn.
    Restarts,
    /// It restarts, and has no second replica to serve meanwhile.
    GoesOffline,
}

impl std::fmt::Display for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(match self {
            Self::None => "unchanged",
            Self::Starts => "starts",
            Self::Stops => "stops",
            Self::Scales => "scales",
            Self::Restarts => "restarts",
            Self::GoesOffline => "restarts, offline meanwhile",
        })
    }
}

/// `before` is the set's live members or the base commit's objects; both sides may hold any kinds.
pub fn ledger(
    before: &[&Value],
    after: &[&Value],
    live: Option<&Live>,
    budget: Option<u64>,
    operator: Option<Operator>,
) -> Ledger {
    let new = demand::of_models(after, live);
    // Most objects are the very same on both sides, and are read once.
    let mut shared: HashSet<_> = before.iter().map(|&object| ptr::from_ref(object)).collect();
    if new.iter().any(Demand::has_claims) {
        shared.clear();
    }
    let same: Vec<_> =
        new.iter().filter(|demand| shared.contains(&ptr::from_ref(demand.model.parent))).collect();
    let read: HashSet<_> = same.iter().map(|demand| ptr::from_ref(demand.model.parent)).collect();
    let others: Vec<_> =
        before.iter().copied().filter(|&object| !read.contains(&ptr::from_ref(object))).collect();
    let old = demand::of_models(&others, live);

    let mut sides: BTreeMap<&Id, [Option<&Demand>; 2]> =
        new.iter().map(|it| (&it.model.id, [None, Some(it)])).collect();
    for demand in same.into_iter().chain(&old) {
        sides.entry(&demand.model.id).or_default()[0] = Some(demand);
    }

    let mut ledger = Ledger::default();
    let mut wanted = Vec::new();
    for (id, [old, new]) in &sides {
        let [before, after] = [old, new].map(|side| side.map(Demand::size).unwrap_or_default());
        let effect =
            match old.zip(*new) {
                _ if before.replicas == 0 && after.replicas == 0 => Effect::None,
                _ if before.replicas == 0 => Effect::Starts,
                _ if after.replicas == 0 => Effect::Stops,
                Some((old, new)) if shape::restarts(&old.model, &new.model, operator) => {
                    if after.replicas == 1 { Effect::GoesOffline } else { Effect::Restarts }
                }
                _ if before.replicas != after.replicas || before.peak_gpus != after.peak_gpus => {
                    Effect::Scales
                }
                _ => Effect::None,
            };
        ledger.gpus.before = ledger.gpus.before.saturating_add(before.gpus);
        ledger.gpus.after = ledger.gpus.after.saturating_add(after.gpus);
        ledger.models.push(ModelChange { id: (*id).clone(), before, after, effect });
        if let Some(demand) = new.filter(|_| after.replicas > 0) {
            ledger.findings.extend((effect == Effect::GoesOffline).then(|| outage(demand)));
            wanted.push((demand, effect));
        }
    }

    if let Some(budget) = budget.filter(|budget| ledger.gpus.after > *budget) {
        let message =
            format!("the models ask for {}, and the budget is {budget}", amount(ledger.gpus.after, GPU));
        ledger.findings.push(
            Finding::warning("gpu-budget", message).fix("stop a model, or raise the budget in nimsync.yaml"),
        );
    }
    let owners = nodes::Owners::new(sides.keys().copied());
    ledger.findings.extend(quota::exceeded(&wanted, after, live, &owners));
    let builds = live.map(|live| demand::of_new_builds(after, live)).unwrap_or_default();
    let is_empty = sides.is_empty() && builds.is_empty();
    if let Some(live) = live.filter(|live| !is_empty && live.sees(&Kind::NODE, "")) {
        let nodes = nodes::survey(live, &owners);
        ledger.gpus.capacity = Some(nodes.iter().map(nodes::Node::capacity).fold(0, u64::saturating_add));
        wanted.extend(builds.iter().map(|build| (build, Effect::Starts)));
        ledger.findings.extend(fit::misfits(&wanted, &nodes));
    }
    ledger
}

fn outage(demand: &Demand) -> Finding {
    let message =
        format!("{} has one replica, and is offline while this edit restarts it", demand.model.id.name);
    Finding::warning("restart-outage", message).about(&Id::of(demand.model.parent))
}

/// `1 GPU`, `4 GPUs`, `2 nvidia.com/mig-1g.10gb`.
fn amount(count: u64, pool: &str) -> String {
    match (count, pool) {
        (1, GPU) => "1 GPU".to_owned(),
        (_, GPU) => format!("{count} GPUs"),
        _ => format!("{count} {pool}"),
    }
}
