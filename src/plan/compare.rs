//! Equality as the cluster means it.

use serde_json::Value;

use crate::manifest::{Json, Quantity};

/// Maps whose values are quantities. Elsewhere, as in a ConfigMap, `1Gi` and `1024Mi` are two texts.
const QUANTITY_MAPS: [&str; 4] = ["limits", "requests", "hard", "capacity"];
const QUANTITY_FIELDS: [&str; 4] =
    ["sizeLimit", "averageValue", "targetAverageValue", "sharedMemorySizeLimit"];
const TEXT_MAPS: [&str; 3] = ["data", "labels", "annotations"];

/// The last two keys on the way to a value.
#[derive(Clone, Copy, Default)]
pub struct Spot<'a> {
    parent: &'a str,
    key: &'a str,
}

impl<'a> Spot<'a> {
    pub fn then(self, key: &'a str) -> Self {
        Self { parent: self.key, key }
    }

    pub fn is_same(self, a: &Value, b: &Value) -> bool {
        let is_quantity = QUANTITY_MAPS.contains(&self.parent)
            || QUANTITY_FIELDS.contains(&self.key) && !TEXT_MAPS.contains(&self.parent);
        a == b || is_quantity && Quantity::of(a).is_some_and(|amount| Some(amount) == Quantity::of(b))
    }

    /// Whether a controller that writes an object back may drop this value without changing its
    /// meaning. Without `replicas`, a stopped model starts.
    pub fn may_vanish(self, value: &Value) -> bool {
        self.key != "replicas" && is_hollow(value)
    }
}

/// Whether a value is zero, false or empty, through and through.
pub fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_hollow),
        Value::Array(items) => items.is_empty(),
        _ => *value == 0 || *value == false || *value == "",
    }
}

/// Whether `live` has all that `desired` declares. A "no" may be wrong; the server's dry run settles it.
pub fn covers(live: &Value, desired: &Value, spot: Spot, is_rewritten: bool) -> bool {
    match (live, desired) {
        (Value::Null, _) => desired.is_null() || is_rewritten && spot.may_vanish(desired),
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| covers(&live[key], value, spot.then(key), is_rewritten))
        }
        (Value::Array(held), Value::Array(items)) => {
            held.len() == items.len() && held.iter().zip(items).all(|(a, b)| covers(a, b, spot, is_rewritten))
        }
        _ => spot.is_same(live, desired),
    }
}

/// The position in `list` of the item that stands for `item`: the one of its name, or else in its place.
pub fn counterpart(list: &Value, index: usize, item: &Value) -> Option<usize> {
    let items = list.items();
    match &item["name"] {
        name if items.get(index).is_some_and(|other| other["name"] == *name) => Some(index),
        Value::Null => None,
        name => items.iter().position(|other| other["name"] == *name),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_covered(live: Value, desired: Value, is_rewritten: bool) -> bool {
        covers(&live, &desired, Spot::default(), is_rewritten)
    }

    #[test]
    fn quantities_compare_by_value_and_text_does_not() {
        assert!(is_covered(
            json!({"limits": {"gpu": "2", "memory": "1Gi"}}),
            json!({"limits": {"gpu": 2, "memory": "1024Mi"}}),
            false
        ));
        assert!(!is_covered(
            json!({"data": {"sizeLimit": "1Gi"}}),
            json!({"data": {"sizeLimit": "1024Mi"}}),
            false
        ));
        assert!(!is_covered(json!({"image": {"tag": "1.10"}}), json!({"image": {"tag": "1.1"}}), false));
    }

    #[test]
    fn a_zero_that_a_controller_dropped_is_no_difference_unless_it_stops_a_model() {
        assert!(is_covered(json!({}), json!({"create": false, "userID": 0}), true));
        assert!(!is_covered(json!({}), json!({"create": false}), false));
        assert!(!is_covered(json!({}), json!({"replicas": 0}), true));
    }
}
