//! The cluster's GPUs, and who holds them now.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::demand::{Pools, count, is_pool, pools};
use crate::manifest::{Id, Json, Kind, Live};
use crate::nim::{GPU, GROUP, models};

/// One node's GPUs of one pool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeGpus {
    pub node: String,
    /// `nvidia.com/gpu`, or a kind of MIG slice.
    pub resource: String,
    /// Such as `NVIDIA-H100-80GB-HBM3`, where the node says.
    pub product: Option<String>,
    pub allocatable: u64,
    /// False if it is cordoned or not ready.
    pub schedulable: bool,
    pub held: Vec<Holding>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub pod: Id,
    /// `None` for a pod that is no model's.
    pub model: Option<Id>,
    pub gpus: u64,
    pub terminating: bool,
}

/// Each node's GPUs and the pods on them, by node name. Knows every model in `live`, of any set.
pub fn holdings(live: &Live) -> Vec<NodeGpus> {
    let ours = live.iter().filter(|(id, _)| id.kind.group == GROUP);
    let ids: Vec<_> = ours.flat_map(|(_, object)| models(object)).map(|model| model.id).collect();
    let mut rows = Vec::new();
    for node in survey(live, &Owners::new(&ids)) {
        for (pool, allocatable) in &node.allocatable {
            let holding = |pod: &Pod| {
                let gpus = *pod.pools.get(pool)?;
                Some(Holding {
                    pod: Id::of(pod.json),
                    model: pod.model.cloned(),
                    gpus,
                    terminating: pod.json.is_terminating(),
                })
            };
            rows.push(NodeGpus {
                node: node.json.name().to_owned(),
                resource: (*pool).to_owned(),
                product: node.json.label("nvidia.com/gpu.product").map(str::to_owned),
                allocatable: *allocatable,
                schedulable: node.is_schedulable(),
                held: node.pods.iter().filter_map(holding).collect(),
            });
        }
    }
    rows
}

/// Tells which model a pod runs.
pub struct Owners<'a>(HashMap<(&'a str, &'a str), &'a Id>);

impl<'a> Owners<'a> {
    pub fn new(models: impl IntoIterator<Item = &'a Id>) -> Self {
        Self(models.into_iter().map(|id| ((id.namespace.as_str(), id.name.as_str()), id)).collect())
    }

    fn of(&self, pod: &'a Value) -> Option<&'a Id> {
        let multi_node = pod
            .label("leaderworkerset.sigs.k8s.io/name")
            .or(pod.label("app"))
            .and_then(|name| name.strip_suffix("-lws"));
        let names = [pod.label("app"), multi_node, pod.label("serving.kserve.io/inferenceservice")]
            .into_iter()
            .flatten();
        // Any pod can carry an `app` label, but a workload also names its pods after itself.
        let mut names = names.filter(|name| pod.name().starts_with(name.get(..57).unwrap_or(name)));
        names.find_map(|name| self.0.get(&(pod.namespace(), name)).copied())
    }
}

pub struct Pod<'a> {
    pub json: &'a Value,
    pub pools: Pools<'a>,
    pub model: Option<&'a Id>,
}

impl<'a> Pod<'a> {
    /// `None` for a pod that has ended or has no GPUs. One that is terminating still holds them.
    pub fn new(json: &'a Value, owners: &Owners<'a>) -> Option<Self> {
        let (sidecars, steps): (Vec<_>, Vec<_>) = json["spec"]["initContainers"]
            .items()
            .iter()
            .partition(|container| container["restartPolicy"] == "Always");
        let mut held = pools(json["spec"]["containers"].items().iter().chain(sidecars));
        for (pool, count) in steps.into_iter().flat_map(|step| pools([step])) {
            held.entry(pool).and_modify(|held| *held = count.max(*held)).or_insert(count);
        }
        let has_ended = matches!(json["status"]["phase"].text(), "Succeeded" | "Failed");
        (!has_ended && !held.is_empty()).then(|| Self { json, pools: held, model: owners.of(json) })
    }
}

pub struct Node<'a> {
    pub json: &'a Value,
    pub allocatable: Pools<'a>,
    pub pods: Vec<Pod<'a>>,
}

impl Node<'_> {
    pub fn is_schedulable(&self) -> bool {
        self.json["spec"]["unschedulable"] != true
            && matches!(self.json.condition("Ready")["status"].text(), "True" | "")
    }

    /// The whole GPUs that are open to our models: on a node that takes no pods, those that they have.
    pub fn capacity(&self) -> u64 {
        let held = |ours: bool| {
            let pods = self.pods.iter().filter(|pod| pod.model.is_some() == ours);
            pods.filter_map(|pod| pod.pools.get(GPU).copied()).fold(0, u64::saturating_add)
        };
        let open = self.allocatable.get(GPU).unwrap_or(&0).saturating_sub(held(false));
        if self.is_schedulable() { open } else { open.min(held(true)) }
    }
}

/// The nodes that have GPUs, by name.
pub fn survey<'a>(live: &'a Live, owners: &Owners<'a>) -> Vec<Node<'a>> {
    let mut pods = HashMap::<_, Vec<_>>::new();
    for pod in live.of_kind(&Kind::POD).filter_map(|pod| Pod::new(pod, owners)) {
        pods.entry(pod.json["spec"]["nodeName"].text()).or_default().push(pod);
    }
    let node = |json: &'a Value| {
        let resources = json["status"]["allocatable"].entries().filter(|(name, _)| is_pool(name));
        let counts = resources.filter_map(|(name, amount)| Some((name.as_str(), count(amount)?)));
        let allocatable: Pools = counts.filter(|(_, count)| *count > 0).collect();
        (!allocatable.is_empty()).then(|| Node {
            json,
            allocatable,
            pods: pods.remove(json.name()).unwrap_or_default(),
        })
    };
    live.of_kind(&Kind::NODE).filter_map(node).collect()
}
