//! Brings the mirror to where it shows all that a commit touches.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::join_all;
use serde_json::Value;
use tokio::time::Instant;

use super::{Desired, Syncer};
use crate::check::Finding;
use crate::cluster::{Cluster, Error, Mirror, Query, Resource, Want, concurrently};
use crate::manifest::{Id, Kind, Object};
use crate::nim;
use crate::plan::Interest;

/// Up to this many objects of a kind are asked for by name, and more with one list.
const FEW: usize = 4;

/// For how long a list serves that no watch follows.
const FRESH: Duration = Duration::from_millis(500);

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
        let (live, set) = (&self.mirror.live, &self.store.set);
        let is_known = |id: &Id| match live.get(id) {
            Some(object) if set.labels(object) => true,
            _ => Interest::keeps_all(&id.kind) && live.sees(&id.kind, &id.namespace),
        };
        let strangers: Vec<Id> =
            open.iter().map(|object| &object.id).filter(|id| !is_known(id)).cloned().collect();
        let mut needed = BTreeSet::new();
        for object in self.memos.doubts.subjects(desired, live) {
            let needs = nim::references(&object.json);
            // An edit that adds no need asks for nothing, unless something was missing.
            let old = self.enforced.as_ref().and_then(|enforced| enforced.get(&object.id));
            let is_as_before = !self.memos.doubts.is_lacking(&object.id)
                && old.is_some_and(|old| Arc::ptr_eq(old, &object) || nim::references(&old.json) == needs);
            needed.extend(needs.into_iter().filter(|id| !is_as_before || live.get(id).is_none()));
        }
        needed.retain(|id| !is_known(id) && desired.get(id).is_none());

        let (members, references) =
            tokio::join!(look_up(&self.cluster, &strangers), look_up(&self.cluster, &needed));
        for (id, found) in references {
            match found {
                Ok(Some(object)) => self.mirror.insert(without_values(object)),
                Ok(None) => self.mirror.live.mark_absent(id),
                Err(_) => self.mirror.live.forget(&id),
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

    /// Lists the members while the first commit is still being rendered. A fault shows again when it matters.
    pub async fn look_ahead(&mut self) {
        let _ = self.follow_members().await;
        self.looked_ahead = Some(Instant::now());
    }

    /// No watch has kept that list current.
    pub(super) fn forget_an_old_look(&mut self) {
        if self.looked_ahead.take().is_some_and(|time| time.elapsed() > FRESH) {
            self.forget_all();
        }
    }

    pub(super) fn forget_all(&mut self) {
        (self.mirror, self.interest) = (Mirror::new(self.cluster.clone()), None);
    }

    /// Lists and watches the kinds that the set's record names.
    pub(super) async fn follow_members(&mut self) -> Result<()> {
        self.follow_with(&Desired::of("", Vec::new()), &[]).await
    }

    /// Lists and watches the set's kinds, past and wanted, and those that their verdicts read.
    pub(super) async fn follow(&mut self, desired: &Desired) -> Result<()> {
        // A commit that takes the last model away still tells how many GPUs there are.
        let had_models = self.store.record.kinds.iter().any(nim::declares_models);
        let related = [Kind::NODE, Kind::POD];
        self.follow_with(desired, if had_models { &related } else { &[] }).await
    }

    async fn follow_with(&mut self, desired: &Desired, related: &[Kind]) -> Result<()> {
        // The commit in force stays so if this one fails.
        let enforced = self.enforced.clone();
        let commits = || enforced.as_deref().into_iter().chain([desired]);
        let mut scope = self.store.record.clone();
        scope.cover(commits().flat_map(Desired::samples).map(|object| &object.id));
        scope.namespaces.retain(|namespace| self.allows_namespace(namespace));
        let edits = enforced.as_ref().and_then(|enforced| desired.edits_of(enforced));
        let of_edits = edits.map(|edits| Interest::new(&self.store.set, &scope, edits.into_iter()));
        let interest = match self.interest.clone().zip(of_edits) {
            Some((interest, of_edits)) if interest.includes(&of_edits) => interest,
            _ => {
                let objects = commits().flat_map(Desired::all).map(Arc::as_ref);
                let mut interest = Interest::new(&self.store.set, &scope, objects);
                interest.related.extend(related.iter().cloned());
                self.take_interest(interest)
            }
        };

        let discovery = self.cluster.discovery();
        let samples = commits().flat_map(Desired::samples);
        let written: BTreeMap<&Kind, &Value> =
            samples.map(|object| (&object.id.kind, &object.json)).collect();
        let want = |kind: &Kind| {
            let resource =
                written.get(kind).and_then(|json| discovery.of(json)).or(discovery.preferred(kind))?;
            let namespaces = if resource.is_namespaced { scope.namespaces.clone() } else { BTreeSet::new() };
            let is_wanted = resource.is_listable && resource.is_namespaced != namespaces.is_empty();
            is_wanted.then(|| Want {
                resource: resource.clone(),
                // Other workloads' pods count against the GPUs.
                everywhere: namespaces.len() > 1
                    || *kind == Kind::POD && interest.related.contains(&Kind::NODE),
                labels: (!interest.related.contains(kind) && !Interest::keeps_all(kind))
                    .then(|| self.store.set.selector()),
                namespaces,
            })
        };
        let wants = scope.kinds.union(&interest.related).filter_map(want).collect();
        let kinds = written.into_keys().collect();
        let ((), learnt) =
            tokio::join!(self.mirror.follow(wants), self.platform.learn(&self.cluster, &kinds));
        learnt?;

        let is_needed = |kind| scope.kinds.contains(kind) && !self.options.partial_view;
        let is_fatal = |kind, error: &Error| !error.is_refusal() && (is_needed(kind) || !error.is_denied());
        let fatal: Vec<_> = self
            .mirror
            .gaps()
            .filter(|(kind, error)| is_fatal(kind, error))
            .map(|(k, e)| (k.clone(), e.clone()))
            .collect();
        // So that the next pass asks again.
        fatal.iter().for_each(|(kind, _)| self.mirror.unfollow(kind));
        fatal
            .first()
            .map(|(_, error)| error)
            .or(self.mirror.outage())
            .map_or(Ok(()), |error| Err(error.clone().into()))
    }

    fn take_interest(&mut self, interest: Interest) -> Arc<Interest> {
        let interest = Arc::new(interest);
        self.mirror.catch_up();
        let keeper = interest.clone();
        self.mirror.keep(Arc::new(move |object| keeper.keep(object)));
        // What is no longer followed would go stale.
        self.mirror
            .live
            .retain(|object| !interest.related.contains(&Kind::of(object)) || interest.wants(object));
        let earlier = self.interest.replace(interest.clone());
        if earlier.is_some_and(|earlier| interest.takes_up_more_than(&earlier, &self.mirror.live)) {
            self.forget_related();
        }
        interest
    }

    /// Has them listed again, since a newcomer's pods may have been seen, and dropped, before they mattered.
    fn forget_related(&mut self) {
        let related = self.interest.iter().flat_map(|interest| &interest.related);
        related.filter(|kind| !Interest::keeps_all(kind)).for_each(|kind| self.mirror.unfollow(kind));
    }

    /// Says what could not be listed, and so is missing from the checks, the verdicts or the deletions.
    pub(super) fn blind_spots(&self) -> Vec<Finding> {
        let (denied, failed): (Vec<_>, Vec<_>) = self.mirror.gaps().partition(|(_, error)| error.is_denied());
        let kinds = denied.iter().map(|(kind, _)| &*kind.name).collect::<Vec<_>>().join(", ");
        let denied = Finding::note(
            "not-visible",
            format!("nimsync may not list these kinds, and judges without them: {kinds}"),
        );
        let discovery = self.cluster.discovery();
        let stale = self
            .store
            .record
            .kinds
            .iter()
            .filter(|kind| discovery.is_stale(kind) && discovery.preferred(kind).is_none());
        let failed = failed
            .into_iter()
            .map(|(kind, error)| (kind, error.to_string()))
            .chain(stale.map(|kind| (kind, "its API server is down".into())));
        let failed = failed.map(|(kind, why)| {
            Finding::warning(
                "not-visible",
                format!("no {kind} is checked or deleted, since the list failed: {why}"),
            )
        });
        failed.chain((!kinds.is_empty()).then_some(denied)).collect()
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
