//! Keeps exactly one comment of ours in a thread.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Forge, ForgeKind};
use crate::manifest::Json;
use crate::publish::{Error, Result};
use crate::report::markdown::Page;

#[derive(Clone, Copy)]
pub enum Thread<'a> {
    PullRequest(u64),
    Commit(&'a str),
}

impl Forge {
    /// Gitea has none.
    pub(in crate::publish) fn has_commit_comments(&self) -> bool {
        self.at.kind != ForgeKind::Gitea
    }

    /// Adds or edits the comment that `key` names, and returns its address. Another try lists the thread
    /// again, so a request whose answer was lost makes no second comment.
    pub(in crate::publish) async fn keep_comment(
        &self,
        thread: Thread<'_>,
        key: &str,
        page: &Page,
        hint: &str,
    ) -> Result<String> {
        let is_gitlab = self.at.kind == ForgeKind::Gitlab;
        let marker = format!("<!-- nimsync {key} -->");
        let limit: usize = if is_gitlab { 1_000_000 } else { 65_536 };
        let body = format!("{marker}\n{}", page.within(limit.saturating_sub(marker.len() + 1), hint));
        let body = json!({"body": body.trim_end()});

        let (list, edit, web) = self.paths(thread);
        let login = self.login().await?;
        // Anyone can copy the marker.
        let is_ours = |entry: &&Value| {
            let comment = first_note(entry);
            let is_by_us = match login {
                Some(login) => comment["user"]["login"] == login || comment["author"]["username"] == login,
                None => comment["user"]["type"] == "Bot",
            };
            is_by_us && comment["body"].text().starts_with(&marker)
        };
        let entry = match self.list(&list).await?.iter().find(is_ours) {
            Some(entry) if first_note(entry)["body"] == body["body"] => entry.clone(),
            Some(entry) => {
                let discussion = entry["id"].as_str().map(|id| format!("{id}/notes/")).unwrap_or_default();
                let path = format!("{edit}/{discussion}{}", first_note(entry)["id"]);
                self.call(if is_gitlab { Method::PUT } else { Method::PATCH }, &path, Some(&body)).await?;
                entry.clone()
            }
            None => self.call(Method::POST, &list, Some(&body)).await?.body,
        };
        let comment = first_note(&entry);
        Ok(comment["html_url"]
            .as_str()
            .map_or_else(|| format!("{web}#note_{}", comment["id"]), str::to_owned))
    }

    /// Where comments are listed and added, where they are edited, and the page that shows them.
    fn paths(&self, thread: Thread) -> (String, String, String) {
        let (list, edit, web) = match (thread, self.at.kind) {
            (Thread::PullRequest(number), ForgeKind::Gitlab) => {
                (format!("merge_requests/{number}/notes"), None, format!("merge_requests/{number}"))
            }
            (Thread::Commit(id), ForgeKind::Gitlab) => {
                (format!("repository/commits/{id}/discussions"), None, format!("commit/{id}"))
            }
            (Thread::PullRequest(number), _) => {
                (format!("issues/{number}/comments"), Some("issues/comments"), format!("issues/{number}"))
            }
            (Thread::Commit(id), _) => {
                (format!("commits/{id}/comments"), Some("comments"), format!("commit/{id}"))
            }
        };
        (self.path(&list), self.path(edit.unwrap_or(&list)), self.page_url(&web))
    }

    /// None for a token of GitHub Actions or of someone else's App, which may not ask whose it is.
    async fn login(&self) -> Result<Option<&str>> {
        let ask = || async {
            if let Some(app) = &self.app {
                return app.login(self).await;
            }
            match self.get("user").await {
                Ok(user) => Ok(user["login"].as_str().or(user["username"].as_str()).map(str::to_owned)),
                Err(Error::Denied(_)) if self.at.kind == ForgeKind::Github => Ok(None),
                Err(error) => Err(error),
            }
        };
        Ok(self.login.get_or_try_init(ask).await?.as_deref())
    }
}

/// GitLab wraps a commit's comments in discussions.
fn first_note(entry: &Value) -> &Value {
    entry["notes"].get(0).unwrap_or(entry)
}
