//! Commit statuses.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Forge, ForgeKind};
use crate::manifest::{Json, redact};
use crate::publish::{Error, Result};

/// GitHub's limit, which is the lowest.
const LONGEST_DESCRIPTION: usize = 140;
const LONGEST_URL: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Pending,
    Success,
    Failure,
    /// There will be no verdict. It must not pass for a success, which tools promote.
    Abandoned,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub outcome: Outcome,
    pub description: String,
}

impl Status {
    /// The text is cut so that the ending always fits.
    pub fn new(outcome: Outcome, text: &str, ending: &str) -> Self {
        // GitHub refuses characters of four bytes.
        let narrow = |text| -> Vec<_> { redact::line(text).chars().filter(|c| c.len_utf8() < 4).collect() };
        let (mut text, ending) = (narrow(text), narrow(ending));
        let room = LONGEST_DESCRIPTION.saturating_sub(ending.len());
        if text.len() > room {
            text.splice(room.saturating_sub(1).., ['…']);
        }
        Self { outcome, description: text.into_iter().chain(ending).collect() }
    }
}

impl Forge {
    /// The newest in that context.
    pub(in crate::publish) async fn status(&self, commit: &str, context: &str) -> Result<Option<Status>> {
        let (path, name, state) = match self.at.kind {
            ForgeKind::Github => ("commits", "context", "state"),
            ForgeKind::Gitlab => ("repository/commits", "name", "status"),
            ForgeKind::Gitea => ("commits", "context", "status"),
        };
        let all = match self.list(&self.path(&format!("{path}/{commit}/statuses"))).await {
            Err(Error::Refused(404, why)) if self.is_hidden().await? => {
                return Err(Error::Denied(format!("{why}; let the token see {}", self.at.repository)));
            }
            all => all?,
        };
        let newest = all.iter().rev().filter(|it| it[name] == context).max_by_key(|it| it["id"].as_u64());
        let read = |status: &Value| Status {
            outcome: match status[state].text() {
                "pending" | "running" | "created" => Outcome::Pending,
                "success" => Outcome::Success,
                "failure" | "failed" => Outcome::Failure,
                _ => Outcome::Abandoned,
            },
            description: status["description"].text().to_owned(),
        };
        Ok(newest.map(read))
    }

    /// Without a `link`, it leads to the commit's page.
    pub(in crate::publish) async fn set_status(
        &self,
        commit: &str,
        context: &str,
        status: &Status,
        link: Option<String>,
    ) -> Result<()> {
        let state = match (status.outcome, self.at.kind) {
            (Outcome::Pending, _) => "pending",
            (Outcome::Success, _) => "success",
            (Outcome::Failure, ForgeKind::Gitlab) => "failed",
            (Outcome::Failure, _) => "failure",
            (Outcome::Abandoned, ForgeKind::Gitlab) => "canceled",
            // Gitea counts its `warning` and `skipped` as successes.
            (Outcome::Abandoned, _) => "error",
        };
        let link = link.unwrap_or_else(|| self.page_url(&format!("commit/{commit}")));
        let mut body = json!({"state": state, "context": context, "description": status.description});
        if link.len() <= LONGEST_URL {
            body["target_url"] = link.into();
        }
        match self.call(Method::POST, &self.path(&format!("statuses/{commit}")), Some(&body)).await {
            // GitLab's way to say that it is pending already.
            Err(Error::Refused(400, why)) if why.contains("Cannot transition") && state == "pending" => {
                Ok(())
            }
            Err(Error::Denied(why)) if self.at.kind == ForgeKind::Gitlab && why.contains(": 403 ") => {
                Err(Error::Denied(format!(
                    "{why}; on a protected branch, the token's role must be one that may merge"
                )))
            }
            answer => answer.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn any_description_fits_github_and_keeps_its_ending(text in "[a é語🚀\n\x1b]{0,300}") {
            let Status { description, .. } = Status::new(Outcome::Failure, &text, " · prod");
            assert!(description.chars().count() <= 140 && description.ends_with(" · prod"));
            assert!(!description.contains(['🚀', '\n', '\x1b']));
        }
    }
}
