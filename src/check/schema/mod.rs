//! Custom resources against their CRDs, as the API server would judge them.
//!
//! The schema is walked as it stands, along with the object. Only patterns and CEL rules are
//! compiled, each when an object first reaches it.

mod cel;
mod scalar;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use regex::Regex;
use serde_json::Value;

use super::Finding;
use crate::manifest::{Json, Kind, Object};
use walk::Walk;

/// Clones are cheap and share what has been compiled: keep the cluster's, and add a commit's to a clone.
#[derive(Clone, Default)]
pub struct Schemas {
    crds: BTreeMap<Kind, Arc<Value>>,
    patterns: Memo<Regex>,
    rules: Memo<cel::Rule>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Namespaced,
    Cluster,
}

const CLUSTER_SCOPED: &str = "APIService CertificateSigningRequest ClusterRole ClusterRoleBinding \
    ClusterTrustBundle CSIDriver CSINode CustomResourceDefinition DeviceClass DeviceTaintRule FlowSchema \
    IngressClass IPAddress MutatingAdmissionPolicy MutatingAdmissionPolicyBinding \
    MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration \
    ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";

impl Schemas {
    /// The rules of all findings that come from a schema, on which a dry run has the last word.
    pub const RULES: [&str; 5] =
        ["schema-violation", "unknown-field", "unknown-version", "crd-rule", "immutable-field"];

    pub const IMMUTABLE_FIX: &str =
        "undo the edit, or give the object a new name and keep the old one until the new is ready";

    /// A CRD without its prose, which is most of its weight.
    pub fn lean(mut crd: Value) -> Arc<Value> {
        crd.get_mut("spec").into_iter().for_each(drop_descriptions);
        Arc::new(crd)
    }

    /// Replaces any earlier CRD of the same kind. Objects other than CRDs are passed over.
    pub fn add(&mut self, crd: impl Into<Arc<Value>>) {
        let crd = crd.into();
        if Kind::of(&crd) == Kind::CRD {
            self.crds.insert(Kind::defined_by(&crd), crd);
        }
    }

    pub fn crds(&self) -> Vec<&Value> {
        self.crds.values().map(Arc::as_ref).collect()
    }

    pub fn knows(&self, kind: &Kind) -> bool {
        self.crds.contains_key(kind)
    }

    /// `None` for a custom kind whose CRD is not here.
    pub fn scope(&self, kind: &Kind) -> Option<Scope> {
        let cluster = match self.crds.get(kind) {
            Some(crd) => crd["spec"]["scope"] == "Cluster",
            None if !kind.is_custom() => CLUSTER_SCOPED.split(' ').any(|name| name == kind.name),
            None => return None,
        };
        Some(if cluster { Scope::Cluster } else { Scope::Namespaced })
    }

    /// The schema of the version that an object is written in.
    pub fn schema(&self, object: &Value) -> Option<&Value> {
        let written = object["apiVersion"].text().rsplit('/').next()?;
        let version = self.served(&Kind::of(object)).find(|version| version["name"] == written)?;
        Some(&version["schema"]["openAPIV3Schema"])
    }

    fn served<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Value> + use<'a> {
        let versions = self.crds.get(kind).map_or(&[][..], |crd| crd["spec"]["versions"].items());
        versions.iter().filter(|version| version["served"] == true)
    }

    /// What the API server would say to creating the object.
    pub fn check(&self, object: &Object) -> Vec<Finding> {
        if !self.knows(&object.id.kind) || object.is_encrypted() {
            return Vec::new();
        }
        let Some(schema) = self.schema(&object.json) else {
            let served: Vec<_> = self.served(&object.id.kind).map(|version| version["name"].text()).collect();
            let message = format!("{} is not served in this API version", object.id.kind.name);
            let fix = format!("use {}/{}", object.id.kind.group, served.join(" or "));
            return vec![Finding::error("unknown-version", message).on(object, "apiVersion").fix(fix)];
        };
        let mut walk = Walk::new(self, object);
        walk.value(schema, &object.json);
        walk.findings
    }

    /// What it would say besides if `old` is there already.
    pub fn check_change(&self, object: &Object, old: &Value) -> Vec<Finding> {
        let mut walk = Walk::new(self, object);
        if let Some(schema) = self.schema(&object.json)
            && old["apiVersion"] == object.json["apiVersion"]
            && !object.is_encrypted()
        {
            walk.change(schema, &object.json, old);
        }
        walk.findings
    }
}

impl PartialEq for Schemas {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&Arc<Value>, &Arc<Value>)| Arc::ptr_eq(a, b) || a == b;
        self.crds.len() == other.crds.len() && self.crds.values().zip(other.crds.values()).all(is_same)
    }
}

impl<Crd: Into<Arc<Value>>> Extend<Crd> for Schemas {
    fn extend<I: IntoIterator<Item = Crd>>(&mut self, crds: I) {
        crds.into_iter().for_each(|crd| self.add(crd));
    }
}

impl<Crd: Into<Arc<Value>>> FromIterator<Crd> for Schemas {
    fn from_iter<I: IntoIterator<Item = Crd>>(crds: I) -> Self {
        let mut schemas = Self::default();
        schemas.extend(crds);
        schemas
    }
}

/// A field that is named `description` is a map, and stays.
fn drop_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(map) => {
            map.retain(|key, value| key != "description" || !value.is_string());
            map.iter_mut()
                .filter(|(key, _)| *key != "default")
                .for_each(|(_, value)| drop_descriptions(value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_descriptions),
        _ => {}
    }
}

/// What texts compile to. A text that does not compile is not checked.
struct Memo<T>(Arc<Mutex<HashMap<String, Slot<T>>>>);
type Slot<T> = Arc<OnceLock<Option<Arc<T>>>>;

impl<T> Memo<T> {
    fn get(&self, text: &str, compile: impl FnOnce(&str) -> Option<T>) -> Option<Arc<T>> {
        let slot = {
            let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            slots.get(text).cloned().unwrap_or_else(|| slots.entry(text.to_owned()).or_default().clone())
        };
        slot.get_or_init(|| compile(text).map(Arc::new)).clone()
    }
}

impl<T> Clone for Memo<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}
