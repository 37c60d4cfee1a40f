//! One pass: a rendered commit becomes the cluster's state, and a report says so.
//!
//! `diff`, `check --cluster` and `review --cluster` stop after [`Syncer::plan`]. `sync` runs
//! [`Syncer::pass`] and then [`Syncer::observe`] until all has settled. The agent does both for ever.

mod adaptations;
mod admit;
mod adopt;
mod apply;
mod commit;
mod desired;
mod doubts;
mod drift;
mod fights;
mod follow;
mod guard;
mod handover;
mod inspect;
mod journal;
mod leaving;
mod logs;
mod look_up;
mod lookout;
mod memo;
mod monitor;
mod observe;
mod outbox;
mod outlook;
mod planned;
mod platform;
mod predict;
mod preview;
mod prune;
mod release;
mod repair;
mod review;
mod roster;
mod settled;
mod survey;
mod swap;
mod track;
mod untried;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

pub use commit::{Commit, Loader};
pub use desired::{Assumptions, Desired};
pub use guard::WrongSource;
pub use journal::Notice;
pub use monitor::Monitor;
pub use outbox::Destinations;
pub use planned::Plan;
pub use platform::Platform;
pub use review::Proposal;

use crate::check::{Schemas, has_errors};
use crate::cluster::{Cluster, Form, Mirror, Store};
use crate::manifest::Id;
use crate::nim::{Operator, Version};
use crate::plan::{Interest, Set};
use crate::report::{Report, State};

/// What the one who runs nimsync decides, and no commit can.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// For objects that name none; it wins over `nimsync.yaml`.
    pub namespace: Option<String>,
    pub operator: Option<Version>,
    /// CRDs for kinds whose own the cluster does not show.
    pub crds: Vec<Arc<Value>>,
    pub adopt: bool,
    pub allow_mass_delete: bool,
    /// Let the set follow another repository or path than before.
    pub change_source: bool,
    /// Empty for no limit.
    pub allowed_namespaces: BTreeSet<String>,
    /// An agent also undoes drift, and watches what the objects need from outside the set.
    pub is_agent: bool,
    /// Nothing will be applied, so the server is asked about new objects too.
    pub preview: bool,
    /// Go on without the members that this user may not list.
    pub partial_view: bool,
    /// It will look again, so a fault that is there at first sight still gets its grace.
    pub is_patient: bool,
}

impl Options {
    /// A command waits for its lists. An agent lives with a limit on its memory, and one pass may follow another.
    fn mirror(&self, cluster: &Cluster) -> Mirror {
        match self.is_agent {
            true => Mirror::new(cluster.clone(), Form::SmallPages).watching(),
            false => Mirror::new(cluster.clone(), Form::Whole),
        }
    }
}

pub struct Syncer {
    pub cluster: Cluster,
    pub store: Store,
    pub mirror: Mirror,
    pub lookout: lookout::Lookout,
    pub platform: Platform,
    options: Options,
    interest: Option<Arc<Interest>>,
    admission: admit::Admission,
    /// Kept while they stay the same, with the rules that they have compiled.
    schemas: Schemas,
    adaptations: adaptations::Adaptations,
    memos: desired::Memos,
    settled: settled::Settled,
    /// The last good commit, which stays enforced while later ones fail.
    enforced: Option<Arc<Desired>>,
    tracks: track::Tracks,
    /// Members that have changed, and may have drifted.
    suspects: BTreeSet<Id>,
    fights: fights::Fights,
    ticked: Instant,
    /// When the mirror was last cleared of Events that no longer matter.
    swept: Instant,
    journal: journal::Journal,
}

impl Syncer {
    pub async fn open(cluster: Cluster, set: Set, options: Options) -> Result<Self> {
        Ok(Self::new(Store::open(cluster.clone(), set).await?, cluster, options))
    }

    pub fn new(store: Store, cluster: Cluster, options: Options) -> Self {
        Self {
            mirror: options.mirror(&cluster),
            lookout: lookout::Lookout::new(cluster.clone()),
            platform: Platform::default(),
            cluster,
            store,
            options,
            interest: None,
            admission: Default::default(),
            schemas: Schemas::default(),
            adaptations: Default::default(),
            memos: Default::default(),
            settled: Default::default(),
            enforced: None,
            tracks: Default::default(),
            suspects: BTreeSet::new(),
            fights: Default::default(),
            ticked: Instant::now(),
            swept: Instant::now(),
            journal: Default::default(),
        }
    }

    /// Works out what the commit would change, and writes nothing.
    pub async fn plan(&mut self, commit: &Commit) -> Result<Plan> {
        let mut plan = self.plan_writes(commit, false).await?;
        let warnings = plan.weigh(&self.mirror.live);
        plan.desired.findings.extend(warnings);
        Ok(plan)
    }

    /// All of the plan that the apply must wait for. Each step works on fewer objects than the one before.
    /// With `will_apply`, the writes follow at once unless the plan itself speaks against them.
    async fn plan_writes(&mut self, commit: &Commit, will_apply: bool) -> Result<Plan> {
        let mut desired = self.admit(commit).await?;
        if has_errors(&desired.findings) {
            return Ok(Plan::unworkable(desired));
        }
        let was_following = self.interest.is_some();
        self.memos.doubts.turn_to(&desired);
        // The first lists take the server a while, and these checks need none of them.
        let check_ahead = |syncer: &mut Self| {
            if !was_following {
                let operator = syncer.take_schemas(commit);
                syncer.memos.check_each(&desired.objects, operator, &syncer.schemas);
            }
        };
        self.follow_while(&desired, check_ahead).await?;
        self.take_terms(commit, &mut desired);

        let mut open = self.settled.open(&desired.objects);
        self.adaptations.sift(&mut open, desired.operator, &self.settled, &self.mirror.live);
        self.memos.doubts.add(&open);
        let unseen = self.survey(&desired, &open, was_following).await?;
        let open =
            desired.take_adapted(self.adaptations.complete(&open, desired.operator, &self.mirror.live));
        let differing =
            self.settled.sift(&open, &self.mirror.live, desired.terms(&self.store.set, self.options.adopt));
        let leaving = self.leaving(&desired).await?;

        let touched = differing
            .iter()
            .map(|it| &it.id)
            .chain(leaving.iter().flat_map(|it| &it.change).map(|it| &it.id));
        self.check(&mut desired, &touched.collect());
        desired.findings.extend(self.blind_spots());
        let is_clear = will_apply && leaving.is_empty() && !has_errors(&desired.findings);
        let edits = if is_clear { self.plain_edits(&desired, &differing).await } else { None };
        let mut steps = match edits {
            Some(edits) => edits,
            None => self.preview(&desired, &differing, &unseen).await?,
        };
        self.explain_handovers(&mut desired, &mut steps);
        let repairs = self.foreseen_repairs(&desired, &steps);
        Ok(Plan { repairs, ..Plan::new(desired, steps, leaving, &self.mirror.live) })
    }

    /// Notes the schemas, the operator and the autoscalers that the objects will meet.
    fn take_terms(&mut self, commit: &Commit, desired: &mut Desired) {
        desired.operator = self.take_schemas(commit);
        desired.note_autoscalers(&self.mirror.live, &self.store.set);
        self.settled.turn_to(desired);
    }

    /// Returns the operator that goes with them.
    fn take_schemas(&mut self, commit: &Commit) -> Option<Operator> {
        let schemas = self.platform.schemas(&self.options.crds, commit);
        if schemas != self.schemas {
            self.schemas = schemas;
        }
        self.platform.operator(self.options.operator, &self.schemas)
    }

    fn check(&mut self, desired: &mut Desired, touched: &BTreeSet<&Id>) {
        let Self { memos, schemas, mirror, platform, .. } = self;
        desired.check_against(memos, schemas, &mirror.live, platform.kubernetes, touched);
    }

    /// Applies the commit unless it has errors or is held, and stores its report. It does not wait for readiness.
    pub async fn pass(&mut self, commit: &Commit) -> Result<Report> {
        let started = Timestamp::now();
        self.guard_source(commit)?;
        let mut plan = self.plan_writes(commit, self.replay(commit).is_none()).await?;
        if let Some((state, why)) = self.objection(commit, &plan) {
            let warnings = plan.weigh(&self.mirror.live);
            // No model restarts or lacks GPUs for a commit that cannot be applied.
            if state == State::Held {
                plan.desired.findings.extend(warnings);
            }
            let mut report = self.begin_report(commit, &plan, started);
            report.reject(state, why, Timestamp::now());
            return self.record_rejection(commit, report).await;
        }
        self.authorize(&plan).await?;

        let report = self.begin_report(commit, &plan, started);
        let Plan { desired, steps, leaving, former, .. } = plan;
        let desired = Arc::new(desired);
        self.record_start(commit, &desired, report).await?;
        self.tracks.follow(&desired, &self.mirror.live, self.journal.resumed());
        self.enforced = Some(desired.clone());
        steps.iter().for_each(|step| self.tracks.stand(&step.object.id, track::Standing::Waiting));
        let (removals, leaving) =
            leaving.into_iter().partition(|it| desired.get_absent(&it.id).is_some() && it.is_deletion());
        let applied = self.apply(&desired, steps, removals).await;
        // The ledger looks at every model and stops no commit, so the apply does not wait for it.
        self.journal.note_ledger(desired.ledger(&former.objects(&desired), Some(&self.mirror.live)));
        applied?;
        self.prune(&desired, leaving).await?;
        self.tracks.is_unfinished = false;
        self.observe().await?;
        Ok(self.report().expect("a commit is in force"))
    }

    /// Why nothing of the commit may be applied.
    pub fn objection(&self, commit: &Commit, plan: &Plan) -> Option<(State, String)> {
        let is_approved = self.store.record.approved.as_ref() == Some(&commit.revision);
        let mass_deletion = || plan.mass_deletion().filter(|_| !self.options.allow_mass_delete);
        match plan.first_error() {
            Some(error) => Some((State::Failed, error)),
            None => Some((State::Held, self.replay(commit).or_else(mass_deletion).filter(|_| !is_approved)?)),
        }
    }

    /// The revision in force.
    pub fn enforced(&self) -> Option<&str> {
        self.enforced.as_ref().map(|desired| desired.revision.as_str())
    }
}
