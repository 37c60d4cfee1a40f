//! Reports and diffs for a terminal. The colours are always there; the output stream strips them in a pipe.

mod layout;
mod time;

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;

use layout::{BLUE, CYAN, GREEN, RED};
pub use layout::{BOLD, DIM, PLAIN, YELLOW, more, paint, table};
pub use time::{ago, span};

use super::{Diff, Entry, Report, State, plural, short};
use crate::check::{self, Finding};
use crate::health;
use crate::manifest::redact::line;
use crate::nim::gpus::{Effect, Gpus, ModelChange, Size};
use crate::plan::{Action, Change};

/// A list longer than this is cut to what needs attention.
const SHORT_LIST: usize = 20;

pub fn state_style(state: State) -> Style {
    match state {
        State::Ready => GREEN,
        State::Progressing | State::Held => YELLOW,
        State::Failed => RED,
        State::Superseded => DIM,
    }
}

pub fn health_style(state: health::State) -> Style {
    match state {
        health::State::Ready => GREEN,
        health::State::Stopped => BLUE,
        health::State::Progressing => YELLOW,
        health::State::Failed => RED,
    }
}

/// Such as `GPUs 4 → 2 of 8`; none for a set without models.
pub fn gpus(gpus: Gpus, has_models: bool) -> Option<String> {
    let after = if gpus.after == gpus.before { String::new() } else { format!(" → {}", gpus.after) };
    let capacity = gpus.capacity.map(|capacity| format!(" of {capacity}")).unwrap_or_default();
    (has_models || gpus.before + gpus.after > 0).then(|| format!("GPUs {}{after}{capacity}", gpus.before))
}

/// Such as `2 to update, 1 to delete`, in the words that `word` gives.
pub fn tally<'a>(
    changes: impl IntoIterator<Item = &'a Change>,
    word: fn(Action) -> &'static str,
) -> Option<String> {
    let mut counts = BTreeMap::<Action, usize>::new();
    changes.into_iter().for_each(|change| *counts.entry(change.action).or_default() += 1);
    let parts: Vec<_> =
        counts.into_iter().map(|(action, count)| format!("{count} {}", word(action))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The word for a report's changes, which are yet to be made if it is held.
pub fn tense(report: &Report) -> fn(Action) -> &'static str {
    if report.state == State::Held { Action::planned } else { Action::done }
}

/// Such as `2 to update`, or why there is nothing to do.
pub fn forecast(diff: &Diff) -> String {
    let nothing = if check::has_errors(&diff.findings) { "Nothing can be applied" } else { "No changes" };
    tally(&diff.changes, Action::planned).unwrap_or(nothing.into())
}

/// The most serious first, each after a blank line. Notes come last, a line each.
pub fn findings(findings: &[Finding]) -> String {
    let mut sorted: Vec<_> = findings.iter().collect();
    sorted.sort_by_key(|finding| finding.severity);
    let mut counts = BTreeMap::<&str, usize>::new();
    let (mut text, mut notes) = (String::new(), String::new());
    for finding in sorted {
        let count = counts.entry(&finding.rule).or_default();
        *count += 1;
        match finding.severity {
            _ if *count > SHORT_LIST => {}
            check::Severity::Note => notes += &note(finding),
            _ => text += &format!("\n{}\n", check::show(finding).trim_end()),
        }
    }
    if !notes.is_empty() {
        text += &format!("\n{notes}");
    }
    for (rule, count) in counts.into_iter().filter(|(_, count)| *count > SHORT_LIST) {
        text += &format!(
            "\n{}\n",
            paint(DIM, format!("and {} more of {rule}; -o json lists them all", count - SHORT_LIST))
        );
    }
    text
}

fn note(finding: &Finding) -> String {
    let fix = finding.fix.as_ref().map(|fix| format!("; {fix}")).unwrap_or_default();
    format!("{}: {}\n", paint(CYAN, format!("note[{}]", finding.rule)), line(&(finding.brief() + &fix)))
}

/// The models to which something happens.
pub fn models(models: &[ModelChange]) -> String {
    let row = |model: &ModelChange| {
        vec![
            (BOLD, format!("{}/{}", model.id.namespace, model.id.name)),
            (if model.effect == Effect::GoesOffline { YELLOW } else { PLAIN }, model.effect.to_string()),
            (DIM, replicas(model)),
            (DIM, demand(model)),
        ]
    };
    let affected: Vec<_> = models.iter().filter(|model| model.effect != Effect::None).collect();
    table("  ", &affected.iter().take(SHORT_LIST).map(|model| row(model)).collect::<Vec<_>>())
        + &more(affected.len(), SHORT_LIST, "model")
}

/// Such as `1 → 0 replicas`.
pub fn replicas(model: &ModelChange) -> String {
    shift(model.before.replicas, model.after.replicas, "replica")
}

/// Such as `2 → 4 GPUs, up to 8`.
pub fn demand(ModelChange { before, after, .. }: &ModelChange) -> String {
    shift(before.gpus, after.gpus, "GPU") + &caveats(after)
}

/// What follows a count of GPUs that is not the whole story.
pub fn caveats(size: &Size) -> String {
    let estimate = if size.estimated { " (estimated)" } else { "" };
    let peak = size.peak_gpus.map(|peak| format!(", up to {peak}")).unwrap_or_default();
    format!("{estimate}{peak}")
}

fn shift(from: u64, to: u64, noun: &str) -> String {
    if from == to { plural(to as usize, noun) } else { format!("{from} → {to} {noun}s") }
}

fn action_style(action: Action) -> Style {
    match action {
        Action::Create => GREEN,
        Action::Update | Action::Adopt => YELLOW,
        Action::Delete => RED,
        Action::Keep => BLUE,
    }
}

/// A one-line summary, what happens to the models, the findings, and each object's unified diff.
pub fn diff(diff: &Diff) -> String {
    let Diff { changes, gpus: totals, models: affected, findings: found } = diff;
    let totals = gpus(*totals, !affected.is_empty()).map(|gpus| format!(" · {gpus}")).unwrap_or_default();
    let mut text =
        format!("{}\n{}{}", paint(BOLD, forecast(diff) + &totals), models(affected), findings(found));
    for change in changes {
        let reason = change.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let heading =
            paint(action_style(change.action).bold(), format!("{} {}", change.action.verb(), change.id));
        text += &format!("\n{heading}{}\n", line(&reason));
        for row in change.diff.lines() {
            let style = match row.chars().next() {
                Some('+') => GREEN,
                Some('-') => RED,
                Some('@') => CYAN,
                _ => PLAIN,
            };
            text += &format!("{}\n", paint(style, row));
        }
    }
    text
}

/// The first line of a report.
pub fn title(state: State, set: &str, commit: &str, subject: &str) -> String {
    let state = paint(state_style(state).bold(), state);
    format!("{state}  {}  {}", paint(BOLD, format!("{set} at {}", short(commit))), line(subject))
        .trim_end()
        .to_owned()
        + "\n"
}

/// What became of a commit, in a few words.
pub fn outcome(report: &Report) -> String {
    match report.state {
        State::Ready => tally(&report.changes, Action::done).unwrap_or("no changes".into()),
        _ => report.summary.clone(),
    }
}

/// Such as `2 updated · GPUs 4 → 2 of 8 · 12s`.
pub fn facts(report: &Report) -> String {
    let unapplied: BTreeSet<_> = report.objects.iter().filter(|it| it.unapplied).map(|it| &it.id).collect();
    let applied = report.changes.iter().filter(|change| !unapplied.contains(&change.id));
    let nothing = match report.is_rejected() {
        true if report.state == State::Progressing => "changes unknown",
        false if report.changes.is_empty() => "no changes",
        _ => "nothing applied",
    };
    let facts = [
        tally(applied, tense(report)).or(Some(nothing.into())),
        gpus(report.gpus, !report.models.is_empty()),
        report.finished.filter(|_| !report.is_rejected()).map(|finished| span(report.started, finished)),
    ];
    Vec::from_iter(facts.into_iter().flatten()).join(" · ")
}

pub fn report(report: &Report) -> String {
    let facts = paint(DIM, facts(report));
    let title = title(report.state, &report.name, &report.commit, &report.subject);
    let mut text = format!("{title}  {}\n  {facts}\n", line(&report.summary));
    for section in [models(&report.models), objects(report)].iter().filter(|section| !section.is_empty()) {
        text += &format!("\n{section}");
    }
    for drift in &report.drift {
        text += &format!("  {}\n", paint(DIM, format!("{:.0}  {drift}", drift.time)));
    }
    text += &findings(&report.findings);
    if report.state == State::Held {
        let approve = format!("nimsync approve {} --name {}", short(&report.commit), report.name);
        text += &format!(
            "\nNothing was applied. If this is meant, run `{approve}`; for deletions, `sync --allow-mass-delete` does too.\n"
        );
    }
    text
}

/// Each object that changed or is not ready, the worst first.
fn objects(report: &Report) -> String {
    let changes: BTreeMap<_, _> = report.changes.iter().map(|change| (&change.id, change)).collect();
    let is_telling = |entry: &&Entry| entry.state.is_open() || changes.contains_key(&entry.id);
    let mut entries: Vec<_> = report.objects.iter().filter(is_telling).collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.state.max(health::State::Ready)));
    let listed: BTreeSet<_> = entries.iter().map(|entry| &entry.id).collect();
    let judged = entries.iter().map(|entry| {
        let done =
            changes.get(&entry.id).filter(|_| !entry.unapplied).map_or("", |change| change.action.done());
        let since = if entry.already_failing { "(failing before this commit) " } else { "" };
        let state = (health_style(entry.state), entry.state.to_string());
        vec![
            state,
            (PLAIN, entry.id.to_string()),
            (DIM, done.into()),
            (PLAIN, format!("{since}{}", entry.reason)),
        ]
    });
    let gone = changes
        .values()
        .filter(|change| !listed.contains(&change.id))
        .filter(|change| {
            change.action >= Action::Delete || change.action == Action::Update && change.reason.is_some()
        })
        .map(|change| {
            let word = if report.state == State::Held { change.action.verb() } else { change.action.done() };
            let reason = (PLAIN, change.reason.clone().unwrap_or_default());
            vec![
                (action_style(change.action), word.into()),
                (PLAIN, change.id.to_string()),
                (DIM, String::new()),
                reason,
            ]
        });
    let open = entries.iter().filter(|entry| entry.state.is_open()).count();
    let mut rows: Vec<_> = judged.collect();
    rows.splice(open..open, gone);
    table("  ", &rows[..rows.len().min(SHORT_LIST)]) + &more(rows.len(), SHORT_LIST, "object")
}
