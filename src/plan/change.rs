//! One change to one object, as people are shown it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

use super::compare::counterpart;
use super::hunks::Hunks;
use super::mask::Mask;
use super::outline::has_decrypted_values;
use super::visible::as_declared;
use crate::manifest::{FieldPath, Id, Json, Object, yaml};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Adopt,
    Delete,
    Keep,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub action: Action,
    #[serde(flatten)]
    pub id: Id,
    /// What the diff does not say: why an object is kept, or whom it is taken from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Unified hunks, with every secret hidden.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub diff: Hunks,
    #[serde(skip)]
    pub fields: Vec<FieldPath>,
}

impl Action {
    pub const ALL: [Self; 5] = [Self::Create, Self::Update, Self::Adopt, Self::Delete, Self::Keep];

    pub fn verb(self) -> &'static str {
        ["create", "update", "adopt", "delete", "keep"][self as usize]
    }

    pub fn planned(self) -> &'static str {
        ["to create", "to update", "to adopt", "to delete", "to keep"][self as usize]
    }

    pub fn done(self) -> &'static str {
        ["created", "updated", "adopted", "deleted", "kept"][self as usize]
    }
}

impl Change {
    pub fn new(action: Action, id: &Id) -> Self {
        Self { action, id: id.clone(), reason: None, diff: Hunks::default(), fields: Vec::new() }
    }

    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Its diff waits until it is read, so that a first sync's writes need not wait for all of them.
    pub fn create(object: &Arc<Object>) -> Self {
        let (change, object) = (Self::new(Action::Create, &object.id), object.clone());
        let write = move || {
            unified(&Value::Null, &object.json, &Mask { known: &object.decrypted, distrusts_old: false })
        };
        Self { diff: Hunks::later(write), ..change }
    }

    pub fn delete(live: &Value) -> Self {
        let mask = Mask { known: &[], distrusts_old: has_decrypted_values(live) };
        Self::new(Action::Delete, &Id::of(live)).showing(&as_declared(live), &Value::Null, &mask)
    }

    /// The change from one commit's manifest to another's, if there is one.
    pub fn between(old: &Object, new: &Object) -> Option<Self> {
        let is_same = |a, b| super::compare::covers(a, b, Default::default(), false);
        let mask = Mask { known: &new.decrypted, distrusts_old: !old.decrypted.is_empty() };
        let differs =
            old.json != new.json && !(is_same(&old.json, &new.json) && is_same(&new.json, &old.json));
        differs.then(|| Self::new(Action::Update, &new.id).showing(&old.json, &new.json, &mask))
    }

    pub(super) fn showing(mut self, before: &Value, after: &Value, mask: &Mask) -> Self {
        if !before.is_null() && !after.is_null() {
            differences(before, after, FieldPath::default(), &mut self.fields);
        }
        Self { diff: unified(before, after, mask).into(), ..self }
    }
}

fn unified(before: &Value, after: &Value, mask: &Mask) -> String {
    let (before, after) = mask.apply(before, after);
    let [before, after] =
        [before, after].map(|side| if side.is_null() { String::new() } else { yaml::write(&side) });
    TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(&before, &after)
        .unified_diff()
        .to_string()
}

/// Collects the paths, as they are in `before`, at which the two differ.
fn differences(before: &Value, after: &Value, path: FieldPath, found: &mut Vec<FieldPath>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let added = after.entries().filter(|(key, _)| before[key].is_null());
            for (key, _) in before.entries().chain(added) {
                differences(&before[key], &after[key], path.key(key), found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, item) in old.iter().enumerate() {
                differences(
                    item,
                    &new[counterpart(after, index, item).unwrap_or(index)],
                    path.index(index),
                    found,
                );
            }
        }
        _ => found.push(path),
    }
}
