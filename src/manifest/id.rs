use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::RwLock;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Json;

/// A kind of object, whatever the version it is written in.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kind {
    /// Empty for the core group.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub group: Cow<'static, str>,
    #[serde(rename = "kind")]
    pub name: Cow<'static, str>,
}

impl Kind {
    pub const CONFIG_MAP: Kind = Kind::fixed("", "ConfigMap");
    pub const CRD: Kind = Kind::fixed("apiextensions.k8s.io", "CustomResourceDefinition");
    pub const DAEMON_SET: Kind = Kind::fixed("apps", "DaemonSet");
    pub const DEPLOYMENT: Kind = Kind::fixed("apps", "Deployment");
    pub const EVENT: Kind = Kind::fixed("", "Event");
    pub const HPA: Kind = Kind::fixed("autoscaling", "HorizontalPodAutoscaler");
    pub const JOB: Kind = Kind::fixed("batch", "Job");
    pub const LEASE: Kind = Kind::fixed("coordination.k8s.io", "Lease");
    pub const NAMESPACE: Kind = Kind::fixed("", "Namespace");
    pub const NODE: Kind = Kind::fixed("", "Node");
    pub const POD: Kind = Kind::fixed("", "Pod");
    pub const PV: Kind = Kind::fixed("", "PersistentVolume");
    pub const PVC: Kind = Kind::fixed("", "PersistentVolumeClaim");
    pub const QUOTA: Kind = Kind::fixed("", "ResourceQuota");
    pub const REPLICA_SET: Kind = Kind::fixed("apps", "ReplicaSet");
    pub const SECRET: Kind = Kind::fixed("", "Secret");
    pub const SERVICE: Kind = Kind::fixed("", "Service");
    pub const STATEFUL_SET: Kind = Kind::fixed("apps", "StatefulSet");
    pub const STORAGE_CLASS: Kind = Kind::fixed("storage.k8s.io", "StorageClass");

    pub const fn fixed(group: &'static str, name: &'static str) -> Self {
        Self { group: Cow::Borrowed(group), name: Cow::Borrowed(name) }
    }

    pub fn new(group: &str, name: &str) -> Self {
        Self { group: intern(group), name: intern(name) }
    }

    /// The kind of an object, or of a reference that has `apiVersion` and `kind`.
    pub fn of(object: &Value) -> Self {
        let group = object["apiVersion"].text().rsplit_once('/').map_or("", |(group, _)| group);
        Self::new(group, object["kind"].text())
    }

    /// The kind that a CustomResourceDefinition defines.
    pub fn defined_by(crd: &Value) -> Self {
        Self::new(crd["spec"]["group"].text(), crd["spec"]["names"]["kind"].text())
    }

    /// Reads `Deployment.apps`, the form that [`Display`](fmt::Display) writes.
    pub fn parse(text: &str) -> Self {
        let (name, group) = text.split_once('.').unwrap_or((text, ""));
        Self::new(group, name)
    }

    /// Whether a CRD or an added API server defines it. Such a group must have a dot.
    pub fn is_custom(&self) -> bool {
        const BUILT_IN: &str = "admissionregistration apiextensions apiregistration certificates coordination \
            discovery events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage";
        let is_built_in = |group| BUILT_IN.split(' ').any(|known| known == group);
        self.group.contains('.') && !self.group.strip_suffix(".k8s.io").is_some_and(is_built_in)
    }

    pub fn id(&self, namespace: &str, name: &str) -> Id {
        Id { kind: self.clone(), namespace: namespace.into(), name: name.into() }
    }
}

/// A set has few kinds and many copies of each id, so each word is stored once. The table is bounded,
/// since a pull request can make up kinds.
fn intern(word: &str) -> Cow<'static, str> {
    static WORDS: RwLock<BTreeSet<&str>> = RwLock::new(BTreeSet::new());
    let known = WORDS.read().ok().and_then(|words| words.get(word).copied());
    let added = || {
        let mut words = WORDS.write().ok().filter(|words| words.len() < 2048 && word.len() < 256)?;
        let word: &str = word.to_owned().leak();
        words.insert(word);
        Some(word)
    };
    known.or_else(added).map_or_else(|| word.to_owned().into(), Cow::Borrowed)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.group {
            "" => write!(f, "{}", self.name),
            group => write!(f, "{}.{group}", self.name),
        }
    }
}

/// What makes an object the same object. The API version is no part of it.
///
/// Short names are stored inline, since ids are copied and compared more than anything else.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    #[serde(flatten)]
    pub kind: Kind,
    /// Empty for a cluster-scoped object.
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        Self { kind: Kind::of(object), namespace: object.namespace().into(), name: object.name().into() }
    }

    /// A test for being among sorted ids, which is far quicker than a search if it is asked in the same order.
    pub fn among<'a>(sorted: impl Iterator<Item = &'a Id>) -> impl FnMut(&Id) -> bool {
        let mut sorted = sorted.peekable();
        move |id| {
            while sorted.next_if(|other| *other < id).is_some() {}
            sorted.peek() == Some(&id)
        }
    }

    /// The one object that a person means by `name`, `Kind/name`, `namespace/name` or `Kind/namespace/name`.
    /// Of several, one in `namespace` wins.
    pub fn pick<'a>(
        text: &str,
        namespace: &str,
        among: impl Iterator<Item = &'a Id>,
    ) -> Result<&'a Id, String> {
        let mut parts = text.rsplit('/');
        let name = parts.next().unwrap_or_default();
        let fits = |id: &Id, part: &str| {
            part == id.namespace
                || [&*id.kind.name, &id.kind.to_string()].iter().any(|kind| kind.eq_ignore_ascii_case(part))
        };
        let mut found: Vec<_> =
            among.filter(|id| id.name == name && parts.clone().all(|part| fits(id, part))).collect();
        if found.iter().any(|id| id.namespace == namespace) && !namespace.is_empty() {
            found.retain(|id| id.namespace == namespace);
        }
        match found[..] {
            [id] => Ok(id),
            [] => Err(format!("the set has no {text}")),
            [a, b, ..] => Err(format!("{text} could be {a} or {b}")),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind.name, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind.name, self.name),
        }
    }
}
