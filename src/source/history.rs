//! Commits and how they are related. These ask only what is on this machine, unless they say otherwise.

use std::collections::HashMap;

use git2::Repository;
use jiff::Timestamp;

use super::store::locked;
use super::{Error, Source, refs};
use crate::manifest::redact;

/// So that a rewritten branch costs no walk through all of its history.
const LONGEST_LEAP: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    /// In full.
    pub id: String,
    pub subject: String,
    pub author: String,
    /// When it was committed.
    pub time: Timestamp,
}

impl From<git2::Commit<'_>> for Commit {
    fn from(commit: git2::Commit) -> Self {
        let text = |bytes: &[u8]| redact::line(&String::from_utf8_lossy(bytes)).chars().take(200).collect();
        Self {
            id: commit.id().to_string(),
            subject: text(commit.summary_bytes().unwrap_or_default()),
            author: text(commit.author().name_bytes()),
            time: Timestamp::from_second(commit.time().seconds()).unwrap_or_default(),
        }
    }
}

impl Source {
    /// The id of the newest commit that both revisions contain. Fetches them if need be.
    pub fn merge_base(&self, one: &str, other: &str) -> Result<String, Error> {
        let store = self.store()?;
        let commits = (store.pin(one)?.0.commit, store.pin(other)?.0.commit);
        let repo = store.open()?;
        let base = repo.merge_base(commits.0, commits.1).map_err(|_| {
            let advice = refs::shallow_advice(&repo);
            Error::Unusable(format!("`{one}` and `{other}` have no commit in common{advice}"))
        })?;
        Ok(base.to_string())
    }

    /// Whether one commit id is in the history of another. False if they are equal, or either is unknown.
    pub fn is_ancestor(&self, ancestor: &str, descendant: &str) -> bool {
        let ask = |repo: Repository| {
            repo.graph_descendant_of(refs::by_id(&repo, descendant)?, refs::by_id(&repo, ancestor)?).ok()
        };
        self.repo().and_then(ask).unwrap_or(false)
    }

    /// The commits of `git log FROM..TO`, newest first. `None` if either id is unknown.
    pub fn commits_between(&self, from: &str, to: &str) -> Option<Vec<Commit>> {
        let repo = self.repo()?;
        let mut walk = repo.revwalk().ok()?;
        walk.push(refs::by_id(&repo, to)?).ok()?;
        walk.hide(refs::by_id(&repo, from)?).ok()?;
        walk.map(|id| Some(repo.find_commit(id.ok()?).ok()?.into())).collect()
    }

    /// Up to `most` commits that a branch was at between these two, newest first. None unless it was at `from`.
    pub fn mainline_between(&self, from: &str, to: &str, most: usize) -> Vec<Commit> {
        let Some(repo) = self.repo() else { return Vec::new() };
        let newest = refs::by_id(&repo, to).and_then(|id| repo.find_commit(id).ok());
        let mut line = Vec::new();
        for commit in std::iter::successors(newest, |it| it.parent(0).ok()).skip(1).take(LONGEST_LEAP) {
            if commit.id().to_string() == from {
                return line;
            }
            line.extend((line.len() < most).then(|| commit.into()));
        }
        Vec::new()
    }

    /// The ids of up to `most` commits before this one, nearest first.
    pub fn ancestors(&self, commit: &str, most: usize) -> Vec<String> {
        // libgit2's own walk may read the whole history before it gives the first commit.
        let Some((store, repo)) = self.store.as_ref().zip(self.repo()) else { return Vec::new() };
        let mut known = std::mem::take(&mut *locked(&store.parents));
        let (mut found, mut seen) = (Vec::from_iter(refs::by_id(&repo, commit)), HashMap::new());
        while let Some(&id) = found.get(seen.len()).filter(|_| found.len() <= most) {
            let read = || repo.find_commit(id).iter().flat_map(|it| it.parent_ids()).take(most).collect();
            // None are known of a commit that is missing, or ends a shallow clone, until a fetch brings them.
            let parents = known.remove(&id).filter(|parents| !parents.is_empty()).unwrap_or_else(read);
            for parent in &parents {
                found.extend((!found.contains(parent)).then_some(*parent));
            }
            seen.insert(id, parents);
        }
        *locked(&store.parents) = seen;
        found.iter().skip(1).take(most).map(git2::Oid::to_string).collect()
    }

    fn repo(&self) -> Option<Repository> {
        self.store.as_ref()?.open().ok()
    }
}
