//! Tells which objects outside the set have changed since they were read, so that a commit need not read the rest again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::{Cluster, Mirror, Want};
use crate::manifest::{Id, Json, Kind, Live};

pub struct Lookout {
    /// Holds their versions. It asks only for metadata, so no other Secret's data crosses the wire.
    mirror: Mirror,
    /// Those that were read.
    ids: BTreeSet<Id>,
}

impl Lookout {
    pub(super) fn new(cluster: Cluster) -> Self {
        Self { mirror: Mirror::of_metadata(cluster), ids: BTreeSet::new() }
    }

    /// Whether `live` has the object, or its absence, as the cluster does. Without a watch it never says so.
    pub fn vouches_for(&self, id: &Id, live: &Live) -> bool {
        let watched = &self.mirror.live;
        let is_watched = self.ids.contains(id) && watched.sees(&id.kind, &id.namespace);
        let is_same = match live.get(id) {
            Some(read) => watched.get(id).is_some_and(|it| it.resource_version() == read.resource_version()),
            None => live.lacks(id) && watched.lacks(id),
        };
        is_watched && is_same && self.mirror.breaks().next().is_none()
    }

    /// Lets go of those for which it cannot vouch, and returns them.
    pub(super) fn take_stale(&mut self, live: &Live) -> BTreeSet<Id> {
        self.mirror.catch_up();
        let stale = BTreeSet::from_iter(self.ids.iter().filter(|id| !self.vouches_for(id, live)).cloned());
        self.ids.retain(|id| !stale.contains(id));
        stale
    }

    /// Must come before they are read, so that no change falls between the read and the watch.
    pub(super) async fn watch(&mut self, cluster: &Cluster, ids: &BTreeSet<&Id>) {
        let all = BTreeSet::from_iter(self.ids.iter().chain(ids.iter().copied()).cloned());
        let mut homes = BTreeMap::<&Kind, BTreeSet<String>>::new();
        for id in &all {
            homes.entry(&id.kind).or_default().insert(id.namespace.to_string());
        }
        let want = |(kind, namespaces): (_, BTreeSet<_>)| {
            let resource = cluster.resource(kind).ok()?;
            Some(Want { resource, everywhere: namespaces.len() > 1, namespaces, labels: None })
        };
        let wants = homes.into_iter().filter_map(want).collect();
        self.mirror.keep(Arc::new(move |object| all.contains(&Id::of(&object)).then(|| version(&object))));
        self.mirror.follow(wants).await;
    }

    /// Takes in what a read found, if it found out.
    pub(super) fn note_read(&mut self, id: &Id, live: &Live) {
        self.ids.insert(id.clone());
        match live.get(id) {
            Some(object) => self.mirror.insert(version(object)),
            None => self.mirror.live.forget(id),
        }
    }

    /// Takes in what the watches say, for as long as it is polled. Safe to cancel.
    pub async fn keep_up(&mut self) -> ! {
        loop {
            self.mirror.next_update().await;
            self.mirror.take_changed();
        }
    }
}

/// An annotation may hold a Secret's values.
fn version(object: &Value) -> Value {
    let (name, namespace, version) = (object.name(), object.namespace(), object.resource_version());
    let metadata = json!({"name": name, "namespace": namespace, "resourceVersion": version});
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata})
}
