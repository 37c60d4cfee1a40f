//! What a pull request would do to each set.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Diff, plural, text};
use crate::check::{Finding, Severity};
use crate::manifest::{Id, redact};
use crate::nim::gpus::{Effect, Gpus};
use crate::plan::Action;

#[derive(Debug, Clone)]
pub struct Review {
    pub commit: String,
    /// The merge base.
    pub base: String,
    pub sets: Vec<SetReview>,
}

#[derive(Debug, Clone, Serialize)]
pub struct SetReview {
    pub name: String,
    pub path: String,
    #[serde(flatten)]
    pub diff: Diff,
    /// Empty without a cluster.
    pub drift: Vec<Deviation>,
}

/// An object that is not as the commit in force has it. It names fields, never their values.
#[derive(Debug, Clone, Serialize)]
pub struct Deviation {
    #[serde(flatten)]
    pub id: Id,
    /// Empty if the object is gone.
    pub fields: Vec<String>,
}

impl Deviation {
    pub fn what(&self) -> String {
        match &self.fields[..] {
            [] => "is missing from the cluster".into(),
            fields => format!("differs in {}", fields.join(", ")),
        }
    }
}

impl SetReview {
    pub fn title(&self) -> &str {
        if self.path.is_empty() { &self.name } else { &self.path }
    }
}

impl Review {
    /// Tells this review's comment and status from those of other sets.
    pub fn key(&self) -> String {
        Vec::from_iter(self.sets.iter().map(|set| &*set.name)).join("+")
    }

    /// A fault in a shared base counts once.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut seen = BTreeSet::new();
        let all = self.sets.iter().flat_map(|set| &set.diff.findings);
        all.filter(|it| seen.insert((&it.file, it.line, &it.rule, &it.message))).collect()
    }

    pub fn has_errors(&self) -> bool {
        self.findings().into_iter().any(Finding::is_error)
    }

    /// Such as `1 model starts, 1 stops, 2 warnings`.
    pub fn summary(&self) -> String {
        let findings = self.findings();
        let found = |severity, noun| {
            let count = findings.iter().filter(|finding| finding.severity == severity).count();
            (count > 0).then(|| plural(count, noun))
        };
        let effects = [
            (Effect::Starts, "starts", "start"),
            (Effect::Stops, "stops", "stop"),
            (Effect::GoesOffline, "goes offline to restart", "go offline to restart"),
            (Effect::Restarts, "restarts", "restart"),
            (Effect::Scales, "scales", "scale"),
        ];
        let effects = effects.into_iter().filter_map(|(effect, one, many)| {
            let models = self.sets.iter().flat_map(|set| &set.diff.models);
            let count = models.filter(|model| model.effect == effect).count();
            (count > 0).then(|| format!("{} {}", plural(count, "model"), if count == 1 { one } else { many }))
        });
        let mut parts: Vec<_> = effects.collect();
        if parts.is_empty() {
            let changes = self.sets.iter().flat_map(|set| &set.diff.changes);
            let tally = text::tally(changes, Action::planned);
            parts.extend(tally.or_else(|| (!self.has_errors()).then(|| "no changes".into())));
        }
        let (errors, warnings) = (found(Severity::Error, "error"), found(Severity::Warning, "warning"));
        Vec::from_iter(errors.into_iter().chain(parts).chain(warnings)).join(", ")
    }

    /// The fields of a diff over all sets together, and each set by itself.
    pub fn json(&self) -> Value {
        let diffs = || self.sets.iter().map(|set| &set.diff);
        let gpus = Gpus {
            before: diffs().map(|diff| diff.gpus.before).fold(0, u64::saturating_add),
            after: diffs().map(|diff| diff.gpus.after).fold(0, u64::saturating_add),
            capacity: diffs().filter_map(|diff| diff.gpus.capacity).max(),
        };
        let changes = Vec::from_iter(diffs().flat_map(|diff| &diff.changes));
        json!({"commit": self.commit, "base": self.base, "summary": self.summary(), "changes": changes,
            "gpus": gpus, "findings": self.findings(), "sets": self.sets})
    }

    /// The workflow commands with which GitHub Actions marks the findings' lines.
    pub fn annotations(&self) -> String {
        let data = |text: &str| redact::line(text).replace('%', "%25");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let annotation = |finding: &Finding| {
            let level = match finding.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
                Severity::Note => "notice",
            };
            let file =
                finding.file.as_ref().map(|file| format!("file={},", property(file))).unwrap_or_default();
            let line = finding.line.map(|line| format!("line={line},")).unwrap_or_default();
            let fix = finding.fix.as_ref().map(|fix| format!("%0AFix: {}", data(fix))).unwrap_or_default();
            format!(
                "::{level} {file}{line}title={}::{}{fix}\n",
                property(&finding.rule),
                data(&finding.message)
            )
        };
        self.findings().into_iter().map(annotation).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_cannot_become_another_workflow_command() {
        let finding = Finding {
            file: Some("a,line=9::.yaml".into()),
            line: Some(3),
            ..Finding::error("rule", "50%0A\n::add-mask::x")
        };
        let diff = Diff { findings: vec![finding.clone(), finding], ..Diff::default() };
        let set = SetReview { name: "a".into(), path: "".into(), diff, drift: Vec::new() };
        assert_eq!(
            Review { commit: "".into(), base: "".into(), sets: vec![set] }.annotations(),
            "::error file=a%2Cline=9%3A%3A.yaml,line=3,title=rule::50%250A ::add-mask::x\n"
        );
    }
}
