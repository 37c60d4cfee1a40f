//! Decides what the mirror lists and watches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::{Desired, Syncer};
use crate::check::Finding;
use crate::cluster::{Error, Want};
use crate::manifest::Kind;
use crate::nim;
use crate::plan::{Interest, Record};

impl Syncer {
    /// Starts to list the members while the first commit is still being rendered.
    pub fn look_ahead(&mut self) {
        let (wants, _) = self.aim(&Desired::of("", Vec::new()), &[]);
        self.mirror.begin(&wants);
        // Nothing is followed yet, so the commit's own interest will find nothing to list again.
        self.interest = None;
    }

    pub(super) fn forget_all(&mut self) {
        (self.mirror, self.interest) = (self.options.mirror(&self.cluster), None);
    }

    /// Lists and watches the kinds that the set's record names.
    pub(super) async fn follow_members(&mut self) -> Result<()> {
        self.follow_with(&Desired::of("", Vec::new()), &[], |_| ()).await
    }

    /// Lists and watches the set's kinds, past and wanted, and those that their verdicts read.
    pub(super) async fn follow(&mut self, desired: &Desired) -> Result<()> {
        self.follow_while(desired, |_| ()).await
    }

    /// `meanwhile` runs once the CRDs are known, and while the lists are still under way.
    pub(super) async fn follow_while(
        &mut self,
        desired: &Desired,
        meanwhile: impl FnOnce(&mut Self),
    ) -> Result<()> {
        // A commit that takes the last model away still tells how many GPUs there are.
        let had_models = self.store.record.kinds.iter().any(nim::declares_models);
        let related = [Kind::NODE, Kind::POD];
        self.follow_with(desired, if had_models { &related } else { &[] }, meanwhile).await
    }

    async fn follow_with(
        &mut self,
        desired: &Desired,
        related: &[Kind],
        meanwhile: impl FnOnce(&mut Self),
    ) -> Result<()> {
        let (wants, scope) = self.aim(desired, related);
        self.mirror.begin(&wants);
        let enforced = self.enforced.clone();
        let samples = enforced.as_deref().into_iter().chain([desired]).flat_map(Desired::samples);
        let kinds: BTreeSet<_> = samples.map(|object| &object.id.kind).collect();
        let learnt = self.platform.learn(&self.cluster, &kinds).await.map(|()| meanwhile(self));
        self.mirror.follow(wants).await;
        learnt?;

        // A Namespace that has left Git is kept anyway, so a confined agent can follow a sync that made one.
        let is_left = |kind| kind == &Kind::NAMESPACE && !kinds.contains(kind);
        let is_needed = |kind| scope.kinds.contains(kind) && !self.options.partial_view && !is_left(kind);
        let is_fatal = |kind, error: &Error| !error.is_refusal() && (is_needed(kind) || !error.is_denied());
        let fatal: Vec<_> = self
            .mirror
            .gaps()
            .filter(|(kind, error)| is_fatal(kind, error))
            .map(|(k, e)| (k.clone(), e.clone()))
            .collect();
        // So that the next pass asks again.
        fatal.iter().for_each(|(kind, _)| self.mirror.unfollow(kind));
        fatal
            .first()
            .map(|(_, error)| error)
            .or(self.mirror.outage())
            .map_or(Ok(()), |error| Err(error.clone().into()))
    }

    /// The record as it would be with this commit.
    pub(super) fn scope(&self, desired: &Desired) -> Record {
        let (mut scope, commits) =
            (self.store.record.clone(), self.enforced.as_deref().into_iter().chain([desired]));
        scope.cover(commits.flat_map(Desired::samples).map(|object| &object.id));
        scope.namespaces.retain(|namespace| self.allows_namespace(namespace));
        scope
    }

    /// Sets what the mirror keeps. Returns what it must follow, and the scope of that.
    fn aim(&mut self, desired: &Desired, related: &[Kind]) -> (Vec<Want>, Record) {
        // The commit in force stays so if this one fails.
        let enforced = self.enforced.clone();
        let commits = || enforced.as_deref().into_iter().chain([desired]);
        let scope = self.scope(desired);
        let edits = enforced.as_ref().and_then(|enforced| desired.edits_of(enforced));
        let of_edits = edits.map(|edits| Interest::new(&self.store.set, &scope, edits.into_iter()));
        let interest = match self.interest.clone().zip(of_edits) {
            Some((interest, of_edits)) if interest.includes(&of_edits) => interest,
            _ => {
                let objects = commits().flat_map(Desired::all).map(Arc::as_ref);
                let mut interest = Interest::new(&self.store.set, &scope, objects);
                interest.related.extend(related.iter().cloned());
                self.take_interest(interest)
            }
        };

        let discovery = self.cluster.discovery();
        let samples = commits().flat_map(Desired::samples);
        let by_kind: BTreeMap<&Kind, &Value> =
            samples.map(|object| (&object.id.kind, &object.json)).collect();
        let want = |kind: &Kind| {
            let resource =
                by_kind.get(kind).and_then(|json| discovery.of(json)).or(discovery.preferred(kind))?;
            let namespaces = if resource.is_namespaced { scope.namespaces.clone() } else { BTreeSet::new() };
            let is_wanted = resource.is_listable && resource.is_namespaced != namespaces.is_empty();
            is_wanted.then(|| Want {
                resource: resource.clone(),
                // Other workloads' pods count against the GPUs.
                everywhere: namespaces.len() > 1
                    || *kind == Kind::POD
                        && interest.related.contains(kind)
                        && scope.kinds.iter().any(nim::declares_models),
                labels: (!interest.related.contains(kind) && !Interest::keeps_all(kind))
                    .then(|| self.store.set.selector()),
                namespaces,
            })
        };
        let wants = scope.kinds.union(&interest.related).filter_map(want).collect();
        (wants, scope)
    }

    fn take_interest(&mut self, interest: Interest) -> Arc<Interest> {
        let interest = Arc::new(interest);
        self.mirror.catch_up();
        let keeper = interest.clone();
        self.mirror.keep(Arc::new(move |object| keeper.keep(object)));
        // What is no longer followed would go stale.
        self.mirror
            .live
            .retain(|object| !interest.related.contains(&Kind::of(object)) || interest.wants(object));
        let earlier = self.interest.replace(interest.clone());
        if earlier.is_some_and(|earlier| interest.takes_up_more_than(&earlier, &self.mirror.live)) {
            self.forget_related();
        }
        interest
    }

    /// Has them listed again, since a newcomer's pods may have been seen, and dropped, before they mattered.
    pub(super) fn forget_related(&mut self) {
        let related = self.interest.iter().flat_map(|interest| &interest.related);
        related.filter(|kind| !Interest::keeps_all(kind)).for_each(|kind| self.mirror.unfollow(kind));
    }

    /// Says what could not be read, and so is missing from the checks, the verdicts or the deletions.
    pub(super) fn blind_spots(&self) -> Vec<Finding> {
        let (denied, failed): (Vec<_>, Vec<_>) = self.mirror.gaps().partition(|(_, error)| error.is_denied());
        let kinds = denied.iter().map(|(kind, _)| *kind).chain(&self.lookout.unseen);
        let kinds = Vec::from_iter(BTreeSet::from_iter(kinds).iter().map(|kind| &*kind.name)).join(", ");
        let denied = Finding::note(
            "not-visible",
            format!("nimsync may not read these kinds, and judges without them: {kinds}"),
        );
        let discovery = self.cluster.discovery();
        let stale = self
            .store
            .record
            .kinds
            .iter()
            .filter(|kind| discovery.is_stale(kind) && discovery.preferred(kind).is_none());
        let failed = failed
            .into_iter()
            .map(|(kind, error)| (kind, error.to_string()))
            .chain(stale.map(|kind| (kind, "its API server is down".into())));
        let failed = failed.map(|(kind, why)| {
            Finding::warning(
                "not-visible",
                format!("no {kind} is checked or deleted, since the list failed: {why}"),
            )
        });
        failed.chain((!kinds.is_empty()).then_some(denied)).collect()
    }
}
