use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::args::Common;
use super::overview::{WithLogs, show, watch};
use super::progress::{Outage, Progress};
use crate::cluster;
use crate::plan::Record;
use crate::report::{Report, State, markdown, short, status_text, text};
use crate::source::{Source, Spec};
use crate::sync::{Monitor, Options, Syncer};

/// Stored reports are not watched, so a wait reads them this often.
const POLL: Duration = Duration::from_millis(500);

/// Show the models now, or one commit's report
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync status\n  nimsync status --watch\n  nimsync status HEAD --wait")]
pub struct Args {
    /// A commit's id, or a name that this folder's repository knows
    commit: Option<String>,
    /// Block until the commit has its verdict
    #[arg(long, requires = "commit")]
    wait: bool,
    /// Follow the models until interrupted
    #[arg(long, short, conflicts_with = "commit")]
    watch: bool,
    /// Show every cluster's report from the Git notes of this checkout's origin, or of that URL
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = ".", value_name = "SOURCE", conflicts_with_all = ["wait", "watch"])]
    notes: Option<String>,
    /// How long to wait
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        if let Some(source) = &self.notes {
            return super::notes::show(&common, source, self.commit.as_deref());
        }
        let (cluster, store) = common.find_set().await?;
        let mut syncer =
            Syncer::reader(store, cluster, Options { is_patient: self.wait, ..common.options()? });
        let Some(commit) = &self.commit else {
            common.output.without_markdown()?;
            let monitor = Monitor::new(syncer)?;
            if self.watch {
                watch(monitor, common.output).await?
            } else {
                show(monitor, common.output).await?
            }
            return Ok(true);
        };
        let report = self.report_of(&mut syncer, &commit_id(commit)).await?;
        let is_in_force = syncer.store.record.applied.as_ref() == Some(&report.commit);
        // The stored verdict stands even for a user who may not look at the pods.
        let has_logs = is_in_force && report.state != State::Ready && syncer.inspect(&report).await.is_ok();
        let logs = if has_logs { syncer.crash_logs().await } else { Vec::new() };
        let answer = WithLogs { subject: &report, logs: &logs };
        let text = || super::output::fit(text::report(&report)) + &status_text::logs(&logs);
        common.output.show_or_page(&answer, text, || markdown::report(&report))?;
        Ok(report.state == State::Ready)
    }

    async fn report_of(&self, syncer: &mut Syncer, commit: &str) -> Result<Report> {
        let mut records = pin!(syncer.store.watch()?);
        let mut deadline = pin!(sleep(self.timeout));
        let mut progress = self.wait.then(|| Progress::start("Waiting for the commit"));
        let mut outage = Outage::of(cluster::Error::is_outage);
        loop {
            let report = match latest(syncer, commit).await {
                report if self.wait && !deadline.is_elapsed() => outage.sit_out(report)?.flatten(),
                report => report?,
            };
            if !self.wait
                || deadline.is_elapsed()
                || report.as_ref().is_some_and(|report| report.state != State::Progressing)
            {
                let name = &syncer.store.set.name;
                return match report {
                    Some(report) => Ok(report),
                    None if self.wait => Ok(Report {
                        summary: "it has not been synced yet".into(),
                        ..Report::new(name, commit, Timestamp::now())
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
                _ = timeout(POLL, async { loop { syncer.mirror.next_update().await } }) => {}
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
        let mut skipped = Report::new(&syncer.store.set.name, commit, Timestamp::now());
        skipped.supersede(short(&applied), Timestamp::now());
        return Ok(record.has_ancestor(commit).then_some(skipped));
    };
    match syncer.store.report(revision).await? {
        // After `sync --no-wait`, nobody stores the verdict.
        Some(stored) if stored.state == State::Progressing && stored.commit == applied => {
            let now = syncer.inspect(&stored).await?;
            // What the commit's checks could not see still holds, whatever this user can.
            let unseen = stored.findings.into_iter().filter(|finding| !now.findings.contains(finding));
            Ok(Some(Report { findings: now.findings.iter().cloned().chain(unseen).collect(), ..now }))
        }
        None if *revision == applied => {
            Ok(Some(Report::unstored(&syncer.store.set.name, revision, Timestamp::now())))
        }
        stored => Ok(stored),
    }
}
