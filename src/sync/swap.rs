//! A commit that stops one model and starts another. It must not stop the one if the other cannot start.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use tokio::time::{Instant, timeout_at};

use super::apply::SHORT_WAIT;
use super::preview::{Step, Way};
use super::track::Standing;
use super::{Desired, Syncer};
use crate::cluster::{Error, Mode};
use crate::manifest::{Id, Kind, Object};
use crate::nim;
use crate::plan::{self, Comparison, Stage};

impl Syncer {
    /// The steps that start a model, and those without which they are not written.
    pub(super) fn starts<'a>(
        &self,
        desired: &Desired,
        steps: impl Iterator<Item = &'a Step>,
    ) -> Vec<&'a Step> {
        let is_start =
            |it: &&Step| plan::starts_a_model(&it.object.json, self.mirror.live.get(&it.object.id));
        let (mut due, others): (Vec<_>, Vec<_>) = steps.partition(is_start);
        let mut others = BTreeMap::from_iter(others.into_iter().map(|step| (&step.object.id, step)));
        let mut found = Vec::new();
        while let Some(step) = due.pop() {
            let (needed, awaited) =
                (plan::prerequisites(&step.object), desired.dependencies.get(&step.object.id));
            due.extend(needed.iter().chain(awaited.into_iter().flatten()).filter_map(|id| others.remove(id)));
            found.push(step);
        }
        found
    }

    /// Takes out the steps of the namespaces that starts need.
    pub(super) fn take_homes(&self, desired: &Desired, stages: &mut BTreeMap<Stage, Vec<Step>>) -> Vec<Step> {
        let starts = self.starts(desired, stages.values().flatten());
        let homes =
            BTreeSet::from_iter(starts.iter().map(|it| Kind::NAMESPACE.id("", &it.object.id.namespace)));
        stages
            .values_mut()
            .flat_map(|steps| steps.extract_if(.., |it| homes.contains(&it.object.id)))
            .collect()
    }

    /// Asks the server about each step that has had no dry run yet.
    pub(super) async fn first_refused(
        &self,
        desired: &Desired,
        steps: Vec<&Step>,
    ) -> Result<Option<Id>, Error> {
        for Step { object, way, .. } in steps {
            let answer = match way {
                Way::Apply(Some(answer)) => answer.clone(),
                Way::Apply(None) => {
                    match plan::compare(object, None, desired.terms(&self.store.set, false)) {
                        Comparison::Differs(draft) => {
                            self.cluster.apply(&draft.body, Mode::DryRun).await.map(drop)
                        }
                        _ => Ok(()),
                    }
                }
                Way::Refuse(_) | Way::Foreign(_) => return Ok(Some(object.id.clone())),
                Way::Edit(_) | Way::Replace | Way::AwaitDeletion => Ok(()),
            };
            // Its CRD may come with this commit.
            let is_awaited = |error: &Error| error.is_not_found() && !self.cluster.discovery().serves(object);
            match answer {
                Err(error) if !error.is_refusal() => return Err(error),
                Err(error) if !is_awaited(&error) => return Ok(Some(object.id.clone())),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The scheduler must see the old pods going before the new ones ask for their GPUs.
    pub(super) async fn await_stops(&mut self, desired: &Desired, stopping: &[Arc<Object>]) -> Result<()> {
        let deadline = Instant::now() + SHORT_WAIT;
        loop {
            self.repair(desired, stopping.iter().map(|object| &object.id)).await?;
            let live = &self.mirror.live;
            let applied = stopping.iter().filter(|object| self.tracks.is(&object.id, &Standing::Applied));
            let mut stopped = applied.flat_map(|object| nim::models(&object.json));
            if !stopped.any(|model| model.is_stopped_but_running(live))
                || timeout_at(deadline, self.mirror.next_update()).await.is_err()
            {
                return Ok(());
            }
        }
    }
}
