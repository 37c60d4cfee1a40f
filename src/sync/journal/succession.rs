//! Which commit is in force and which is the newest, and a verdict for each that they overtake.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::check::Finding;
use crate::plan::Record;
use crate::report::{Report, State, short};
use crate::sync::{Commit, Desired, Syncer};

impl Syncer {
    /// Makes the commit the last good one, and widens the record to all that it may create.
    pub(in crate::sync) async fn record_start(
        &mut self,
        commit: &Commit,
        desired: &Desired,
        mut report: Report,
    ) -> Result<()> {
        let (revision, earlier) = (&commit.revision, self.store.record.applied.clone());
        let is_resumed = earlier.as_ref() == Some(revision);
        self.note_unclosed(revision);
        let mut scope = Record::default();
        scope.cover(desired.samples().map(|object| &object.id));
        let start = |record: &mut Record| {
            // Our own write is there already if only its answer was lost.
            let is_expected = record.applied == earlier || record.applied.as_ref() == Some(revision);
            ensure!(is_expected, "another sync applied a commit meanwhile; run this one again");
            record.kinds.extend(scope.kinds.iter().cloned());
            record.namespaces.extend(scope.namespaces.iter().cloned());
            (record.repository, record.path) = (commit.repository.clone(), commit.path.clone());
            record.ignored = desired.config.ignore.iter().flat_map(|it| it.fields.clone()).collect();
            if !is_resumed {
                (record.applied, record.ancestors) = (Some(revision.clone()), commit.ancestors.clone());
                record.committed = commit.time;
                // Otherwise the branch could return to that commit at any later time.
                record.approved.take_if(|approved| approved != revision);
                record.reports.retain(|other| other != revision);
                record.reports.push(revision.clone());
            }
            Ok(())
        };
        let is_new = !self.store.record.reports.contains(revision);
        self.store.update(start).await?;
        self.tracks.is_unfinished = true;
        if !is_resumed {
            // Writes that commits asked for are no fight.
            self.fights = Default::default();
        }
        if !is_new {
            self.recall(revision).await?;
        }
        if is_resumed && !self.journal.stored.iter().any(|it| it.commit == *revision && !it.is_rejected()) {
            report.note_unlisted_changes();
        }
        (self.journal.planned, self.journal.is_resumed, self.journal.saved) =
            (Some(report), is_resumed, None);
        Ok(())
    }

    /// Stores the report of a commit of which nothing is applied.
    pub(in crate::sync) async fn record_rejection(
        &mut self,
        commit: &Commit,
        mut report: Report,
    ) -> Result<Report> {
        self.note_unclosed(&commit.revision);
        if self.store.record.reports.contains(&commit.revision) {
            self.recall(&commit.revision).await?;
        }
        let make_newest = |record: &mut Record| {
            // One that had its turn before is the newest again, unless it is only being enforced.
            record
                .reports
                .retain(|other| *other != commit.revision || record.applied.as_ref() == Some(other));
            record.enlist(&commit.revision);
            Ok(())
        };
        self.store.update(make_newest).await?;
        report.cluster = self.cluster_name();
        if self.store.record.applied.as_ref() != Some(&commit.revision) {
            // A branch can return to a commit that was ready once, and of which nothing is in force now.
            self.journal.stored.retain(|old| old.commit != commit.revision || old.state != State::Ready);
        }
        self.close_overtaken().await?;
        report.finished = Some(Timestamp::now());
        self.save(report.clone()).await?;
        self.store.delete_evicted().await?;
        Ok(report)
    }

    /// Reports a commit as failed for a cause that ended its pass before the first write.
    pub async fn refuse(&mut self, commit: &Commit, cause: Finding) -> Result<Report> {
        let mut report = self.blank_report(commit, Timestamp::now());
        report.reject(State::Failed, cause.brief(), Timestamp::now());
        report.findings.push(cause);
        self.record_rejection(commit, report).await
    }

    /// Finds the commits that a process which was killed left without a verdict.
    pub async fn recall_unfinished(&mut self) -> Result<()> {
        let revisions = &self.store.record.reports;
        if revisions.len() > 1 {
            let stored = self.store.sweep_reports().await?;
            let is_closed =
                |revision: &String| stored.iter().any(|it| it.commit == *revision && !is_open(it));
            self.journal.unclosed.extend(revisions.iter().filter(|it| !is_closed(it)).cloned());
        }
        Ok(())
    }

    /// After a force-push, the newest commit may be one that has had its turn before.
    pub async fn return_to(&mut self, revision: &String) -> Result<()> {
        let reports = &self.store.record.reports;
        let Some(last) = reports.last().filter(|last| *last != revision && reports.contains(revision)) else {
            return Ok(());
        };
        self.journal.unclosed.insert(last.clone());
        self.journal.returned = Some(revision.clone());
        let move_to_end = |record: &mut Record| {
            record.reports.sort_by_key(|other| other == revision);
            Ok(())
        };
        self.store.update(move_to_end).await
    }

    /// Before the record is written, since a write that fails may have been carried out.
    fn note_unclosed(&mut self, revision: &String) {
        let Record { applied, reports, .. } = &self.store.record;
        self.journal.unclosed.extend(applied.iter().chain(reports.last()).chain([revision]).cloned());
    }

    pub(super) async fn close_overtaken(&mut self) -> Result<()> {
        let Record { applied, reports, .. } = &self.store.record;
        self.journal.unclosed.retain(|revision| reports.contains(revision));
        let newest = reports.last().cloned().unwrap_or_default();
        let is_due = |revision: &&String| **revision != newest && Some(*revision) != applied.as_ref();
        for revision in Vec::from_iter(self.journal.unclosed.iter().filter(is_due).cloned()) {
            let blank = Report::new(&self.store.set.name, &revision, Timestamp::now());
            let blank = Report { cluster: self.cluster_name(), ..blank };
            let mut report = self.recall(&revision).await?.cloned().unwrap_or(blank);
            if is_open(&report) {
                report.supersede(short(&newest), Timestamp::now());
                self.save(report).await?;
            }
            self.journal.unclosed.remove(&revision);
        }
        Ok(())
    }
}

/// Whether a newer commit would supersede it.
fn is_open(report: &Report) -> bool {
    [State::Progressing, State::Held].contains(&report.state)
}
