//! Brings news to one destination, in order, however slow or broken that is.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::{Error, Result};
use crate::report::{Drift, Report, State, short};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Past this, an outage costs news from the middle, and no more memory.
const MOST_WAITING: usize = 1000;

/// Delivery is in order, but a backlog is sorted by the times of reports, which a rewrite or another replica's clock
/// can shift. So the search for what a destination lacks goes back past this many that it has.
pub const OVERLAP: usize = 2;

#[derive(Debug, Clone)]
pub enum News {
    Report(Arc<Report>),
    /// With the report of the commit in force.
    Drift(Arc<Report>, Vec<Drift>),
}

pub trait Destination: Send + 'static {
    const NAME: &str;

    /// How much of what the cluster has stored, oldest first, need not be offered again.
    fn count_delivered(&mut self, _backlog: &[News]) -> impl Future<Output = Result<usize>> + Send {
        async { Ok(0) }
    }

    /// Does nothing if the destination has the news already.
    fn deliver(&mut self, news: &News) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<Waiting>,
    changed: Notify,
}

#[derive(Default)]
struct Waiting {
    /// The first is under way.
    news: VecDeque<News>,
    /// It starts with a backlog, of which the destination may have most.
    is_catching_up: bool,
    is_closed: bool,
    /// Why the last try failed.
    fault: Option<String>,
}

impl News {
    pub fn time(&self) -> Timestamp {
        match self {
            Self::Report(report) => report.finished.unwrap_or(report.started),
            Self::Drift(report, drifts) => drifts.last().map_or(report.started, |drift| drift.time),
        }
    }

    pub fn report(&self) -> Option<&Arc<Report>> {
        if let Self::Report(report) = self { Some(report) } else { None }
    }

    fn title(&self) -> String {
        match self {
            Self::Report(report) => format!("{} {}", short(&report.commit), report.state),
            Self::Drift(..) => "drift".into(),
        }
    }
}

impl Queue {
    pub fn push(&self, news: News) {
        let mut waiting = self.lock();
        let is_behind = waiting.news.len() > 1 && !waiting.is_catching_up;
        match (waiting.news.back_mut().filter(|_| is_behind), news) {
            (Some(News::Drift(_, earlier)), News::Drift(_, more)) if earlier.len() < MOST_WAITING => {
                earlier.extend(more)
            }
            (Some(News::Report(old)), News::Report(new))
                if old.commit == new.commit && old.state == State::Progressing =>
            {
                *old = new
            }
            (_, news) => waiting.news.push_back(news),
        }
        if waiting.news.len() > MOST_WAITING {
            waiting.news.remove(MOST_WAITING * 9 / 10);
        }
        self.changed.notify_one();
    }

    /// No more news will come, and nobody will mend the credentials.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_one();
    }

    /// What has not arrived, and why.
    pub fn undelivered(&self) -> Option<String> {
        let waiting = self.lock();
        let more = match waiting.news.len() {
            count @ 2.. if !waiting.is_catching_up => format!(" and {} more", count - 1),
            _ => String::new(),
        };
        let why = waiting.fault.as_deref().unwrap_or("it has not answered yet");
        Some(format!("{}{more}: {why}", waiting.news.back()?.title()))
    }

    /// Delivers what the destination lacks of the backlog, and then all that is pushed, until the queue is closed.
    pub async fn serve<D: Destination>(self: Arc<Self>, mut destination: D, backlog: Vec<News>) {
        let mut backoff = Backoff::default();
        self.lock().is_catching_up = true;
        backlog.iter().rev().for_each(|news| self.lock().news.push_front(news.clone()));
        let delivered = loop {
            match destination.count_delivered(&backlog).await {
                Ok(count) => break count,
                Err(error) if self.bear(D::NAME, &error, &mut backoff).await => {}
                Err(_) => return,
            }
        };
        (0..delivered).for_each(|_| drop(self.lock().news.pop_front()));
        self.lock().is_catching_up = false;
        while let Some(news) = self.next().await {
            match destination.deliver(&news).await {
                Ok(()) => {}
                Err(Error::Refused(_, why)) => {
                    tracing::warn!("not delivered to {}: {}: {why}", D::NAME, news.title())
                }
                Err(error) if self.bear(D::NAME, &error, &mut backoff).await => continue,
                Err(_) => return,
            }
            backoff = Backoff::default();
            let mut waiting = self.lock();
            waiting.news.pop_front();
            waiting.fault = None;
        }
    }

    async fn next(&self) -> Option<News> {
        loop {
            let (news, is_closed) = {
                let waiting = self.lock();
                (waiting.news.front().cloned(), waiting.is_closed)
            };
            if news.is_some() || is_closed {
                return news;
            }
            self.changed.notified().await;
        }
    }

    /// Waits for the next try. False if there is to be none.
    async fn bear(&self, name: &str, error: &Error, backoff: &mut Backoff) -> bool {
        if self.lock().fault.replace(error.to_string()).is_none() {
            tracing::warn!("cannot publish to {name}: {error}; trying again");
        }
        let mut pause = std::pin::pin!(backoff.pause(error));
        while matches!(error, Error::Passing(..)) || !self.lock().is_closed {
            tokio::select! {
                () = &mut pause => return true,
                () = self.changed.notified() => {}
            }
        }
        false
    }

    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Longer each time, and never shorter than the server asks.
    pub async fn pause(&mut self, error: &Error) {
        let own = (FIRST_PAUSE * (1 << self.failures.min(10))).min(LONGEST_PAUSE);
        let asked = if let Error::Passing(_, Some(wait)) = error { *wait } else { Duration::ZERO };
        self.failures += 1;
        tokio::time::sleep(asked + own.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Fails whenever its script says so.
    struct Flaky(Vec<bool>, Arc<Mutex<Vec<String>>>);

    impl Destination for Flaky {
        const NAME: &str = "flaky";

        async fn deliver(&mut self, news: &News) -> Result<()> {
            if self.0.pop() == Some(true) {
                return Err(Error::Passing("down".into(), None));
            }
            self.1.lock().unwrap().push(news.title());
            Ok(())
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn outages_lose_reorder_and_repeat_no_verdict(
            script in prop::collection::vec(any::<bool>(), 0..30),
            steps in prop::collection::vec((0..3u8, prop::sample::select(&State::ALL[..]), 0..900u64), 0..20),
        ) {
            let news = |&(commit, state, _): &(u8, State, u64)| {
                News::Report(Arc::new(Report { state, ..Report::new("set", &commit.to_string(), Timestamp::UNIX_EPOCH) }))
            };
            let (queue, arrived) = (Arc::new(Queue::default()), Arc::new(Mutex::default()));
            let (stored, live) = steps.split_at(steps.len() / 3);
            let feed = async {
                for step in live {
                    tokio::time::sleep(Duration::from_millis(step.2 + 1)).await;
                    queue.push(news(step));
                }
                queue.close();
            };
            let serve = queue.clone().serve(Flaky(script, arrived.clone()), stored.iter().map(news).collect());
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
            runtime.unwrap().block_on(async { tokio::join!(serve, feed) });

            let verdicts = |all: Vec<String>| Vec::from_iter(all.into_iter().filter(|it| !it.ends_with("progressing")));
            let sent = steps.iter().map(|step| news(step).title()).collect();
            prop_assert_eq!(verdicts(arrived.lock().unwrap().clone()), verdicts(sent));
            prop_assert_eq!(queue.undelivered(), None);
        }
    }
}
