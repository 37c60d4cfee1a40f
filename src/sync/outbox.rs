//! Joins the journal to those who publish it. The reports that the cluster stores are the durable part:
//! each start offers them again, and each destination knows what it has already.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};

use super::{Notice, Syncer};
use crate::cluster::Memento;
use crate::publish::{
    self, Chat, ChatFormat, Destination, Error, Forge, Memory, News, Queue, Told, Verdicts, note,
};
use crate::report::{Report, State, is_commit};
use crate::source::{self, Notes, Source};

/// Of the commits that one push or burst passes over, the newest so many are told so.
const MOST_SKIPPED: usize = 20;

#[derive(Clone)]
pub struct Destinations {
    pub source: Arc<Source>,
    pub forge: Option<Arc<Forge>>,
    pub notes: Option<Notes>,
    pub chat: Option<(reqwest::Client, ChatFormat)>,
}

/// Dropping it stops all publishing.
#[derive(Default)]
pub struct Outbox {
    queues: Vec<(&'static str, Arc<Queue>)>,
    tasks: JoinSet<()>,
}

impl Destinations {
    /// Call it before the first pass. It costs the API server one list, and waits for no destination.
    pub async fn open(&self, syncer: &mut Syncer) -> Outbox {
        let mut outbox = Outbox::default();
        if self.forge.is_none() && self.notes.is_none() && self.chat.is_none() {
            return outbox;
        }
        let stored = if syncer.store.record.reports.is_empty() {
            Ok(Vec::new())
        } else {
            syncer.store.reports().await
        };
        let stored =
            stored.inspect_err(|error| tracing::warn!("cannot catch up on earlier reports: {error:#}"));
        let mut story = Story { source: self.source.clone(), in_force: None, newest: None };
        let mut backlog = Vec::new();
        for report in stored.unwrap_or_default().into_iter().rev().map(Arc::new) {
            backlog.extend(story.tell(Notice::Report(report.clone())));
            let has_drift = is_commit(&report.commit) && !report.drift.is_empty();
            backlog.extend(has_drift.then(|| News::Drift(report.clone(), report.drift.clone())));
        }
        backlog.sort_by_key(News::time);

        if let Some(forge) = &self.forge {
            outbox.add(Verdicts(forge.clone()), &backlog);
        }
        if let Some(notes) = &self.notes {
            outbox.add(notes.clone(), &backlog);
        }
        if let Some((client, format)) = &self.chat {
            outbox.add(Chat::new(client.clone(), *format, syncer.store.memento("chat")), &backlog);
        }
        let (sender, mut notices) = mpsc::unbounded_channel();
        syncer.listen(sender);
        let queues: Vec<_> = outbox.queues.iter().map(|(_, queue)| queue.clone()).collect();
        outbox.tasks.spawn(async move {
            while let Some(notice) = notices.recv().await {
                for news in story.tell(notice) {
                    queues.iter().for_each(|queue| queue.push(news.clone()));
                }
            }
            queues.iter().for_each(|queue| queue.close());
        });
        outbox
    }
}

impl Outbox {
    fn add<D: Destination>(&mut self, destination: D, backlog: &[News]) {
        let queue = Arc::new(Queue::default());
        self.tasks.spawn(queue.clone().serve(destination, backlog.to_vec()));
        self.queues.push((D::NAME, queue));
    }

    /// Waits a while for what the syncer has told, and says what did not arrive.
    pub async fn close(mut self, syncer: &mut Syncer, patience: Duration) {
        syncer.dismiss_listeners();
        let all = async { while self.tasks.join_next().await.is_some() {} };
        let _out_of_patience = tokio::time::timeout(patience, all).await;
        for (name, what) in self.queues.iter().filter_map(|(name, queue)| Some((name, queue.undelivered()?)))
        {
            tracing::warn!("not delivered to {name}: {what}; the next sync or an agent will catch up");
        }
    }
}

/// Turns notices into news: of real commits only, and of those that were passed over too.
struct Story {
    source: Arc<Source>,
    in_force: Option<Arc<Report>>,
    /// The report that started last.
    newest: Option<Arc<Report>>,
}

impl Story {
    fn tell(&mut self, notice: Notice) -> Vec<News> {
        let report = match notice {
            Notice::Report(report) => report,
            Notice::Drift(drift) => {
                let in_force = self.in_force.clone().filter(|report| is_commit(&report.commit));
                return Vec::from_iter(in_force.map(|report| News::Drift(report, vec![drift])));
            }
        };
        if !report.is_rejected() && report.state != State::Superseded {
            self.in_force = Some(report.clone());
        }
        if !is_commit(&report.commit) {
            return Vec::new();
        }
        let mut skipped = Vec::new();
        if self.newest.as_ref().is_none_or(|newest| newest.started < report.started)
            && let Some(previous) = self.newest.replace(report.clone())
        {
            skipped = self.source.mainline_between(&previous.commit, &report.commit, MOST_SKIPPED);
        }
        let overtaken = |commit: source::Commit| {
            Arc::new(Report { subject: commit.subject, author: commit.author, ..report.skip(&commit.id) })
        };
        skipped.into_iter().rev().map(overtaken).chain([report.clone()]).map(News::Report).collect()
    }
}

impl Destination for Notes {
    const NAME: &str = "the Git notes";

    async fn count_delivered(&mut self, backlog: &[News]) -> publish::Result<usize> {
        let reports: Vec<_> = backlog.iter().map(|news| news.report().cloned()).collect();
        let Some(name) = reports.iter().flatten().next().map(|it| note::ref_of(it)) else { return Ok(0) };
        let notes = self.clone();
        in_git(move || {
            let commits: Vec<_> = reports.iter().flatten().map(|report| &*report.commit).collect();
            let standing = notes.read(&name, &commits)?.remove(&name).unwrap_or_default();
            let is_there = |report: &Arc<Report>| {
                matches!(note::revise(standing.get(&report.commit).map(|note| &**note), report), Ok(None))
            };
            let are_there: Vec<_> = reports.iter().map(|it| it.as_ref().map(is_there)).collect();
            let start =
                (0..reports.len()).filter(|&index| are_there[index] == Some(true)).nth_back(publish::OVERLAP);
            Ok((start.unwrap_or(0)..reports.len())
                .find(|&index| are_there[index] == Some(false))
                .unwrap_or(reports.len()))
        })
        .await
    }

    async fn deliver(&mut self, news: &News) -> publish::Result<()> {
        let (notes, Some(report)) = (self.clone(), news.report().cloned()) else { return Ok(()) };
        in_git(move || {
            let mut outcome = Ok(());
            notes.write(&note::ref_of(&report), &report.commit, |standing| {
                note::revise(standing, &report).map_err(|error| outcome = Err(error)).ok()?
            })?;
            Ok(outcome)
        })
        .await?
    }
}

async fn in_git<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, source::Error> + Send + 'static,
) -> publish::Result<T> {
    spawn_blocking(work).await.map_err(passing)?.map_err(passing)
}

impl Memory for Memento {
    async fn load(&mut self) -> publish::Result<Option<Told>> {
        Ok(self.read().await.map_err(passing)?.and_then(|json| serde_json::from_str(&json).ok()))
    }

    async fn save(&mut self, told: &Told) -> publish::Result<()> {
        self.write(&serde_json::to_string(told).map_err(passing)?).await.map_err(passing)
    }
}

fn passing(error: impl ToString) -> Error {
    Error::Passing(error.to_string(), None)
}
