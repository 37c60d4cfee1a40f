//! After the apply: follows the cluster, finishes what had to wait, and judges each object.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::survey::Unseen;
use super::track::{Standing, Track};
use super::{Desired, Syncer};
use crate::health::{self, State, Verdict};
use crate::manifest::{Id, Json, redact};
use crate::{nim, parallel, plan};

/// Verdicts that time alone can change are looked at this often.
const TICK: Duration = Duration::from_secs(1);
const SWEEP: Duration = Duration::from_secs(10);

impl Syncer {
    /// Returns when [`Syncer::observe`] has something to do. Safe to cancel.
    pub async fn wait(&mut self) {
        let needs_tick =
            !self.tracks.is_settled() || !self.tracks.dirty.is_empty() || self.has_unsaved_news();
        tokio::select! {
            () = self.mirror.wait() => {}
            () = sleep_until(self.ticked + TICK), if needs_tick => {}
            () = self.fights.next_round() => {}
            _ = self.lookout.keep_up() => {}
        }
    }

    pub async fn observe(&mut self) -> Result<()> {
        self.mirror.catch_up();
        let changed = self.mirror.take_changed();
        if self.ticked.elapsed() >= TICK {
            self.ticked = Instant::now();
            self.tracks.doubt_progressing();
        }
        let (Some(desired), Some(interest)) = (self.enforced.clone(), self.interest.clone()) else {
            return Ok(());
        };
        for id in changed.into_iter().chain(self.fights.take_due()) {
            self.tracks.dirty.extend(interest.affected(&id, self.mirror.live.get(&id)).cloned());
            self.tracks.dirty.extend(self.tracks.get(&id).map(|_| id.clone()));
            self.suspects.extend(desired.get(&id).map(|_| id));
        }
        // A verdict from an outdated copy could call a broken model ready.
        if let Some(outage) = self.mirror.outage() {
            return Err(outage.clone().into());
        }
        if self.swept.elapsed() >= SWEEP {
            self.swept = Instant::now();
            let live = &mut self.mirror.live;
            health::spent_events(live, Timestamp::now()).iter().for_each(|id| live.forget(id));
        }
        self.undo_drift(&desired).await?;
        self.judge(&desired).await?;
        while self.release(&desired).await? {
            self.judge(&desired).await?;
        }
        self.save_report().await
    }

    pub(super) fn may_write(&self, id: &Id) -> bool {
        let record = &self.store.record;
        let is_suspended = self.options.is_agent && record.suspended.is_some();
        !self.options.preview && !is_suspended && record.suspension_of(id).is_none()
    }

    async fn judge(&mut self, desired: &Desired) -> Result<()> {
        let mut has_emptied = false;
        while !self.tracks.dirty.is_empty() {
            let dirty = Vec::from_iter(self.tracks.dirty.iter().cloned());
            self.repair(desired, dirty.iter()).await?;
            self.tracks.dirty.clear();
            let mut has_moved = false;
            let tracked = Vec::from_iter(dirty.iter().filter_map(|id| Some((id, self.tracks.get(id)?))));
            let verdicts =
                parallel::map_light(&tracked, |&(id, track)| (id, self.verdict(desired, id, track)));
            for (id, verdict) in verdicts {
                match verdict {
                    Some(verdict) => has_moved |= self.tracks.judge(id, verdict),
                    None => {
                        self.tracks.remove(id);
                        has_emptied = true;
                    }
                }
            }
            if has_moved {
                self.tracks.dirty = self.tracks.having(&Standing::Waiting).cloned().collect();
            }
        }
        let is_deleting = || self.tracks.having(&Standing::Leaving).next().is_some();
        if has_emptied && !self.options.preview && !is_deleting() {
            self.narrow(desired).await
        } else {
            Ok(())
        }
    }

    /// None for a deleted object that is gone.
    fn verdict(&self, desired: &Desired, id: &Id, track: &Track) -> Option<Verdict> {
        let live = self.mirror.live.get(id);
        let mut verdict = match (&track.standing, live, desired.get_absent(id)) {
            (Standing::Refused(why), ..) => Verdict::failed(why),
            (_, None, Some(absent)) => {
                nim::verdict_when_removed(&absent.json, &track.scene(&self.mirror.live))
            }
            (Standing::Leaving, live, _) => {
                health::terminating(live.filter(|it| it.uid() == track.deleted_uid)?)
            }
            (_, Some(_), Some(_)) => {
                Verdict::failed("is to be removed while stopped, but is no member or is marked to stay")
            }
            (Standing::Waiting, ..) => {
                self.obstacle(desired, id).unwrap_or_else(|| Verdict::progressing("waits to be applied"))
            }
            (Standing::Applied, None, _) => Verdict::failing("was deleted from the cluster"),
            (Standing::Applied, Some(object), _) => {
                let scene = track.scene(&self.mirror.live);
                let crd = self.platform.definition(&id.kind).filter(|_| id.kind.group != nim::GROUP);
                crd.and_then(|crd| health::unreported(object, crd, &scene))
                    .unwrap_or_else(|| nim::verdict(object, &scene, desired.operator))
            }
        };
        if let Some(fault) = track.repair_fault.as_ref().or(self.fights.complaint(id)) {
            verdict = Verdict::failing(fault);
        }
        let secrets = desired.get(id).map(|object| plan::secrets_of(object)).unwrap_or_default();
        Some(Verdict { reason: redact::values(&verdict.reason, &secrets), ..verdict })
    }

    /// What keeps an object from being written now.
    pub(super) fn obstacle(&self, desired: &Desired, id: &Id) -> Option<Verdict> {
        if let Some(suspension) = self.store.record.suspension_of(id) {
            return Some(Verdict::progressing(format!("differs from Git, and is {suspension}")));
        }
        if let Some(old) = self.mirror.live.get(id).filter(|old| old.is_terminating()) {
            return Some(health::terminating(old).because("is made again once the old one is gone, which "));
        }
        if let Some(verdict) = self.handover_obstacle(desired, id) {
            return Some(verdict);
        }
        // Drift is undone at once, and a stop frees GPUs whatever else is broken.
        let is_stop = || {
            desired
                .get(id)
                .is_some_and(|it| plan::Stage::of(&it.json, self.mirror.live.get(id)) == plan::Stage::STOP)
        };
        let needed =
            desired.dependencies.get(id).filter(|_| self.tracks.is(id, &Standing::Waiting) && !is_stop())?;
        Verdict::worst(needed.iter().filter_map(|other| match self.tracks.get(other)?.verdict.state {
            State::Ready | State::Stopped => None,
            State::Progressing => Some(Verdict::progressing(format!("waits for {other}"))),
            State::Failed => {
                Some(Verdict::failed(format!("was not applied, since it depends on {other}, which failed")))
            }
        }))
    }

    /// Applies the objects that need wait no longer, and says whether there were any.
    async fn release(&mut self, desired: &Desired) -> Result<bool> {
        let waiting = self.tracks.having(&Standing::Waiting);
        let free = waiting.filter(|id| self.may_write(id) && self.obstacle(desired, id).is_none());
        let objects: Vec<_> = free.filter_map(|id| desired.get(id).cloned()).collect();
        if objects.is_empty() {
            return Ok(false);
        }
        let steps = self.preview(desired, &objects, &Unseen::new()).await?;
        // The others wait until they are written, or a write that fails would leave the old object to be judged.
        let mut has_step = Id::among(steps.iter().map(|step| &step.object.id));
        for object in objects.iter().filter(move |object| !has_step(&object.id)) {
            self.tracks.stand(&object.id, Standing::Applied);
        }
        self.apply(desired, steps, Vec::new()).await?;
        Ok(true)
    }
}
