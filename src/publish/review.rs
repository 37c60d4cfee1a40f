//! A review becomes one comment and one status.

use super::forge::{Outcome, Status, Thread};
use super::{Error, Forge, Result};
use crate::report::{Review, markdown};

impl Forge {
    /// Sets the status of `review.commit`, and comments if given a pull request. Doing it again changes nothing.
    pub async fn post_review(&self, review: &Review, pull_request: Option<u64>) -> Result<()> {
        let mut link = None;
        if let Some(number) = pull_request {
            let (key, page) = (format!("review {}", review.key()), markdown::review(review));
            let hint = "`nimsync review` prints it all.";
            link = Some(self.keep_comment(Thread::PullRequest(number), &key, &page, hint).await?);
            if self.would_lose_its_pipeline(number).await? {
                tracing::info!("merge request {number} gets no status, which would displace its pipeline");
                return Ok(());
            }
        }
        let status = match review.findings().into_iter().find(|finding| finding.is_error()) {
            Some(error) => Status::new(Outcome::Failure, &error.brief(), ""),
            None => Status::new(Outcome::Success, &review.summary(), ""),
        };
        let context = format!("nimsync/review/{:.200}", review.key());
        if self.status(&review.commit, &context).await?.as_ref() == Some(&status) {
            return Ok(());
        }
        match self.set_status(&review.commit, &context, &status, link).await {
            // GitLab keeps no status for a commit on none of the project's branches, such as a fork's.
            Err(Error::Refused(404, why)) if why.contains("References for commit") => {
                tracing::info!(
                    "{:.7} gets no status, since it is on no branch of the project",
                    review.commit
                );
                Ok(())
            }
            answer => answer,
        }
    }
}
