//! Judges a set from the cluster alone, with no repository at hand.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::{Desired, Options, Syncer};
use crate::cluster::{Cluster, Store};
use crate::health::{Scene, State};
use crate::manifest::{Id, Json, Kind, Object};
use crate::plan::{self, Action, KEPT};
use crate::report::{self, Entry, Report, plural};
use crate::{health, nim};

impl Syncer {
    /// A syncer that never writes.
    pub fn reader(store: Store, cluster: Cluster, options: Options) -> Self {
        Self::new(store, cluster, Options { preview: true, partial_view: true, ..options })
    }

    /// The live members, less those that have left Git and were kept.
    pub async fn members(&mut self) -> Result<Vec<Arc<Object>>> {
        self.follow_members().await?;
        let live = self.mirror.live.iter().map(|(_, object)| object);
        let members = live.filter(|it| self.store.set.owns(it) && it.annotation(KEPT).is_none());
        let member = |live: &Value| Object {
            decrypted: plan::maybe_decrypted(live),
            ..Object::new(live.clone(), Default::default())
        };
        Ok(members.map(member).map(Arc::new).collect())
    }

    /// The report of the commit in force, with verdicts as of now. Call it again after [`Syncer::wait`].
    pub async fn inspect(&mut self, stored: &Report) -> Result<Report> {
        self.judge_members(&stored.commit).await?;
        let hidden = self.hidden_kinds()?;
        let mut objects: Vec<_> = self.tracks.entries().map(|entry| self.mind_edits(entry)).collect();

        let mut unlisted = objects.len();
        let deleted = stored.changes.iter().filter(|change| change.action == Action::Delete);
        let deleted: BTreeSet<_> = deleted.map(|change| &change.id).collect();
        let mut absent = Vec::new();
        for old in &stored.objects {
            match objects.binary_search_by(|entry| entry.id.cmp(&old.id)).map(|index| &mut objects[index]) {
                Ok(entry) => {
                    unlisted -= 1;
                    // A refused or put-off write leaves no trace in the cluster.
                    if old.unapplied {
                        entry.clone_from(old);
                    }
                    entry.already_failing = old.already_failing && entry.state == State::Failed;
                }
                Err(_) if old.unapplied || hidden.contains(&old.id.kind) || self.is_removed(old) => {
                    absent.push(old.clone())
                }
                Err(_) if deleted.contains(&old.id) => {}
                Err(_) => {
                    let reason = "was deleted from the cluster, or replaced; a sync brings it back".into();
                    absent.push(Entry { state: State::Failed, reason, ..old.clone() })
                }
            }
        }
        objects.extend(absent);
        objects.sort_by(|a, b| a.id.cmp(&b.id));

        let mut report = Report { omitted: 0, ..stored.clone() };
        report.conclude(report::State::of(&objects), objects, Timestamp::now());
        report.findings.retain(|finding| finding.rule != "not-visible");
        report.findings.extend(self.blind_spots());
        // A large set's report names few of its objects, but counts them all.
        let missing = stored.omitted.saturating_sub(unlisted);
        if missing > 0 && hidden.is_empty() && report.state != report::State::Failed {
            report.state = report::State::Failed;
            report.summary =
                format!("the cluster has lost {}; `nimsync diff` says which", plural(missing, "object"));
        }
        Ok(report)
    }

    /// Takes the live members for the commit's objects, and judges each afresh.
    async fn judge_members(&mut self, revision: &str) -> Result<()> {
        let mut desired = Desired::of(revision, self.members().await?);
        self.enforced = None;
        let followed = self.follow(&desired).await;
        desired.operator = self.platform.installed_operator(self.options.operator);
        let earlier = std::mem::take(&mut self.tracks);
        self.tracks.follow(&desired, &self.mirror.live, None);
        if self.options.is_patient {
            self.tracks.continue_graces(&earlier);
        }
        self.enforced = Some(Arc::new(desired));
        followed?;
        self.observe().await
    }

    /// The set's kinds that this user may not list. For a Secret the stored verdict will do, but not for what runs.
    fn hidden_kinds(&self) -> Result<BTreeSet<Kind>> {
        let gaps = self.mirror.gaps().filter(|(kind, _)| self.store.record.kinds.contains(kind));
        let runs = |kind: &Kind| kind.group == nim::GROUP || health::related(kind).contains(&Kind::POD);
        gaps.map(|(kind, error)| if runs(kind) { Err(error.clone().into()) } else { Ok(kind.clone()) })
            .collect()
    }

    /// Whether it is a model that was stopped by being taken away.
    fn is_removed(&self, entry: &Entry) -> bool {
        let now = Timestamp::now();
        let scene =
            Scene { live: &self.mirror.live, now, applied_at: now, unsettled_at: now, previous: None };
        entry.reason == nim::verdict_when_removed(&Value::Null, &scene).reason
    }

    /// An object that someone has edited is not the commit's, however well it runs.
    fn mind_edits(&self, entry: Entry) -> Entry {
        let Some(what) = self.edit_of(&entry.id) else { return entry };
        let record = &self.store.record;
        let (state, step) = match record.suspension_of(&entry.id).or(record.suspended.as_ref()) {
            Some(_) => (State::Progressing, "it is suspended"),
            None => (State::Failed, "a sync undoes that"),
        };
        let own = if entry.state > State::Ready { format!(". Now: {}", entry.reason) } else { String::new() };
        Entry { state: state.max(entry.state), reason: format!("{what}; {step}{own}"), ..entry }
    }

    /// The values that nothing said of a member may repeat.
    pub(super) fn secrets_of(&self, id: &Id) -> Vec<String> {
        let member = self.enforced.as_ref().and_then(|desired| desired.get(id));
        member.map(|member| plan::secrets_of(member)).unwrap_or_default()
    }

    pub(super) fn edit_of(&self, id: &Id) -> Option<String> {
        let (live, object) = (&self.mirror.live, self.mirror.live.get(id)?);
        let (manager, fields) = plan::foreign_edit(object, &self.store.record.ignored)?;
        let is_autoscalers = fields == ["spec.replicas".into()]
            && object["spec"]["replicas"] != 0
            && plan::autoscaled(live.named(&Kind::HPA, &id.namespace, "")).contains(id);
        let fields: Vec<_> = fields.iter().take(5).map(ToString::to_string).collect();
        (!is_autoscalers).then(|| format!("differs from Git: {manager} changed {}", fields.join(", ")))
    }
}
