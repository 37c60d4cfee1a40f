//! `agent --review`: reviews the open pull requests, and asks the API server nothing while none changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::plan::Set;
use crate::publish::{Backoff, Error, Forge, PullRequest};
use crate::report::{Review, short};
use crate::sync::{Loader, Options, Proposal, Syncer};

pub struct Reviewer {
    pub forge: Arc<Forge>,
    pub cluster: Cluster,
    pub set: Set,
    pub options: Options,
    /// It must render as for a stranger, and ask for no signature.
    pub loader: Loader,
    pub interval: Duration,
    pub reviews_forks: bool,
}

/// What is known of one open pull request.
#[derive(Default)]
struct Case {
    /// Kept until it is posted, so that a forge's outage costs the cluster nothing.
    unposted: Option<Review>,
    /// The commit whose review is posted.
    done: String,
    fault: String,
}

impl Reviewer {
    /// Works on a thread of its own, so that it never delays a sync, until the result is dropped.
    pub(super) fn start(self: &Arc<Self>) -> oneshot::Sender<()> {
        let (reviewer, runtime, (running, stopped)) = (self.clone(), Handle::current(), oneshot::channel());
        std::thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = stopped => {}
                    () = reviewer.follow() => {}
                }
            })
        });
        running
    }

    async fn follow(&self) {
        let (mut cases, mut branch, mut fault) = (HashMap::new(), None, String::new());
        let mut backoff = Backoff::default();
        loop {
            match self.round(&mut cases, &mut branch).await {
                Ok(()) => (backoff, fault) = Default::default(),
                Err(error) => {
                    warn_once(&mut fault, format!("cannot review pull requests: {error:#}"));
                    backoff.pause(&error.downcast().unwrap_or(Error::Passing(String::new(), None))).await;
                }
            }
            sleep(self.interval).await;
        }
    }

    async fn round(&self, cases: &mut HashMap<u64, Case>, branch: &mut Option<String>) -> Result<()> {
        if branch.is_none() {
            let source = self.loader.source.clone();
            let snapshot = spawn_blocking(move || source.snapshot()).await??;
            *branch = Some(snapshot.branch.context("the agent follows no branch")?);
        }
        let mut open = self.forge.open_pull_requests().await?;
        open.retain(|pull| Some(&pull.base) == branch.as_ref() && (self.reviews_forks || !pull.is_fork));
        cases.retain(|number, _| open.iter().any(|pull| pull.number == *number));
        for pull in &open {
            let case = cases.entry(pull.number).or_default();
            match self.attend(pull, case).await {
                Err(error) if matches!(error.downcast_ref(), Some(Error::Passing(..))) => return Err(error),
                Err(error) => warn_once(
                    &mut case.fault,
                    format!("cannot review pull request {}: {error:#}", pull.number),
                ),
                Ok(()) => case.fault.clear(),
            }
        }
        Ok(())
    }

    async fn attend(&self, pull: &PullRequest, case: &mut Case) -> Result<()> {
        if case.done == pull.head {
            return Ok(());
        }
        let review = match case.unposted.take().filter(|review| review.commit == pull.head) {
            Some(review) => review,
            None => match self.review(pull).await? {
                Some(review) => review,
                None => return Ok(()),
            },
        };
        let review = case.unposted.insert(review);
        self.forge.post_review(review, Some(pull.number)).await?;
        tracing::info!(
            commit = short(&pull.head),
            "reviewed pull request {}: {}",
            pull.number,
            review.summary()
        );
        (case.done, case.unposted) = (pull.head.clone(), None);
        Ok(())
    }

    /// None while Git and the forge's API disagree on the last commit.
    async fn review(&self, pull: &PullRequest) -> Result<Option<Review>> {
        let (mut loader, target, head) =
            (self.loader.twin(), format!("refs/heads/{}", pull.base), pull.head_ref.clone());
        let load = move || Proposal::load(&mut loader, &target, Some(&head), true).map(|it| (it, loader));
        let (proposal, loader) = spawn_blocking(load).await??;
        if proposal.head.revision != pull.head {
            return Ok(None);
        }
        let options = Options { preview: true, is_agent: false, ..self.options.clone() };
        let syncer = Syncer::open(self.cluster.clone(), self.set.clone(), options).await?;
        let sets = vec![syncer.review(&proposal, loader).await?];
        Ok(Some(Review { commit: proposal.head.revision, base: proposal.base.revision, sets }))
    }
}

fn warn_once(last: &mut String, fault: String) {
    if *last != fault {
        tracing::warn!("{fault}");
        *last = fault;
    }
}
