//! The report on one commit, and its renderings.

mod diff;
mod drift;
pub mod markdown;
mod review;
pub mod status;
pub mod status_text;
pub mod text;
pub mod text_wrap;

use std::fmt;

use anyhow::anyhow;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use diff::Diff;
pub use drift::Drift;
pub use review::{Deviation, Review, SetReview};

use crate::check::{Finding, Severity};
use crate::health;
use crate::manifest::Id;
use crate::nim::gpus::{Effect, Gpus, ModelChange};
use crate::plan::{Change, FORMAT, check_format};

/// A stored report lists every object up to this many, and beyond it only those with something to tell.
const LISTED_WHOLE: usize = 200;
const UNLISTED: &str = "changes-not-listed";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub format: u64,
    /// The set's.
    pub name: String,
    /// A commit's id or, for a folder that differs from its commit, `worktree-` and a hash.
    pub commit: String,
    pub state: State,
    /// One line; for a failure, its first cause.
    pub summary: String,
    pub subject: String,
    pub author: String,
    pub cluster: ClusterName,
    pub started: Timestamp,
    /// When it reached its state, unless that is `progressing`.
    pub finished: Option<Timestamp>,
    pub gpus: Gpus,
    pub models: Vec<ModelChange>,
    pub findings: Vec<Finding>,
    pub changes: Vec<Change>,
    pub objects: Vec<Entry>,
    /// How many objects the list leaves out.
    pub omitted: usize,
    /// The newest edits that the agent undid while the commit was in force.
    pub drift: Vec<Drift>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ready,
    Progressing,
    Failed,
    Held,
    Superseded,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterName {
    /// The UID of the set's record, which no other cluster shares.
    pub id: String,
    pub name: String,
}

/// The verdict on one object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub id: Id,
    pub state: health::State,
    pub reason: String,
    /// It was failing before this commit too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub already_failing: bool,
    /// The commit's version of it is not in the cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unapplied: bool,
}

/// The first seven digits of a commit's id. Other revisions are short already.
pub fn short(revision: &str) -> &str {
    if is_commit(revision) { &revision[..7] } else { revision }
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() >= 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Such as `1 model` and `2 models`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl State {
    pub const ALL: [Self; 5] = [Self::Ready, Self::Progressing, Self::Failed, Self::Held, Self::Superseded];

    pub fn of(objects: &[Entry]) -> Self {
        match objects.iter().map(|entry| entry.state).max() {
            Some(health::State::Failed) => Self::Failed,
            Some(health::State::Progressing) => Self::Progressing,
            _ => Self::Ready,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Report {
    pub fn new(name: &str, commit: &str, started: Timestamp) -> Self {
        Self {
            format: FORMAT,
            name: name.to_owned(),
            commit: commit.to_owned(),
            state: State::Progressing,
            summary: String::new(),
            subject: String::new(),
            author: String::new(),
            cluster: ClusterName::default(),
            started,
            finished: None,
            gpus: Gpus::default(),
            models: Vec::new(),
            findings: Vec::new(),
            changes: Vec::new(),
            objects: Vec::new(),
            omitted: 0,
            drift: Vec::new(),
        }
    }

    /// Reads a stored report, unless a later release wrote it.
    pub fn read(json: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<u64>,
        }
        check_format(serde_json::from_str::<Header>(json)?.format, "it").map_err(|why| anyhow!(why))?;
        Ok(serde_json::from_str(json)?)
    }

    /// Whether nothing of the commit was applied.
    pub fn is_rejected(&self) -> bool {
        self.objects.is_empty() && self.omitted == 0 && self.state != State::Ready
    }

    /// Ends a commit of which nothing is applied. A held one keeps its changes, for whoever must approve them.
    pub fn reject(&mut self, state: State, why: String, now: Timestamp) {
        if state != State::Held {
            self.changes.clear();
            self.models.clear();
            self.gpus.after = self.gpus.before;
        }
        (self.state, self.summary, self.finished) = (state, why, Some(now));
    }

    pub fn supersede(&mut self, by: &str, now: Timestamp) {
        (self.state, self.summary, self.finished) =
            (State::Superseded, format!("overtaken by {by}"), Some(now));
    }

    /// The report of a commit that this one passed over, so that it was never tried.
    pub fn skip(&self, commit: &str) -> Self {
        let mut skipped =
            Self { cluster: self.cluster.clone(), ..Self::new(&self.name, commit, self.started) };
        skipped.supersede(short(&self.commit), self.started);
        skipped
    }

    pub fn was_skipped(&self) -> bool {
        self.state == State::Superseded && self.finished == Some(self.started)
    }

    pub fn conclude(&mut self, state: State, objects: Vec<Entry>, now: Timestamp) {
        let having = |state| objects.iter().filter(move |entry| entry.state == state);
        let culprit = having(health::State::Failed).min_by_key(|entry| entry.already_failing);
        self.summary = match culprit {
            Some(Entry { id, reason, already_failing, .. }) => {
                let since = if *already_failing { " (failing before this commit)" } else { "" };
                let others = having(health::State::Failed).count() - 1;
                format!(
                    "{id}{since}: {reason}{}",
                    if others > 0 { format!(" (and {others} more)") } else { String::new() }
                )
            }
            None if objects.is_empty() => "the set is empty".into(),
            None => {
                let counts = [health::State::Ready, health::State::Stopped, health::State::Progressing]
                    .map(|state| (having(state).count(), state));
                Vec::from_iter(
                    counts
                        .iter()
                        .filter(|(count, _)| *count > 0)
                        .map(|(count, state)| format!("{count} {state}")),
                )
                .join(", ")
            }
        };
        if state != self.state || self.finished.is_none() {
            self.finished = (state != State::Progressing).then_some(now);
        }
        (self.state, self.objects) = (state, objects);
    }

    /// Stands in for the report of the commit in force, which is stored only after the last write.
    pub fn unstored(set: &str, commit: &str, now: Timestamp) -> Self {
        Self {
            summary: "it is being applied, or its sync was cut short".into(),
            ..Self::new(set, commit, now)
        }
    }

    /// For a later pass over a commit whose first left no report.
    pub fn note_unlisted_changes(&mut self) {
        let message =
            "an earlier sync of this commit left no report, so the changes that it made are not listed";
        self.findings.push(Finding::note(UNLISTED, message));
    }

    /// A later pass over the same commit finds its changes made already.
    pub fn continue_from(&mut self, earlier: &Report) {
        if earlier.is_rejected() {
            return;
        }
        let known: std::collections::BTreeSet<_> = earlier.changes.iter().map(|change| &change.id).collect();
        self.changes.retain(|change| !known.contains(&change.id));
        self.changes.splice(..0, earlier.changes.iter().cloned());
        if earlier.findings.iter().any(|it| it.rule == UNLISTED) {
            self.findings.retain(|it| it.rule != UNLISTED);
            self.note_unlisted_changes();
        }
        (self.started, self.gpus.before) = (earlier.started, earlier.gpus.before);
        (self.models, self.drift) = (earlier.models.clone(), earlier.drift.clone());
    }

    /// Makes the size of a large set's report follow what happened in it.
    pub fn leave_out_the_uneventful(&mut self) {
        if self.objects.len() > LISTED_WHOLE {
            let changed: std::collections::BTreeSet<_> =
                self.changes.iter().map(|change| &change.id).collect();
            let count = self.objects.len();
            self.objects.retain(|entry| entry.state != health::State::Ready || changed.contains(&entry.id));
            self.omitted += count - self.objects.len();
            self.models.retain(|model| model.effect != Effect::None);
            self.findings.retain(|it| {
                it.severity != Severity::Note || it.object.iter().all(|id| changed.contains(id))
            });
        }
    }

    /// Drops the least telling half of what is left, for a report that is too large to store. False if nothing is.
    pub fn abridge(&mut self) -> bool {
        let mut diffs: Vec<_> = self.changes.iter_mut().filter(|change| !change.diff.is_empty()).collect();
        if !diffs.is_empty() {
            diffs.sort_by_key(|change| change.diff.len());
            let half = diffs.len() / 2;
            diffs[half..].iter_mut().for_each(|change| change.diff = Default::default());
            return true;
        }
        let count = self.objects.len();
        let had_any = count + self.changes.len() + self.models.len() + self.findings.len() > 0;
        self.objects.sort_by_key(|entry| std::cmp::Reverse(entry.state));
        self.findings.sort_by_key(|finding| finding.severity);
        self.objects.truncate(count / 2);
        self.omitted += count - count / 2;
        self.changes.truncate(self.changes.len() / 2);
        self.models.truncate(self.models.len() / 2);
        self.findings.truncate(self.findings.len() / 2);
        had_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Kind;
    use crate::plan::Action;

    fn blank() -> Report {
        Report::new("set", "commit", Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_large_report_keeps_notes_only_on_what_changed() {
        let ids = Vec::from_iter((0..=LISTED_WHOLE).map(|n| Kind::SECRET.id("n", &n.to_string())));
        let entry = |id: &Id| Entry {
            id: id.clone(),
            state: health::State::Stopped,
            reason: String::new(),
            already_failing: false,
            unapplied: false,
        };
        let kept = [
            Finding::note("a", "").about(&ids[0]),
            Finding::note("b", ""),
            Finding::warning("c", "").about(&ids[1]),
        ];
        let mut report = Report {
            objects: ids.iter().map(entry).collect(),
            changes: vec![Change::new(Action::Update, &ids[0])],
            findings: kept.iter().cloned().chain([Finding::note("a", "").about(&ids[1])]).collect(),
            ..blank()
        };
        report.leave_out_the_uneventful();
        assert_eq!(report.findings, kept);
    }

    #[test]
    fn unlisted_changes_are_told_of_once_however_many_passes_follow() {
        let (mut first, mut second) = (Report { omitted: 1, ..blank() }, blank());
        first.note_unlisted_changes();
        (0..2).for_each(|_| second.continue_from(&first));
        assert_eq!(second.findings, first.findings);
    }
}
