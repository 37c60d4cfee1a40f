//! Sends the writes that members need to what their operator made.

use anyhow::Result;
use futures::StreamExt;

use super::preview::Step;
use super::track::Track;
use super::{Desired, Syncer};
use crate::cluster::{Error, concurrently};
use crate::manifest::{Id, Json, Kind};
use crate::nim::{self, Repair};
use crate::parallel;
use crate::plan::{Action, Change};

impl Syncer {
    /// The repairs that members need which otherwise do not change. Once a commit is in force, they are made as
    /// they fall due.
    pub(super) fn foreseen_repairs(&self, desired: &Desired, steps: &[Step]) -> Vec<Change> {
        if self.enforced.is_some() {
            return Vec::new();
        }
        let live = &self.mirror.live;
        let ids = desired.objects.iter().map(|object| &object.id).filter(|id| {
            id.kind.group == nim::GROUP
                && self.store.record.suspension_of(id).is_none()
                && steps.binary_search_by(|step| step.object.id.cmp(id)).is_err()
        });
        let members = Vec::from_iter(ids.filter_map(|id| live.get(id)));
        parallel::map_light(&members, |it| {
            nim::repairs(it, &Track::new(Some(it)).scene(live), desired.operator)
        })
        .into_iter()
        .flatten()
        .filter(|repair| repair.target.kind != Kind::PVC)
        .map(|repair| Change::new(Action::Update, &repair.target).because(repair.why))
        .collect()
    }

    /// Does for these members what their operator cannot: holds a workload at zero, wakes it, frees a volume.
    pub(super) async fn repair(&mut self, desired: &Desired, ids: impl Iterator<Item = &Id>) -> Result<()> {
        let live = &self.mirror.live;
        let ids: Vec<_> = ids.filter(|id| id.kind.group == nim::GROUP && self.may_write(id)).collect();
        let wanted = parallel::map_light(&ids, |id| {
            let object = live.get(id).filter(|it| self.store.set.owns(it) && !it.is_terminating())?;
            Some(nim::repairs(object, &self.tracks.get(id)?.scene(live), desired.operator))
        });
        let wanted =
            ids.iter().zip(wanted).flat_map(|(&id, all)| all.into_iter().flatten().map(move |it| (id, it)));
        let repairs: Vec<_> = wanted
            .filter(|(_, it)| !self.mirror.is_behind(&it.target) && self.fights.allows(&it.target))
            .collect();
        if self.options.is_agent {
            repairs.iter().for_each(|(id, repair)| self.note_repair(id, repair));
        }
        let faults = self.send_repairs(repairs).await?;
        ids.into_iter().for_each(|id| self.tracks.note_repair(id, None));
        // After a conflict, the watch brings the newer object and with it another try.
        for (id, error) in faults.into_iter().filter(|(_, error)| !error.is_conflict()) {
            self.tracks.note_repair(
                &id,
                Some(format!("needs a write to what its operator made, which failed: {error}")),
            );
        }
        Ok(())
    }

    /// Returns the members for which a repair was refused.
    pub(super) async fn send_repairs(
        &mut self,
        repairs: Vec<(&Id, Repair)>,
    ) -> Result<Vec<(Id, Error)>, Error> {
        let cluster = self.cluster.clone();
        let answers = repairs.into_iter().map(async |(id, repair)| {
            let patch = async {
                cluster
                    .patch(
                        &cluster.resource(&repair.target.kind)?,
                        &repair.target,
                        repair.subresource,
                        &repair.patch,
                    )
                    .await
            };
            (id, patch.await, repair)
        });
        let mut faults = Vec::new();
        for (id, answer, repair) in concurrently(answers).collect::<Vec<_>>().await {
            match answer {
                Ok(object) => {
                    tracing::info!(object = %repair.target, "{}", repair.why);
                    match repair.subresource {
                        Some(_) => self.mirror.note_scale(&repair.target, object),
                        None => self.mirror.insert_if_known(object),
                    }
                    // Its effect shows only with the next watch event.
                    self.tracks.renew_grace(id);
                }
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_refusal() || error.is_denied() => faults.push((id.clone(), error)),
                Err(error) => return Err(error),
            }
        }
        Ok(faults)
    }
}
