//! What a diff shows of an object: the fields that Git declares, and those that the apply changes.

use serde_json::{Map, Value};

use super::compare::{Spot, counterpart, is_hollow};
use super::outline::{self, OUTLINE, below};
use super::prune::KEPT;
use super::set::PART_OF;
use super::takeover::LAST_APPLIED;
use crate::manifest::Json;
use crate::manifest::annotation::REPLACES;
use crate::nim;

/// How to read the gap between a live object and the server's answer to a dry run.
pub struct Lens {
    /// Fields that Git never declared are leaving on purpose. Otherwise such a field is a controller's
    /// padding inside a list that is replaced whole.
    pub is_taking_over: bool,
    /// A controller has written the object back, and dropped its zero values.
    pub is_rewritten: bool,
}

impl Lens {
    pub fn view(&self, live: &Value, predicted: &Value, declared: &Value) -> (Value, Value) {
        let (mut before, mut after) = (bare(live), bare(predicted));
        self.narrow(&mut before, &mut after, declared, &outline::read(live), Spot::default());
        (before, after)
    }

    fn narrow(&self, before: &mut Value, after: &mut Value, now: &Value, earlier: &Value, spot: Spot) {
        match (&mut *before, &mut *after) {
            (Value::Object(old), Value::Object(new)) => self.narrow_maps(old, new, now, earlier, spot),
            (Value::Array(_), Value::Array(_)) => self.narrow_lists(before, after, now, earlier, spot),
            (old, new) if spot.is_same(old, new) => *old = new.clone(),
            _ => {}
        }
    }

    fn narrow_maps(
        &self,
        old: &mut Map<String, Value>,
        new: &mut Map<String, Value>,
        now: &Value,
        earlier: &Value,
        spot: Spot,
    ) {
        let mut keys: Vec<String> =
            old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))).cloned().collect();
        for key in &mut keys {
            let (now, earlier, spot) = (&now[&*key], below(earlier, key), spot.then(key));
            let is_shown = match (old.get_mut(key), new.get_mut(key)) {
                (Some(before), Some(after)) => {
                    let were_empty = [is_empty_map(before), is_empty_map(after)];
                    self.narrow(before, after, now, earlier, spot);
                    let differs = before != after;
                    // A map with nothing left to show reads better as absent than as `{}`.
                    for (side, was_empty) in [&mut *old, &mut *new].into_iter().zip(were_empty) {
                        if differs && !was_empty && is_empty_map(&side[&*key]) {
                            side.remove(key);
                        }
                    }
                    !now.is_null() || differs
                }
                (None, Some(after)) => {
                    trim(after, now);
                    let has_vanished = self.is_rewritten && !earlier.is_null() && spot.may_vanish(after);
                    !now.is_null() && !has_vanished
                }
                (Some(before), _) if !earlier.is_null() => {
                    trim(before, earlier);
                    true
                }
                (Some(before), _) => {
                    self.is_taking_over && !is_hollow(before) && !nim::is_padding(key, before)
                }
                (None, None) => false,
            };
            if !is_shown {
                old.remove(key);
                new.remove(key);
            }
        }
    }

    fn narrow_lists(&self, before: &mut Value, after: &mut Value, now: &Value, earlier: &Value, spot: Spot) {
        let mut old: Vec<_> = before.items().iter().cloned().map(Some).collect();
        let (mut new, mut is_paired) = (Vec::new(), vec![false; old.len()]);
        for (index, item) in after.items().iter().enumerate() {
            let (declared, mut item) = (item_of(now, index, item), item.clone());
            match counterpart(before, index, &item).filter(|&at| !std::mem::replace(&mut is_paired[at], true))
            {
                Some(at) => {
                    let mut was = before[at].clone();
                    self.narrow(&mut was, &mut item, declared, item_of(earlier, at, &before[at]), spot);
                    // Such as a sidecar that a webhook injects.
                    let is_foreign = declared.is_null() && was == item && item.is_object();
                    old[at] = (!is_foreign).then_some(was);
                    new.extend((!is_foreign).then_some(item));
                }
                None => {
                    trim(&mut item, declared);
                    new.push(item);
                }
            }
        }
        for (at, was) in old.iter_mut().enumerate().filter(|(at, _)| !is_paired[*at]) {
            was.iter_mut().for_each(|was| trim(was, item_of(earlier, at, &before[at])));
        }
        (*before, *after) = (old.into_iter().flatten().collect(), new.into());
    }
}

/// A live object as it was declared.
pub fn as_declared(live: &Value) -> Value {
    let mut object = bare(live);
    let mut outline = outline::read(live);
    if outline.is_object() {
        (outline["apiVersion"], outline["kind"]) = (0.into(), 0.into());
    }
    trim(&mut object, &outline);
    object
}

fn item_of<'a>(list: &'a Value, index: usize, item: &Value) -> &'a Value {
    if list.is_string() { list } else { counterpart(list, index, item).map_or(&Value::Null, |at| &list[at]) }
}

/// Drops the keys that `shape` lacks.
fn trim(value: &mut Value, shape: &Value) {
    match value {
        Value::Object(map) if shape.is_object() => {
            map.retain(|key, _| !shape[key].is_null());
            map.iter_mut().for_each(|(key, value)| trim(value, &shape[key]));
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let shape = item_of(shape, index, item);
                trim(item, shape);
            }
        }
        _ => {}
    }
}

/// An object without its status, or the notes that the server and the tools keep on it.
fn bare(object: &Value) -> Value {
    let mut object = object.clone();
    let mut remove = |parent: &str, keys: &[&str]| {
        if let Some(Value::Object(map)) = object.pointer_mut(parent) {
            map.retain(|key, value| {
                !(keys.contains(&key.as_str()) || parent == "/metadata" && is_empty_map(value))
            });
        }
    };
    remove("", &["status"]);
    remove("/metadata/labels", &[PART_OF]);
    remove("/metadata/annotations", &[OUTLINE, KEPT, LAST_APPLIED, REPLACES]);
    remove("/metadata", &["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"]);
    object
}

fn is_empty_map(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}
