//! What the cluster remembers of a set, and the ConfigMap that holds it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Set;
use crate::manifest::annotation::listed;
use crate::manifest::{FieldPattern, Id, Json, Kind};

/// The version of all that nimsync stores: records, reports and notes.
pub const FORMAT: u64 = 1;

const KEY: &str = "record.json";
const ID: &str = "applyset.kubernetes.io/id";
const TOOLING: &str = "applyset.kubernetes.io/tooling";
const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub repository: String,
    pub path: String,
    /// The last good commit: the newest that passed its checks and was not held.
    pub applied: Option<String>,
    /// Short ids of the commits before it, by which a stale checkout is known even if it never fetched.
    pub ancestors: Vec<String>,
    /// When it was committed.
    pub committed: Option<Timestamp>,
    /// The revisions that have a stored report, newest last.
    pub reports: Vec<String>,
    pub suspended: Option<Suspension>,
    pub suspended_objects: Vec<(Id, Suspension)>,
    /// A held commit that may go ahead.
    pub approved: Option<String>,
    /// The fields that the commit in force ignores in any object, so that `status` does not mind edits to them.
    pub ignored: Vec<FieldPattern>,
    /// Widened before an apply and narrowed after the deletions, so that no member is ever lost track of.
    #[serde(skip)]
    pub kinds: BTreeSet<Kind>,
    #[serde(skip)]
    pub namespaces: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspension {
    pub reason: Option<String>,
    pub since: Timestamp,
}

impl Record {
    /// The label on each record, with the set's name.
    pub const LABEL: &str = "nimsync.dev/record";

    pub fn read(config_map: &Value) -> Result<Self, String> {
        let id = Id::of(config_map);
        match config_map.annotation(TOOLING) {
            Some(tool) if tool.starts_with("nimsync/") => {}
            Some(tool) => {
                return Err(format!(
                    "{id} is the record of a set that {tool} manages; choose another --name"
                ));
            }
            None => return Err(format!("{id} exists and is no record of nimsync's; choose another --name")),
        }
        let damaged = |error| format!("the set's record, {id}, is damaged: {error}");
        let stored: Value = serde_json::from_str(config_map["data"][KEY].text()).map_err(damaged)?;
        check_format(stored["format"].as_u64(), &id.to_string())?;
        Ok(Self {
            kinds: listed(config_map, KINDS).map(Kind::parse).collect(),
            namespaces: listed(config_map, NAMESPACES).map(str::to_owned).collect(),
            ..Self::deserialize(stored).map_err(damaged)?
        })
    }

    /// Writes itself over `config_map`, which is null for a new set.
    pub fn write(&self, set: &Set, config_map: &mut Value) {
        let mut stored = json!(self);
        stored["format"] = FORMAT.into();
        let mut kinds: Vec<_> = self.kinds.iter().map(Kind::to_string).collect();
        kinds.sort();
        config_map["apiVersion"] = "v1".into();
        config_map["kind"] = "ConfigMap".into();
        config_map["data"][KEY] = stored.to_string().into();
        let metadata = &mut config_map["metadata"];
        metadata["name"] = set.record().name.as_str().into();
        metadata["namespace"] = set.namespace.as_str().into();
        metadata["labels"][ID] = set.id.as_str().into();
        metadata["labels"][Self::LABEL] = set.name.as_str().into();
        metadata["annotations"][TOOLING] = concat!("nimsync/v", env!("CARGO_PKG_VERSION")).into();
        metadata["annotations"][KINDS] = kinds.join(",").into();
        metadata["annotations"][NAMESPACES] =
            Vec::from_iter(self.namespaces.iter().cloned()).join(",").into();
    }

    pub fn cover<'a>(&mut self, ids: impl IntoIterator<Item = &'a Id>) {
        for id in ids {
            if !self.kinds.contains(&id.kind) {
                self.kinds.insert(id.kind.clone());
            }
            if !id.namespace.is_empty() && !self.namespaces.contains(&*id.namespace) {
                self.namespaces.insert(id.namespace.to_string());
            }
        }
    }

    /// Lists a revision's report, unless it is listed.
    pub fn enlist(&mut self, revision: &String) {
        if !self.reports.contains(revision) {
            self.reports.push(revision.clone());
        }
    }

    pub fn suspension_of(&self, id: &Id) -> Option<&Suspension> {
        self.suspended_objects.iter().find(|(suspended, _)| suspended == id).map(|(_, suspension)| suspension)
    }

    pub fn has_ancestor(&self, commit: &str) -> bool {
        self.ancestors.iter().any(|short| short.starts_with(commit) || commit.starts_with(short))
    }
}

impl std::fmt::Display for Suspension {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "suspended since {:.0}", self.since)?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

/// Refuses what a later release stored, since writing it back would lose what this one cannot read.
pub fn check_format(format: Option<u64>, what: &str) -> Result<(), String> {
    match format {
        Some(..=FORMAT) => Ok(()),
        Some(format) => {
            Err(format!("{what} has format {format}, and this nimsync reads up to {FORMAT}; upgrade nimsync"))
        }
        None => Err(format!("{what} is damaged: it names no format")),
    }
}
