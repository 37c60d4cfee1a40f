//! The leader's loop: apply the newest commit, keep the last good one enforced, obey the controls.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::board::{Board, Fault, Part};
use super::feed::Feed;
use super::{Agent, Reviewer};
use crate::report::short;
use crate::sync::{Commit, Platform, Syncer, WrongSource};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// What no change of the commit brings: rules whose cause lies in the cluster, and may go away.
const PASSING_RULES: [&str; 2] = ["unknown-kind", "managed-elsewhere"];

/// When to run a pass that no event asks for.
struct Retry {
    at: Option<Instant>,
    pause: Duration,
}

impl Retry {
    fn now() -> Self {
        Self { at: Some(Instant::now()), pause: FIRST_RETRY }
    }

    fn later(&mut self) {
        if self.at.is_none() {
            self.at = Some(Instant::now() + self.pause);
            self.pause = (2 * self.pause).min(LONGEST_RETRY);
        }
    }
}

impl Agent {
    /// Returns only with a mistake that no waiting will mend.
    pub(super) async fn lead(&self, feed: &mut Feed, board: &Board) -> anyhow::Error {
        feed.warm_up().await;
        let _reviewing = self.reviewer.as_ref().map(Reviewer::start);
        loop {
            match self.serve_term(feed, board).await {
                Ok(()) => {}
                Err(error) if error.is::<WrongSource>() => return error,
                Err(error) => {
                    board.note(Fault::Cluster, &error);
                    sleep(2 * FIRST_RETRY).await;
                }
            }
        }
    }

    /// Starts from the cluster's state alone. It ends on a `resume`, since others may have synced meanwhile.
    async fn serve_term(&self, feed: &mut Feed, board: &Board) -> Result<()> {
        self.cluster.discover().await?;
        let mut syncer = Syncer::open(self.cluster.clone(), self.set.clone(), self.options.clone()).await?;
        syncer.listen(board.listener());
        let _publishing = self.destinations.open(&mut syncer).await;
        let mut records = pin!(syncer.store.watch()?);
        let mut upgrades = Platform::upgrades(&self.cluster).await;
        let (mut retry, mut good) = (Retry::now(), None);
        syncer.store.record.suspended.iter().for_each(|suspension| tracing::warn!("{suspension}"));
        loop {
            board.show(&mut syncer);
            tokio::select! {
                biased;
                Some(update) = records.next() => {
                    let before = syncer.store.record.clone();
                    if syncer.store.take(update)? {
                        feed.trigger.notify_one();
                    }
                    let now = &syncer.store.record;
                    match (&before.suspended, &now.suspended) {
                        (None, Some(suspension)) => tracing::warn!("{suspension}"),
                        (Some(_), None) => {
                            tracing::info!("resumed");
                            return Ok(());
                        }
                        _ => {}
                    }
                    if (&before.approved, &before.suspended_objects) != (&now.approved, &now.suspended_objects) || syncer.store.uid().is_empty() {
                        retry = Retry::now();
                    }
                }
                () = feed.next() => retry = Retry::now(),
                () = sleep_until(retry.at.unwrap_or_else(Instant::now)), if retry.at.is_some() => {}
                Some(()) = upgrades.next() => {
                    tracing::info!("the operator or its CRDs changed");
                    syncer.relearn().await?;
                    retry = Retry::now();
                }
                () = syncer.wait() => {
                    let _busy = board.busy(Part::Leader);
                    match syncer.observe().await {
                        Ok(()) if syncer.has_refusals() => retry.later(),
                        Ok(()) => board.clear(Fault::Cluster),
                        Err(error) => {
                            board.note(Fault::Cluster, &error);
                            retry.later();
                        }
                    }
                }
            }
            if retry.at.take_if(|at| *at <= Instant::now()).is_some() {
                let _busy = board.busy(Part::Leader);
                match self.reconcile(&mut syncer, feed, &mut good, board).await {
                    Ok(true) => retry.pause = FIRST_RETRY,
                    Ok(false) => retry.later(),
                    Err(error) if error.is::<WrongSource>() => return Err(error),
                    Err(error) => {
                        board.note(Fault::Sync, &error);
                        retry.later();
                    }
                }
            }
        }
    }

    /// False if something failed that another try may mend. `good` is the last good commit, once it is loaded.
    async fn reconcile(
        &self,
        syncer: &mut Syncer,
        feed: &mut Feed,
        good: &mut Option<Arc<Commit>>,
        board: &Board,
    ) -> Result<bool> {
        let newest = feed.newest();
        if syncer.store.record.suspended.is_some() {
            return Ok(true);
        }
        if syncer.platform.is_unwatchable {
            syncer.relearn().await?;
        }
        let mut outcome = Ok(true);
        if let Some(commit) = newest {
            outcome = syncer.pass(&commit).await.map(|report| {
                let may_pass =
                    report.findings.iter().any(|it| it.is_error() && PASSING_RULES.contains(&&*it.rule));
                board.note_report(report);
                !may_pass
            });
            if syncer.enforced() == Some(&commit.revision) {
                *good = Some(commit);
                return outcome
                    .inspect(|_| board.clear(Fault::Sync))
                    .map(|is_done| is_done && !syncer.has_refusals());
            }
        }
        if outcome.as_ref().is_err_and(|error| error.is::<WrongSource>()) {
            return outcome;
        }

        if let Some(applied) = syncer.store.record.applied.clone() {
            let commit = match good.take().filter(|commit| commit.revision == applied) {
                Some(commit) => commit,
                None => {
                    let commit = feed.older(&applied).await;
                    Arc::new(commit.with_context(|| {
                        format!("cannot enforce the last good commit, {}", short(&applied))
                    })?)
                }
            };
            syncer.pass(good.insert(commit)).await?;
        }
        outcome.inspect(|_| board.clear(Fault::Sync)).map(|is_done| is_done && !syncer.has_refusals())
    }
}
