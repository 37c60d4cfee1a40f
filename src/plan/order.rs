//! The order of writes, and what must be ready before an object is written at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::check::Finding;
use crate::manifest::annotation::DEPENDS_ON;
use crate::manifest::{FieldPath, Id, Json, Kind, Object};
use crate::nim;

const WAVE: &str = "argocd.argoproj.io/sync-wave";

const CONFIGURATION: [&str; 15] = [
    "ClusterRole",
    "ConfigMap",
    "DeviceClass",
    "LimitRange",
    "NetworkPolicy",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PriorityClass",
    "ResourceClaim",
    "ResourceClaimTemplate",
    "ResourceQuota",
    "Role",
    "RuntimeClass",
    "Secret",
    "ServiceAccount",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Stops and scale-downs free GPUs for all that follows.
    Stop,
    Foundation,
    Configuration,
    /// Bindings too: the server checks them against their roles.
    Cache,
    Service,
    /// A webhook whose server is not there yet would refuse the rest.
    Admission,
}

/// Objects of one stage are written side by side, and stages in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage {
    wave: i64,
    pub tier: Tier,
}

impl Stage {
    pub const STOP: Self = Self { wave: i64::MIN, tier: Tier::Stop };

    pub fn of(desired: &Value, live: Option<&Value>) -> Self {
        let kind = Kind::of(desired);
        let tier = match &*kind.name {
            _ if live.is_some_and(|live| shrinks(live, desired)) => Tier::Stop,
            // A claim that comes before its class is marked as failing.
            _ if [Kind::NAMESPACE, Kind::CRD, Kind::STORAGE_CLASS].contains(&kind) => Tier::Foundation,
            _ if kind == nim::CACHE => Tier::Cache,
            _ if kind.is_custom() => Tier::Service,
            "RoleBinding" | "ClusterRoleBinding" => Tier::Cache,
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" => {
                Tier::Admission
            }
            name if CONFIGURATION.contains(&name) => Tier::Configuration,
            _ => Tier::Service,
        };
        let wave = desired.annotation(WAVE).and_then(|wave| wave.trim().parse().ok()).unwrap_or(0);
        Self { wave: if tier <= Tier::Foundation { i64::MIN } else { wave }, tier }
    }
}

/// The replicas that an object wants, for each of its models or else for itself.
fn replicas(object: &Value) -> BTreeMap<String, u64> {
    match &nim::models(object)[..] {
        [] => object["spec"]["replicas"].as_u64().map(|count| (String::new(), count)).into_iter().collect(),
        models => models.iter().map(|model| (model.id.name.to_string(), model.replicas())).collect(),
    }
}

fn shrinks(from: &Value, to: &Value) -> bool {
    let after = replicas(to);
    // A workload that names no count leaves it to an autoscaler; a model that is not named is gone.
    replicas(from)
        .iter()
        .any(|(name, &count)| after.get(name).map_or(!name.is_empty() && count > 0, |&to| to < count))
}

/// Whether the write asks for more replicas of some model.
pub fn starts_a_model(desired: &Value, live: Option<&Value>) -> bool {
    !nim::models(desired).is_empty() && shrinks(desired, live.unwrap_or(&Value::Null))
}

/// What an object cannot work without. If the server refuses one of them, the object is not written.
pub fn prerequisites(object: &Object) -> Vec<Id> {
    let mut needed = Vec::from_iter(nim::Ties::of(&object.json).references().cloned());
    needed.push(Kind::NAMESPACE.id("", &object.id.namespace));
    needed
}

/// For each object, those that must be ready before it is written.
pub type Dependencies = BTreeMap<Id, Vec<Id>>;

pub fn has_dependencies(object: &Object) -> bool {
    object.json.annotation(DEPENDS_ON).is_some()
}

pub fn dependencies(objects: &[Arc<Object>]) -> (Dependencies, Vec<Finding>) {
    let (mut all, mut findings) = (Dependencies::new(), Vec::new());
    let annotated: Vec<_> = objects.iter().filter(|object| has_dependencies(object)).collect();
    let mut by_name = BTreeMap::<&str, Vec<&Id>>::new();
    for object in objects.iter().filter(|_| !annotated.is_empty()) {
        by_name.entry(&object.id.name).or_default().push(&object.id);
    }
    let field = FieldPath::from("metadata.annotations").key(DEPENDS_ON);
    for object in &annotated {
        let written = object.json.annotation(DEPENDS_ON).unwrap_or_default();
        for reference in written.split([',', ' ', '\n']).filter(|reference| !reference.is_empty()) {
            let named = by_name.get(reference.rsplit('/').next().unwrap_or_default()).into_iter().flatten();
            match Id::pick(reference, &object.id.namespace, named.copied()) {
                Ok(id) => all.entry(object.id.clone()).or_default().push(id.clone()),
                Err(why) => findings.push(
                    Finding::error("bad-dependency", format!("{} cannot wait for it: {why}", object.id))
                        .on(object, field.clone())
                        .fix("name an object of this set as Kind/name or Kind/namespace/name"),
                ),
            }
        }
    }
    if let Some(cycle) = find_cycle(&all) {
        let object =
            annotated.iter().find(|object| object.id == *cycle[0]).expect("only these have dependencies");
        let chain = cycle.iter().map(|id| id.to_string()).collect::<Vec<_>>().join(" → ");
        let finding = Finding::error("dependency-cycle", format!("these wait for each other: {chain}"));
        findings.push(finding.on(object, field).fix("remove one of the dependencies"));
    }
    (all, findings)
}

/// A walk that ends where it began.
fn find_cycle(all: &Dependencies) -> Option<Vec<&Id>> {
    let mut cleared = BTreeSet::new();
    for start in all.keys() {
        let (mut walk, mut on_walk) = (vec![start], BTreeSet::from([start]));
        while let Some(&last) = walk.last() {
            match all.get(last).into_iter().flatten().find(|next| !cleared.contains(next)) {
                Some(next) if !on_walk.insert(next) => {
                    return Some(walk.into_iter().skip_while(|id| *id != next).chain([next]).collect());
                }
                Some(next) => walk.push(next),
                None => cleared.extend(walk.pop()),
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn model(replicas: u64) -> Value {
        json!({"apiVersion": "apps.nvidia.com/v1alpha1", "kind": "NIMService", "metadata": {"name": "a"}, "spec": {"replicas": replicas}})
    }

    fn waiting(name: &str, on: &str) -> Arc<Object> {
        let metadata = json!({"name": name, "namespace": "n", "annotations": {DEPENDS_ON: on}});
        Arc::new(Object::new(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            Default::default(),
        ))
    }

    #[test]
    fn a_stop_goes_before_a_namespace_and_a_start_after_a_cache() {
        let plain =
            |kind: &str, version: &str| Stage::of(&json!({"apiVersion": version, "kind": kind}), None);
        let order = [
            Stage::of(&model(0), Some(&model(1))),
            plain("Namespace", "v1"),
            plain("Secret", "v1"),
            plain("NIMCache", "apps.nvidia.com/v1alpha1"),
            Stage::of(&model(1), Some(&model(0))),
        ];
        assert!(order.is_sorted_by(|a, b| a < b), "{order:?}");
        assert!(starts_a_model(&model(1), None) && !starts_a_model(&model(0), None));
    }

    #[test]
    fn a_cycle_is_named_and_a_diamond_is_none() {
        let diamond = [
            waiting("a", "ConfigMap/b, configmap/c"),
            waiting("b", "d"),
            waiting("c", "d"),
            waiting("d", ""),
        ];
        assert_eq!(dependencies(&diamond).1, []);
        let (_, findings) = dependencies(&[waiting("a", "b"), waiting("b", "c"), waiting("c", "b")]);
        assert_eq!(
            findings[0].message,
            "these wait for each other: ConfigMap n/b → ConfigMap n/c → ConfigMap n/b"
        );
    }
}
