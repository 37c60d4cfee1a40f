use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use serde_json::Value;

use super::{Id, Json, Kind};

/// What is known of a cluster's objects.
#[derive(Debug, Clone, Default)]
pub struct Live {
    objects: BTreeMap<Id, Held>,
    /// Kinds listed in a namespace, or in all if that is empty.
    listed: BTreeSet<(Kind, String)>,
    /// Objects that were asked for by name and do not exist.
    absent: BTreeSet<Id>,
}

#[derive(Debug, Clone)]
struct Held {
    json: Arc<Value>,
    /// Lives for as long as this version of the object is the one here.
    version: Arc<()>,
}

impl Held {
    fn stamp(&self) -> Stamp {
        Stamp(Arc::downgrade(&self.version))
    }
}

/// Tells, without a search, whether an object is still at the version that it had.
pub struct Stamp(Weak<()>);

impl Stamp {
    pub fn is_current(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl Live {
    pub fn get(&self, id: &Id) -> Option<&Value> {
        self.objects.get(id).map(|held| &*held.json)
    }

    /// The object, in a form that outlasts later changes.
    pub fn share(&self, id: &Id) -> Option<Arc<Value>> {
        self.objects.get(id).map(|held| held.json.clone())
    }

    pub fn stamp(&self, id: &Id) -> Option<Stamp> {
        self.objects.get(id).map(Held::stamp)
    }

    pub fn stamps(&self, kind: Kind) -> impl Iterator<Item = (&Id, Stamp)> {
        let from = self.objects.range(kind.id("", "")..);
        from.take_while(move |(id, _)| id.kind == kind).map(|(id, held)| (id, held.stamp()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Id, &Value)> {
        self.objects.iter().map(|(id, held)| (id, &*held.json))
    }

    pub fn of_kind<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Value> + use<'a> {
        let kind = kind.clone();
        let from = self.objects.range(kind.id("", "")..);
        from.take_while(move |(id, _)| id.kind == kind).map(|(_, held)| &*held.json)
    }

    /// Objects whose names start with `prefix`. Controllers name what they make after its owner, so
    /// this finds a workload's pods without a scan; the caller still checks labels or owners.
    pub fn named<'a>(
        &'a self,
        kind: &Kind,
        namespace: &str,
        prefix: &str,
    ) -> impl Iterator<Item = &'a Value> + use<'a> {
        let first = kind.id(namespace, prefix);
        let from = self.objects.range(first.clone()..);
        from.take_while(move |(id, _)| {
            id.kind == first.kind && id.namespace == first.namespace && id.name.starts_with(&*first.name)
        })
        .map(|(_, held)| &*held.json)
    }

    /// Whether this kind could be listed here; an empty namespace asks about the whole cluster.
    /// Without that, finding nothing proves nothing.
    pub fn sees(&self, kind: &Kind, namespace: &str) -> bool {
        ["", namespace].iter().any(|namespace| self.listed.contains(&(kind.clone(), namespace.to_string())))
    }

    /// Whether the object is known not to exist, as opposed to unseen.
    pub fn lacks(&self, id: &Id) -> bool {
        !self.objects.contains_key(id) && (self.absent.contains(id) || self.sees(&id.kind, &id.namespace))
    }

    /// Stores an object unless a newer version is here.
    pub fn insert(&mut self, object: Value) -> Id {
        let id = Id::of(&object);
        if !self.has_newer(&id, &object) {
            self.absent.remove(&id);
            let is_same = |held: &&Held| {
                held.json.resource_version() == object.resource_version()
                    && held.json.is_terminating() == object.is_terminating()
            };
            let held = self.objects.get(&id).filter(is_same);
            // Each of our writes comes again as an event, and exchanging the copies would scatter the heap.
            if held.is_none_or(|held| *held.json != object) {
                let version = held.map(|held| held.version.clone()).unwrap_or_default();
                self.objects.insert(id.clone(), Held { json: Arc::new(object), version });
            }
        }
        id
    }

    /// Drops a deleted object, unless it has been made again since.
    pub fn delete(&mut self, object: &Value) -> Id {
        let id = Id::of(object);
        if !self.has_newer(&id, object) {
            self.objects.remove(&id);
        }
        id
    }

    pub fn forget(&mut self, id: &Id) {
        self.objects.remove(id);
        self.absent.remove(id);
    }

    pub fn forget_kind(&mut self, kind: &Kind) {
        self.objects.retain(|id, _| id.kind != *kind);
        self.absent.retain(|id| id.kind != *kind);
        self.listed.retain(|(listed, _)| listed != kind);
    }

    /// From now on, not having an object of these kinds says nothing of the cluster.
    pub fn doubt_absences(&mut self, of: impl Fn(&Kind) -> bool) {
        self.absent.retain(|id| !of(&id.kind));
        self.listed.retain(|(kind, _)| !of(kind));
    }

    pub fn retain(&mut self, keep: impl Fn(&Value) -> bool) {
        self.objects.retain(|_, held| keep(&held.json));
    }

    pub fn mark_listed(&mut self, kind: &Kind, namespace: &str) {
        self.listed.insert((kind.clone(), namespace.to_owned()));
    }

    pub fn mark_absent(&mut self, id: Id) {
        self.objects.remove(&id);
        self.absent.insert(id);
    }

    fn has_newer(&self, id: &Id, object: &Value) -> bool {
        self.get(id).is_some_and(|held| object.is_older_than(held))
    }
}

impl FromIterator<Value> for Live {
    fn from_iter<I: IntoIterator<Item = Value>>(objects: I) -> Self {
        let mut live = Self::default();
        for object in objects {
            live.insert(object);
        }
        live
    }
}
