//! Keeps each commit's report, and tells the cluster and any listener when it changes.

mod succession;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Commit, Plan, Syncer};
use crate::check::Finding;
use crate::manifest::Id;
use crate::nim::gpus::Ledger;
use crate::plan::{Action, Change, Record};
use crate::report::{ClusterName, Drift, Report, State, short};

/// A report whose state stays the same is stored again at most this often.
const SAVE_PERIOD: Duration = Duration::from_secs(10);
const DRIFTS_KEPT: usize = 20;

/// News for those who publish it. Each comes once the cluster has stored it.
#[derive(Debug, Clone)]
pub enum Notice {
    /// A report is new, or its state or cause has changed.
    Report(Arc<Report>),
    Drift(Drift),
}

#[derive(Default)]
pub(super) struct Journal {
    /// What the last pass planned for the commit in force.
    planned: Option<Report>,
    /// That pass took up a commit that was in force already.
    is_resumed: bool,
    /// The reports of the commit in force and of the newest one, as the cluster has them.
    stored: Vec<Arc<Report>>,
    /// The version of the verdicts when they were last stored, and the time.
    saved: Option<(u64, Instant)>,
    /// Commits that may have no verdict yet. Each is looked at once it is neither in force nor the newest.
    unclosed: BTreeSet<String>,
    /// Commits whose last report may have been stored though its write failed, and so was told to nobody.
    untold: BTreeSet<String>,
    /// The commit that the branch has gone back to, until it is ready.
    returned: Option<String>,
    drifts: Vec<Drift>,
    listeners: Vec<mpsc::UnboundedSender<Notice>>,
}

impl Journal {
    pub fn note_drift(&mut self, drift: Drift) {
        tracing::warn!(object = %drift.id, manager = drift.manager, "{}: {}", drift.what(), drift.outcome());
        self.drifts.push(drift);
    }

    pub fn note_ledger(&mut self, ledger: Ledger) {
        let Some(report) = &mut self.planned else { return };
        (report.gpus, report.models) = (ledger.gpus, ledger.models);
        report.findings.extend(ledger.findings);
    }

    /// Puts what the server made of an untried edit in place of what was foreseen.
    pub fn correct(&mut self, id: &Id, change: Option<Change>) {
        let Some(Report { changes, .. }) = &mut self.planned else { return };
        // Such a commit has only steps, which are sorted.
        if let Ok(index) = changes.binary_search_by(|foreseen| foreseen.id.cmp(id)) {
            changes.splice(index..=index, change);
        }
    }

    /// Turns a deletion that was planned, and not made, into what happened.
    pub fn note_spared(&mut self, id: &Id, why: String) {
        tracing::info!(object = %id, "kept, since {why}");
        let mut changes = self.planned.iter_mut().flat_map(|report| &mut report.changes);
        if let Some(change) = changes.find(|it| it.action == Action::Delete && it.id == *id) {
            *change = Change::new(Action::Keep, id).because(why);
        }
    }

    /// Takes back changes that the pass will not make after all.
    pub fn withdraw<'a>(&mut self, changes: impl Iterator<Item = &'a Change>) {
        let ids: BTreeSet<_> = changes.map(|change| &change.id).collect();
        let Some(report) = self.planned.as_mut().filter(|_| !ids.is_empty()) else { return };
        report.changes.retain(|change| !ids.contains(&change.id));
        report.models.retain(|model| !ids.contains(&model.id));
        let message = format!(
            "nothing was deleted, since the server refused a change; objects that wait to go: {}",
            ids.len()
        );
        report.findings.push(Finding::note("deletions-put-off", message));
    }

    /// The stored report of the commit in force, if the last pass was not its first.
    pub fn resumed(&self) -> Option<&Report> {
        let planned = self.planned.as_ref().filter(|_| self.is_resumed)?;
        self.stored.iter().map(Arc::as_ref).find(|report| report.commit == planned.commit)
    }

    fn tell(&self, notice: Notice) {
        self.listeners.iter().for_each(|listener| drop(listener.send(notice.clone())));
    }
}

impl Syncer {
    pub fn listen(&mut self, listener: mpsc::UnboundedSender<Notice>) {
        self.journal.listeners.push(listener);
    }

    pub(super) fn dismiss_listeners(&mut self) {
        self.journal.listeners.clear();
    }

    /// The report of the commit in force, without its verdicts.
    pub fn planned(&self) -> Option<&Report> {
        self.journal.planned.as_ref()
    }

    /// The report of the commit in force, as of now.
    pub fn report(&self) -> Option<Report> {
        let mut report = self.journal.planned.clone()?;
        report.cluster = self.cluster_name();
        report.conclude(self.tracks.state(), self.tracks.entries().collect(), Timestamp::now());
        Some(report)
    }

    pub(super) fn begin_report(&self, commit: &Commit, plan: &Plan, started: Timestamp) -> Report {
        Report {
            gpus: plan.ledger.gpus,
            models: plan.ledger.models.clone(),
            findings: plan.desired.findings.clone(),
            changes: plan.changes().cloned().collect(),
            ..self.blank_report(commit, started)
        }
    }

    fn blank_report(&self, commit: &Commit, started: Timestamp) -> Report {
        Report {
            subject: commit.subject.clone(),
            author: commit.author.clone(),
            cluster: self.cluster_name(),
            ..Report::new(&self.store.set.name, &commit.revision, started)
        }
    }

    fn cluster_name(&self) -> ClusterName {
        ClusterName { id: self.store.identity().to_owned(), name: self.cluster.name.to_string() }
    }

    pub(super) fn has_unsaved_news(&self) -> bool {
        self.journal.planned.is_some()
            && self.journal.saved.is_none_or(|(version, _)| version != self.tracks.version)
    }

    /// Stores the report of the commit in force if its state has changed, and now and then if only its details have.
    pub(super) async fn save_report(&mut self) -> Result<()> {
        self.restore_record().await?;
        self.announce_return().await;
        let Some(planned) = &self.journal.planned else { return Ok(()) };
        let state = self.journal.stored.iter().find(|it| it.commit == planned.commit).map(|it| it.state);
        let is_urgent = state != Some(State::Ready) && state != Some(self.tracks.state());
        let is_time = self.journal.saved.is_none_or(|(_, time)| time.elapsed() >= SAVE_PERIOD);
        if self.has_unsaved_news() && (is_urgent || is_time) {
            self.flush_report().await?;
        }
        self.close_overtaken().await?;
        self.save_drifts().await?;
        self.store.delete_evicted().await
    }

    pub async fn flush_report(&mut self) -> Result<()> {
        // Once another sync has taken over, the verdicts are about its commit.
        let applied = self.store.record.applied.as_ref();
        if self.has_unsaved_news() && self.planned().is_some_and(|report| Some(&report.commit) == applied) {
            // First, so that the reports' times are in the order in which they are told.
            self.close_overtaken().await?;
            let mut report = self.report().expect("a commit is in force");
            if let Some(stored) = self.journal.resumed() {
                report.continue_from(stored);
            }
            self.save(report).await?;
        }
        self.journal.saved = Some((self.tracks.version, Instant::now()));
        Ok(())
    }

    async fn recall(&mut self, revision: &str) -> Result<Option<&Report>> {
        let is_untold = self.journal.untold.contains(revision);
        if is_untold || !self.journal.stored.iter().any(|report| report.commit == revision) {
            if let Some(report) = self.store.report(revision).await?.map(Arc::new) {
                let known = self.journal.stored.extract_if(.., |it| it.commit == revision).next();
                if is_untold && is_news(known.as_deref(), &report) {
                    self.announce(&report).await;
                }
                self.journal.stored.push(report);
            }
            self.journal.untold.remove(revision);
        }
        Ok(self.journal.stored.iter().map(Arc::as_ref).find(|report| report.commit == revision))
    }

    async fn save(&mut self, mut report: Report) -> Result<()> {
        report.leave_out_the_uneventful();
        if self.journal.untold.contains(&report.commit) {
            self.recall(&report.commit).await?;
        }
        let old = self.journal.stored.iter().find(|old| old.commit == report.commit);
        let is_news = is_news(old.map(Arc::as_ref), &report);
        if old.is_some_and(|old| old.state == State::Ready || !is_news && old.objects == report.objects) {
            return Ok(());
        }
        let report = Arc::new(report);
        self.store
            .save(&report)
            .await
            .inspect_err(|_| self.journal.untold.extend([report.commit.clone()]))?;
        if is_news {
            self.announce(&report).await;
        }
        let record = &self.store.record;
        let is_current =
            |commit: &String| [record.applied.as_ref(), record.reports.last()].contains(&Some(commit));
        self.journal.stored.retain(|old| {
            old.commit != report.commit
                && (is_current(&old.commit) || self.journal.unclosed.contains(&old.commit))
        });
        self.journal.stored.push(report);
        Ok(())
    }

    async fn announce(&self, report: &Arc<Report>) {
        let Report { state, summary, .. } = &**report;
        let (commit, is_warning) = (short(&report.commit), [State::Failed, State::Held].contains(state));
        match is_warning {
            true => tracing::warn!(commit, %state, "{summary}"),
            false => tracing::info!(commit, %state, "{summary}"),
        }
        self.journal.tell(Notice::Report(report.clone()));
        if *state != State::Progressing {
            let message = format!("{commit} {state}: {summary}");
            self.store.announce(is_warning, &format!("Commit{state:?}"), &message).await;
        }
    }

    /// A ready report is final, so storing it tells nobody that its commit is back and ready again.
    async fn announce_return(&mut self) {
        let is_back = |commit: &mut String| {
            self.journal.planned.as_ref().is_some_and(|planned| planned.commit == *commit)
                && self.tracks.state() == State::Ready
        };
        let Some(commit) = self.journal.returned.take_if(is_back) else { return };
        let was_ready = self.journal.stored.iter().any(|it| it.commit == commit && it.state == State::Ready);
        if let Some(report) = self.report().filter(|_| was_ready) {
            self.announce(&Arc::new(report)).await;
        }
    }

    /// Writes a record that was deleted again, and those of its reports that are at hand. The others went with it.
    pub async fn restore_record(&mut self) -> Result<()> {
        if !self.store.was_deleted {
            return Ok(());
        }
        let stored = &self.journal.stored;
        let forget_the_lost = |record: &mut Record| {
            let Record { reports, applied, .. } = record;
            reports.retain(|it| {
                applied.as_ref() == Some(it) || stored.iter().any(|report| report.commit == *it)
            });
            Ok(())
        };
        self.store.update(forget_the_lost).await?;
        for report in stored {
            self.store.save(report).await?;
        }
        self.store.was_deleted = false;
        tracing::warn!("the set's record was deleted, and is written again; older reports are lost");
        Ok(())
    }

    /// Drift joins the report of the commit in force, even one whose state is final.
    async fn save_drifts(&mut self) -> Result<()> {
        let drifts = std::mem::take(&mut self.journal.drifts);
        let applied = self.store.record.applied.as_ref().filter(|_| !drifts.is_empty());
        let Some(report) = self.journal.stored.iter_mut().find(|it| Some(&it.commit) == applied) else {
            return Ok(());
        };
        let report = Arc::make_mut(report);
        report.drift.extend(drifts.iter().cloned());
        report.drift.drain(..report.drift.len().saturating_sub(DRIFTS_KEPT));
        self.journal.is_resumed = true;
        self.store.save(report).await?;
        for (index, drift) in drifts.into_iter().enumerate() {
            if index < DRIFTS_KEPT {
                self.store.announce(true, "Drift", &drift.to_string()).await;
            }
            self.journal.tell(Notice::Drift(drift));
        }
        Ok(())
    }
}

fn is_news(old: Option<&Report>, new: &Report) -> bool {
    old.is_none_or(|old| old.state != new.state || new.state == State::Failed && old.summary != new.summary)
}
