//! What the agent's parts know of its state, for probes and metrics to read without waiting for them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::mpsc;

use crate::manifest::Id;
use crate::nim::{self, gpus::Gpus};
use crate::plan::Action;
use crate::report::{Report, State};
use crate::sync::{Commit, Notice, Syncer};
use crate::{cluster, health};

/// Every request and renderer has a deadline, so only a fault of our own takes this long.
const STUCK: Duration = Duration::from_secs(15 * 60);

#[derive(Clone)]
pub struct Board(Arc<Mutex<Facts>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Feed,
    Leader,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    Source,
    Cluster,
    Sync,
}

#[derive(Default)]
pub struct Facts {
    pub set: String,
    pub is_leading: bool,
    pub is_suspended: bool,
    /// Of the newest commit that has a report.
    pub state: Option<State>,
    /// The newest commit in Git, and when it was first seen.
    pub newest: Option<(String, Instant)>,
    pub applied: Option<String>,
    pub fetched: Option<Timestamp>,
    pub gpus: Gpus,
    pub model_gpus: BTreeMap<Id, u64>,
    pub model_states: BTreeMap<Id, health::State>,
    pub errors: HashMap<Fault, u64>,
    pub verdicts: HashMap<State, u64>,
    pub drifts: u64,
    pub fights: u64,
    /// The commit whose models these are.
    shown: Option<String>,
    has_reached_cluster: bool,
    /// The faults that last, as they were logged.
    faults: HashMap<Fault, String>,
    busy_since: HashMap<Part, Instant>,
}

/// A part is at work for as long as this lives.
pub struct Busy(Board, Part);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.facts().busy_since.remove(&self.1);
    }
}

impl Board {
    pub fn new(set: &str) -> Self {
        Self(Arc::new(Mutex::new(Facts { set: set.to_owned(), ..Facts::default() })))
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn busy(&self, part: Part) -> Busy {
        self.facts().busy_since.insert(part, Instant::now());
        Busy(self.clone(), part)
    }

    pub fn health(&self) -> Result<(), String> {
        match self.facts().busy_since.iter().find(|(_, since)| since.elapsed() > STUCK) {
            Some((part, _)) => Err(format!("the {part:?} is stuck").to_lowercase()),
            None => Ok(()),
        }
    }

    pub fn readiness(&self) -> Result<(), String> {
        self.health()?;
        let facts = self.facts();
        if facts.has_reached_cluster && !facts.faults.contains_key(&Fault::Cluster) {
            Ok(())
        } else {
            Err("cannot reach the cluster".into())
        }
    }

    /// Counts a fault each time, and logs it only when it is new.
    pub fn note(&self, fault: Fault, error: &anyhow::Error) {
        let (mut facts, text) = (self.facts(), format!("{error:#}"));
        *facts.errors.entry(fault).or_default() += 1;
        if !facts.faults.values().any(|logged| *logged == text) {
            tracing::error!("{text}; trying again");
        }
        facts.faults.insert(fault, text);
    }

    /// A fault of a pass is the cluster's only if nothing gets through.
    pub fn note_failure(&self, error: &anyhow::Error) {
        let is_cut_off = matches!(
            error.downcast_ref(),
            Some(cluster::Error::Unreachable { .. } | cluster::Error::Unauthorized)
        );
        self.note(if is_cut_off { Fault::Cluster } else { Fault::Sync }, error);
    }

    pub fn clear(&self, fault: Fault) {
        let mut facts = self.facts();
        facts.has_reached_cluster |= fault == Fault::Cluster;
        if facts.faults.remove(&fault).is_some() {
            tracing::info!("{} works again", format!("the {fault:?}").to_lowercase());
        }
    }

    pub fn is_leading(&self) -> bool {
        self.facts().is_leading
    }

    pub fn set_leading(&self, is_leading: bool) {
        let mut facts = self.facts();
        (facts.is_leading, facts.state, facts.shown) = (is_leading, None, None);
        facts.model_states.clear();
    }

    pub fn note_fetch(&self) {
        self.clear(Fault::Source);
        self.facts().fetched = Some(Timestamp::now());
    }

    pub fn note_commit(&self, commit: &Commit) {
        let mut facts = self.facts();
        // Lag counts from the first commit that is not applied.
        let since = facts
            .newest
            .take()
            .filter(|(newest, _)| Some(newest) != facts.applied.as_ref())
            .map(|(_, since)| since);
        facts.newest = Some((commit.revision.clone(), since.unwrap_or_else(Instant::now)));
    }

    pub fn note_report(&self, report: &Report) {
        self.facts().state = Some(report.state);
    }

    /// Copies what has changed of the commit in force.
    pub fn show(&self, syncer: &mut Syncer) {
        let news = syncer.take_news();
        let mut facts = self.facts();
        facts.is_suspended = syncer.store.record.suspended.is_some();
        if let Some(planned) = syncer.planned().filter(|it| facts.shown.as_ref() != Some(&it.commit)) {
            (facts.gpus, facts.shown) = (planned.gpus, Some(planned.commit.clone()));
            facts.model_gpus =
                planned.models.iter().map(|model| (model.id.clone(), model.after.gpus)).collect();
            // The news covers a commit that only edits models. One that drops any needs a look at all.
            let drops =
                planned.changes.iter().any(|it| it.action >= Action::Delete || it.id.kind == nim::PIPELINE);
            if drops || !facts.model_states.keys().eq(facts.model_gpus.keys()) {
                facts.model_states =
                    syncer.model_states(None).map(|model| (model.id, model.verdict.state)).collect();
            }
        }
        facts.applied.clone_from(&syncer.store.record.applied);
        for entry in &news {
            facts
                .model_states
                .extend(syncer.model_states(Some(&entry.id)).map(|model| (model.id, model.verdict.state)));
        }
        if facts.newest.as_ref().is_some_and(|(newest, _)| syncer.enforced() == Some(newest)) {
            facts.state = Some(syncer.state());
        }
    }

    /// Counts reports and drift.
    pub fn listener(&self) -> mpsc::UnboundedSender<Notice> {
        let (board, (sender, mut notices)) = (self.clone(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Some(notice) = notices.recv().await {
                let mut facts = board.facts();
                match notice {
                    Notice::Report(report) => *facts.verdicts.entry(report.state).or_default() += 1,
                    Notice::Drift(drift) if drift.refusal.is_some() => {
                        *facts.errors.entry(Fault::Sync).or_default() += 1
                    }
                    Notice::Drift(drift) => {
                        (facts.drifts, facts.fights) =
                            (facts.drifts + 1, facts.fights + u64::from(drift.is_fight))
                    }
                }
            }
        });
        sender
    }
}
