//! Which of a cluster's objects matter to a set, and to which of its members.
//!
//! Controllers name what they make after its owner: `llama`, `llama-6c4f-zxwwk`, `llama-job`, and for
//! an Event `llama.18a3`. So one test of the name serves for every kind.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::{Record, Set};
use crate::manifest::{Id, Json, Kind, Live, Object};
use crate::{health, nim};

/// Kubernetes cuts a long name short before it adds a suffix.
const LONGEST_STEM: usize = 48;

#[derive(Debug, Clone, PartialEq)]
pub struct Interest {
    set: Set,
    /// By namespace and stem, the members to which objects so named matter.
    stems: HashMap<String, HashMap<String, Vec<Id>>>,
    /// Followed without the set's label, since verdicts and the GPU ledger read them.
    pub related: BTreeSet<Kind>,
}

impl Interest {
    pub fn new<'a>(set: &Set, scope: &Record, objects: impl Iterator<Item = &'a Object>) -> Self {
        let mut stems: HashMap<_, HashMap<_, Vec<Id>>> =
            scope.namespaces.iter().map(|it| (it.clone(), HashMap::new())).collect();
        let mut related = BTreeSet::new();
        if scope.kinds.iter().any(|kind| kind.group == nim::GROUP) {
            // Even if the last model is leaving: its volumes must be seen, and who else uses them.
            related.extend([Kind::PVC, nim::CACHE, nim::SERVICE]);
            related.extend(scope.kinds.get(&nim::PIPELINE).cloned());
        }
        for Object { id, json, .. } in objects {
            let models = nim::models(json);
            let others = models.iter().flat_map(|model| [Some(model.id.clone()), model.cache()]).flatten();
            let stems = stems.entry(id.namespace.to_string()).or_default();
            for name in others.map(|other| other.name).chain([id.name.clone()]) {
                let members = stems.entry(stem(&name).to_owned()).or_insert_with(|| Vec::with_capacity(1));
                members.extend((members.last() != Some(id)).then(|| id.clone()));
            }
            related.extend(nim::related(json).into_iter().chain(health::related(&id.kind)));
            if id.kind.group == nim::GROUP {
                related.extend([id.kind.clone(), Kind::PVC]);
            } else if !json["spec"]["replicas"].is_null() || !json["spec"]["template"].is_null() {
                related.insert(Kind::HPA);
            }
            if !models.is_empty() {
                related.extend([nim::CACHE, nim::SERVICE, Kind::NODE, Kind::POD, Kind::QUOTA]);
            } else if id.kind == nim::CACHE {
                related.insert(Kind::NODE);
            }
        }
        Self { set: set.clone(), stems, related }
    }

    /// Whether all that matters to `other` does to this too.
    pub fn includes(&self, other: &Interest) -> bool {
        let has = |namespace, stem, id| {
            self.stems[namespace].get(stem).is_some_and(|ids: &Vec<Id>| ids.contains(id))
        };
        self.related.is_superset(&other.related)
            && other.stems.iter().all(|(namespace, stems)| {
                self.stems.contains_key(namespace)
                    && stems.iter().all(|(stem, ids)| ids.iter().all(|id| has(namespace, stem, id)))
            })
    }

    /// Whether it may take up something that runs already, and whose pods `earlier` has therefore dropped.
    pub fn takes_up_more_than(&self, earlier: &Interest, live: &Live) -> bool {
        // Of a kind that was not followed, `live` knows nothing.
        if !self.related.is_subset(&earlier.related) {
            return true;
        }
        self.stems.iter().any(|(namespace, stems)| {
            let is_new =
                |name: &String| earlier.stems.get(namespace).is_none_or(|old| !old.contains_key(name));
            stems.iter().filter(|(name, _)| is_new(name)).any(|(name, members)| {
                let kinds = members.iter().map(|id| id.kind.clone()).chain([nim::SERVICE, nim::CACHE]);
                kinds.flat_map(|kind| live.named(&kind, namespace, name)).any(|it| stem(it.name()) == name)
            })
        })
    }

    /// Whether every object of the kind is kept whole, in the set's namespaces.
    pub fn keeps_all(kind: &Kind) -> bool {
        kind.group == nim::GROUP || [Kind::PVC, Kind::HPA, Kind::QUOTA].contains(kind)
    }

    pub fn wants(&self, object: &Value) -> bool {
        let id = Id::of(object);
        self.set.labels(object)
            || Self::keeps_all(&id.kind) && self.stems.contains_key(&*id.namespace)
            || id.kind == Kind::NODE
            || id.kind == Kind::POD && asks_for_gpus(object)
            || self.affected(&id, Some(object)).next().is_some() && !self.is_about_replica_set(&id, object)
    }

    /// A third of all Events, and of use only for a ReplicaSet that is a member itself.
    fn is_about_replica_set(&self, id: &Id, event: &Value) -> bool {
        let subject = &event["involvedObject"];
        subject["kind"] == *Kind::REPLICA_SET.name
            && !self
                .named(&id.namespace, subject["name"].text())
                .any(|member| member.kind == Kind::REPLICA_SET)
    }

    /// What is worth remembering of an object.
    pub fn keep(&self, mut object: Value) -> Option<Value> {
        if !self.wants(&object) {
            return None;
        }
        let id = Id::of(&object);
        if !self.set.labels(&object)
            && !Self::keeps_all(&id.kind)
            && !self.named(&id.namespace, &id.name).any(|it| *it == id)
        {
            trim(&id.kind, &mut object);
        }
        Some(object)
    }

    /// The members whose verdict may change with this object.
    pub fn affected<'a>(&'a self, id: &'a Id, object: Option<&'a Value>) -> impl Iterator<Item = &'a Id> {
        let owners = object.into_iter().flat_map(Json::owners).map(|owner| owner["name"].text());
        owners.chain([id.name.as_str()]).flat_map(|name| self.named(&id.namespace, name))
    }

    fn named<'a>(&'a self, namespace: &str, name: &'a str) -> impl Iterator<Item = &'a Id> + use<'a> {
        let (stems, name) = (self.stems.get(namespace), stem(name));
        let prefixes = name.match_indices(['-', '.']).map(move |(end, _)| &name[..end]).chain([name]);
        prefixes.filter_map(move |prefix| stems?.get(prefix)).flatten()
    }
}

fn stem(name: &str) -> &str {
    &name[..name.floor_char_boundary(LONGEST_STEM)]
}

fn asks_for_gpus(pod: &Value) -> bool {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|key| pod["spec"][key].items());
    let mut limits = containers.flat_map(|container| container["resources"]["limits"].entries());
    limits.any(|(resource, _)| resource.starts_with("nvidia.com/"))
        || !pod["spec"]["resourceClaims"].is_null()
}

/// Drops what no verdict reads from an object that is not a member.
fn trim(kind: &Kind, object: &mut Value) {
    let only = |value: Option<&mut Value>, keys: &[&str]| {
        value
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|map| map.retain(|key, _| keys.contains(&key.as_str())));
    };
    fn items<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
        object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
    }
    if [Kind::POD, Kind::REPLICA_SET, Kind::EVENT, Kind::NODE].contains(kind) {
        object["metadata"]["managedFields"].take();
    }
    // A model's workload keeps its owners' fields, which tell who scaled it.
    let is_scaled = [Kind::DEPLOYMENT, nim::LEADER_WORKER_SET].contains(kind);
    for entry in
        items(object, "/metadata/managedFields").filter(|it| !is_scaled || it["subresource"] == "status")
    {
        only(Some(entry), &["manager", "operation", "subresource", "time"]);
    }
    if *kind == Kind::POD {
        only(
            object.get_mut("spec"),
            &["nodeName", "containers", "initContainers", "resourceClaims", "restartPolicy", "nodeSelector"],
        );
        for list in ["/spec/containers", "/spec/initContainers"] {
            items(object, list).for_each(|container| {
                only(Some(container), &["name", "image", "resources", "restartPolicy"])
            });
        }
    } else if *kind == Kind::REPLICA_SET {
        only(object.get_mut("spec"), &["replicas", "selector"]);
    } else if *kind == Kind::EVENT {
        const READ: &str =
            "apiVersion kind metadata involvedObject type reason message series lastTimestamp eventTime";
        only(Some(object), &Vec::from_iter(READ.split(' ')));
    } else if *kind == Kind::NODE {
        only(object.get_mut("status"), &["allocatable", "capacity", "conditions"]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, namespace: &str, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}})
    }

    #[test]
    fn only_what_is_named_after_a_member_is_kept() {
        let long = "x".repeat(63);
        let members =
            ["llama", &long].map(|name| Object::new(object("Service", "nim", name), Default::default()));
        let interest = Interest::new(&Set::new("a", "b"), &Record::default(), members.iter());
        let is_kept = |kind, namespace, name: &str| interest.keep(object(kind, namespace, name)).is_some();
        assert!(is_kept("Pod", "nim", "llama-6c4f-zxwwk"));
        assert!(is_kept("Event", "nim", "llama.18a3"));
        assert!(is_kept("Pod", "nim", &format!("{}zxwwk", &long[..58])));
        assert!(!is_kept("Pod", "nim", "llama2-6c4f-zxwwk"));
        assert!(!is_kept("Pod", "other", "llama-6c4f-zxwwk"));
    }
}
