//! Reviews a proposed commit. The diff is always between two commits, so it shows nothing that is live;
//! a cluster adds findings, its capacity and its drift.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures::TryStreamExt;
use tokio::task::spawn_blocking;

use super::preview::{Step, Way};
use super::{Assumptions, Commit, Desired, Loader, Plan, Syncer};
use crate::check::{Finding, has_errors};
use crate::cluster::{Error, Mode, concurrently};
use crate::manifest::{Id, Json, Kind, Object};
use crate::nim::{self, gpus};
use crate::plan::{self, Action, Change};
use crate::report::{Deviation, Diff, SetReview, is_commit, short};
use crate::source::Snapshot;

/// So that a pull request cannot keep the API server busy.
const MOST_TRIES: usize = 200;

/// One set, before and after.
pub struct Proposal {
    pub base: Commit,
    pub head: Commit,
    /// Whoever wrote the head may not see the cluster.
    pub is_untrusted: bool,
}

impl Proposal {
    /// `head` is a ref such as `refs/pull/7/head`, or none for the source as it is. It blocks.
    pub fn load(loader: &mut Loader, target: &str, head: Option<&str>, is_untrusted: bool) -> Result<Self> {
        let source = loader.source.clone();
        let snapshot = head.map_or_else(|| source.snapshot(), |head| source.pull_request(head));
        let commit = match &snapshot {
            Ok(Snapshot { commit, .. }) => commit.as_ref().map_or("HEAD", |commit| &commit.id),
            Err(crate::source::Error::BadCommit { commit, .. }) => &commit.id,
            Err(error) => return Err(error.clone().into()),
        };
        // The base comes first, since a pull request gets only the submodules that it has used.
        let base = loader.load_base(&source.merge_base(target, commit)?)?;
        Ok(Self { base, head: loader.render_or_refuse(snapshot)?, is_untrusted })
    }

    /// As far as Git alone can tell.
    pub fn review(&self, name: &str, assumed: &Assumptions) -> SetReview {
        let base = Desired::offline(&self.base, assumed, None);
        let head = Desired::offline(&self.head, assumed, Some(&base));
        let mut diff = match head.is_whole {
            true => head.diff_from(&base),
            false => Diff { findings: head.findings, ..Diff::default() },
        };
        if let Some(error) = base.findings.iter().find(|it| it.is_error() && !base.is_whole) {
            let message =
                format!("the base, {}, cannot be read in full: {}", short(&base.revision), error.brief());
            diff.findings.push(Finding::warning("broken-base", message));
        }
        SetReview { name: name.to_owned(), path: self.head.path.clone(), diff, drift: Vec::new() }
    }
}

impl Syncer {
    /// Uses up the syncer, whose mirror no longer shows the whole cluster afterwards.
    pub async fn review(mut self, proposal: &Proposal, mut loader: Loader) -> Result<SetReview> {
        let revision = self.store.record.applied.clone().filter(|applied| is_commit(applied));
        let applied = spawn_blocking(move || loader.load_at(&revision?).ok()).await?;
        let options = self.options.clone();
        let assumed = Assumptions {
            namespace: options.namespace.as_deref(),
            operator: options.operator,
            crds: &options.crds,
        };
        let mut review = proposal.review(&self.store.set.name, &assumed);
        let current = self.plan(applied.as_ref().unwrap_or(&proposal.base)).await?;
        if self.store.record.applied.is_some() {
            review.drift = current.changes().filter_map(deviation).collect();
        }

        let base = Desired::offline(&proposal.base, &assumed, None);
        let mut plan = match proposal.is_untrusted {
            true => self.plan_untrusted(&proposal.head, &base, &current.desired).await?,
            false => self.plan(&proposal.head).await?,
        };
        plan.add_refusals();
        if plan.desired.is_whole {
            let head = Desired::offline(&proposal.head, &assumed, None);
            let mut merged = merge(&current.desired, &base, &head, &plan.desired);
            let ledger = merged.weigh(&current.desired.jsons(), Some(&self.mirror.live));
            plan.desired.findings.retain(|finding| !gpus::RULES.iter().any(|rule| rule.name == finding.rule));
            plan.desired.findings.append(&mut merged.findings);
            (review.diff.gpus, review.diff.models) = (ledger.gpus, ledger.models);
        }
        review.diff.findings.retain(|finding| ["mass-deletion", "broken-base"].contains(&&*finding.rule));
        review.diff.findings.splice(..0, plan.desired.findings);
        Ok(review)
    }

    /// Like [`Self::plan`], but it looks up nothing that the commit names, and compares it only with members
    /// that hold no secret. All else is tried as if it were new, whether it exists or not.
    async fn plan_untrusted(&mut self, commit: &Commit, base: &Desired, current: &Desired) -> Result<Plan> {
        let mut desired = self.admit(commit).await?;
        if has_errors(&desired.findings) {
            return Ok(Plan::unworkable(desired));
        }
        // A set's first model needs the nodes, which nothing has listed yet.
        let homes = self.store.record.namespaces.clone();
        let is_at_home = |id: &Id| homes.contains(&*id.namespace);
        let models = desired.objects.iter().filter(|it| it.id.kind.group == nim::GROUP && is_at_home(&it.id));
        let mut followed: Vec<_> = current.all().chain(models).cloned().collect();
        followed.sort_by(|a, b| a.id.cmp(&b.id));
        self.follow(&Desired::of("", followed)).await?;
        let kinds: BTreeSet<_> = desired.objects.iter().map(|object| &object.id.kind).collect();
        self.platform.learn(&self.cluster, &kinds).await?;
        self.hide_strangers();
        for id in desired.objects.iter().map(|object| &object.id) {
            let is_open = |live| self.store.set.owns(live) && !plan::has_decrypted_values(live);
            if id.kind == Kind::SECRET || !self.mirror.live.get(id).is_some_and(is_open) {
                self.mirror.live.forget(id);
            }
        }
        self.take_terms(commit, &mut desired);
        self.memos.doubts.turn_to(&desired);
        self.memos.doubts.add(&desired.objects);
        let all = desired.adapt(Some(&self.mirror.live));
        self.check(&mut desired, &all.iter().map(|object| &object.id).collect());
        desired.weigh(&desired.replaces(base), Some(&self.mirror.live));

        let is_changed = |object: &Object| base.get(&object.id).is_none_or(|old| old.json != object.json);
        let is_member = |id: &Id| self.mirror.live.get(id).is_some();
        let mut tries = 0..MOST_TRIES;
        let (tried, untried): (Vec<_>, Vec<_>) = desired.objects.iter().cloned().partition(|object| {
            let may_be_tried = is_member(&object.id) || is_at_home(&object.id);
            is_changed(object)
                && may_be_tried
                && !desired.encrypted.contains(&object.id)
                && tries.next().is_some()
        });
        let skipped = untried.iter().filter(|object| is_changed(object)).count();
        desired.findings.extend((skipped > 0).then(|| {
            let why = format!("encrypted, outside the set's namespaces, or past the first {MOST_TRIES}");
            Finding::note(
                "not-tried",
                format!("the server did not try {skipped} of the changes: they are {why}"),
            )
        }));
        let (members, others): (Vec<_>, Vec<_>) = tried.into_iter().partition(|object| is_member(&object.id));
        let mut steps: Vec<_> =
            concurrently(others.into_iter().map(|it| self.try_as_new(it))).try_collect().await?;
        steps.extend(self.preview(&desired, &members, &Default::default()).await?);
        steps.extend(untried.into_iter().map(|object| Step { object, change: None, way: Way::Apply(None) }));
        steps.sort_by(|a, b| a.object.id.cmp(&b.object.id));
        Ok(Plan::new(desired, steps, Vec::new(), &self.mirror.live))
    }

    /// Leaves in the mirror the members, what their controllers made, and what the GPU capacity is counted from.
    fn hide_strangers(&mut self) {
        let (live, set) = (&mut self.mirror.live, &self.store.set);
        let mut ours: HashSet<String> =
            live.iter().filter(|(_, it)| set.owns(it)).map(|(_, it)| it.uid().to_owned()).collect();
        // A pipeline's NIMServices, then their workloads.
        for _ in 0..2 {
            let made = live
                .iter()
                .filter(|(_, it)| it.owners().iter().any(|owner| ours.contains(owner["uid"].text())));
            let made: Vec<_> = made.map(|(_, it)| it.uid().to_owned()).collect();
            ours.extend(made);
        }
        let is_counted = |kind: &Kind| [Kind::NODE, Kind::POD].contains(kind);
        live.retain(|it| {
            ours.contains(it.uid()) || it.label(nim::KEPT_BY) == Some(&set.id) || is_counted(&Kind::of(it))
        });
        live.doubt_absences(|kind| !is_counted(kind));
    }

    /// The server validates before it notices that a name is taken, so the answer does not tell if it is.
    async fn try_as_new(&self, object: Arc<Object>) -> Result<Step, Error> {
        let answer = match self.cluster.create(&object.json, Mode::DryRun).await {
            Err(error) if error.is_conflict() => Ok(()),
            Err(error) if !error.is_refusal() && !error.is_denied() => return Err(error),
            answer => answer.map(drop),
        };
        Ok(Step {
            change: Some(Change::new(Action::Create, &object.id)),
            object,
            way: Way::Apply(Some(answer)),
        })
    }
}

/// What would be in force after the merge: `current`, with `proposed`'s objects wherever `head` differs from `base`.
fn merge(current: &Desired, base: &Desired, head: &Desired, proposed: &Desired) -> Desired {
    let is_changed = |id: &Id| base.get(id).map(|it| &it.json) != head.get(id).map(|it| &it.json);
    let kept = current.objects.iter().filter(|object| !is_changed(&object.id));
    let changed = proposed.objects.iter().filter(|object| is_changed(&object.id));
    let mut objects: Vec<_> = kept.chain(changed).cloned().collect();
    objects.sort_by(|a, b| a.id.cmp(&b.id));
    let mut merged = Desired::of("", objects);
    merged.config = proposed.config.clone();
    merged
}

fn deviation(change: &Change) -> Option<Deviation> {
    let fields: Vec<_> = change.fields.iter().take(10).map(ToString::to_string).collect();
    let is_drift = change.action == Action::Create || change.action == Action::Update && !fields.is_empty();
    is_drift.then(|| Deviation { id: change.id.clone(), fields })
}
