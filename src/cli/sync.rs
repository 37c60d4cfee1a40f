use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::sleep;

use super::args::{Common, Powers, SourceArgs};
use super::progress::{Outage, Progress};
use super::publishing::Publishing;
use crate::check::Finding;
use crate::report::{Report, State, markdown, short, text};
use crate::source::Source;
use crate::sync::Syncer;

/// Apply a source once, wait until it is ready, and store the report
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nimsync sync clusters/prod\n  nimsync sync https://git.example.com/ml/models.git --ref main --path clusters/prod"
)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How long to wait for readiness
    #[arg(long, env = "NIMSYNC_TIMEOUT", default_value = "30m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Return once all is applied
    #[arg(long, env = "NIMSYNC_NO_WAIT", value_parser = clap::builder::BoolishValueParser::new())]
    no_wait: bool,
    #[command(flatten)]
    powers: Powers,
    #[command(flatten, next_help_heading = "Publishing")]
    publishing: Publishing,
    /// How long to wait at the end for the forge, the notes and the chat
    #[arg(long, env = "NIMSYNC_PUBLISH_TIMEOUT", default_value = "20s", value_parser = humantime::parse_duration, value_name = "TIMEOUT", help_heading = "Publishing")]
    publish_timeout: Duration,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        let mut progress = Progress::start("Syncing");
        let source = Source::open(self.source.spec(self.powers.trust()))?;
        let (mut syncer, commit, loader) =
            common.open(source, self.powers.grant(common.options()?), true).await?;
        syncer.await_turn(&commit).await?;
        syncer.guard_source(&commit)?;
        syncer.guard_checkout(&commit, &loader)?;
        syncer.guard_against_agent().await?;
        let outbox = self.publishing.destinations(&loader.source)?.open(&mut syncer).await;
        drop(loader);

        let report = match syncer.pass(&commit).await {
            Err(error) if !syncer.awaits_watch() => return Err(error),
            Ok(rejection) if syncer.enforced().is_none() => rejection,
            _ => self.settle(&mut syncer, &mut progress).await?,
        };
        drop(progress);
        common.output.show_or_page(
            &report,
            || super::output::fit(text::report(&report)),
            || markdown::report(&report),
        )?;
        outbox.close(&mut syncer, self.publish_timeout).await;
        let is_applied =
            syncer.enforced().is_some() && report.state != State::Superseded && syncer.is_applied();
        // The process is about to end, and freeing a large set takes time.
        std::mem::forget((syncer, commit));
        Ok(if self.no_wait { is_applied } else { report.state == State::Ready })
    }

    /// Follows the cluster until there is a verdict, the time is up, or another sync takes over.
    async fn settle(&self, syncer: &mut Syncer, progress: &mut Progress) -> Result<Report> {
        let applied = syncer.store.record.applied.clone();
        let mut records = pin!(syncer.store.watch()?);
        let mut deadline = pin!(sleep(self.timeout));
        let mut interrupt = pin!(tokio::signal::ctrl_c());
        // It may have writes still to make, so no failure of the cluster ends it early.
        let mut outage = Outage::of(|_| true);
        loop {
            let is_done = if self.no_wait { !syncer.has_more_to_write() } else { syncer.is_settled() };
            if is_done || syncer.store.record.applied != applied {
                break;
            }
            progress.show(syncer.take_news());
            tokio::select! {
                () = &mut deadline => break,
                _ = &mut interrupt => break,
                Some(update) = records.next() => drop(syncer.store.take(update)?),
                () = syncer.wait() => drop(outage.sit_out(syncer.observe().await)?),
            }
        }

        syncer.flush_report().await?;
        let mut report = syncer.report().expect("a commit is in force");
        if let Some(newer) =
            syncer.store.record.applied.as_ref().filter(|newer| Some(*newer) != applied.as_ref())
        {
            report.supersede(short(newer), Timestamp::now());
        }
        report.findings.extend(syncer.unfinished_stops().map(|(id, why)| {
            let message = format!(
                "{id} is not done: only an agent or a later sync can finish stopping or starting {why}"
            );
            Finding::warning("stop-unfinished", message)
                .about(id)
                .fix("run an agent, or sync again when the wait is over")
        }));
        Ok(report)
    }
}
