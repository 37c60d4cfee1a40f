//! Reads the objects that a commit touches or needs, and that no watch brings.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use futures::future::join_all;
use serde_json::Value;

use super::{Desired, Syncer};
use crate::cluster::{Cluster, Error, Query, Resource, concurrently};
use crate::manifest::{Id, Kind, Object};
use crate::plan::Interest;

/// Up to this many objects of a kind are asked for by name, and more with one list.
const FEW: usize = 4;

/// Objects of which it is not known whether they exist, each with the reason.
pub type Unseen = BTreeMap<Id, Error>;

impl Syncer {
    /// Reads what no watch brings: those of the `open` objects that lack the set's label, and what they need.
    pub(super) async fn survey(
        &mut self,
        desired: &Desired,
        open: &[Arc<Object>],
        was_following: bool,
    ) -> Result<Unseen> {
        let (mirror, set, scope) = (&self.mirror, &self.store.set, self.scope(desired));
        let live = &mirror.live;
        let is_known = |id: &Id| match live.get(id) {
            // Controllers copy the label, also to kinds that the set has none of.
            Some(object) if set.labels(object) => mirror.follows(&id.kind),
            _ => Interest::keeps_all(&id.kind) && live.sees(&id.kind, &id.namespace),
        };
        let strangers: Vec<Id> =
            open.iter().map(|object| &object.id).filter(|id| !is_known(id)).cloned().collect();
        self.memos.doubts.spread(live);
        let stale = self.lookout.take_stale(live);
        let mut needed = self.memos.doubts.references(desired, &stale);
        needed.retain(|id| !is_known(id) && desired.get(id).is_none() && !self.lookout.vouches_for(id, live));
        if self.options.heal {
            self.lookout.watch(&self.cluster, &scope, &needed).await;
        }

        let (members, references) =
            tokio::join!(look_up(&self.cluster, &strangers), look_up(&self.cluster, needed));
        for (id, found) in references {
            // No stamp tells when an absence becomes known, or unknown.
            if self.mirror.live.lacks(&id) != matches!(found, Ok(None)) {
                self.memos.doubts.note_move(&id);
            }
            // Without the right to read it, asking with each commit would gain nothing.
            let is_readable = !found.as_ref().is_err_and(Error::is_denied);
            match found {
                Ok(Some(object)) => self.mirror.insert(without_values(object)),
                Ok(None) => self.mirror.live.mark_absent(id.clone()),
                Err(_) => self.mirror.live.forget(&id),
            }
            if is_readable {
                self.lookout.note_read(&id, &self.mirror.live);
            }
        }
        let is_adopting = members.iter().any(|(_, found)| matches!(found, Ok(Some(_))));
        if is_adopting && was_following {
            self.forget_related();
            self.follow(desired).await?;
        }
        self.take_found(members)
    }

    pub(super) fn take_found(&mut self, answers: Vec<(Id, Result<Option<Value>, Error>)>) -> Result<Unseen> {
        let mut unseen = Unseen::new();
        for (id, found) in answers {
            match found {
                Ok(Some(object)) => self.mirror.insert(object),
                Ok(None) => self.mirror.live.forget(&id),
                Err(error) if error.is_refusal() => drop(unseen.insert(id, error)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(unseen)
    }
}

/// Checks need only a Secret's keys.
fn without_values(mut object: Value) -> Value {
    object["metadata"]["annotations"].take();
    for section in ["data", "binaryData"] {
        let values = object.get_mut(section).and_then(Value::as_object_mut).into_iter().flatten();
        values.for_each(|(_, value)| *value = "".into());
    }
    object
}

/// Reads objects that no watch brings, since they lack the set's label.
pub(super) async fn look_up<'a>(
    cluster: &Cluster,
    ids: impl IntoIterator<Item = &'a Id>,
) -> Vec<(Id, Result<Option<Value>, Error>)> {
    let mut by_kind = BTreeMap::<&Kind, Vec<&Id>>::new();
    ids.into_iter().for_each(|id| by_kind.entry(&id.kind).or_default().push(id));
    let kinds = by_kind.into_iter().map(|(kind, ids)| async move {
        match cluster.resource(kind) {
            Ok(resource) => look_up_kind(cluster, resource, &ids).await,
            Err(error) if cluster.discovery().is_stale(kind) => {
                ids.into_iter().map(|id| (id.clone(), Err(error.clone()))).collect()
            }
            Err(_) => ids.into_iter().map(|id| (id.clone(), Ok(None))).collect(),
        }
    });
    join_all(kinds).await.into_iter().flatten().collect()
}

async fn look_up_kind(
    cluster: &Cluster,
    resource: Resource,
    ids: &[&Id],
) -> Vec<(Id, Result<Option<Value>, Error>)> {
    if ids.len() > FEW {
        let namespace = Some(&*ids[0].namespace).filter(|first| ids.iter().all(|id| id.namespace == *first));
        let wanted: HashSet<Id> = ids.iter().copied().cloned().collect();
        let keep = Arc::new(move |object: Value| wanted.contains(&Id::of(&object)).then_some(object));
        if let Ok(found) =
            cluster.list_keeping(Query::new(resource.clone(), namespace.unwrap_or_default()), keep).await
        {
            let mut found: BTreeMap<_, _> =
                found.into_iter().map(|object| (Id::of(&object), object)).collect();
            return ids.iter().map(|&id| (id.clone(), Ok(found.remove(id)))).collect();
        }
    }
    let get = async |id: &Id| (id.clone(), cluster.get(&resource, &id.namespace, &id.name).await);
    concurrently(ids.iter().map(|id| get(id))).collect().await
}
