//! `nimsync agent`: the same pass as `sync`, driven by events.
//!
//! Three parts run side by side. The `feed` turns polls, webhooks and file changes into rendered commits.
//! `http` answers probes, scrapes and webhooks. And while this replica holds the Lease, `lead` applies
//! the newest commit and keeps the cluster that way.

mod board;
mod feed;
mod files;
mod http;
mod lead;
mod metrics;
mod rehearse;
mod reviews;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::sleep;

use board::{Board, Fault};
use feed::Feed;
pub use reviews::Reviewer;

use crate::cluster::{Cluster, Lease, Store};
use crate::plan::Set;
use crate::report::Diff;
use crate::sync::{Destinations, Loader, Options};

const STANDBY_PERIOD: Duration = Duration::from_secs(1);

/// Is given a revision and what it would change.
pub type ShowDiff = dyn Fn(&str, &Diff);

pub struct Agent {
    pub cluster: Cluster,
    pub set: Set,
    pub options: Options,
    pub interval: Duration,
    /// Only the leader publishes and reviews.
    pub destinations: Destinations,
    pub reviewer: Option<Arc<Reviewer>>,
    /// With this, the agent writes nothing, and shows what it would do instead.
    pub dry_run: Option<Box<ShowDiff>>,
}

impl Agent {
    /// Returns on SIGTERM or Ctrl-C, or with a mistake in its own settings.
    pub async fn run(self, loader: Loader, listener: Option<TcpListener>) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        // Both may have come back from the same power cut.
        self.cluster.suspect_restart();
        let board = Board::new(&self.set.name);
        let feed = Feed::start(loader, self.interval, board.clone());
        if let Some(listener) = listener {
            tokio::spawn(http::serve(listener, board.clone(), feed.trigger.clone()));
        }
        let host = gethostname::gethostname();
        let holder = format!("{}_{:08x}", host.to_string_lossy(), fastrand::u32(..));
        let mut lease = Lease::new(self.cluster.clone(), self.set.lease(), holder);
        let work = async {
            match &self.dry_run {
                Some(show) => self.rehearse(feed, &board, show).await,
                None => self.campaign(&mut lease, feed, &board).await,
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        };
        if board.is_leading() {
            lease.release().await;
        }
        outcome
    }

    /// Stands by, leads while it holds the Lease, and stands by again.
    async fn campaign(&self, lease: &mut Lease, mut feed: Feed, board: &Board) -> Result<()> {
        let mut is_announced = false;
        loop {
            match self.try_to_lead(lease).await {
                Ok(true) => {
                    board.clear(Fault::Cluster);
                    board.set_leading(true);
                    tracing::info!(set = self.set.name, "leading");
                    // On a task of its own, so that planning a large set does not hold up a renewal.
                    let (mut renewals, mut held) = (JoinSet::new(), lease.clone());
                    renewals.spawn(async move { held.hold().await });
                    tokio::select! {
                        biased;
                        _ = renewals.join_next() => tracing::warn!("lost the Lease; standing by"),
                        mistake = self.lead(lease.fenced(), &mut feed, board) => return Err(mistake),
                    }
                    is_announced = true;
                    board.set_leading(false);
                    continue;
                }
                Ok(false) => {
                    board.clear(Fault::Cluster);
                    if !std::mem::replace(&mut is_announced, true) {
                        tracing::info!(set = self.set.name, "standing by, since another replica leads");
                    }
                }
                Err(error) => board.note(Fault::Cluster, &error),
            }
            tokio::select! {
                () = sleep(STANDBY_PERIOD) => {}
                // A webhook reaches only one replica, and a change of the record makes the leader look.
                () = feed.next() => drop(Store::nudge(&self.cluster, &self.set).await),
            }
        }
    }

    async fn try_to_lead(&self, lease: &mut Lease) -> Result<bool> {
        if self.cluster.discovery().is_empty() {
            self.cluster.discover().await?;
        }
        match lease.try_acquire().await {
            Err(error) if error.is_not_found() => {
                Store::create_namespace(&self.cluster, &self.set).await?;
                Ok(lease.try_acquire().await?)
            }
            acquired => Ok(acquired?),
        }
    }
}
