//! Kubernetes objects as plain JSON: their identities, where they were written, and how to read them.

mod config;
#[cfg(test)]
mod fixtures;
mod id;
mod json;
mod live;
mod origin;
mod path;
mod pattern;
mod quantity;
mod suggest;

pub mod annotation;
pub mod redact;
pub mod tree;
pub mod yaml;

use std::sync::Arc;

use serde_json::Value;

pub use config::{Config, Ignore, Release};
#[cfg(test)]
pub use fixtures::MemoryTree;
pub use id::{Id, Kind};
pub use json::Json;
pub use live::{Live, Stamp};
pub use origin::{File, Origin, Place, Via};
pub use path::{FieldPath, Step};
pub use pattern::FieldPattern;
pub use quantity::Quantity;
pub use suggest::{closest, did_you_mean};
pub use tree::{Digest, Entry, EntryKind, Tree, TreeError, TreeFault};

/// The label that holds a member's set id.
pub const PART_OF: &str = "applyset.kubernetes.io/part-of";

/// An object that the repository wants.
#[derive(Debug, Clone)]
pub struct Object {
    pub id: Id,
    pub json: Value,
    pub origin: Origin,
    /// Values that SOPS decrypted for this object. No output may show them.
    pub decrypted: Vec<String>,
}

impl Object {
    pub fn new(json: Value, origin: Origin) -> Self {
        Self { id: Id::of(&json), json, origin, decrypted: Vec::new() }
    }

    /// Whether SOPS has yet to decrypt it. Its values are then ciphertext, of whatever type the field has.
    pub fn is_encrypted(&self) -> bool {
        self.json["sops"].is_object()
    }

    /// Where the id is, or would be, among objects that are sorted by id.
    pub fn position(sorted: &[Arc<Self>], id: &Id) -> Result<usize, usize> {
        sorted.binary_search_by(|object| object.id.cmp(id))
    }

    pub fn find<'a>(sorted: &'a [Arc<Self>], id: &Id) -> Option<&'a Arc<Self>> {
        Self::position(sorted, id).ok().map(|index| &sorted[index])
    }

    /// Splits sorted objects into runs of one kind in one namespace, and reads few of them to do so.
    pub fn runs(mut sorted: &[Arc<Self>]) -> impl Iterator<Item = &[Arc<Self>]> {
        std::iter::from_fn(move || {
            let Id { kind, namespace, .. } = &sorted.first()?.id;
            let length = sorted.partition_point(|it| it.id.kind == *kind && it.id.namespace == *namespace);
            sorted.split_off(..length)
        })
    }

    pub fn of_kind(sorted: &[Arc<Self>], kind: Kind) -> impl Iterator<Item = &Arc<Self>> {
        Self::runs(sorted).filter(move |run| run[0].id.kind == kind).flatten()
    }

    /// Moves the object into a namespace, or out of any if `namespace` is empty.
    pub fn set_namespace(&mut self, namespace: &str) {
        self.id.namespace = namespace.into();
        if namespace.is_empty() {
            FieldPath::from("metadata.namespace").remove(&mut self.json);
        } else {
            self.json["metadata"]["namespace"] = namespace.into();
        }
    }
}
