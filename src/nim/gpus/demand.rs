//! How many GPUs a model asks for.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::Size;
use super::schedule::constraints;
use crate::manifest::{Id, Json, Kind, Live, Quantity};
use crate::nim::{BUILD, CACHE, GPU, Model, models};

/// Counts by resource name: whole GPUs, and each kind of MIG slice.
pub type Pools<'a> = BTreeMap<&'a str, u64>;

const CLAIM: Kind = Kind::fixed("resource.k8s.io", "ResourceClaim");
const CLAIM_TEMPLATE: Kind = Kind::fixed("resource.k8s.io", "ResourceClaimTemplate");

pub struct Demand<'a> {
    pub model: Model<'a>,
    /// What each pod asks of its node's allocatable resources.
    pub per_pod: Pools<'a>,
    pub constraints: [&'a Value; 3],
    /// Its entries of `draResources`. What they give it depends on the other objects of its side.
    claims: &'a [Value],
    /// GPUs that come by dynamic resource allocation: for each pod, and once for all.
    claimed: u64,
    shared: u64,
    estimated: bool,
    replicas: u64,
    pods: u64,
    /// At an autoscaler's most replicas.
    peak_pods: Option<u64>,
}

impl<'a> Demand<'a> {
    fn new(model: Model<'a>) -> Self {
        let containers = [model.spec].into_iter().chain(model.spec["sidecarContainers"].items());
        let (replicas, spec) = (model.replicas(), model.spec);
        let pods = |replicas: u64| {
            replicas.saturating_mul(spec["multiNode"]["parallelism"]["pipeline"].as_u64().unwrap_or(1))
        };
        let most = || spec["scale"]["hpa"]["maxReplicas"].as_u64().unwrap_or_default().max(replicas);
        let peak_pods = (model.is_autoscaled() && !model.is_stopped()).then(|| pods(most()));
        let (per_pod, pods) = (pools(containers), pods(replicas));
        // All is read here, since a second visit to each spec of a large set costs as much as the first.
        let (constraints, claims) = (constraints(spec), spec["draResources"].items());
        Self {
            model,
            per_pod,
            constraints,
            claims,
            claimed: 0,
            shared: 0,
            estimated: false,
            replicas,
            pods,
            peak_pods,
        }
    }

    pub fn pods(&self) -> u64 {
        self.pods
    }

    pub fn most_pods(&self) -> u64 {
        self.peak_pods.unwrap_or(self.pods)
    }

    pub fn size(&self) -> Size {
        let per_pod = self.per_pod.get(GPU).unwrap_or(&0).saturating_add(self.claimed);
        let gpus = |pods: u64| pods.saturating_mul(per_pod).saturating_add(self.shared);
        Size {
            replicas: self.replicas,
            gpus: gpus(self.pods),
            peak_gpus: self.peak_pods.map(gpus),
            estimated: self.estimated && self.pods > 0,
        }
    }

    pub fn has_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    /// Adds the GPUs that the operator gives a pod which names a cached profile and no count.
    fn add_profile(&mut self, choice: &Value, live: Option<&Live>) {
        let resources = &self.model.spec["resources"];
        if choice["profile"].text().is_empty()
            || !resources["limits"][GPU].is_null()
            || !resources["requests"][GPU].is_null()
        {
            return;
        }
        let cache =
            live.and_then(|live| live.get(&CACHE.id(&self.model.id.namespace, choice["name"].text())));
        let tensor = count(&self.model.spec["multiNode"]["parallelism"]["tensor"]);
        let gpus = match cache.filter(|cache| cache["status"]["state"] == "Ready") {
            Some(cache) => {
                let profiles = cache["status"]["profiles"].items();
                let Some(profile) = profiles.iter().find(|profile| profile["name"] == choice["profile"])
                else {
                    return;
                };
                tensor.or(count(&profile["config"]["tensorParallelism"])).or(count(&profile["config"]["tp"]))
            }
            None => {
                self.estimated = tensor.is_none();
                tensor
            }
        };
        add(&mut self.per_pod, GPU, gpus.unwrap_or(1));
    }
}

pub fn of_models<'a>(objects: &[&'a Value], live: Option<&'a Live>) -> Vec<Demand<'a>> {
    let claims = LazyCell::new(|| {
        let claims = objects.iter().filter(|object| object["kind"].text().starts_with("ResourceClaim"));
        claims.map(|claim| (Id::of(claim), *claim)).collect::<HashMap<_, _>>()
    });
    let find = |id: &Id| claims.get(id).copied().or_else(|| live?.get(id));
    let mut counted = HashSet::new();
    let demand = |model: Model<'a>| {
        let (spec, namespace) = (model.spec, model.parent.namespace());
        let mut demand = Demand::new(model);
        if !demand.has_claims() {
            demand.add_profile(&spec["storage"]["nimCache"], live);
        }
        for entry in demand.claims.iter().filter(|_| demand.replicas > 0) {
            let (total, requests) = if let Some(name) = entry["resourceClaimName"].as_str() {
                if !counted.insert((namespace, name)) {
                    continue;
                }
                (
                    &mut demand.shared,
                    find(&CLAIM.id(namespace, name)).map(|claim| &claim["spec"]["devices"]["requests"]),
                )
            } else if let Some(name) = entry["resourceClaimTemplateName"].as_str() {
                let template = find(&CLAIM_TEMPLATE.id(namespace, name));
                (
                    &mut demand.claimed,
                    template.map(|template| &template["spec"]["spec"]["devices"]["requests"]),
                )
            } else {
                (&mut demand.claimed, Some(&entry["claimCreationSpec"]["devices"]))
            };
            *total = total.saturating_add(requests.map_or(1, claimed_gpus));
            demand.estimated |= requests.is_none();
        }
        demand
    };
    objects.iter().flat_map(|object| models(object)).map(demand).collect()
}

/// A build that has started has its pod among the cluster's other workloads.
pub fn of_new_builds<'a>(objects: &[&'a Value], live: &Live) -> Vec<Demand<'a>> {
    let builds =
        objects.iter().filter(|object| object["kind"] == *BUILD.name).map(|build| (Id::of(build), *build));
    let demand = |(id, parent): (Id, &'a Value)| {
        let spec = &parent["spec"];
        let mut demand =
            Demand::new(Model { id, parent, spec, path: "spec".into(), enabled: true, dependencies: &[] });
        demand.add_profile(&spec["nimCache"], Some(live));
        demand
    };
    builds.filter(|(id, _)| live.lacks(id)).map(demand).collect()
}

fn claimed_gpus(requests: &Value) -> u64 {
    let requests = requests.items().iter().map(|request| request.get("exactly").unwrap_or(request));
    requests
        .filter(|request| matches!(request["deviceClassName"].text(), "" | "gpu.nvidia.com"))
        .map(|request| request["count"].as_u64().unwrap_or(1))
        .fold(0, u64::saturating_add)
}

/// What some containers ask for together.
pub fn pools<'a>(containers: impl IntoIterator<Item = &'a Value>) -> Pools<'a> {
    let mut pools = Pools::new();
    for resources in containers.into_iter().map(|container| &container["resources"]) {
        let unlimited =
            resources["requests"].entries().filter(|(name, _)| resources["limits"][name].is_null());
        for (name, amount) in resources["limits"].entries().chain(unlimited).filter(|(name, _)| is_pool(name))
        {
            add(&mut pools, name, count(amount).unwrap_or_default());
        }
    }
    pools
}

pub fn is_pool(resource: &str) -> bool {
    resource.starts_with("nvidia.com/")
}

pub fn add<'a>(pools: &mut Pools<'a>, pool: &'a str, count: u64) {
    if count > 0 {
        let total = pools.entry(pool).or_default();
        *total = total.saturating_add(count);
    }
}

pub fn count(quantity: &Value) -> Option<u64> {
    Quantity::of(quantity).map(Quantity::units)
}
