//! Writes objects, stage by stage.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::leaving::Leaving;
use super::look_up::look_up;
use super::predict::without_usurpers;
use super::preview::{Step, Way};
use super::survey::Unseen;
use super::track::Standing;
use super::{Desired, Syncer};
use crate::cluster::{Cluster, Error, Mode, concurrently};
use crate::manifest::{Id, Json, Kind, Object};
use crate::nim;
use crate::plan::{self, Comparison, Stage, Terms, Tier};

/// For a new CRD to be served, and for a stop to reach its workload.
pub(super) const SHORT_WAIT: Duration = Duration::from_secs(5);
const ATTEMPTS: u32 = 8;

impl Syncer {
    /// `removals` are the stopped models that leave the cluster. They go with the other stops.
    pub(super) async fn apply(
        &mut self,
        desired: &Desired,
        steps: Vec<Step>,
        mut removals: Vec<Leaving>,
    ) -> Result<()> {
        self.take_from_helm(&steps).await?;
        let mut stages = BTreeMap::<Stage, Vec<Step>>::new();
        for step in steps {
            stages
                .entry(Stage::of(&step.object.json, self.mirror.live.get(&step.object.id)))
                .or_default()
                .push(step);
        }
        let mut stops = stages.remove(&Stage::STOP).unwrap_or_default();
        let has_stops = stops.len() + removals.len() > 0;
        if has_stops {
            // The server can try a start only in a namespace that is there.
            let homes = self.take_homes(desired, &mut stages);
            self.write_stage(desired, homes).await?;
        }
        let starts = if has_stops { self.starts(desired, stages.values().flatten()) } else { Vec::new() };
        let is_swap = !starts.is_empty();
        if let Some(needed) = self.first_refused(desired, starts).await? {
            let ids =
                stops.drain(..).map(|step| step.object.id.clone()).chain(removals.drain(..).map(|it| it.id));
            let why = format!("was left running, since the swap needs {needed}, which the server refuses");
            ids.for_each(|id| self.tracks.stand(&id, Standing::Refused(why.clone())));
        }

        let stopping: Vec<_> = stops.iter().map(|step| step.object.clone()).collect();
        self.write_stage(desired, stops).await?;
        self.delete(removals).await?;
        if is_swap {
            self.await_stops(desired, &stopping).await?;
        }
        for (stage, steps) in stages {
            let crds: Vec<_> = steps
                .iter()
                .filter(|it| it.object.id.kind == Kind::CRD)
                .map(|it| it.object.clone())
                .collect();
            self.write_stage(desired, steps).await?;
            if stage.tier == Tier::Foundation && !crds.is_empty() {
                self.await_kinds(desired, &crds).await?;
            }
        }
        Ok(())
    }

    async fn write_stage(&mut self, desired: &Desired, steps: Vec<Step>) -> Result<()> {
        let mut writes = Vec::new();
        for step in steps {
            // A model's old owner must not go for a new one that the server refuses.
            let is_hopeless = self.leaving_namesake(desired, &step.object).is_some()
                && self.first_refused(desired, vec![&step]).await?.is_some();
            let Step { object, way, change } = step;
            let needed = self.tracks.has_refusals().then(|| plan::prerequisites(&object));
            let refused = needed.into_iter().flatten().find(|id| self.tracks.is_refused(id));
            let standing = match (way, refused) {
                _ if !is_hopeless && self.obstacle(desired, &object.id).is_some() => Standing::Waiting,
                (Way::Foreign(manager), _) => Standing::Refused(format!("is now managed by {manager}")),
                (Way::Refuse(why), _) => Standing::Refused(plan::refusal(&object, &why)),
                (_, Some(needed)) => {
                    Standing::Refused(format!("was not applied, since it needs {needed}, which was refused"))
                }
                (Way::AwaitDeletion, _) => Standing::Waiting,
                (Way::Replace, _) => {
                    self.delete(
                        self.mirror.live.get(&object.id).map(Leaving::replaced).into_iter().collect(),
                    )
                    .await?;
                    // The watch may not have told of the deletion yet.
                    self.take_found(look_up(&self.cluster, [&object.id]).await)?;
                    if self.tracks.is_refused(&object.id) { continue } else { Standing::Waiting }
                }
                (way @ (Way::Apply(_) | Way::Edit(_)), _) => {
                    writes.push(Step { object, change, way });
                    continue;
                }
            };
            self.tracks.stand(&object.id, standing);
        }
        // A member that is dropped takes its volume along.
        let pipelines = writes.iter().map(|step| &step.object.id).filter(|id| id.kind == nim::PIPELINE);
        self.secure_volumes(pipelines.cloned().collect()).await?;
        writes.retain(|step| !self.tracks.is_refused(&step.object.id));

        let refused = self.write_all(desired, writes).await?;
        if refused.is_empty() {
            return Ok(());
        }
        let steps = self.preview(desired, &refused, &Unseen::new()).await?;
        steps.iter().for_each(|step| self.journal.correct(&step.object.id, step.change.clone()));
        Box::pin(self.write_stage(desired, steps)).await
    }

    /// Returns the untried edits that the server refused, and for which there may be another way.
    async fn write_all(&mut self, desired: &Desired, steps: Vec<Step>) -> Result<Vec<Arc<Object>>> {
        let (cluster, set) = (self.cluster.clone(), self.store.set.clone());
        let terms = desired.terms(&set, self.options.adopt);
        let previous: Vec<_> = steps.iter().map(|step| self.mirror.live.share(&step.object.id)).collect();
        let answers = steps.into_iter().zip(previous).map(async |(step, previous)| {
            (write(&cluster, &step.object, previous.as_deref(), terms).await, step, previous)
        });
        let (mut answers, mut refused) = (pin!(concurrently(answers)), Vec::new());
        while let Some((answer, Step { object, change, way }, previous)) = answers.next().await {
            let id = &object.id;
            match answer {
                Ok(live) => {
                    change.inspect(|change| tracing::info!(object = %id, "{}", change.action.done()));
                    if let (Way::Edit(draft), Some(previous)) = (way, &previous) {
                        self.journal.correct(id, draft.change(&object, previous, &live));
                    }
                    self.take_written(&object, live, previous);
                    self.mirror.keep_pace(|id| desired.get(id).is_some());
                }
                Err(error) if error.is_refusal() && matches!(way, Way::Edit(_)) => refused.push(object),
                Err(error) if error.is_refusal() || error.is_denied() => {
                    self.tracks.stand(id, Standing::Refused(plan::refusal(&object, &error.to_string())));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(refused)
    }

    fn take_written(&mut self, object: &Arc<Object>, live: Value, previous: Option<Arc<Value>>) {
        let id = &object.id;
        // An edit may have come just after the write, or just before it.
        let is_doubtful =
            plan::has_hand_edits(&live) || self.mirror.live.get(id).is_some_and(|it| live.is_older_than(it));
        self.mirror.insert(live);
        if !is_doubtful {
            self.settled.insert(object, &self.mirror.live);
        }
        self.tracks.note_write(id, previous);
        if let Some(interest) = self.interest.as_ref().filter(|_| id.kind == nim::CACHE) {
            interest.affected(id, None).for_each(|user| self.tracks.note_treatment(user));
        }
    }

    async fn await_kinds(&mut self, desired: &Desired, crds: &[Arc<Object>]) -> Result<()> {
        let deadline = Instant::now() + SHORT_WAIT;
        let applied = crds.iter().filter(|crd| self.tracks.is(&crd.id, &Standing::Applied));
        let kinds: Vec<_> = applied.map(|crd| Kind::defined_by(&crd.json)).collect();
        let users: Vec<_> = desired.objects.iter().filter(|object| kinds.contains(&object.id.kind)).collect();
        loop {
            self.relearn().await?;
            let discovery = self.cluster.discovery();
            if users.iter().all(|object| discovery.serves(object)) || Instant::now() > deadline {
                return self.follow(desired).await;
            }
            sleep(Duration::from_millis(25)).await;
        }
    }
}

/// Applies one object, after taking over the fields that must leave it.
async fn write(
    cluster: &Cluster,
    object: &Object,
    live: Option<&Value>,
    terms: Terms<'_>,
) -> Result<Value, Error> {
    let (resource, Id { namespace, name, .. }) = (cluster.resource_of(&object.json)?, &object.id);
    let (mut fresh, mut refusal) = (None, None);
    let mut is_outdated = live.is_some_and(|live| live["apiVersion"] != object.json["apiVersion"]);
    for attempt in 1.. {
        if is_outdated {
            fresh = Some(cluster.get(&resource, namespace, name).await?);
        }
        let live = fresh.as_ref().map_or(live, Option::as_ref);
        let mut draft = match (plan::compare(object, live, terms), live) {
            (Comparison::Differs(draft), _) => draft,
            (Comparison::Current, Some(live)) => return Ok(live.clone()),
            _ => break,
        };
        if let Some((error, live)) = refusal.take().zip(live) {
            (draft, _) = without_usurpers(cluster, &draft, live, &error).await.ok_or(error)?;
        }
        let answer = async {
            let patch = async |patch: Value| cluster.patch(&resource, &object.id, None, &patch).await;
            let Some(takeover) = draft.takeover_patch() else {
                return cluster.apply(&draft.body, Mode::Write).await;
            };
            if !draft.may_apply_first() {
                patch(takeover.clone()).await?;
                return cluster.apply(&draft.body, Mode::Write).await;
            }
            // Undoing an edit takes the field back, which seldom leaves anything to take over.
            let applied = cluster.apply(&draft.body, Mode::Write).await?;
            let rest = match plan::compare(object, Some(&applied), terms) {
                // What an edit has added meanwhile is drift of its own.
                Comparison::Differs(rest) if rest.may_apply_first() => rest.takeover_patch().cloned(),
                _ => None,
            };
            if let Some(takeover) = rest { patch(takeover).await } else { Ok(applied) }
        };
        match answer.await {
            Err(error) if attempt < ATTEMPTS && error.is_about_old_owners() => {
                let Some(live) = cluster.get(&resource, namespace, name).await? else { return Err(error) };
                let migration =
                    cluster.patch(&resource, &object.id, None, &plan::migrate_owners(&live)).await;
                migration.err().filter(|error| !error.is_conflict()).map_or(Ok(()), Err)?;
            }
            Err(error) if attempt < ATTEMPTS && error.is_invalid() && live.is_some() => refusal = Some(error),
            Err(error) if attempt < ATTEMPTS && is_passing(&error) => {
                sleep(Duration::from_millis(10) * 2u32.pow(attempt)).await
            }
            answer => return answer,
        }
        is_outdated = true;
    }
    Err(Error::Refused { code: 409, message: "another tool took it over just now".into() })
}

/// A write that met another, or a pod that came before its new namespace's ServiceAccount.
fn is_passing(error: &Error) -> bool {
    error.is_conflict() || error.to_string().contains("serviceaccount \"default\" not found")
}
