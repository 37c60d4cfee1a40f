//! Keeps the newest commit rendered and at hand. Git may be slow or down; nothing else waits for it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::board::{Board, Fault, Part};
use super::files::Files;
use crate::sync::{Commit, Loader};

/// An agent that starts while Git hangs turns to the last good commit after this long.
const FIRST_FETCH: Duration = Duration::from_secs(3);

pub struct Feed {
    /// Asks for a look at the source. Many calls during one fetch make one more fetch.
    pub trigger: Arc<Notify>,
    sender: watch::Sender<Sighting>,
    newest: watch::Receiver<Sighting>,
    /// For older commits, so that they need not wait for a fetch.
    archive: Loader,
}

#[derive(Clone, Default)]
struct Sighting {
    commit: Option<Arc<Commit>>,
    /// Grows with each [`Feed::look_again`], so that a fetch that began before it counts for nothing.
    round: u64,
}

impl Feed {
    pub fn start(loader: Loader, interval: Duration, board: Board) -> Self {
        let (sender, newest) = watch::channel(Sighting::default());
        let feed = Self { trigger: Arc::default(), sender: sender.clone(), newest, archive: loader.twin() };
        tokio::spawn(follow(loader, interval, feed.trigger.clone(), sender, board));
        feed
    }

    /// A burst of commits shows only as its last.
    pub fn newest(&mut self) -> Option<Arc<Commit>> {
        self.newest.borrow_and_update().commit.clone()
    }

    /// Returns when there is a commit that [`Feed::newest`] has not given yet. Safe to cancel.
    pub async fn next(&mut self) {
        if self.newest.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// For an agent that begins to lead. What it saw last may be older than the `applied` commit of another, and
    /// would roll the cluster back, so there is no newest commit until the source has been read again.
    pub async fn look_again(&mut self, applied: Option<&str>) {
        let seen = self.newest();
        if applied.is_some_and(|applied| seen.is_none_or(|commit| commit.revision != applied)) {
            self.sender.send_modify(|seen| *seen = Sighting { commit: None, round: seen.round + 1 });
            self.trigger.notify_one();
        }
        let _ = timeout(FIRST_FETCH, self.newest.wait_for(|seen| seen.commit.is_some())).await;
    }

    pub async fn older(&self, revision: &str) -> Result<Commit> {
        let (mut loader, revision) = (self.archive.twin(), revision.to_owned());
        spawn_blocking(move || loader.load_at(&revision)).await?
    }
}

async fn follow(
    mut loader: Loader,
    interval: Duration,
    trigger: Arc<Notify>,
    newest: watch::Sender<Sighting>,
    board: Board,
) {
    let mut files = loader.source.local_folder().map(|folder| Files::watch(folder, trigger.clone()));
    let mut failures = 0;
    loop {
        if let Some(files) = &mut files {
            files.await_quiet().await;
        }
        let Sighting { commit: known, round } = newest.borrow().clone();
        // A renderer that failed for want of a network or a key gets another try at the same commit.
        let settled =
            known.as_ref().filter(|commit| !commit.rendered.may_pass()).map(|commit| commit.revision.clone());
        let busy = board.busy(Part::Feed);
        let loading = spawn_blocking(move || (loader.load_newer(settled.as_deref()), loader));
        // After a panic the loader is gone, and so is the end of `busy`: the health check restarts the agent.
        let Ok((loaded, returned)) = loading.await else { return std::mem::forget(busy) };
        loader = returned;
        drop(busy);

        failures = if loaded.is_ok() { 0 } else { failures + 1 };
        match loaded {
            Ok(commit) => {
                board.note_fetch();
                let is_repeat = |commit: &Commit| {
                    known.as_ref().is_some_and(|it| {
                        it.revision == commit.revision && it.rendered.findings == commit.rendered.findings
                    })
                };
                if let Some(commit) = commit.filter(|commit| !is_repeat(commit)) {
                    let is_whole = match &mut files {
                        Some(files) => files.stayed_quiet(known.as_deref(), &commit).await,
                        None => true,
                    };
                    if !is_whole {
                        continue;
                    }
                    board.note_commit(&commit);
                    newest.send_if_modified(|seen| {
                        seen.commit = Some(Arc::new(commit)).filter(|_| seen.round == round);
                        seen.commit.is_some()
                    });
                }
            }
            Err(error) => board.note(Fault::Source, &error),
        }
        if files.as_ref().is_some_and(|files| files.is_missing) {
            failures = 1;
        }
        // Jitter keeps a fleet of agents from asking at the same moment.
        let pause =
            if failures > 0 { interval.min(Duration::from_secs(1 << failures.min(8))) } else { interval };
        tokio::select! {
            () = trigger.notified() => {}
            () = sleep(pause.mul_f64(0.9 + fastrand::f64() / 5.0)) => {}
        }
    }
}
