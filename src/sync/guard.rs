//! What stops a commit before anything is written.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::TryStreamExt;
use tokio::time::{Instant, sleep};

use super::{Commit, Loader, Plan, Platform, Syncer};
use crate::cluster::{Lease, concurrently};
use crate::manifest::{Id, Kind};
use crate::plan::Action;
use crate::report::short;

/// How long a sync waits for another to finish its writes.
const TURN: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongSource(String);

impl Syncer {
    /// Syncing the wrong folder into a set would delete the set's objects.
    pub fn guard_source(&self, commit: &Commit) -> Result<()> {
        let (record, name) = (&self.store.record, &self.store.set.name);
        let is_bound = record.applied.is_some() && !self.options.change_source;
        // A folder stays the same source when it becomes part of a repository.
        let whole = |repository: &str, path: &str| Path::new(repository).join(path);
        if is_bound && whole(&record.repository, &record.path) != whole(&commit.repository, &commit.path) {
            let place = |repository: &str, path: &str| {
                format!("{repository}{}{path}", if path.is_empty() { "" } else { ", path " })
            };
            bail!(WrongSource(format!(
                "the set {name} follows {}, and this source is {}\nPass another --name to make a second set, or \
                 --change-source to move this one: what the new source lacks is then deleted.",
                place(&record.repository, &record.path),
                place(&commit.repository, &commit.path),
            )));
        }
        Ok(())
    }

    /// A checkout that nobody has pulled would roll the set back.
    pub fn guard_checkout(&self, commit: &Commit, loader: &Loader) -> Result<()> {
        let record = &self.store.record;
        match commit.checkout.as_ref().zip(record.applied.as_ref()) {
            Some((head, applied))
                if record.has_ancestor(head) || loader.source.is_ancestor(head, applied) =>
            {
                bail!(
                    "this checkout is stale: it is at {}, an ancestor of the applied commit {}\nPull first, or pass \
                 --ref {0} to go back on purpose.",
                    short(head),
                    short(applied),
                )
            }
            _ => Ok(()),
        }
    }

    /// A signature stays valid, so whoever can push could bring back any commit that was ever signed. Its date is signed too.
    pub(super) fn replay(&self, commit: &Commit) -> Option<String> {
        let record = &self.store.record;
        let applied = record.applied.as_ref().filter(|_| commit.is_unsigned_choice)?;
        let follows = commit.ancestors.iter().any(|ancestor| applied.starts_with(ancestor));
        let is_older = record.has_ancestor(&commit.revision) || commit.time < record.committed && !follows;
        is_older.then(|| {
            format!(
                "it is older than the applied commit {}, and no signature covers a step back",
                short(applied)
            )
        })
    }

    /// Two writers would undo each other's work.
    pub async fn guard_against_agent(&self) -> Result<()> {
        if self.store.uid().is_empty() || self.store.record.suspended.is_some() {
            return Ok(());
        }
        match Lease::current_holder(&self.cluster, &self.store.set.lease()).await? {
            Some(agent) => bail!(
                "the agent {agent} holds the set {0}\nPush the commit and let it sync, or run `nimsync suspend --name {0}` first.",
                self.store.set.name
            ),
            None => Ok(()),
        }
    }

    /// Lets a sync that is still writing finish, since its late writes would undo this one's. It stores
    /// its report when it is done, and one that was killed never does.
    pub async fn await_turn(&mut self, commit: &Commit) -> Result<()> {
        let deadline = Instant::now() + TURN;
        while let Some(other) = self.store.record.applied.as_ref().filter(|it| **it != commit.revision)
            && Instant::now() < deadline
            && self.cluster.find(&self.store.set.report(other)).await?.is_none()
        {
            sleep(Duration::from_millis(100)).await;
            self.store.refresh().await?;
            self.forget_all();
        }
        Ok(())
    }

    pub(super) fn allows_namespace(&self, namespace: &str) -> bool {
        self.options.allowed_namespaces.is_empty() || self.options.allowed_namespaces.contains(namespace)
    }

    pub(super) fn allows(&self, id: &Id) -> bool {
        self.allows_namespace(if id.kind == Kind::NAMESPACE { &id.name } else { &id.namespace })
    }

    /// Forgets what was known of the cluster's kinds and operator.
    pub async fn relearn(&mut self) -> Result<()> {
        self.platform = Platform::default();
        Ok(self.cluster.discover().await?)
    }

    /// Finds a missing permission before the first write. The plan has seen to those for updates.
    pub(super) async fn authorize(&self, plan: &Plan) -> Result<()> {
        let discovery = self.cluster.discovery();
        let mut asked = BTreeSet::new();
        let questions = plan.changes().flat_map(|change| {
            let verbs: &[&str] = match change.action {
                Action::Create => &["create", "patch"],
                Action::Delete => &["delete"],
                Action::Keep => &["patch"],
                Action::Update | Action::Adopt => &[],
            };
            verbs.iter().map(move |verb| (*verb, &change.id))
        });
        // Rights in a namespace that is not there yet may come with it.
        let is_new = |namespace: &str| plan.creates(&Kind::NAMESPACE.id("", namespace));
        let questions = questions
            .filter(|(verb, id)| !is_new(&id.namespace) && asked.insert((*verb, &id.kind, &id.namespace)));
        let answers = questions.filter_map(|(verb, id)| {
            Some(self.cluster.authorize(verb, discovery.preferred(&id.kind)?, &id.namespace, &id.name))
        });
        Ok(concurrently(answers.collect::<Vec<_>>()).try_collect().await?)
    }
}
