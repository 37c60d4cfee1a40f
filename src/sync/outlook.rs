//! How the commit in force is doing, for those who wait for it or show it.

use super::Syncer;
use super::track::Standing;
use crate::health::State;
use crate::manifest::Id;
use crate::nim::{self, ModelState, Stop};
use crate::report::{self, Entry};

impl Syncer {
    pub fn state(&self) -> report::State {
        self.tracks.state()
    }

    /// Whether waiting is of no more use: every object is ready, stopped, failed or suspended.
    pub fn is_settled(&self) -> bool {
        self.progressing().all(|id| self.store.record.suspension_of(id).is_some())
    }

    /// Whether the pass made its writes, and a broken watch keeps it from going on to the verdicts.
    pub fn awaits_watch(&self) -> bool {
        self.enforced.is_some() && !self.tracks.is_unfinished && self.mirror.outage().is_some()
    }

    /// Whether an object or a stop is about to be written. One that is not judged yet may need a repair.
    pub fn has_more_to_write(&self) -> bool {
        let is_next = |id| self.tracks.is(id, &Standing::Waiting) || self.stop_of(id) == Stop::Pending;
        !self.tracks.dirty.is_empty() || self.progressing().any(|id| self.may_write(id) && is_next(id))
    }

    /// Whether all of the commit is in the cluster, and no model that it stops still has a workload running.
    pub fn is_applied(&self) -> bool {
        let is_running = |id: &Id| {
            let models = self.mirror.live.get(id).map(nim::models).unwrap_or_default();
            models.iter().any(|model| model.is_stopped_but_running(&self.mirror.live))
        };
        let is_written =
            |id| self.tracks.is(id, &Standing::Applied) || self.tracks.is(id, &Standing::Leaving);
        self.tracks.dirty.is_empty()
            && self.tracks.open().all(|(id, _)| is_written(id))
            && !self.unfinished_stops().any(|(id, _)| is_running(id))
    }

    /// The objects whose stop or start waits for something slow, each with what that is.
    pub fn unfinished_stops(&self) -> impl Iterator<Item = (&Id, String)> {
        self.tracks.open().filter_map(|(id, _)| match self.stop_of(id) {
            Stop::Blocked(why) => Some((id, why)),
            _ => None,
        })
    }

    pub fn has_refusals(&self) -> bool {
        self.tracks.has_refusals()
    }

    /// Whether the server refused a write or a list, which only another pass tries again.
    pub fn needs_retry(&self) -> bool {
        self.tracks.has_refusals()
            || self.tracks.unfinished().any(|(_, track)| track.repair_fault.is_some())
            || self.mirror.gaps().any(|(_, error)| !error.is_denied())
    }

    /// The objects whose verdicts have changed since the last call.
    pub fn take_news(&mut self) -> Vec<Entry> {
        self.tracks.take_news()
    }

    /// The models of one member, or of all.
    pub fn model_states<'a>(&'a self, only: Option<&'a Id>) -> impl Iterator<Item = ModelState> + 'a {
        let live = &self.mirror.live;
        self.enforced.iter().flat_map(move |desired| {
            let all = desired.objects.iter().map(|object| &object.id).take_while(move |_| only.is_none());
            let members = all.chain(only).filter_map(|id| live.get(id).zip(self.tracks.get(id)));
            members
                .flat_map(|(object, track)| nim::model_states(object, &track.scene(live), desired.operator))
        })
    }

    fn progressing(&self) -> impl Iterator<Item = &Id> {
        self.tracks.open().filter(|(_, track)| track.verdict.state == State::Progressing).map(|(id, _)| id)
    }

    fn stop_of(&self, id: &Id) -> Stop {
        let (live, operator) =
            (&self.mirror.live, self.enforced.as_ref().and_then(|desired| desired.operator));
        let applied =
            live.get(id).zip(self.tracks.get(id).filter(|track| track.standing == Standing::Applied));
        applied
            .map_or(Stop::Applied, |(object, track)| nim::stop_progress(object, &track.scene(live), operator))
    }
}
