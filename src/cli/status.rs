use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::StreamExt;
use tokio::time::sleep;

use super::args::Common;
use super::progress::Progress;
use crate::plan::Record;
use crate::report::{Report, State, short, text};
use crate::source::{Source, Spec};
use crate::sync::Syncer;

/// Stored reports are not watched, so a wait reads them this often.
const POLL: Duration = Duration::from_millis(500);

/// Show the models now, or one commit's report
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync status\n  nimsync status HEAD --wait")]
pub struct Args {
    /// A commit's id, or a name that this folder's repository knows
    commit: Option<String>,
    /// Block until the commit has its verdict
    #[arg(long, requires = "commit")]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        common.output.without_markdown()?;
        let (cluster, store) = common.find_set().await?;
        let mut syncer = Syncer::reader(store, cluster, common.options()?);
        let report = match &self.commit {
            Some(commit) => self.report_of(&mut syncer, &commit_id(commit)).await?,
            None => {
                let record = &syncer.store.record;
                let revision = record.applied.as_ref().or(record.reports.last()).cloned().unwrap_or_default();
                let Some(stored) = syncer.store.report(&revision).await? else {
                    bail!("the set has no report yet")
                };
                if stored.is_rejected() { stored } else { syncer.inspect(&stored).await? }
            }
        };
        common.output.show(&report, || text::report(&report))?;
        Ok(report.state == State::Ready)
    }

    async fn report_of(&self, syncer: &mut Syncer, commit: &str) -> Result<Report> {
        let mut records = pin!(syncer.store.watch()?);
        let mut deadline = pin!(sleep(self.timeout));
        let mut progress = self.wait.then(|| Progress::start("Waiting for the commit"));
        loop {
            let report = latest(syncer, commit).await?;
            if !self.wait
                || deadline.is_elapsed()
                || report.as_ref().is_some_and(|report| report.state != State::Progressing)
            {
                let name = &syncer.store.set.name;
                return match report {
                    Some(report) => Ok(report),
                    None if self.wait => Ok(Report {
                        summary: "it has not been synced yet".into(),
                        ..Report::new(name, commit, jiff::Timestamp::now())
                    }),
                    None => bail!(
                        "the set {name} has no report for {}; `nimsync history` lists those that it has",
                        short(commit)
                    ),
                };
            }
            progress.iter_mut().for_each(|progress| progress.show(syncer.take_news()));
            tokio::select! {
                () = &mut deadline => {}
                () = sleep(POLL) => {}
                Some(update) = records.next() => drop(syncer.store.take(update)?),
            }
        }
    }
}

/// A name such as `HEAD` or `main` means what it does in the current folder.
pub fn commit_id(name: &str) -> String {
    let here = Source::open(Spec { location: ".".into(), ..Spec::default() });
    here.and_then(|here| here.at(name))
        .map_or_else(|_| name.to_ascii_lowercase(), |snapshot| snapshot.revision)
}

/// The revision with a report that a full or shortened id stands for.
pub fn revision<'a>(record: &'a Record, id: &str) -> Result<Option<&'a String>> {
    let mut matches = record.reports.iter().filter(|revision| revision.starts_with(id));
    match (matches.next(), matches.next()) {
        (Some(a), Some(b)) => bail!("{id} could be {a} or {b}"),
        (revision, _) => Ok(revision),
    }
}

async fn latest(syncer: &mut Syncer, commit: &str) -> Result<Option<Report>> {
    let record = &syncer.store.record;
    let applied = record.applied.clone().unwrap_or_default();
    let Some(revision) = revision(record, commit)? else {
        // A burst of pushes collapses into the newest.
        let mut skipped = Report::new(&syncer.store.set.name, commit, jiff::Timestamp::now());
        skipped.supersede(short(&applied));
        return Ok(record.has_ancestor(commit).then_some(skipped));
    };
    match syncer.store.report(revision).await? {
        // After `sync --no-wait`, nobody stores the verdict.
        Some(stored) if stored.state == State::Progressing && stored.commit == applied => {
            syncer.inspect(&stored).await.map(Some)
        }
        stored => Ok(stored),
    }
}
