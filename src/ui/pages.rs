//! What the templates are given. They escape every value.

use std::cmp::Reverse;

use askama::Template;

use super::View;
use super::picture::Picture;
use crate::check::{Finding, Severity};
use crate::health;
use crate::manifest::redact::line;
use crate::nim::gpus::{Effect, ModelChange};
use crate::plan::Change;
use crate::report::status::{Brief, Model, Status};
use crate::report::{Entry, Report, State, plural, short, status_text, text};

/// Of each list but the models, which can be searched.
const MOST_ROWS: usize = 200;
/// A commit with more changes shows them folded.
const FEW_CHANGES: usize = 5;

#[derive(Template)]
#[template(path = "overview.html", config = "src/ui/askama.toml")]
pub struct Overview<'a> {
    view: &'a View,
    status: &'a Status,
    search: &'a str,
    models: Vec<&'a Model>,
    picture: Picture<'a>,
}

#[derive(Template)]
#[template(path = "commit.html", config = "src/ui/askama.toml")]
pub struct Commit<'a> {
    pub view: &'a View,
    pub report: &'a Report,
}

impl<'a> Overview<'a> {
    pub fn new(view: &'a View, search: &'a str) -> Self {
        let (status, words) = (&view.status, search.trim().to_lowercase());
        let matches = |model: &&Model| model.label().contains(&words) || model.state.to_string() == words;
        let models = status.models.iter().filter(matches).collect();
        Self { view, status, search, models, picture: Picture::of(status) }
    }

    fn rejected(&self) -> Option<&Brief> {
        self.status.newer.as_ref().or((!self.status.in_force).then_some(&self.status.head))
    }

    fn serving(&self) -> usize {
        self.status.models.iter().filter(|model| model.state == health::State::Ready).count()
    }
}

impl Commit<'_> {
    fn models(&self) -> Vec<&ModelChange> {
        self.report.models.iter().filter(|model| model.effect != Effect::None).collect()
    }

    fn objects(&self) -> Vec<&Entry> {
        let mut objects: Vec<_> = self.report.objects.iter().collect();
        objects.sort_by_key(|entry| Reverse(entry.state.max(health::State::Ready)));
        objects
    }

    fn findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.report.findings.iter().collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }
}

impl View {
    fn is_in_force(&self, report: &Report) -> bool {
        self.status.in_force && self.status.head.commit == report.commit
    }
}

fn severity(finding: &Finding) -> &'static str {
    match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

/// Each line of a diff, with its class.
fn diff_lines(change: &Change) -> Vec<(&'static str, String)> {
    let class = |row: &str| match row.as_bytes().first() {
        Some(b'+') => "added",
        Some(b'-') => "removed",
        Some(b'@') => "hunk",
        _ => "same",
    };
    change.diff.lines().map(|row| (class(row), line(row))).collect()
}
