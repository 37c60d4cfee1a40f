//! Reads objects that no watch brings, since they lack the set's label. No other object of their kind is
//! read whole: one namespace's Secrets can weigh a gigabyte.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use serde_json::Value;

use crate::cluster::{Cluster, Error, Form, Query, concurrently};
use crate::manifest::{Id, Kind};

/// Beyond this many objects of a kind, one list is quicker than learning of each that it is not there.
const FEW: usize = 4;

pub type Answer = (Id, Result<Option<Value>, Error>);

/// For objects of which most are expected not to exist.
pub async fn look_up<'a>(cluster: &Cluster, ids: impl IntoIterator<Item = &'a Id>) -> Vec<Answer> {
    let mut by_kind = BTreeMap::<&Kind, Vec<&Id>>::new();
    ids.into_iter().for_each(|id| by_kind.entry(&id.kind).or_default().push(id));
    let kinds = by_kind.into_values().map(async |ids| {
        let existing = if ids.len() > FEW { existing(cluster, &ids).await.ok() } else { None };
        let (absent, others): (Vec<_>, Vec<_>) =
            ids.into_iter().partition(|id| existing.as_ref().is_some_and(|existing| !existing.contains(id)));
        read_each(cluster, others)
            .await
            .into_iter()
            .chain(absent.into_iter().map(|id| (id.clone(), Ok(None))))
    });
    join_all(kinds).await.into_iter().flatten().collect()
}

pub async fn read_each<'a>(cluster: &Cluster, ids: impl IntoIterator<Item = &'a Id>) -> Vec<Answer> {
    let is_unserved = |kind: &Kind| cluster.resource(kind).is_err() && !cluster.discovery().is_stale(kind);
    let read = async |id: &Id| if is_unserved(&id.kind) { Ok(None) } else { cluster.find(id).await };
    concurrently(ids.into_iter().map(async |id| (id.clone(), read(id).await))).collect().await
}

/// The ids must be of one kind.
async fn existing(cluster: &Cluster, ids: &[&Id]) -> Result<HashSet<Id>, Error> {
    let namespace = Some(&*ids[0].namespace).filter(|first| ids.iter().all(|id| id.namespace == *first));
    let query = Query::new(cluster.resource(&ids[0].kind)?, namespace.unwrap_or_default());
    let wanted: HashSet<Id> = ids.iter().copied().cloned().collect();
    let keep = Arc::new(move |object: Value| wanted.contains(&Id::of(&object)).then_some(object));
    Ok(cluster
        .list_keeping(Query { form: Form::Metadata, ..query }, keep)
        .await?
        .iter()
        .map(Id::of)
        .collect())
}
