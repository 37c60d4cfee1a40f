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
use crate::check::Finding;
use crate::cluster::{self, Cluster};
use crate::plan::Record;
use crate::report::{Report, short};
use crate::sync::{Commit, Platform, Syncer, WrongSource};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// What no change of the commit brings: rules whose cause lies in the cluster, and may go away.
const PASSING_RULES: [&str; 3] = ["unknown-kind", "managed-elsewhere", MISSING_PERMISSION];
const MISSING_PERMISSION: &str = "missing-permission";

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
    pub(super) async fn lead(&self, cluster: Cluster, feed: &mut Feed, board: &Board) -> anyhow::Error {
        let _reviewing = self.reviewer.as_ref().map(Reviewer::start);
        loop {
            match self.serve_term(&cluster, feed, board).await {
                Ok(()) => {}
                Err(error) if error.is::<WrongSource>() => return error,
                Err(error) => {
                    board.note(Fault::Cluster, &error);
                    sleep(2 * FIRST_RETRY).await;
                }
            }
        }
    }

    /// Starts from the cluster's state alone. It ends when others may have synced meanwhile, as on a `resume`.
    async fn serve_term(&self, cluster: &Cluster, feed: &mut Feed, board: &Board) -> Result<()> {
        cluster.discover().await?;
        let mut syncer = Syncer::open(cluster.clone(), self.set.clone(), self.options.clone()).await?;
        syncer.listen(board.listener());
        let _publishing = self.destinations.open(&mut syncer).await;
        match syncer.recall_unfinished().await {
            Err(error) if error.is::<cluster::Error>() => return Err(error),
            // A damaged report must not stop the syncing.
            Err(error) => tracing::warn!("{error:#}"),
            Ok(()) => {}
        }
        let mut records = pin!(syncer.store.watch()?);
        // Now, since after our first write an empty list would look like the record's deletion.
        syncer.store.take(records.next().await.expect("a watch never ends"))?;
        let ((), mut upgrades) = tokio::join!(
            feed.look_again(syncer.store.record.applied.as_deref()),
            Platform::upgrades(cluster)
        );
        let (mut retry, mut good) = (Retry::now(), None);
        let mut obeyed = Record::default();
        board.clear(Fault::Cluster);
        loop {
            board.show(&mut syncer);
            // A write of our own can bring in another's, ahead of the watch.
            let record = &syncer.store.record;
            if controls(record) != controls(&obeyed) {
                log_suspensions(&obeyed, record);
                if obeyed.suspended.is_some() && record.suspended.is_none() {
                    return Ok(());
                }
                (obeyed, retry) = (record.clone(), Retry::now());
            }
            tokio::select! {
                biased;
                Some(update) = records.next() => {
                    let applied = syncer.store.record.applied.clone();
                    if syncer.store.take(update)? {
                        feed.trigger.notify_one();
                        let record = &syncer.store.record;
                        if record.applied != applied && record.suspended.is_none() {
                            return Ok(());
                        } else if syncer.store.uid().is_empty() {
                            retry = Retry::now();
                        }
                    }
                    continue;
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
                    let observed = syncer.observe().await;
                    observed.as_ref().map_or_else(|error| board.note_failure(error), |()| board.clear(Fault::Cluster));
                    if observed.is_err() || syncer.needs_retry() {
                        retry.later();
                    }
                }
            }
            if retry.at.take_if(|at| *at <= Instant::now()).is_some() {
                let _busy = board.busy(Part::Leader);
                match self.reconcile(&mut syncer, feed, &mut good, board).await {
                    Ok(is_done) => {
                        [Fault::Cluster, Fault::Sync].into_iter().for_each(|fault| board.clear(fault));
                        if is_done && !syncer.needs_retry() {
                            retry.pause = FIRST_RETRY;
                        } else {
                            retry.later();
                        }
                    }
                    Err(error) if error.is::<WrongSource>() => return Err(error),
                    Err(error) => {
                        board.note_failure(&error);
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
        syncer.restore_record().await?;
        if syncer.store.record.suspended.is_some() {
            return Ok(true);
        }
        if syncer.platform.has_changed_unwatched(&syncer.cluster).await {
            syncer.relearn().await?;
        }
        let mut outcome = Ok(true);
        if let Some(commit) = newest {
            outcome =
                take_up(syncer, &commit).await.inspect(|it| board.note_report(it)).map(|it| !may_pass(&it));
            if syncer.store.record.applied.as_ref() == Some(&commit.revision) {
                *good = Some(commit);
                return outcome;
            } else if outcome.as_ref().is_err_and(|error| error.is::<WrongSource>()) {
                return outcome;
            }
        }

        let Some(applied) = syncer.store.record.applied.clone() else { return outcome };
        let commit = match good.take().filter(|it| it.revision == applied && !it.rendered.may_pass()) {
            Some(commit) => commit,
            None => {
                let failure = || format!("cannot enforce the last good commit, {}", short(&applied));
                Arc::new(feed.older(&applied).await.with_context(failure)?)
            }
        };
        let report = syncer.pass(good.insert(commit.clone())).await?;
        Ok(outcome? && !may_pass(&report) && !commit.rendered.may_pass())
    }
}

/// Nobody reads an agent's exit code, so a missing permission goes into the commit's report.
async fn take_up(syncer: &mut Syncer, commit: &Commit) -> Result<Report> {
    syncer.return_to(&commit.revision).await?;
    let outcome = syncer.pass(commit).await;
    match outcome.as_ref().map_err(|error| error.downcast_ref::<cluster::Error>()) {
        Err(Some(error)) if error.is_denied() && syncer.enforced() != Some(&commit.revision) => {
            let fix = "grant that to the agent's ServiceAccount; it tries again by itself";
            let mut message = error.to_string();
            if message.contains("resource \"namespaces\"") {
                message +=
                    "; an agent that is limited to some namespaces needs Namespace objects taken out of Git";
            }
            syncer.refuse(commit, Finding::error(MISSING_PERMISSION, message).fix(fix)).await
        }
        _ => outcome,
    }
}

fn may_pass(report: &Report) -> bool {
    report.findings.iter().any(|it| it.is_error() && PASSING_RULES.contains(&&*it.rule))
}

/// What `suspend`, `resume` and `approve` write.
fn controls(record: &Record) -> impl PartialEq {
    (&record.suspended, &record.suspended_objects, &record.approved)
}

fn log_suspensions(before: &Record, now: &Record) {
    match (&before.suspended, &now.suspended) {
        (None, Some(suspension)) => tracing::warn!("{suspension}"),
        (Some(_), None) => tracing::info!("resumed"),
        _ => {}
    }
    for (id, suspension) in now.suspended_objects.iter().filter(|(id, _)| before.suspension_of(id).is_none())
    {
        tracing::warn!(object = %id, "{suspension}");
    }
    for (id, _) in before.suspended_objects.iter().filter(|(id, _)| now.suspension_of(id).is_none()) {
        tracing::info!(object = %id, "resumed");
    }
}
