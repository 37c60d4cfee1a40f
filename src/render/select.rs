//! Finds settings as kustomize and helm do, whose reader ignores the case of keys.

use serde_json::Value;

use crate::manifest::{FieldPath, Json};

/// The values at dotted `keys`, through every list on the way.
pub fn select<'a>(root: &'a Value, keys: &str) -> Vec<(FieldPath, &'a Value)> {
    let mut found = vec![(FieldPath::default(), root)];
    for wanted in keys.split('.').map(str::to_lowercase) {
        let mut next = Vec::new();
        for (path, parent) in found {
            for (key, value) in
                parent.entries().filter(|(key, _)| key.to_uppercase().to_lowercase() == wanted)
            {
                match value {
                    Value::Array(items) => next.extend(
                        items.iter().enumerate().map(|(index, item)| (path.key(key).index(index), item)),
                    ),
                    Value::Null => {}
                    value => next.push((path.key(key), value)),
                }
            }
        }
        found = next;
    }
    found
}
