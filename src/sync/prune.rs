//! Deletes what has left Git, and keeps what holds data.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::leaving::Leaving;
use super::track::Standing;
use super::{Desired, Syncer};
use crate::cluster::{Error, Query, concurrently};
use crate::manifest::{Id, Json, Kind};
use crate::nim;
use crate::plan::{self, Fate, KEPT, Record, Stage};

const ATTEMPTS: usize = 5;
const FINALIZING: Duration = Duration::from_secs(10);

enum Outcome {
    Deleted,
    /// Someone else was quicker.
    Gone,
    /// It is no longer ours to delete, for this reason.
    Spared(String),
}

impl Syncer {
    /// The last part of a pass. After a refusal it deletes nothing.
    pub(super) async fn prune(&mut self, desired: &Desired, leaving: Vec<Leaving>) -> Result<()> {
        let due: Vec<_> = leaving.into_iter().filter(|it| it.change.is_some() || it.is_deletion()).collect();
        if self.tracks.has_refusals() {
            let spared = due.iter().filter_map(|leaving| leaving.change.as_ref());
            self.journal.withdraw(spared);
            return Ok(());
        }
        if !due.is_empty() {
            self.store.refresh().await?;
            let is_in_force = self.store.record.applied.as_ref() == Some(&desired.revision);
            ensure!(is_in_force, "another sync applied a newer commit meanwhile; this one deleted nothing");
        }
        let (deletions, kept) = due.into_iter().partition::<Vec<_>, _>(Leaving::is_deletion);
        self.mark_kept(kept).await?;
        // The operator that must run a resource's finalizer may be leaving too.
        let (live, set) = (&self.mirror.live, &self.store.set);
        let shipped: BTreeSet<_> =
            live.of_kind(&Kind::CRD).filter(|crd| set.owns(crd)).map(Kind::defined_by).collect();
        let (resources, rest) =
            deletions.into_iter().partition::<Vec<_>, _>(|it| shipped.contains(&it.id.kind));
        let ids: Vec<_> = resources.iter().map(|it| it.id.clone()).collect();
        self.delete(resources).await?;
        match if rest.is_empty() { None } else { self.await_absence(&ids).await } {
            None => self.delete(rest).await?,
            Some(stuck) => {
                let why = format!("was not deleted yet, since {stuck} is not gone and may need it");
                rest.iter().for_each(|it| self.tracks.stand(&it.id, Standing::Refused(why.clone())));
            }
        }
        self.narrow(desired).await
    }

    /// Returns one that stays.
    async fn await_absence<'a>(&mut self, ids: &'a [Id]) -> Option<&'a Id> {
        let deadline = Instant::now() + FINALIZING;
        for id in ids {
            while self.mirror.live.get(id).is_some() {
                if timeout_at(deadline, self.mirror.next_update()).await.is_err() {
                    return Some(id);
                }
            }
        }
        None
    }

    async fn mark_kept(&mut self, kept: Vec<Leaving>) -> Result<()> {
        for Leaving { id, fate, .. } in kept {
            let Fate::Keep(why) = fate else { continue };
            tracing::info!(object = %id, "kept, since {why}");
            if self.mirror.live.get(&id).is_some_and(|object| self.store.set.owns(object)) {
                let patch = json!({"metadata": {"annotations": {KEPT: why}}});
                match self.cluster.patch(&self.cluster.resource(&id.kind)?, &id, None, &patch).await {
                    Ok(object) => self.mirror.insert(object),
                    Err(error) if error.is_refusal() => {
                        tracing::warn!(object = %id, %error, "could not mark it as kept")
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }

    /// Deletes in the reverse of the order of writes, each owner after its volumes are safe.
    pub(super) async fn delete(&mut self, mut doomed: Vec<Leaving>) -> Result<()> {
        let owners = doomed.iter().map(|leaving| &leaving.id).filter(|id| id.kind.group == nim::GROUP);
        self.secure_volumes(owners.cloned().collect()).await?;
        let refused = doomed.extract_if(.., |leaving| self.tracks.is_refused(&leaving.id));
        let mut staying = Vec::from_iter(refused.map(|leaving| leaving.id));
        // What goes with an owner follows it, since the owner may yet have to stay.
        let stage = |Leaving { id, owner, .. }: &Leaving| {
            let object = self.mirror.live.get(owner.as_ref().unwrap_or(id));
            (Reverse(object.map(|object| Stage::of(object, None))), owner.is_some())
        };
        doomed.sort_by_cached_key(stage);
        let stages: Vec<_> = doomed.chunk_by(|a, b| stage(a) == stage(b)).collect();

        for stage in stages {
            let answers = stage.iter().map(async |leaving| match self.delete_one(leaving, &staying).await {
                Err(error) if !error.is_refusal() && !error.is_denied() => Err(error),
                answer => Ok((leaving.id.clone(), leaving.uid.clone(), answer)),
            });
            let answers: Vec<_> = concurrently(answers).try_collect().await?;
            let is_refused = answers.iter().any(|(.., answer)| answer.is_err());
            for (id, uid, answer) in answers {
                self.settled.remove(&id);
                match answer {
                    Ok(Outcome::Deleted) => {
                        self.mirror.note_deletion(&id);
                        self.tracks.note_deletion(&id, &uid);
                    }
                    Ok(Outcome::Gone) => {}
                    Ok(Outcome::Spared(why)) => {
                        self.journal.note_spared(&id, why);
                        staying.push(id);
                    }
                    Err(error) => self
                        .tracks
                        .stand(&id, Standing::Refused(format!("the server refused to delete it: {error}"))),
                }
            }
            // What remains may be what the refused object needs, or the namespace that holds it.
            if is_refused {
                break;
            }
        }
        Ok(())
    }

    async fn delete_one(&self, leaving: &Leaving, staying: &[Id]) -> Result<Outcome, Error> {
        let Some(known) = self.mirror.live.get(&leaving.id) else { return Ok(Outcome::Gone) };
        if let Some(other) = staying.iter().find(|other| leaving.stays_with(other)) {
            return Ok(Outcome::Spared(format!("{other} still needs it")));
        }
        let set = &self.store.set;
        let mut object = known.clone();
        for attempt in 1.. {
            let is_ours = match leaving.owner {
                None => set.owns(&object) && plan::fate(&object, set) == Fate::Delete,
                Some(_) => plan::opt_out(&object).is_none(),
            };
            if !is_ours || object.uid() != leaving.uid {
                return Ok(Outcome::Spared("someone changed it during the sync".into()));
            } else if object.is_terminating() {
                break;
            }
            match self.cluster.delete(&object).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => {
                    match self.cluster.find(&leaving.id).await? {
                        Some(fresh) => object = fresh,
                        None => break,
                    }
                }
                answer => {
                    return answer
                        .inspect(|()| tracing::info!(object = %leaving.id, "deleted"))
                        .map(|()| Outcome::Deleted);
                }
            }
        }
        Ok(Outcome::Deleted)
    }

    /// Takes these owners' references off their volumes. An owner for which that fails is refused.
    pub(super) async fn secure_volumes(&mut self, mut owners: Vec<Id>) -> Result<()> {
        owners.retain(|id| self.mirror.live.get(id).is_some());
        // The watch may not have told of a volume that was made a moment ago.
        for namespace in BTreeSet::from_iter(owners.iter().map(|id| &id.namespace)) {
            let volumes =
                self.cluster.list(Query::new(self.cluster.resource(&Kind::PVC)?, namespace)).await?;
            volumes.into_iter().for_each(|volume| self.mirror.insert(volume));
        }
        let live = &self.mirror.live;
        let repairs = owners.iter().flat_map(|id| {
            live.get(id).into_iter().flat_map(|it| nim::protect(it, live)).map(move |it| (id, it))
        });
        let repairs = repairs.collect();
        for (id, error) in self.send_repairs(repairs).await? {
            self.tracks.stand(
                &id,
                Standing::Refused(format!(
                    "was left as it is, since its volume could not be made safe: {error}"
                )),
            );
        }
        Ok(())
    }

    /// Forgets the kinds and namespaces that no member is left in.
    pub(super) async fn narrow(&mut self, desired: &Desired) -> Result<()> {
        let (set, old, discovery) = (&self.store.set, &self.store.record, self.cluster.discovery());
        if self.mirror.gaps().any(|(kind, _)| old.kinds.contains(kind))
            || !old.namespaces.iter().all(|it| self.allows_namespace(it))
        {
            return Ok(());
        }
        let mut new = Record::default();
        new.cover(desired.samples().map(|object| &object.id));
        if old.kinds.is_subset(&new.kinds) && old.namespaces.is_subset(&new.namespaces) {
            return Ok(());
        }
        new.cover(
            self.mirror
                .live
                .iter()
                .filter(|(_, it)| set.owns(it) || it.label(nim::KEPT_BY) == Some(&set.id))
                .map(|(id, _)| id),
        );
        new.kinds.extend(old.kinds.iter().filter(|kind| discovery.is_stale(kind)).cloned());
        let narrow = |record: &mut Record| {
            if record.applied.as_ref() == Some(&desired.revision) {
                record.kinds.retain(|kind| new.kinds.contains(kind));
                let has_unseen = record.kinds.iter().any(|kind| discovery.is_stale(kind));
                record.namespaces.retain(|namespace| has_unseen || new.namespaces.contains(namespace));
            }
            Ok(())
        };
        self.store.update(narrow).await
    }
}
