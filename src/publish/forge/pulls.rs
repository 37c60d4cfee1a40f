//! Pull requests, which GitLab calls merge requests.

use serde_json::Value;

use super::{Forge, ForgeKind};
use crate::manifest::Json;
use crate::publish::{Error, Result};

#[derive(Debug, Clone)]
pub struct PullRequest {
    pub number: u64,
    /// Its last commit.
    pub head: String,
    /// Where Git finds that commit in the base's repository.
    pub head_ref: String,
    /// The branch that it is aimed at.
    pub base: String,
    /// Its author needed no right to push to the repository.
    pub is_fork: bool,
}

impl Forge {
    pub async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        Ok(self.read_pull(&self.get(&self.path(&format!("{}/{number}", self.pulls()))).await?))
    }

    pub async fn open_pull_requests(&self) -> Result<Vec<PullRequest>> {
        let open = if self.at.kind == ForgeKind::Gitlab { "opened" } else { "open" };
        let all = self.list(&self.path(&format!("{}?state={open}", self.pulls()))).await?;
        Ok(all.iter().map(|pull| self.read_pull(pull)).collect())
    }

    /// The pull request whose merge put the branch at this commit.
    pub(in crate::publish) async fn merged_as(&self, commit: &str) -> Result<Option<u64>> {
        let path = match self.at.kind {
            ForgeKind::Github => format!("commits/{commit}/pulls"),
            ForgeKind::Gitlab => format!("repository/commits/{commit}/merge_requests"),
            ForgeKind::Gitea => format!("commits/{commit}/pull"),
        };
        let pulls = match self.get(&self.path(&path)).await {
            Ok(Value::Array(pulls)) => pulls,
            Err(Error::Refused(404, _)) => Vec::new(),
            one => vec![one?],
        };
        let is_it = |pull: &&Value| {
            // After a fast-forward, GitLab names no merge commit.
            let result =
                ["merge_commit_sha", "squash_commit_sha", "sha"].iter().find_map(|key| pull[key].as_str());
            result == Some(commit) && (pull["merged_at"].is_string() || pull["state"] == "merged")
        };
        Ok(pulls.iter().find(is_it).map(|pull| self.read_pull(pull).number))
    }

    /// On GitLab, a status on a commit that has no pipeline makes one, which becomes the merge request's.
    /// If its own pipeline runs on a test merge, that would let it be merged whatever the tests say.
    pub(in crate::publish) async fn would_lose_its_pipeline(&self, number: u64) -> Result<bool> {
        if self.at.kind != ForgeKind::Gitlab {
            return Ok(false);
        }
        let pull = self.get(&self.path(&format!("merge_requests/{number}"))).await?;
        let is_on = |end| pull["head_pipeline"]["ref"] == format!("refs/merge-requests/{number}/{end}");
        Ok(is_on("merge") || is_on("train"))
    }

    fn pulls(&self) -> &'static str {
        if self.at.kind == ForgeKind::Gitlab { "merge_requests" } else { "pulls" }
    }

    fn read_pull(&self, pull: &Value) -> PullRequest {
        if self.at.kind == ForgeKind::Gitlab {
            return PullRequest {
                number: pull["iid"].as_u64().unwrap_or_default(),
                head: pull["sha"].text().to_owned(),
                head_ref: format!("refs/merge-requests/{}/head", pull["iid"]),
                base: pull["target_branch"].text().to_owned(),
                is_fork: pull["source_project_id"] != pull["target_project_id"],
            };
        }
        let (head, base) = (&pull["head"], &pull["base"]);
        PullRequest {
            number: pull["number"].as_u64().unwrap_or_default(),
            head: head["sha"].text().to_owned(),
            head_ref: format!("refs/pull/{}/head", pull["number"]),
            base: base["ref"].text().to_owned(),
            // On Gitea any reader can open one without a branch, by a push to `refs/for/`.
            is_fork: head["repo"]["id"] != base["repo"]["id"] || head["ref"].text().starts_with("refs/"),
        }
    }
}
