//! Git holds the manifest that the user means. This turns it into one that the installed operator can take.
//!
//! Adapting is stable: against the live result of an adapted object, it gives the same object again.

mod members;
mod proxy;
mod zero;

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};

pub(super) use members::is_retired;
pub use zero::log_noise;

use super::rendering::next_mark;
use super::{CACHE, GROUP, Model, Operator, models};
use crate::check::Finding;
use crate::manifest::annotation::{ADAPT, REPLACES, listed};
use crate::manifest::{FieldPath, Json, Live, Object};

#[derive(Debug, Clone)]
pub struct Adapted {
    /// The same `Arc` if nothing had to change.
    pub object: Arc<Object>,
    /// The object is stopped by being taken away. Its volumes stay.
    pub absent: bool,
    pub findings: Vec<Finding>,
}

/// With a cluster, `live` should hold the object and the kinds that [`super::related`] names.
pub fn adapt(object: &Arc<Object>, operator: Option<Operator>, live: Option<&Live>) -> Adapted {
    if object.id.kind.group != GROUP {
        return Adapted { object: object.clone(), absent: false, findings: Vec::new() };
    }
    let old = live.and_then(|live| live.get(&object.id)).map(models).unwrap_or_default();
    let json = Cow::Borrowed(&object.json);
    let mut draft = Draft { object, json, operator, live, old, absent: false, findings: Vec::new() };
    if is_allowed(&object.json) {
        if object.id.kind == CACHE {
            proxy::cache(&mut draft);
        }
        for model in models(&object.json).iter().filter(|model| model.spec.is_object()) {
            proxy::service(&mut draft, model);
            zero::stop(&mut draft, model);
        }
        members::retire(&mut draft);
        members::note_lost_edits(&mut draft);
    }
    draft.mark_replaced_workloads();

    let Draft { json, absent, findings, .. } = draft;
    let object = match json {
        Cow::Borrowed(_) => object.clone(),
        Cow::Owned(json) => Arc::new(Object { json, ..Object::clone(object) }),
    };
    Adapted { object, absent, findings }
}

pub(super) fn is_allowed(object: &Value) -> bool {
    object.annotation(ADAPT) != Some("never")
}

/// An object on its way to being adapted.
struct Draft<'a> {
    /// As written.
    object: &'a Object,
    json: Cow<'a, Value>,
    operator: Option<Operator>,
    live: Option<&'a Live>,
    /// The models of the live object.
    old: Vec<Model<'a>>,
    absent: bool,
    findings: Vec<Finding>,
}

impl<'a> Draft<'a> {
    /// The live model of the same name, if the cluster runs one.
    fn old(&self, model: &Model) -> Option<Model<'a>> {
        self.old.iter().find(|old| old.id == model.id && old.enabled).cloned()
    }

    /// The model's spec as adapted so far.
    fn spec(&self, model: &Model) -> &Value {
        model.path.get(&self.json).unwrap_or(&Value::Null)
    }

    /// Sets one key of the map at `path`, or removes it if the value is null.
    fn set(&mut self, path: &FieldPath, key: &str, value: Value) {
        if path.get(&self.json).is_some_and(|map| map[key] != value)
            && let Some(Value::Object(map)) = path.get_mut(self.json.to_mut())
        {
            match value {
                Value::Null => map.remove(key),
                value => map.insert(key.to_owned(), value),
            };
        }
    }

    /// Like `set`, in a map at `path.map` that may not be there yet.
    fn set_within(&mut self, path: &FieldPath, map: &str, key: &str, value: Value) {
        if path.get(&self.json).is_some_and(|parent| parent[map].is_null()) {
            self.set(path, map, json!({}));
        }
        self.set(&path.key(map), key, value);
    }

    /// Adds an entry to an annotation that is a list with commas.
    fn list(&mut self, annotation: &str, entry: &str) {
        let mut entries: Vec<_> = listed(&self.json, annotation).collect();
        if !entries.contains(&entry) {
            entries.push(entry);
            let value = entries.join(",").into();
            self.set_within(&"metadata".into(), "annotations", annotation, value);
        }
    }

    fn report(&mut self, finding: Finding, field: FieldPath) {
        let message = format!("{field}: {}", finding.message);
        self.findings.push(Finding { message, ..finding }.on(self.object, field));
    }

    fn mark_replaced_workloads(&mut self) {
        let Some(live) = self.live else { return };
        let mark = |new: &Model| next_mark(new, &self.old(new)?, live, self.operator);
        let marks: Vec<_> = models(&self.json).iter().filter(|new| new.enabled).filter_map(mark).collect();
        for mark in marks {
            self.list(REPLACES, &mark);
        }
    }
}

#[cfg(test)]
mod tests;
