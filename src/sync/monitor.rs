//! Puts together a set's status, once or again and again. It only reads.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::time::sleep;

use super::Syncer;
use crate::cluster::{self, Form, Lease, Mirror, Store, Update, Want};
use crate::manifest::{Id, Json, Kind, redact};
use crate::nim;
use crate::nim::gpus::{self, Gpus, Ledger};
use crate::plan::KEPT;
use crate::report::status::{Agent, Behind, Brief, KeptVolume, Model, Status, Suspended, last_changes};
use crate::report::{Entry, Report, State};
use crate::source::{Source, Spec};

/// Changes come in bursts, and one look does for all of a burst.
const SETTLE: Duration = Duration::from_millis(200);
/// For what no watch tells: the clone's refs, a Lease that lapses, a wait that has lasted too long.
const IDLE: Duration = Duration::from_secs(5);
const DRIFTS_SHOWN: usize = 10;

pub struct Monitor {
    pub syncer: Syncer,
    /// The reports, and the volumes that may outlast every member of their namespace.
    extras: Mirror,
    records: BoxStream<'static, Update>,
    /// By the name and version of their ConfigMaps.
    unpacked: HashMap<(String, String), Arc<Report>>,
    /// Newest first, as of the last [`Monitor::status`].
    pub reports: Vec<Arc<Report>>,
    /// The repository in the current folder, if it is the set's. Nothing is fetched.
    clone: Option<Source>,
}

impl Monitor {
    pub fn new(syncer: Syncer) -> Result<Self> {
        let here = Source::open(Spec { location: ".".into(), ..Spec::default() }).ok();
        Ok(Self {
            extras: Mirror::new(syncer.cluster.clone(), Form::Whole),
            records: syncer.store.watch()?.boxed(),
            unpacked: HashMap::new(),
            reports: Vec::new(),
            clone: here.filter(|here| here.repository() == syncer.store.record.repository),
            syncer,
        })
    }

    /// Returns when the status may have changed.
    pub async fn changed(&mut self) -> Result<()> {
        let update = tokio::select! {
            () = self.syncer.mirror.wait() => None,
            () = self.extras.wait() => None,
            () = sleep(IDLE) => None,
            update = self.records.next() => update,
        };
        sleep(SETTLE).await;
        for news in update.into_iter().chain(std::iter::from_fn(|| self.records.next().now_or_never()?)) {
            self.syncer.store.take(news)?;
        }
        Ok(())
    }

    pub async fn status(&mut self) -> Result<Status> {
        ensure!(!self.syncer.store.uid().is_empty(), "the set was released, or its record deleted");
        let (cluster, lease) = (self.syncer.cluster.clone(), self.syncer.store.set.lease());
        let (leader, read) = tokio::join!(Lease::current_holder(&cluster, &lease), self.read_extras());
        read?;
        let agent = match leader {
            Err(error) if error.is_denied() => Agent { leader: None, is_known: false },
            leader => Agent { leader: leader?, is_known: true },
        };
        let now = self.report_now().await?;

        let Syncer { store: Store { record, set, .. }, mirror, .. } = &self.syncer;
        let newer = record.reports.iter().rev().take_while(|it| Some(*it) != record.applied.as_ref()).count();
        let newest =
            self.reports.first().filter(|it| newer > 0 && it.commit != now.commit && it.is_rejected());
        let members = self.syncer.enforced.as_ref().map(|desired| desired.jsons()).unwrap_or_default();
        let ledger = gpus::ledger(&[], &members, Some(&mirror.live), None, None);
        let objects = record.suspended_objects.iter().map(|(id, it)| (Some(id.clone()), it));
        let suspensions = record.suspended.iter().map(|it| (None, it)).chain(objects);
        let mut drift: Vec<_> = self.reports.iter().flat_map(|report| &report.drift).cloned().collect();
        drift.sort_by_key(|drift| std::cmp::Reverse(drift.time));
        drift.truncate(DRIFTS_SHOWN);
        let models = self.models(&now.objects, &ledger);
        let asked = models.iter().map(|model| model.gpus).fold(0, u64::saturating_add);
        Ok(Status {
            name: set.name.clone(),
            cluster: cluster.name.to_string(),
            head: Brief::from(&now),
            in_force: record.applied.is_some(),
            newer: newest.map(|report| Brief::from(&**report)),
            behind: self.behind(newer),
            agent,
            suspensions: suspensions
                .map(|(object, it)| Suspended { object, suspension: it.clone() })
                .collect(),
            gpus: Gpus { before: now.gpus.before, after: asked, capacity: ledger.gpus.capacity },
            models,
            nodes: gpus::holdings(&mirror.live),
            kept_volumes: self.kept_volumes(&now.objects),
            drift,
            objects: now.objects,
            findings: now.findings,
        })
    }

    async fn read_extras(&mut self) -> Result<()> {
        let Syncer { store, cluster, .. } = &self.syncer;
        let reports = Want {
            resource: cluster.resource(&Kind::CONFIG_MAP)?,
            namespaces: BTreeSet::from([store.set.namespace.clone()]),
            everywhere: false,
            labels: Some(store.report_selector()),
        };
        let volumes = Want {
            resource: cluster.resource(&Kind::PVC)?,
            namespaces: store.record.namespaces.clone(),
            everywhere: true,
            labels: Some(format!("{}={}", nim::KEPT_BY, store.set.id)),
        };
        self.extras.follow(vec![reports, volumes]).await;
        self.extras.take_changed();
        let gap = self.extras.gaps().find(|(kind, error)| **kind == Kind::CONFIG_MAP || !error.is_denied());
        if let Some(error) = gap.map(|(_, error)| error).or(self.extras.outage()) {
            return Err(error.clone().into());
        }

        let mut known = std::mem::take(&mut self.unpacked);
        self.reports.clear();
        for stored in
            store.record.reports.iter().rev().filter_map(|it| self.extras.live.get(&store.set.report(it)))
        {
            let key = (stored.name().to_owned(), stored.resource_version().to_owned());
            let report = known.remove(&key).map_or_else(|| cluster::unpack(stored).map(Arc::new), Ok)?;
            self.reports.push(report.clone());
            self.unpacked.insert(key, report);
        }
        Ok(())
    }

    async fn report_now(&mut self) -> Result<Report> {
        let Store { record, set, .. } = &self.syncer.store;
        let Some(applied) = record.applied.clone() else {
            return Ok(Report::clone(self.reports.first().context("the set has no report yet")?));
        };
        let Some(place) = self.reports.iter().position(|report| report.commit == applied) else {
            // The members may still be the old ones.
            let unstored = Report::unstored(&set.name, &applied, Timestamp::now());
            let now = self.syncer.inspect(&unstored).await?;
            return Ok(Report { state: unstored.state, summary: unstored.summary, ..now });
        };
        let stored = self.reports[place].clone();
        let now = self.syncer.inspect(&stored).await?;
        if stored.is_rejected() {
            return Ok(Report { state: stored.state, summary: stored.summary.clone(), ..now });
        }
        // After `sync --no-wait`, nobody stores the verdict.
        if stored.state == State::Progressing {
            self.reports[place] = Arc::new(now.clone());
        }
        Ok(now)
    }

    /// `reported` commits are known to the cluster; the clone may know of more.
    fn behind(&self, reported: usize) -> Option<Behind> {
        let applied = self.syncer.store.record.applied.as_ref();
        let by_clone = self.clone.as_ref().zip(applied).and_then(|(clone, applied)| {
            let upstream = clone.at("HEAD").ok()?.branch.map(|branch| format!("origin/{branch}"));
            [Some("origin/HEAD".into()), upstream, Some("HEAD".into())].into_iter().flatten().find_map(
                |name| {
                    let tip = clone.at(&name).ok()?.revision;
                    (tip == *applied || clone.is_ancestor(applied, &tip)).then_some(())?;
                    Some(Behind {
                        commits: clone.commits_between(applied, &tip)?.len(),
                        reference: Some(name),
                    })
                },
            )
        });
        // A folder that differs from its commit has a report too, and is no commit.
        let newest = self.syncer.store.record.reports.iter().rev().take(reported);
        let commits = newest.filter(|revision| crate::report::is_commit(revision)).count();
        by_clone
            .filter(|it| it.commits >= commits)
            .or((commits > 0).then_some(Behind { commits, reference: None }))
    }

    /// The worst first.
    fn models(&self, objects: &[Entry], ledger: &Ledger) -> Vec<Model> {
        let changes = last_changes(self.reports.iter().map(Arc::as_ref));
        let sizes: HashMap<&Id, _> = ledger.models.iter().map(|model| (&model.id, model.after)).collect();
        let mut models = Vec::new();
        for entry in objects.iter().filter(|entry| entry.id.kind.group == nim::GROUP) {
            let states: Vec<_> = self.syncer.model_states(Some(&entry.id)).collect();
            models.extend(states.is_empty().then(|| Model::absent(entry)).flatten());
            // A pipeline's verdict is its worst member's, unless the pipeline itself is not as Git has it.
            let is_foreign = entry.unapplied || self.syncer.edit_of(&entry.id).is_some();
            let secrets = self.syncer.secrets_of(&entry.id);
            models.extend(states.into_iter().map(|model| {
                let (state, reason) = match is_foreign || model.id == entry.id {
                    true => (entry.state, entry.reason.clone()),
                    false => (model.verdict.state, redact::values(&model.verdict.reason, &secrets)),
                };
                let size = sizes.get(&model.id).copied().unwrap_or_default();
                let per_replica = size.gpus.checked_div(size.replicas).unwrap_or(0);
                Model {
                    declared_by: entry.id.clone(),
                    state,
                    reason,
                    ready: model.ready,
                    wanted: model.wanted,
                    gpus: per_replica.saturating_mul(model.wanted),
                    endpoint: model.endpoint.map(|endpoint| redact::values(&endpoint, &secrets)),
                    changed_by: None,
                    id: model.id,
                }
            }));
        }
        for model in &mut models {
            model.changed_by =
                changes.get(&model.id).or(changes.get(&model.declared_by)).map(|it| it.to_string());
        }
        models.sort_by_cached_key(|it| (std::cmp::Reverse(it.state), it.label()));
        models
    }

    /// Those that nothing needs, not even a model that is stopped.
    fn kept_volumes(&self, objects: &[Entry]) -> Vec<KeptVolume> {
        let (set, mut live) = (&self.syncer.store.set, self.syncer.mirror.live.clone());
        for claim in self.extras.live.of_kind(&Kind::PVC) {
            live.insert(claim.clone());
        }
        let members =
            live.iter().map(|(_, it)| it).filter(|it| set.owns(it) && it.annotation(KEPT).is_some());
        let stopped = objects.iter().filter(|entry| entry.state == crate::health::State::Stopped);
        let mut needed: BTreeSet<_> = stopped.map(|entry| entry.id.clone()).collect();
        for (id, object) in live.iter().filter(|(_, it)| !it.is_terminating()) {
            let mounts = object["spec"]["template"]["spec"]["volumes"].items().iter();
            let mounts = mounts.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
            needed.extend(mounts.map(|name| Kind::PVC.id(&id.namespace, name)));
            needed.extend(nim::stores(object).into_iter().filter(|store| store.kind == Kind::PVC));
        }
        let is_free = |claim: &&serde_json::Value| {
            !nim::maker_of(claim).into_iter().chain([Id::of(claim)]).any(|id| needed.contains(&id))
        };
        let kept = nim::kept_volumes(&live, &set.id).into_iter().chain(members);
        let mut volumes: Vec<_> = kept.filter(is_free).filter_map(KeptVolume::of).collect();
        volumes.sort_by(|a, b| a.id.cmp(&b.id));
        volumes.dedup();
        volumes
    }
}
