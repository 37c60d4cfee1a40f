//! Deletes what has left Git, and keeps what holds data.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::track::Standing;
use super::{Desired, Syncer};
use crate::cluster::{Error, Query, concurrently};
use crate::manifest::{Id, Json, Kind};
use crate::nim;
use crate::plan::{self, Action, Change, Fate, KEPT, PART_OF, Record, Stage};

const ATTEMPTS: usize = 5;

/// A member that Git no longer wants in the cluster.
pub(super) struct Leaving {
    pub id: Id,
    uid: String,
    fate: Fate,
    /// None if it has been reported already.
    pub change: Option<Change>,
    /// How many objects its deletion counts as, against the guard.
    pub toll: usize,
}

impl Leaving {
    fn new(live: &Value, fate: Fate) -> Self {
        let id = Id::of(live);
        let change = match &fate {
            _ if live.is_terminating() => None,
            Fate::Delete => Some(Change::delete(live)),
            Fate::Keep(_) if live.annotation(KEPT).is_some() => None,
            Fate::Keep(why) => Some(Change::new(Action::Keep, &id).because(why)),
        };
        let toll = usize::from(change.is_some() && fate == Fate::Delete);
        Self { id, uid: live.uid().to_owned(), fate, change, toll }
    }

    pub fn is_deletion(&self) -> bool {
        self.fate == Fate::Delete
    }

    pub fn replaced(live: &Value) -> Self {
        Self::new(live, Fate::Delete)
    }
}

impl Syncer {
    pub(super) async fn leaving(&self, desired: &Desired) -> Result<Vec<Leaving>> {
        let (live, set) = (&self.mirror.live, &self.store.set);
        let gone = live
            .iter()
            .filter(|(id, object)| desired.get(id).is_none() && set.owns(object) && self.allows(id));
        let mut gone: Vec<_> = gone.filter(|(id, _)| self.store.record.suspension_of(id).is_none()).collect();
        if !gone.is_empty() {
            // One object can show under two API groups.
            let wanted: HashSet<_> =
                desired.objects.iter().filter_map(|object| live.get(&object.id)).map(Json::uid).collect();
            gone.retain(|(_, object)| object.uid().is_empty() || !wanted.contains(object.uid()));
        }

        let mut all = Vec::new();
        for (id, object) in gone {
            let mut leaving = Leaving::new(object, plan::fate(object, set));
            if desired.get_absent(id).is_some() {
                leaving.toll = 0;
            } else if leaving.toll > 0 && [Kind::NAMESPACE, Kind::CRD].contains(&id.kind) {
                match self.cascade(desired, object).await? {
                    Ok(toll) => leaving.toll += toll,
                    Err(why) => leaving = Leaving::new(object, Fate::Keep(why)),
                }
            }
            let volumes = if leaving.change.is_some() && leaving.fate == Fate::Delete {
                nim::volumes(object, live)
            } else {
                vec![]
            };
            all.push(leaving);
            all.extend(
                volumes
                    .into_iter()
                    .filter(|volume| !set.owns(volume))
                    .map(|volume| volume_of(object, volume)),
            );
        }
        Ok(all)
    }

    /// How many objects of others would go with a namespace or CRD, or else why it must stay.
    async fn cascade(&self, desired: &Desired, container: &Value) -> Result<Result<usize, String>, Error> {
        let (discovery, set) = (self.cluster.discovery(), self.store.set.clone());
        let is_namespace = Kind::of(container) == Kind::NAMESPACE;
        let (namespace, kind) =
            (if is_namespace { container.name() } else { "" }, Kind::defined_by(container));
        if let Some(user) = desired
            .all()
            .find(|it| if is_namespace { it.id.namespace == namespace } else { it.id.kind == kind })
        {
            return Ok(Err(format!("{} still needs it", user.id)));
        }
        let kinds = discovery
            .all()
            .filter(|it| it.is_listable && if is_namespace { it.is_namespaced } else { it.kind == kind });
        let mut toll = 0;
        let mut lists = concurrently(kinds.filter(|it| it.kind.name != "Event").map(async |resource| {
            let keep = |object: Value| Some(json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"]}));
            (resource, self.cluster.list_keeping(Query::new(resource.clone(), namespace), Arc::new(keep)).await)
        }));
        while let Some((resource, contents)) = lists.next().await {
            let Ok(contents) = contents else {
                return Ok(Err(format!("its {} cannot be listed", resource.plural)));
            };
            for object in contents.iter().filter(|object| object.owners().is_empty()) {
                let is_automatic =
                    ["default", "kube-root-ca.crt"].contains(&object.name()) || object["kind"] == "Endpoints";
                if object.label(PART_OF).is_some_and(|id| id != set.id)
                    || object.label(Record::LABEL).is_some()
                {
                    return Ok(Err(format!("{} of another set still needs it", Id::of(object))));
                } else if plan::opt_out(object).is_some() {
                    return Ok(Err(format!("{} would go with it, and is marked to stay", Id::of(object))));
                }
                toll += usize::from(!is_automatic && !set.owns(object));
            }
        }
        Ok(Ok(toll))
    }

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
        self.delete(deletions).await?;
        self.narrow(desired).await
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
        doomed.retain(|leaving| !self.tracks.is_refused(&leaving.id));
        let stage =
            |leaving: &Leaving| self.mirror.live.get(&leaving.id).map(|object| Stage::of(object, None));
        doomed.sort_by_cached_key(|leaving| std::cmp::Reverse(stage(leaving)));
        let stages: Vec<_> = doomed.chunk_by(|a, b| stage(a) == stage(b)).collect();

        for stage in stages {
            let answers = stage.iter().map(async |leaving| match self.delete_one(leaving).await {
                Err(error) if !error.is_refusal() && !error.is_denied() => Err(error),
                answer => Ok((&leaving.id, answer)),
            });
            let answers: Vec<_> = concurrently(answers).try_collect().await?;
            let is_refused = answers.iter().any(|(_, answer)| answer.is_err());
            for (id, answer) in answers {
                self.settled.remove(id);
                match answer {
                    Ok(true) => self.tracks.stand(id, Standing::Leaving),
                    Ok(false) => {}
                    Err(error) => self
                        .tracks
                        .stand(id, Standing::Refused(format!("the server refused to delete it: {error}"))),
                }
            }
            // What remains may be what the refused object needs, or the namespace that holds it.
            if is_refused {
                break;
            }
        }
        Ok(())
    }

    /// False if the object has meanwhile changed so that it is no longer ours to delete.
    async fn delete_one(&self, leaving: &Leaving) -> Result<bool, Error> {
        let Some(planned) = self.mirror.live.get(&leaving.id).filter(|it| it.uid() == leaving.uid) else {
            return Ok(false);
        };
        let set = &self.store.set;
        let mut object = planned.clone();
        for attempt in 1.. {
            // A volume that goes with its owner is no member itself.
            let is_ours = if set.owns(planned) {
                set.owns(&object) && plan::fate(&object, set) == Fate::Delete
            } else {
                plan::opt_out(&object).is_none()
            };
            if !is_ours || object.uid() != leaving.uid {
                return Ok(false);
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
                        .map(|()| true);
                }
            }
        }
        Ok(true)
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
        new.cover(desired.all().map(|object| &object.id));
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

/// A volume that the operator made for an owner which is about to go.
fn volume_of(owner: &Value, volume: &Value) -> Leaving {
    let is_doomed = plan::lets_data_go(owner) && plan::opt_out(volume).is_none();
    let why = format!("it holds the weights of {}", Id::of(owner));
    Leaving { toll: 0, ..Leaving::new(volume, if is_doomed { Fate::Delete } else { Fate::Keep(why) }) }
}
