//! Works out what becomes of each member that has left Git, and of all that would go with it.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use serde_json::{Value, json};

use super::{Desired, Syncer};
use crate::cluster::{Error, Query, concurrently};
use crate::manifest::{Id, Json, Kind};
use crate::nim;
use crate::plan::{self, Action, Change, Fate, KEPT, PART_OF, Record};

/// A member that Git no longer wants in the cluster.
pub(super) struct Leaving {
    pub id: Id,
    pub uid: String,
    pub fate: Fate,
    /// None if it has been reported already.
    pub change: Option<Change>,
    /// How many objects its deletion counts as, against the guard.
    pub toll: usize,
    /// The object that it goes with, if its own fate is not to go: what the operator made it for, or its namespace.
    pub owner: Option<Id>,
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
        Self { id, uid: live.uid().to_owned(), fate, change, toll, owner: None }
    }

    pub fn is_deletion(&self) -> bool {
        self.fate == Fate::Delete
    }

    /// Whether it must stay if the other does, being its volume or its namespace.
    pub fn stays_with(&self, other: &Id) -> bool {
        self.owner.as_ref() == Some(other) || self.id == Kind::NAMESPACE.id("", &other.namespace)
    }

    pub fn replaced(live: &Value) -> Self {
        Self::new(live, Fate::Delete)
    }
}

impl Syncer {
    pub(super) async fn leaving(&self, desired: &Desired) -> Result<Vec<Leaving>> {
        let (live, set) = (&self.mirror.live, &self.store.set);
        let mut is_wanted = Id::among(desired.objects.iter().map(|object| &object.id));
        let gone = live.iter().filter(|(id, object)| !is_wanted(id) && set.owns(object) && self.allows(id));
        let mut gone: Vec<_> = gone.filter(|(id, _)| self.store.record.suspension_of(id).is_none()).collect();
        if !gone.is_empty() {
            // One object can show under two API groups.
            let wanted: HashSet<_> =
                desired.objects.iter().filter_map(|object| live.get(&object.id)).map(Json::uid).collect();
            gone.retain(|(_, object)| object.uid().is_empty() || !wanted.contains(object.uid()));
        }

        let users = LazyCell::new(|| users_of_stores(desired));
        let volume_of = |owner: &Value, volume: &Value| {
            let (owner_id, id) = (Id::of(owner), Id::of(volume));
            let user = users.get(&id).or(users.get(&owner_id)).copied();
            // A model that is removed while it is stopped is still in Git.
            let user = user.or(desired.get_absent(&owner_id).map(|it| &it.id));
            volume_of(owner, volume, user)
        };
        let mut all = Vec::new();
        for (id, object) in gone {
            let mut leaving = Leaving::new(object, plan::fate(object, set));
            if desired.get_absent(id).is_some() {
                leaving.toll = 0;
            } else if leaving.toll > 0 && id.kind == Kind::PVC {
                if let Some(user) = users.get(id) {
                    leaving = Leaving::new(object, Fate::Keep(format!("{user} still needs it")));
                }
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
        for member in self.dropped_members(desired) {
            all.extend(nim::volumes(member, live).into_iter().map(|volume| volume_of(member, volume)));
        }
        follow_their_namespaces(&mut all);
        Ok(all)
    }

    /// A pipeline deletes the members that it no longer names.
    fn dropped_members(&self, desired: &Desired) -> Vec<&Value> {
        let (live, mut members) = (&self.mirror.live, Vec::new());
        for pipeline in live.of_kind(&nim::PIPELINE) {
            let Some(wanted) = desired.get(&Id::of(pipeline)).map(|it| nim::models(&it.json)) else {
                continue;
            };
            let mut dropped = nim::models(pipeline);
            dropped.retain(|old| wanted.iter().all(|new| new.id != old.id));
            members.extend(dropped.iter().filter_map(|member| member.resource(live)));
        }
        members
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
            // Controllers copy marks to what they make, but that of a volume is meant.
            for object in contents.iter().filter(|it| it.owners().is_empty() || resource.kind == Kind::PVC) {
                let is_automatic =
                    ["default", "kube-root-ca.crt"].contains(&object.name()) || object["kind"] == "Endpoints";
                if object.label(PART_OF).is_some_and(|id| id != set.id)
                    || object.label(Record::LABEL).is_some()
                {
                    return Ok(Err(format!("{} of another set still needs it", Id::of(object))));
                } else if plan::opt_out(object).is_some() {
                    return Ok(Err(format!("{} would go with it, and is marked to stay", Id::of(object))));
                }
                toll += usize::from(!is_automatic && !set.owns(object) && object.owners().is_empty());
            }
        }
        Ok(Ok(toll))
    }
}

/// For each claim and cache that Git names, one object that does, whether it runs or not.
fn users_of_stores(desired: &Desired) -> HashMap<Id, &Id> {
    let users = desired.all().filter(|it| it.id.kind.group == nim::GROUP);
    users.flat_map(|it| nim::stores(&it.json).into_iter().map(|store| (store, &it.id))).collect()
}

/// A volume that the operator made for an owner which is about to go. `user` is what needs it still.
fn volume_of(owner: &Value, volume: &Value, user: Option<&Id>) -> Leaving {
    let may_go = [owner, volume].into_iter().any(plan::lets_data_go) && plan::opt_out(volume).is_none();
    let is_doomed = may_go && user.is_none();
    let why = format!("it holds the weights of {}", user.unwrap_or(&Id::of(owner)));
    let fate = if is_doomed { Fate::Delete } else { Fate::Keep(why) };
    Leaving { toll: 0, owner: Some(Id::of(owner)), ..Leaving::new(volume, fate) }
}

/// Nothing is kept in a namespace that goes.
fn follow_their_namespaces(all: &mut [Leaving]) {
    let doomed = all.iter().filter(|it| it.id.kind == Kind::NAMESPACE && it.toll > 0);
    let doomed: HashSet<_> = doomed.map(|it| it.id.name.clone()).collect();
    for leaving in all.iter_mut().filter(|it| !it.is_deletion() && doomed.contains(&it.id.namespace)) {
        leaving.change = Some(Change::new(Action::Delete, &leaving.id).because("it goes with its namespace"));
        (leaving.fate, leaving.toll) = (Fate::Delete, 1);
        leaving.owner = Some(Kind::NAMESPACE.id("", &leaving.id.namespace));
    }
}
