//! A set as it is now: what `status` and `ui` show.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{Drift, Entry, Report, State};
use crate::check::Finding;
use crate::health;
use crate::manifest::{Id, Json, Kind};
use crate::nim::gpus::{Effect, Gpus, NodeGpus};
use crate::nim::{self, MADE_BY};
use crate::plan::{Action, Suspension};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub name: String,
    pub cluster: String,
    /// The commit in force or, if none ever was, the newest.
    #[serde(flatten)]
    pub head: Brief,
    pub in_force: bool,
    /// The newest commit, if it failed its checks or is held.
    pub newer: Option<Brief>,
    pub behind: Option<Behind>,
    pub agent: Agent,
    pub suspensions: Vec<Suspended>,
    /// `after` is what the live models ask for.
    pub gpus: Gpus,
    pub models: Vec<Model>,
    pub objects: Vec<Entry>,
    pub nodes: Vec<NodeGpus>,
    pub kept_volumes: Vec<KeptVolume>,
    /// Newest first.
    pub drift: Vec<Drift>,
    pub findings: Vec<Finding>,
}

/// The head of a report.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Brief {
    pub commit: String,
    pub state: State,
    pub summary: String,
    pub subject: String,
    pub author: String,
    pub started: Timestamp,
}

/// The commits that Git has and the cluster lacks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Behind {
    pub commits: usize,
    /// A ref of the local clone. Without one, only the commits that have a report are counted.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub leader: Option<String>,
    /// False for a user who may not read the Lease.
    pub is_known: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Suspended {
    /// None for the whole set.
    pub object: Option<Id>,
    #[serde(flatten)]
    pub suspension: Suspension,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    #[serde(flatten)]
    pub id: Id,
    /// The member that declares it: itself, or its pipeline.
    pub declared_by: Id,
    pub state: health::State,
    pub reason: String,
    pub ready: u64,
    pub wanted: u64,
    pub gpus: u64,
    pub endpoint: Option<String>,
    /// None if no stored report goes back that far.
    pub changed_by: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptVolume {
    #[serde(flatten)]
    pub id: Id,
    pub size: String,
    pub made_by: Option<String>,
    /// The command that deletes it.
    pub free: String,
}

/// A crashed container's last words. They are shown to whoever asks, and never stored or published.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Log {
    pub pod: Id,
    pub container: String,
    pub lines: Vec<String>,
    /// Why there are no lines.
    pub error: Option<String>,
}

impl Status {
    /// The objects that need attention, less those that a model's row tells of.
    pub fn other_troubles(&self) -> Vec<&Entry> {
        let troubled = self.models.iter().filter(|model| model.state.is_open());
        let told: HashSet<_> = troubled.map(|model| &model.declared_by).collect();
        let is_untold = |entry: &&Entry| entry.state.is_open() && !told.contains(&entry.id);
        let mut entries: Vec<_> = self.objects.iter().filter(is_untold).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.state));
        entries
    }

    /// What this user may not list.
    pub fn blind_spots(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.rule == "not-visible")
    }

    /// Such as `3 ready, 1 stopped`.
    pub fn census(&self) -> String {
        use health::State::*;
        let count = |state| self.models.iter().filter(|model| model.state == state).count();
        let counts = [Failed, Progressing, Ready, Stopped].map(|state| (count(state), state));
        let present = counts.iter().filter(|(count, _)| *count > 0);
        present.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
    }
}

impl From<&Report> for Brief {
    fn from(report: &Report) -> Self {
        Self {
            commit: report.commit.clone(),
            state: report.state,
            summary: report.summary.clone(),
            subject: report.subject.clone(),
            author: report.author.clone(),
            started: report.started,
        }
    }
}

impl Model {
    /// One that has no live object: it was refused, deleted, or removed while it is stopped.
    pub fn absent(entry: &Entry) -> Option<Self> {
        (entry.id.kind == nim::SERVICE || nim::is_nemo(&entry.id.kind)).then(|| Self {
            id: entry.id.clone(),
            declared_by: entry.id.clone(),
            state: entry.state,
            reason: entry.reason.clone(),
            ready: 0,
            wanted: 0,
            gpus: 0,
            endpoint: None,
            changed_by: None,
        })
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.id.namespace, self.id.name)
    }

    pub fn is_troubled(&self) -> bool {
        self.state.is_open()
    }
}

impl KeptVolume {
    /// None for what is neither a claim nor a volume.
    pub fn of(object: &Value) -> Option<Self> {
        let id = Id::of(object);
        let free = match &id.kind {
            kind if *kind == Kind::PVC => format!("kubectl delete pvc -n {} {}", id.namespace, id.name),
            kind if *kind == Kind::PV => format!("kubectl delete pv {}", id.name),
            _ => return None,
        };
        let sizes =
            ["/status/capacity/storage", "/spec/capacity/storage", "/spec/resources/requests/storage"];
        let size = sizes.iter().find_map(|path| object.pointer(path)).map_or("", Json::text).to_owned();
        Some(Self { id, size, made_by: object.annotation(MADE_BY).map(str::to_owned), free })
    }
}

/// For each object and each pipeline's member, the newest of these reports that changed it.
pub fn last_changes<'a>(newest_first: impl Iterator<Item = &'a Report>) -> HashMap<&'a Id, &'a str> {
    let mut commits = HashMap::new();
    for report in newest_first.filter(|report| !report.is_rejected()) {
        let unapplied: HashSet<_> =
            report.objects.iter().filter(|it| it.unapplied).map(|it| &it.id).collect();
        let written = report.changes.iter().filter(|it| it.action != Action::Keep).map(|it| &it.id);
        let affected = report.models.iter().filter(|it| it.effect != Effect::None).map(|it| &it.id);
        for id in written.chain(affected).filter(|id| !unapplied.contains(id)) {
            commits.entry(id).or_insert(report.commit.as_str());
        }
    }
    commits
}
