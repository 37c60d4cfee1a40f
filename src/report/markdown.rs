//! Reports, diffs and reviews as Markdown, for a forge or a CI job's summary.

mod escape;
mod page;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use escape::{code, prose};
pub use page::Page;

use super::{Diff, Entry, Report, Review, State, plural, short, text};
use crate::check::{Finding, Severity};
use crate::health;
use crate::manifest::Id;
use crate::nim::gpus::{Effect, Gpus, ModelChange};
use crate::plan::{Action, Change};

/// The rules that say why models will not get their GPUs.
const SHORTAGES: [&str; 3] = ["gpus-do-not-fit", "gpu-quota", "gpu-budget"];

/// What a reviewer must know of every set, and then the diffs.
pub fn review(review: &Review) -> Page {
    let mut page = Page::default();
    page.paragraph(format!("## nimsync review: {}", prose(&review.summary())));
    for set in &review.sets {
        if review.sets.len() > 1 {
            page.paragraph(format!("### {}", code(set.title())));
        }
        overview(&mut page, &set.diff);
        let drift = set.drift.iter().map(|drift| format!("- {} {}", id(&drift.id), prose(&drift.what())));
        page.list("**Drift**, which a sync undoes\n\n", drift, "drifted object");
    }
    for set in &review.sets {
        let place = if review.sets.len() > 1 { format!(" in {}", code(set.title())) } else { String::new() };
        page.diffs(&format!("### Rendered changes{place}\n\n"), &set.diff.changes);
    }
    let (commit, base) = (prose(short(&review.commit)), prose(short(&review.base)));
    page.paragraph(format!("Compared {commit} with its merge base, {base}."));
    page
}

pub fn diff(diff: &Diff) -> Page {
    let mut page = Page::default();
    overview(&mut page, diff);
    page.diffs("", &diff.changes);
    page
}

pub fn check(summary: &str, found: &[Finding]) -> Page {
    let mut page = Page::default();
    page.paragraph(format!("**{}**", prose(summary)));
    findings(&mut page, found);
    page
}

pub fn report(report: &Report) -> Page {
    let mut page = Page::default();
    let Report { name, commit, state, .. } = report;
    page.paragraph(format!("## {} at {}: {state}", code(name), prose(short(commit))));
    page.paragraph(prose(&report.summary));

    let is_held = *state == State::Held;
    let took = report.finished.filter(|_| !report.is_rejected() && *state != State::Superseded);
    let facts = [
        text::tally(&report.changes, text::tense(report)),
        gpus(report.gpus, &report.models),
        took.map(|finished| format!("{state} after {}", text::span(report.started, finished))),
        Some(format!("cluster {}", code(&report.cluster.name))).filter(|_| !report.cluster.name.is_empty()),
    ];
    page.paragraph(Vec::from_iter(facts.into_iter().flatten()).join(" · "));
    if is_held {
        let approve = code(&format!("nimsync approve {} --name {name}", short(commit)));
        page.paragraph(format!("**Nothing was applied.** If this is meant, run {approve}."));
    }

    let models: BTreeSet<_> = report.models.iter().map(|model| &model.id).collect();
    let changed: BTreeSet<_> = report.changes.iter().map(|change| &change.id).collect();
    let is_telling = |entry: &&Entry| {
        let is_model = models.contains(&entry.id) || entry.id.kind.name == "NIMPipeline";
        is_model || entry.state != health::State::Ready || changed.contains(&entry.id)
    };
    let mut entries: Vec<_> = report.objects.iter().filter(is_telling).collect();
    entries
        .sort_by_key(|entry| (Reverse(entry.state.max(health::State::Ready)), !models.contains(&entry.id)));
    let row = |entry: &Entry| {
        let since = if entry.already_failing { "(failing before this commit) " } else { "" };
        vec![id(&entry.id), entry.state.to_string(), format!("{since}{}", prose(&entry.reason))]
    };
    page.table(&["Object", "State", "Reason"], entries.into_iter().map(row), "object");
    effects(&mut page, &report.models);
    departures(&mut page, &report.changes, if is_held { "Would delete" } else { "Deleted" }, "Kept");
    findings(&mut page, &report.findings);
    let drift =
        report.drift.iter().map(|drift| format!("- At {:.0}, {}", drift.time, prose(&drift.to_string())));
    page.list("**Drift**\n\n", drift, "drifted object");
    page.diffs("", &report.changes);
    page
}

fn overview(page: &mut Page, diff: &Diff) {
    let fit = match diff.findings.iter().any(|finding| SHORTAGES.contains(&&*finding.rule)) {
        true => ": **they do not fit**",
        false if diff.gpus.capacity.is_some() => ": they fit",
        false => "",
    };
    let gpus = gpus(diff.gpus, &diff.models).map(|gpus| format!(" · {gpus}{fit}")).unwrap_or_default();
    page.paragraph(format!("**{}**{gpus}", text::forecast(diff)));
    effects(page, &diff.models);
    departures(page, &diff.changes, "Deletes", "Keeps");
    findings(page, &diff.findings);
}

fn gpus(gpus: Gpus, models: &[ModelChange]) -> Option<String> {
    let shift = match gpus.before.checked_sub(gpus.after) {
        Some(0) if models.iter().all(|model| model.before.gpus == model.after.gpus) => String::new(),
        Some(0) => " (as many freed as taken)".into(),
        Some(freed) => format!(" ({freed} freed)"),
        None => format!(" ({} more)", gpus.after - gpus.before),
    };
    Some(text::gpus(gpus, !models.is_empty())? + &shift)
}

fn effects(page: &mut Page, models: &[ModelChange]) {
    let shift = |from: u64, to: u64| if from == to { to.to_string() } else { format!("{from} → {to}") };
    let row = |ModelChange { id, before, after, effect }: &ModelChange| {
        vec![
            code(&format!("{}/{}", id.namespace, id.name)),
            format!("**{effect}**"),
            shift(before.replicas, after.replicas),
            shift(before.gpus, after.gpus) + &text::caveats(after),
        ]
    };
    let affected = models.iter().filter(|model| model.effect != Effect::None);
    page.table(&["Model", "Effect", "Replicas", "GPUs"], affected.map(row), "model");
}

/// The objects that leave Git.
fn departures(page: &mut Page, changes: &[Change], deleted: &str, kept: &str) {
    for (action, title) in [(Action::Delete, deleted), (Action::Keep, kept)] {
        let item = |change: &Change| {
            let why = change.reason.as_ref().map(|why| format!(": {}", prose(why))).unwrap_or_default();
            format!("- {}{why}", id(&change.id))
        };
        let items = changes.iter().filter(|change| change.action == action).map(item);
        page.list(&format!("**{title}**\n\n"), items, "object");
    }
}

/// Errors and warnings in the open, and notes folded.
fn findings(page: &mut Page, findings: &[Finding]) {
    let mut items = BTreeMap::<Severity, Vec<String>>::new();
    for finding in findings {
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place =
            finding.file.as_ref().map(|file| code(&format!("{file}{line}")) + " ").unwrap_or_default();
        let fix = finding.fix.as_ref().map(|fix| format!("<br>Fix: {}", prose(fix))).unwrap_or_default();
        let item = format!("- {place}{} ({}){fix}", prose(&finding.message), code(&finding.rule));
        items.entry(finding.severity).or_default().push(item);
    }
    for (severity, items) in items {
        match severity {
            Severity::Error => page.list("**Errors**\n\n", items, "error"),
            Severity::Warning => page.list("**Warnings**\n\n", items, "warning"),
            Severity::Note => page.folded(&plural(items.len(), "note"), items, "note"),
        }
    }
}

fn id(id: &Id) -> String {
    code(&id.to_string())
}
