//! `agent --dry-run`: follows Git and the cluster, and writes nothing at all, not even a Lease.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::board::{Board, Fault, Part};
use super::feed::Feed;
use super::{Agent, ShowDiff};
use crate::report::{Diff, short};
use crate::sync::{Options, Syncer};

/// A busy cluster changes all the time, and a plan looks at the whole set.
const PAUSE: Duration = Duration::from_secs(1);

impl Agent {
    pub(super) async fn rehearse(&self, mut feed: Feed, board: &Board, show: &ShowDiff) -> Result<()> {
        let mut shown = None;
        loop {
            let Err(error) = self.rehearse_until_fault(&mut feed, board, &mut shown, show).await;
            board.note_failure(&error);
            sleep(PAUSE).await;
        }
    }

    async fn rehearse_until_fault(
        &self,
        feed: &mut Feed,
        board: &Board,
        shown: &mut Option<(String, Diff)>,
        show: &ShowDiff,
    ) -> Result<std::convert::Infallible> {
        self.cluster.discover().await?;
        let options = Options { preview: true, ..self.options.clone() };
        let mut syncer = Syncer::open(self.cluster.clone(), self.set.clone(), options).await?;
        loop {
            if let Some(commit) = feed.newest() {
                let _busy = board.busy(Part::Leader);
                let diff = syncer.plan(&commit).await?.into_diff();
                if shown
                    .as_ref()
                    .is_none_or(|(revision, old)| *revision != commit.revision || old.changes != diff.changes)
                {
                    for change in &diff.changes {
                        tracing::info!(commit = short(&commit.revision), object = %change.id, "would {}", change.action.verb());
                    }
                    show(&commit.revision, &diff);
                    *shown = Some((commit.revision.clone(), diff));
                }
            }
            board.clear(Fault::Cluster);
            board.clear(Fault::Sync);
            tokio::select! {
                () = feed.next() => {}
                _ = syncer.lookout.keep_up() => {}
                () = async { tokio::join!(syncer.mirror.wait(), sleep(PAUSE)); } => drop(syncer.mirror.take_changed()),
            }
        }
    }
}
