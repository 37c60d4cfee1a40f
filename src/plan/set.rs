//! A set's names and labels, after the Kubernetes ApplySet convention.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use crate::manifest::PART_OF;
use crate::manifest::{Id, Json, Kind};

/// The field manager of every apply.
pub const MANAGER: &str = "nimsync";
/// The manager of all other writes, since [`MANAGER`] on an object permits its deletion.
pub const PATCH_MANAGER: &str = "nimsync-patch";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Set {
    pub name: String,
    /// Where its record, reports and Lease are.
    pub namespace: String,
    pub id: String,
}

impl Set {
    pub fn new(name: &str, namespace: &str) -> Self {
        let hash = Sha256::digest(format!("nimsync-{name}.{namespace}.ConfigMap."));
        let id = format!("applyset-{}-v1", BASE64_URL_SAFE_NO_PAD.encode(hash));
        Self { name: name.to_owned(), namespace: namespace.to_owned(), id }
    }

    pub fn record(&self) -> Id {
        Kind::CONFIG_MAP.id(&self.namespace, &format!("nimsync-{}", self.name))
    }

    /// A set's name has no dot, so this is never another set's record.
    pub fn report(&self, revision: &str) -> Id {
        Kind::CONFIG_MAP.id(&self.namespace, &format!("nimsync-{}.{revision}", self.name))
    }

    pub fn lease(&self) -> Id {
        Id { kind: Kind::LEASE, ..self.record() }
    }

    pub fn selector(&self) -> String {
        format!("{PART_OF}={}", self.id)
    }

    pub fn labels(&self, object: &Value) -> bool {
        object.label(PART_OF) == Some(&self.id)
    }

    /// The label alone proves nothing: controllers copy it to what they make.
    pub fn owns(&self, object: &Value) -> bool {
        self.labels(object) && is_applied(object)
    }
}

/// Whether nimsync applied the object, for whichever set.
pub(super) fn is_applied(object: &Value) -> bool {
    object["metadata"]["managedFields"].items().iter().any(|entry| entry["manager"] == MANAGER)
}
