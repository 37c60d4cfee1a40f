//! Judges a set from the cluster alone, with no repository at hand.

use std::sync::Arc;

use anyhow::Result;

use super::{Desired, Options, Syncer};
use crate::cluster::{Cluster, Store};
use crate::health::State;
use crate::manifest::{Json, Object};
use crate::nim::gpus;
use crate::plan::KEPT;
use crate::report::{self, Entry, Report};

impl Syncer {
    /// A syncer that never writes.
    pub fn reader(store: Store, cluster: Cluster, options: Options) -> Self {
        Self::new(store, cluster, Options { preview: true, ..options })
    }

    /// The live members, less those that have left Git and were kept.
    pub async fn members(&mut self) -> Result<Vec<Arc<Object>>> {
        self.follow(&Desired::of("", Vec::new())).await?;
        let members = self
            .mirror
            .live
            .iter()
            .filter(|(_, it)| self.store.set.owns(it) && it.annotation(KEPT).is_none());
        Ok(members.map(|(_, object)| Arc::new(Object::new(object.clone(), Default::default()))).collect())
    }

    /// The report of the commit in force, with verdicts as of now. Call it again after [`Syncer::wait`].
    pub async fn inspect(&mut self, stored: &Report) -> Result<Report> {
        let mut desired = Desired::of(&stored.commit, self.members().await?);
        self.enforced = None;
        self.follow(&desired).await?;
        desired.operator = self.platform.installed_operator(self.options.operator);
        self.tracks.follow(&desired, &self.mirror.live);
        self.tracks.doubt_all();
        let desired = self.enforced.insert(Arc::new(desired)).clone();
        self.observe().await?;

        // What was refused, put off or removed on purpose does not show in the cluster.
        let unseen =
            stored.objects.iter().filter(|entry| entry.unapplied || desired.get(&entry.id).is_none());
        let unseen = unseen.filter_map(|entry| match entry.state {
            _ if entry.unapplied => Some(entry.clone()),
            _ if stored
                .changes
                .iter()
                .any(|it| it.id == entry.id && it.action == crate::plan::Action::Delete)
                && entry.state != State::Stopped =>
            {
                None
            }
            State::Stopped => Some(entry.clone()),
            _ => Some(Entry {
                state: State::Failed,
                reason: "was deleted from the cluster".into(),
                ..entry.clone()
            }),
        });
        let mut objects: Vec<_> = unseen.chain(self.tracks.entries()).collect();
        objects.sort_by(|a, b| a.id.cmp(&b.id));
        objects.dedup_by(|a, b| a.id == b.id);
        for entry in objects.iter_mut().filter(|entry| entry.state == State::Failed) {
            entry.already_failing =
                stored.objects.iter().any(|old| old.id == entry.id && old.already_failing);
        }

        let mut report = Report { omitted: 0, ..stored.clone() };
        let missing = (stored.objects.len() + stored.omitted).saturating_sub(objects.len());
        report.conclude(report::State::of(&objects), objects);
        if missing > 0 && stored.omitted > 0 && stored.state == report::State::Ready {
            (report.state, report.summary) =
                (report::State::Failed, format!("{missing} objects were deleted from the cluster"));
        }
        let members = desired.jsons();
        report.gpus.capacity = gpus::ledger(&members, &members, Some(&self.mirror.live), None).gpus.capacity;
        Ok(report)
    }
}
