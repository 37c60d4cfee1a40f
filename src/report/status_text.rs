//! A set's status for a terminal.

use std::collections::BTreeMap;

use anstyle::Style;
use jiff::Timestamp;

use super::status::{Behind, Brief, Log, Model, Status, Suspended};
use super::text::{BOLD, DIM, PLAIN, YELLOW, ago, health_style, more, paint, state_style, table, title};
use super::{State, plural, short};
use crate::check::Severity;

type Row = Vec<(Style, String)>;

/// Each list is cut to `most` rows, and keeps the worst.
pub fn status(status: &Status, most: usize, now: Timestamp) -> String {
    let Brief { commit, state, subject, .. } = &status.head;
    let facts =
        facts(status, now).into_iter().map(|(name, style, fact)| vec![(DIM, name.into()), (style, fact)]);
    let troubles = status.other_troubles().into_iter().map(|entry| {
        let state = (health_style(entry.state), entry.state.to_string());
        vec![state, (BOLD, entry.id.to_string()), (PLAIN, entry.reason.clone())]
    });
    let volumes = status.kept_volumes.iter().map(|volume| {
        let maker = volume.made_by.as_ref().map(|maker| format!("of {maker}")).unwrap_or_default();
        let name = (BOLD, volume.id.name.to_string());
        vec![name, (PLAIN, volume.size.clone()), (DIM, maker), (PLAIN, volume.free.clone())]
    });
    let drift =
        status.drift.iter().map(|drift| vec![(DIM, ago(drift.time, now)), (PLAIN, drift.to_string())]);
    let list = |heading: &str, rows: Vec<Row>| match rows.len() {
        0 => String::new(),
        count => {
            let rows = table("  ", &rows[..count.min(most)]);
            format!("\n{}\n{rows}{}", paint(BOLD, heading), more(count, most, "row"))
        }
    };
    [
        title(*state, &status.name, commit, subject),
        table("  ", &facts.collect::<Vec<_>>()),
        models(&status.models, most),
        list("Other objects that are not ready", troubles.collect()),
        list("Kept volumes, and the command that frees each", volumes.collect()),
        list("Recent drift", drift.collect()),
    ]
    .concat()
}

pub fn logs(logs: &[Log]) -> String {
    let one = |log: &Log| {
        let heading = paint(BOLD, format!("Last log lines of {}, container {}", log.pod, log.container));
        let lines = log.lines.iter().chain(&log.error);
        let lines = lines.map(|line| format!("  {} {}\n", paint(DIM, "│"), paint(PLAIN, line)));
        format!("\n{heading}\n{}", lines.collect::<String>())
    };
    logs.iter().map(one).collect()
}

/// One line for each thing that differs, for a pipe that cannot be redrawn.
pub fn news(old: &Status, new: &Status, now: Timestamp) -> String {
    let (old, new) = (topics(old), topics(new));
    let changed = new.iter().filter(|(topic, state)| old.get(*topic) != Some(state));
    let gone = old.keys().filter(|topic| !new.contains_key(*topic));
    let lines =
        changed.map(|(topic, state)| (topic, state.as_str())).chain(gone.map(|topic| (topic, "gone")));
    lines.map(|((_, topic), state)| paint(PLAIN, format!("{now:.0}  {topic}: {state}")) + "\n").collect()
}

/// In the order in which news is told, and with no word that time alone changes.
fn topics(status: &Status) -> BTreeMap<(u8, String), String> {
    let commits = [&status.head].into_iter().chain(&status.newer);
    let mut topics = BTreeMap::new();
    let mut tell = |rank, topic: String, state: String| topics.insert((rank, topic), state);
    for model in &status.models {
        let Model { state, ready, wanted, reason, .. } = model;
        let reason = if model.is_troubled() { format!(": {reason}") } else { String::new() };
        tell(0, model.label(), format!("{state} {ready}/{wanted}{reason}"));
    }
    let models: std::collections::HashSet<_> = status.models.iter().map(|model| &model.id).collect();
    for entry in status.objects.iter().filter(|entry| !models.contains(&entry.id)) {
        let reason = if entry.reason.is_empty() { String::new() } else { format!(": {}", entry.reason) };
        tell(1, entry.id.to_string(), format!("{}{reason}", entry.state));
    }
    for volume in &status.kept_volumes {
        tell(2, format!("kept {}", volume.id), volume.free.clone());
    }
    for suspended in &status.suspensions {
        tell(3, format!("suspension of {}", subject(suspended)), suspended.suspension.to_string());
    }
    tell(
        4,
        "drift".into(),
        status.drift.first().map(|it| format!("{it} at {:.0}", it.time)).unwrap_or_default(),
    );
    tell(4, "Git".into(), behind(status.behind.as_ref()));
    tell(4, "agent".into(), agent(status));
    tell(4, "GPUs".into(), gpus(status));
    for (brief, topic) in commits.zip([status.name.as_str(), "newer commit"]) {
        let why =
            if [State::Failed, State::Held].contains(&brief.state) { &brief.summary } else { &brief.subject };
        tell(5, topic.into(), format!("{} at {}: {why}", brief.state, short(&brief.commit)));
    }
    topics
}

fn facts(status: &Status, now: Timestamp) -> Vec<(&'static str, Style, String)> {
    let Status { head, name, .. } = status;
    let by = if head.author.is_empty() { String::new() } else { format!(" · by {}", head.author) };
    let mut facts = Vec::new();
    if status.in_force {
        facts.push(("Applied", PLAIN, format!("{}{by} · to {}", ago(head.started, now), status.cluster)));
        let is_explained = State::of(&status.objects) == head.state;
        facts.extend((!is_explained).then(|| ("Why", PLAIN, head.summary.clone())));
    } else {
        facts.push(("Applied", YELLOW, "nothing yet".into()));
        facts.extend([("Why", PLAIN, head.summary.clone()), ("", DIM, next_step(head, name))]);
    }
    let is_behind = status.behind.as_ref().is_some_and(|behind| behind.commits > 0);
    facts.push(("Git", if is_behind { YELLOW } else { PLAIN }, behind(status.behind.as_ref())));
    if let Some(newer) = &status.newer {
        let heading = format!("{} {}  {}", short(&newer.commit), newer.state, newer.subject);
        facts.push(("Newer", state_style(newer.state), heading));
        facts.extend([("", PLAIN, newer.summary.clone()), ("", DIM, next_step(newer, name))]);
    }
    facts.push(("Agent", PLAIN, agent(status)));
    facts.extend(status.suspensions.iter().map(|it| ("Suspended", YELLOW, suspension(it, now))));
    if !status.models.is_empty() {
        let is_short = status.gpus.capacity.is_some_and(|capacity| capacity < status.gpus.after);
        facts.push(("Models", PLAIN, status.census()));
        facts.push(("GPUs", if is_short { YELLOW } else { PLAIN }, gpus(status)));
    }
    facts.extend(status.blind_spots().map(|finding| ("Unseen", DIM, finding.message.clone())));
    let warnings = status.findings.iter().filter(|finding| finding.severity == Severity::Warning).count();
    let hint = format!("{} at the time; `nimsync status {}` shows them", warnings, short(&head.commit));
    facts.extend((warnings > 0).then_some(("Warnings", DIM, hint)));
    facts
}

/// What to do about a commit of which nothing was applied.
fn next_step(rejected: &Brief, set: &str) -> String {
    let commit = short(&rejected.commit);
    match rejected.state {
        State::Held => format!("if this is meant, run `nimsync approve {commit} --name {set}`"),
        _ => format!("`nimsync status {commit} --name {set}` shows its report"),
    }
}

pub fn behind(behind: Option<&Behind>) -> String {
    match behind {
        Some(Behind { commits: 0, reference: Some(name) }) => format!("level with {name} in this clone"),
        Some(Behind { commits, reference: Some(name) }) => {
            format!("{} behind {name} in this clone", plural(*commits, "commit"))
        }
        Some(Behind { commits, reference: None }) => {
            format!("at least {} behind", plural(*commits, "commit"))
        }
        None => "no newer commit is known; a clone would tell more".into(),
    }
}

pub fn agent(status: &Status) -> String {
    match &status.agent.leader {
        Some(leader) => format!("{leader} leads"),
        None if status.agent.is_known => "none; only a sync applies commits".into(),
        None => "unknown, since you may not read the Lease".into(),
    }
}

pub fn gpus(status: &Status) -> String {
    match (status.gpus.after, status.gpus.capacity) {
        (asked, None) => format!("{asked}; the nodes cannot be seen"),
        (asked, Some(capacity)) if asked > capacity => {
            format!("{asked} of {capacity}, {} short", asked - capacity)
        }
        (asked, Some(capacity)) => format!("{asked} of {capacity}, {} free", capacity - asked),
    }
}

pub fn suspension(suspended: &Suspended, now: Timestamp) -> String {
    let reason = suspended.suspension.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{}, {}{reason}", subject(suspended), ago(suspended.suspension.since, now))
}

fn subject(suspended: &Suspended) -> String {
    suspended.object.as_ref().map_or("the whole set".into(), ToString::to_string)
}

/// A reason is long, so it gets a line of its own under its model.
fn models(models: &[Model], most: usize) -> String {
    if models.is_empty() {
        return String::new();
    }
    let shown = &models[..models.len().min(most)];
    let heading = ["MODEL", "STATE", "READY", "GPUS", "CHANGED", "ENDPOINT"].map(|word| (DIM, word.into()));
    let row = |model: &Model| {
        vec![
            (BOLD, model.label()),
            (health_style(model.state), model.state.to_string()),
            (PLAIN, format!("{}/{}", model.ready, model.wanted)),
            (PLAIN, model.gpus.to_string()),
            (DIM, model.changed_by.as_deref().map_or("-", short).into()),
            (PLAIN, model.endpoint.clone().unwrap_or("-".into())),
        ]
    };
    let rows = table("  ", &[heading.to_vec()].into_iter().chain(shown.iter().map(row)).collect::<Vec<_>>());
    let reasons = [None].into_iter().chain(shown.iter().map(|it| it.is_troubled().then_some(&it.reason)));
    let lines = rows.lines().zip(reasons).map(|(row, reason)| match reason {
        Some(reason) => format!("{row}\n    {} {}\n", paint(DIM, "└"), paint(PLAIN, reason)),
        None => format!("{row}\n"),
    });
    format!("\n{}{}", lines.collect::<String>(), more(models.len(), most, "model"))
}
