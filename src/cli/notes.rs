//! `status --notes`: every cluster's report on a commit, from Git alone.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::args::Common;
use crate::publish::note;
use crate::report::{Report, State, markdown, short, text};
use crate::source::{Source, Spec};

/// Whether the commit is ready in every cluster that has told of it. `location` is a Git URL or a checkout.
pub fn show(common: &Common, location: &str, revision: Option<&str>) -> Result<bool> {
    let source = Source::open(Spec { location: location.into(), ..Spec::default() })?;
    let commit = source.at(revision.unwrap_or("HEAD"))?.revision;
    let (mut reports, mut silent) = (Vec::<Report>::new(), Vec::new());
    for (name, notes) in source.notes()?.read(note::REFS, &[&commit])? {
        let name = name.trim_start_matches(note::REFS).to_owned();
        match notes.get(&commit).map(|it| note::read(it)) {
            _ if common.name.as_ref().is_some_and(|wanted| *wanted != name) => {}
            Some(read) => reports.push(read.with_context(|| format!("cannot read the note of {name}"))?),
            None => silent.push(name),
        }
    }
    ensure!(
        !reports.is_empty(),
        "{} has no note from nimsync; `sync` and `agent` write them with --notes",
        short(&commit)
    );

    let row = |report: &Report| {
        let state = (text::state_style(report.state), report.state.to_string());
        let gpus = text::gpus(report.gpus, false).unwrap_or_default();
        let cluster = (text::DIM, report.cluster.name.clone());
        vec![
            state,
            (text::BOLD, report.name.clone()),
            cluster,
            (text::DIM, gpus),
            (Default::default(), report.summary.clone()),
        ]
    };
    let unknown = |name: &String| {
        ["unknown", name, "", "", "no note on this commit"].map(|cell| (text::DIM, cell.to_owned())).to_vec()
    };
    let rows: Vec<_> = reports.iter().map(row).chain(silent.iter().map(unknown)).collect();
    let title = text::paint(text::BOLD, format!("{}  {}", short(&commit), reports[0].subject));
    common.output.show_or_page(
        &json!({"commit": commit, "reports": reports, "unknown": silent}),
        || format!("{title}\n{}", text::table("  ", &rows)),
        || reports.iter().map(markdown::report).collect(),
    )?;
    Ok(reports.iter().all(|report| report.state == State::Ready))
}
