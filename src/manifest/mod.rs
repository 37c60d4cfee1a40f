//! Kubernetes objects as plain JSON: their identities, where they were written, and how to read them.

mod config;
mod id;
mod json;
mod live;
mod origin;
mod path;
mod pattern;
mod quantity;

pub mod redact;
pub mod tree;
pub mod yaml;

pub use config::{Config, Ignore, Release};
pub use id::{Id, Kind};
pub use json::Json;
pub use live::Live;
pub use origin::{File, Origin, Place, Via};
pub use path::{FieldPath, Step};
pub use pattern::FieldPattern;
pub use quantity::Quantity;
pub use tree::{Digest, Entry, EntryKind, MemoryTree, Tree, TreeError, TreeFault};

/// The label that holds a member's set id.
pub const PART_OF: &str = "applyset.kubernetes.io/part-of";

use serde_json::Value;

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

    /// Moves the object into a namespace, or out of any if `namespace` is empty.
    pub fn set_namespace(&mut self, namespace: &str) {
        self.id.namespace = namespace.to_owned();
        if namespace.is_empty() {
            FieldPath::from("metadata.namespace").remove(&mut self.json);
        } else {
            self.json["metadata"]["namespace"] = namespace.into();
        }
    }
}
