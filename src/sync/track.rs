//! Where each object of the commit in force stands.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Desired;
use crate::health::{self, Scene, State, Verdict};
use crate::manifest::{Id, Json, Live};
use crate::plan::MANAGER;
use crate::report::{self, Entry, Report};
use crate::{nim, parallel};

/// For a fault that may pass by itself.
const GRACE: SignedDuration = SignedDuration::from_secs(8);

/// A report shows this only if the cluster could not be followed after the writes.
const UNJUDGED: &str = "has not been judged yet";

/// How many of the latest objects a tick judges again, and how many of the others.
const PER_TICK: usize = 50;

#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    Applied,
    /// Not written yet: it waits for a dependency, for its old self to go, or for a `resume`.
    Waiting,
    Refused(String),
    /// It has left Git, and the cluster has accepted its deletion.
    Leaving,
}

pub struct Track {
    pub standing: Standing,
    pub verdict: Verdict,
    /// Why the last write to its workload or volume failed.
    pub repair_fault: Option<String>,
    /// Tells an object that is leaving from a new one of its name.
    pub deleted_uid: String,
    applied_at: Timestamp,
    previous: Option<Arc<Value>>,
    failing_since: Option<Timestamp>,
    /// None while it is ready or stopped.
    unsettled_at: Option<Timestamp>,
    /// Why it was failing before this pass.
    old_failure: Option<String>,
    /// It has been failing since before this commit, and for a cause that the commit did not bring.
    is_inherited: bool,
    /// The last write that may mend that failure.
    treated_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct Tracks {
    all: BTreeMap<Id, Track>,
    /// Their verdicts may be out of date.
    pub dirty: BTreeSet<Id>,
    progressing: BTreeSet<Id>,
    failed: BTreeSet<Id>,
    /// Not written, refused, leaving, or with a repair that failed.
    unfinished: BTreeSet<Id>,
    /// Those of them that are refused.
    refused: BTreeSet<Id>,
    /// The last to be written or given a grace, whose short waits must end on time.
    latest: VecDeque<Id>,
    /// The last of the others that a tick judged again.
    turn: Id,
    /// Their verdicts have changed, and nobody has been told.
    news: BTreeSet<Id>,
    /// The pass has not come to its deletions, or broke off before their end.
    pub is_unfinished: bool,
    /// Grows with each change of a verdict.
    pub version: u64,
}

impl Track {
    pub fn new(live: Option<&Value>) -> Self {
        let entries = live.into_iter().flat_map(|live| live["metadata"]["managedFields"].items());
        let applied_at =
            entries.filter(|entry| entry["manager"] == MANAGER).find_map(|entry| entry["time"].time());
        Self {
            standing: Standing::Applied,
            verdict: Verdict::progressing(UNJUDGED),
            repair_fault: None,
            deleted_uid: String::new(),
            applied_at: applied_at.unwrap_or_else(Timestamp::now),
            previous: None,
            // A fault that is there at first sight has had its grace.
            failing_since: applied_at,
            unsettled_at: Some(Timestamp::MIN),
            old_failure: None,
            is_inherited: false,
            treated_at: None,
        }
    }

    pub fn scene<'a>(&'a self, live: &'a Live) -> Scene<'a> {
        let (now, previous) = (Timestamp::now(), self.previous.as_deref());
        Scene {
            live,
            now,
            applied_at: self.applied_at,
            unsettled_at: self.unsettled_at.unwrap_or(now),
            previous,
        }
    }
}

impl Tracks {
    /// Turns to a commit, and notes what was failing before it. `earlier` is its report, if it is in force already.
    pub fn follow(&mut self, desired: &Desired, live: &Live, earlier: Option<&Report>) {
        let inherited = earlier.map(|report| {
            BTreeSet::from_iter(report.objects.iter().filter(|it| it.already_failing).map(|it| &it.id))
        });
        let has_same_ids = self.all.keys().eq(desired.all().map(|object| &object.id));
        if !has_same_ids {
            let is_over = |(id, track): &(&Id, &Track)| {
                desired.declared(id).is_none() && track.standing != Standing::Leaving
            };
            for id in Vec::from_iter(self.all.iter().filter(is_over).map(|(id, _)| id.clone())) {
                self.remove(&id);
            }
        }
        for track in self.all.values_mut() {
            let is_failing = track.verdict.state == State::Failed && track.standing == Standing::Applied;
            track.old_failure = is_failing.then(|| track.verdict.reason.clone());
            if inherited.is_none() {
                (track.is_inherited, track.treated_at) = (is_failing, None);
            }
        }
        for id in self.unfinished.clone().into_iter().filter(|id| desired.declared(id).is_some()) {
            self.all.get_mut(&id).expect("it has a standing").standing = Standing::Applied;
            self.note_progress(&id);
            self.dirty.insert(id);
        }
        if has_same_ids {
            return;
        }
        let new: Vec<_> = desired.all().map(|it| &it.id).filter(|id| !self.all.contains_key(id)).collect();
        let tracks = parallel::map_light(&new, |&id| {
            let mut track = Track::new(live.get(id));
            let verdict =
                live.get(id).map(|object| nim::verdict(object, &track.scene(live), desired.operator));
            track.old_failure = verdict.filter(|it| it.state == State::Failed).map(|it| it.reason);
            track.is_inherited =
                inherited.as_ref().map_or(track.old_failure.is_some(), |ids| ids.contains(id));
            track
        });
        for (id, track) in new.into_iter().zip(tracks) {
            self.all.insert(id.clone(), track);
            self.stand(id, Standing::Applied);
        }
    }

    /// Gives each fault its grace from when `earlier`, or else this, first saw it.
    pub fn continue_graces(&mut self, earlier: &Tracks) {
        for (id, track) in &mut self.all {
            track.failing_since = earlier.get(id).and_then(|earlier| earlier.failing_since);
        }
    }

    pub fn get(&self, id: &Id) -> Option<&Track> {
        self.all.get(id)
    }

    pub fn is(&self, id: &Id, standing: &Standing) -> bool {
        self.get(id).is_some_and(|track| track.standing == *standing)
    }

    pub fn is_refused(&self, id: &Id) -> bool {
        self.refused.contains(id)
    }

    pub fn has_refusals(&self) -> bool {
        !self.refused.is_empty()
    }

    /// Whatever was said of the object before no longer holds.
    pub fn stand(&mut self, id: &Id, standing: Standing) {
        let track = self.all.entry(id.clone()).or_insert_with(|| Track::new(None));
        (track.standing, track.verdict) = (standing, Verdict::progressing(UNJUDGED));
        self.failed.remove(id);
        self.progressing.insert(id.clone());
        self.dirty.insert(id.clone());
        self.note_progress(id);
    }

    fn note_progress(&mut self, id: &Id) {
        let track = self.all.get(id);
        let is_unfinished =
            track.is_some_and(|it| it.standing != Standing::Applied || it.repair_fault.is_some());
        include(&mut self.unfinished, id, is_unfinished);
        include(&mut self.refused, id, track.is_some_and(|it| matches!(it.standing, Standing::Refused(_))));
    }

    fn note_latest(&mut self, id: &Id) {
        self.latest.retain(|other| other != id);
        self.latest.push_front(id.clone());
        self.latest.truncate(PER_TICK);
    }

    pub fn note_write(&mut self, id: &Id, previous: Option<Arc<Value>>) {
        self.stand(id, Standing::Applied);
        let track = self.all.get_mut(id).expect("it was just given a standing");
        (track.applied_at, track.previous) = (Timestamp::now(), previous);
        self.note_treatment(id);
    }

    /// A write to the object, or to what it waits for, needs a moment to show. Until then its old failure is no news.
    pub fn note_treatment(&mut self, id: &Id) {
        if let Some(track) = self.all.get_mut(id) {
            (track.treated_at, track.failing_since) = (Some(Timestamp::now()), None);
            self.dirty.insert(id.clone());
            self.note_latest(id);
        }
    }

    pub fn note_deletion(&mut self, id: &Id, uid: &str) {
        self.stand(id, Standing::Leaving);
        self.all.get_mut(id).expect("it was just given a standing").deleted_uid = uid.to_owned();
    }

    pub fn renew_grace(&mut self, id: &Id) {
        if let Some(track) = self.all.get_mut(id) {
            track.failing_since = None;
        }
    }

    pub fn note_repair(&mut self, id: &Id, fault: Option<String>) {
        self.all.get_mut(id).into_iter().for_each(|track| track.repair_fault.clone_from(&fault));
        self.note_progress(id);
    }

    pub fn remove(&mut self, id: &Id) {
        self.all.remove(id);
        self.note_progress(id);
        for ids in [&mut self.dirty, &mut self.progressing, &mut self.failed, &mut self.news] {
            ids.remove(id);
        }
        self.version += 1;
    }

    /// Records a verdict, and says whether the object's state has changed.
    pub fn judge(&mut self, id: &Id, mut verdict: Verdict) -> bool {
        let Some(track) = self.all.get_mut(id) else { return false };
        let now = Timestamp::now();
        track.failing_since = (verdict.state == State::Failed).then(|| track.failing_since.unwrap_or(now));
        track.unsettled_at = (verdict.state > State::Ready).then(|| track.unsettled_at.unwrap_or(now));
        let is_recent = |time: Option<Timestamp>| time.is_some_and(|time| now.duration_since(time) < GRACE);
        let is_old = track.old_failure.as_ref() == Some(&verdict.reason);
        let has_grace =
            verdict.may_pass && is_recent(track.failing_since) || is_old && is_recent(track.treated_at);
        if has_grace {
            verdict.state = State::Progressing;
        }
        if verdict.state <= State::Ready {
            (track.previous, track.is_inherited) = (None, false);
        } else if verdict.state == State::Failed && !is_old && track.treated_at.is_some() {
            track.is_inherited = false;
        }
        include(&mut self.progressing, id, verdict.state == State::Progressing);
        include(&mut self.failed, id, verdict.state == State::Failed);
        if verdict != track.verdict {
            self.news.insert(id.clone());
            self.version += 1;
        }
        let has_moved = std::mem::replace(&mut track.verdict, verdict).state != track.verdict.state;
        if has_grace {
            self.note_latest(id);
        }
        has_moved
    }

    /// Time alone can change these verdicts. Where there are many, they take turns.
    pub fn doubt_progressing(&mut self) {
        let (later, earlier) = (self.progressing.range(&self.turn..), self.progressing.range(..&self.turn));
        let due: Vec<_> = later.chain(earlier).take(PER_TICK).cloned().collect();
        self.turn = due.last().cloned().unwrap_or_default();
        self.dirty.extend(due);
        self.dirty.extend(self.latest.iter().filter(|id| self.progressing.contains(id)).cloned());
    }

    /// Those that still need a write, or whose deletion is not over.
    pub fn unfinished(&self) -> impl Iterator<Item = (&Id, &Track)> {
        self.unfinished.iter().map(|id| (id, &self.all[id]))
    }

    pub fn having<'a>(&'a self, standing: &'a Standing) -> impl Iterator<Item = &'a Id> {
        self.unfinished().filter(move |(_, track)| track.standing == *standing).map(|(id, _)| id)
    }

    /// Neither ready nor stopped.
    pub fn open(&self) -> impl Iterator<Item = (&Id, &Track)> {
        self.progressing.iter().chain(&self.failed).map(|id| (id, &self.all[id]))
    }

    pub fn is_settled(&self) -> bool {
        self.progressing.is_empty()
    }

    pub fn state(&self) -> report::State {
        match (self.failed.is_empty(), self.is_settled() && !self.is_unfinished) {
            (false, _) => report::State::Failed,
            (true, false) => report::State::Progressing,
            (true, true) => report::State::Ready,
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.all.iter().map(|(id, track)| entry(id, track))
    }

    pub fn take_news(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.news).iter().map(|id| entry(id, &self.all[id])).collect()
    }
}

fn include(ids: &mut BTreeSet<Id>, id: &Id, belongs: bool) {
    if belongs {
        ids.insert(id.clone())
    } else {
        ids.remove(id)
    };
}

fn entry(id: &Id, track: &Track) -> Entry {
    let health::Verdict { state, reason, .. } = &track.verdict;
    Entry {
        id: id.clone(),
        state: *state,
        reason: reason.clone(),
        already_failing: track.is_inherited && *state == State::Failed,
        unapplied: matches!(track.standing, Standing::Waiting | Standing::Refused(_)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied_long_ago(id: &Id) -> Tracks {
        let mut tracks = Tracks::default();
        tracks.all.insert(id.clone(), Track { applied_at: Timestamp::UNIX_EPOCH, ..Track::new(None) });
        tracks
    }

    #[test]
    fn a_wait_counts_from_when_the_object_was_last_ready() {
        let (id, live) = (Id::default(), Live::default());
        let mut tracks = applied_long_ago(&id);
        let wait = |tracks: &Tracks| tracks.all[&id].scene(&live).awaiting("its Deployment", "look");
        assert_eq!(wait(&tracks).state, State::Failed);
        tracks.judge(&id, Verdict::ready(""));
        tracks.judge(&id, wait(&tracks));
        assert_eq!(wait(&tracks).state, State::Progressing);
    }

    #[test]
    fn a_tick_judges_few_objects_and_all_have_their_turn() {
        let mut tracks = Tracks::default();
        let ids =
            Vec::from_iter((0..4 * PER_TICK).map(|n| Id { name: n.to_string().into(), ..Id::default() }));
        ids.iter().for_each(|id| tracks.stand(id, Standing::Applied));
        tracks.note_write(&ids[7], None);
        let mut judged = BTreeSet::new();
        for _ in 0..5 {
            tracks.dirty.clear();
            tracks.doubt_progressing();
            assert!(tracks.dirty.len() <= PER_TICK + 1 && tracks.dirty.contains(&ids[7]));
            judged.append(&mut tracks.dirty);
        }
        assert_eq!(judged.len(), ids.len());
    }

    #[test]
    fn after_a_write_the_old_failure_has_its_grace_and_a_new_one_has_not() {
        let id = Id::default();
        let mut tracks = applied_long_ago(&id);
        tracks.all.get_mut(&id).unwrap().old_failure = Some("old".into());
        tracks.note_treatment(&id);
        for (reason, state) in [("old", report::State::Progressing), ("new", report::State::Failed)] {
            tracks.judge(&id, Verdict::failed(reason));
            assert_eq!(tracks.state(), state);
        }
    }
}
