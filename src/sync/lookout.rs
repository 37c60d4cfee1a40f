//! Tells which objects outside the set have changed since they were read, so that a commit need not read the rest again.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::{Cluster, Form, Mirror, Want};
use crate::manifest::{Id, Json, Kind, Live};
use crate::nim;
use crate::plan::Record;

pub struct Lookout {
    /// Holds their versions. It asks only for metadata, since others of their kind may be many and large.
    mirror: Mirror,
    /// Those that were read.
    ids: BTreeSet<Id>,
    /// The kinds of those of which the read found out nothing. They are stale, so each pass tries again.
    pub(super) unseen: BTreeSet<Kind>,
}

impl Lookout {
    pub(super) fn new(cluster: Cluster) -> Self {
        let mut mirror = Mirror::new(cluster, Form::Metadata).watching();
        mirror.keep(Arc::new(|_| None));
        Self { mirror, ids: BTreeSet::new(), unseen: BTreeSet::new() }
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
        self.unseen.clear();
        stale
    }

    /// Must come before the `new` ones are read, so that no change falls between the read and the watch.
    /// It covers the whole set's `scope`, so that a model which starts later costs no list.
    pub(super) async fn watch(&mut self, cluster: &Cluster, scope: &Record, new: &BTreeSet<&Id>) {
        let all = || self.ids.iter().chain(new.iter().copied());
        let mut kinds = BTreeSet::from_iter(all().map(|id| id.kind.clone()));
        kinds.extend(scope.kinds.iter().any(nim::declares_models).then_some(Kind::SECRET));
        let namespaces = &scope.namespaces;
        let want = |kind| {
            let resource = cluster.resource(kind).ok().filter(|_| !namespaces.is_empty())?;
            Some(Want {
                resource,
                everywhere: namespaces.len() > 1,
                namespaces: namespaces.clone(),
                labels: None,
            })
        };
        if !new.is_empty() {
            let all = BTreeSet::from_iter(all().cloned());
            self.mirror
                .keep(Arc::new(move |object| all.contains(&Id::of(&object)).then(|| version(&object))));
        }
        self.mirror.follow(kinds.iter().filter_map(want).collect()).await;
    }

    /// Takes in what a read found, if it found out.
    pub(super) fn note_read(&mut self, id: &Id, live: &Live) {
        self.ids.insert(id.clone());
        match live.get(id) {
            Some(object) => self.mirror.insert(version(object)),
            None if live.lacks(id) => self.mirror.live.forget(id),
            None => drop(self.unseen.insert(id.kind.clone())),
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
