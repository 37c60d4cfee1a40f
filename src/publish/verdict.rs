//! A report becomes a commit status, and a comment on the merged pull request.
//!
//! The status is written last, so it tells what has been delivered, to this process and to any other.

use std::sync::Arc;
use std::time::Duration;

use super::forge::{Outcome, Status, Thread};
use super::{Destination, Error, Forge, News, OVERLAP, Result};
use crate::manifest::redact;
use crate::report::{Report, State, markdown, short};

/// A forge may push a merge before it marks the pull request as merged.
const MERGE_LAG: Duration = Duration::from_secs(2);
const SEPARATOR: &str = " · ";

pub struct Verdicts(pub Arc<Forge>);

impl Destination for Verdicts {
    const NAME: &str = "the forge";

    async fn count_delivered(&mut self, backlog: &[News]) -> Result<usize> {
        let (mut first_lacking, mut arrived) = (backlog.len(), 0);
        for (index, news) in backlog.iter().enumerate().rev() {
            let News::Report(report) = news else { continue };
            let standing = match self.0.status(&report.commit, &context(report)).await {
                Err(Error::Refused(..)) => None,
                standing => standing?,
            };
            match standing {
                Some(standing) if is_foreign(&standing, report) => return Ok(index),
                Some(standing) if !is_news(&standing, report) => arrived += 1,
                _ => first_lacking = index,
            }
            if arrived > OVERLAP {
                break;
            }
        }
        Ok(first_lacking)
    }

    async fn deliver(&mut self, news: &News) -> Result<()> {
        let News::Report(report) = news else { return Ok(()) };
        let context = context(report);
        match self.0.status(&report.commit, &context).await? {
            Some(standing) if is_foreign(&standing, report) => {
                let other = standing.description.rsplit(SEPARATOR).next().unwrap_or_default();
                return Err(report_of_another_cluster(report, &redact::line(other)));
            }
            Some(standing) if !is_news(&standing, report) => return Ok(()),
            _ => {}
        }
        let link = match self.comment(report).await {
            Err(Error::Denied(why) | Error::Refused(_, why)) => {
                tracing::warn!("{} gets its status without a comment: {why}", short(&report.commit));
                None
            }
            link => link?,
        };
        self.0.set_status(&report.commit, &context, &status(report), link).await
    }
}

impl Verdicts {
    async fn comment(&self, report: &Report) -> Result<Option<String>> {
        if report.state == State::Progressing {
            return Ok(None);
        }
        let mut pull_request = self.0.merged_as(&report.commit).await?;
        let looks_merged = report.subject.starts_with("Merge ") || report.subject.contains("(#");
        if pull_request.is_none() && looks_merged {
            tokio::time::sleep(MERGE_LAG).await;
            pull_request = self.0.merged_as(&report.commit).await?;
        }
        let thread = match pull_request {
            Some(number) => Thread::PullRequest(number),
            None if self.0.has_commit_comments() && report.state != State::Superseded => {
                Thread::Commit(&report.commit)
            }
            None => return Ok(None),
        };
        let hint =
            format!("`nimsync status {} --name {}` prints it all.", short(&report.commit), report.name);
        let key = format!("report {}", report.name);
        self.0.keep_comment(thread, &key, &markdown::report(report), &hint).await.map(Some)
    }
}

pub(super) fn report_of_another_cluster(report: &Report, other: &str) -> Error {
    let name = &report.name;
    Error::Refused(
        409,
        format!(
            "another cluster, {other}, has its verdict there as {name}; give each cluster's set a distinct --name"
        ),
    )
}

fn context(report: &Report) -> String {
    format!("nimsync/{}", report.name)
}

/// Its description ends in the cluster's name and id.
fn status(report: &Report) -> Status {
    let (outcome, prefix) = match report.state {
        State::Ready => (Outcome::Success, ""),
        State::Progressing => (Outcome::Pending, ""),
        State::Failed => (Outcome::Failure, ""),
        State::Held => (Outcome::Failure, "held for approval: "),
        State::Superseded => (Outcome::Abandoned, ""),
    };
    let name = report.cluster.name.replace(SEPARATOR, " ");
    Status::new(
        outcome,
        &format!("{prefix}{}", report.summary),
        &format!("{SEPARATOR}{name:.20} {}", seal(report)),
    )
}

fn seal(report: &Report) -> String {
    format!("[{:.8}]", report.cluster.id)
}

fn is_foreign(standing: &Status, report: &Report) -> bool {
    standing.description.contains(SEPARATOR) && !standing.description.ends_with(&seal(report))
}

fn is_news(standing: &Status, report: &Report) -> bool {
    let new = status(report);
    let cause =
        |status: &Status| status.description.rsplit_once(SEPARATOR).map(|(cause, _)| cause.to_owned());
    match (standing.outcome, new.outcome) {
        (Outcome::Success, _) => false,
        (Outcome::Failure, Outcome::Failure) => cause(standing) != cause(&new),
        (Outcome::Failure, Outcome::Abandoned) => !report.was_skipped(),
        (old, new) => old != new,
    }
}
