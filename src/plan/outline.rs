//! The outline of a manifest: its keys, without their values.
//!
//! Each member carries the outline that it was last applied with. Field ownership cannot tell what Git
//! used to declare, because a controller that rewrites a field takes it over; NVIDIA's operator does
//! that to every GPU limit. An outline holds no secret, and stays the same when only values change.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub use crate::manifest::annotation::OUTLINE;
use crate::manifest::{Json, Object};

/// Marks an object with decrypted values, so that a later diff hides them though it cannot know them.
const DECRYPTED: &str = "sops";
/// The fields by which Kubernetes tells the items of a list apart.
const ITEM_KEYS: [&str; 6] = ["name", "port", "containerPort", "protocol", "mountPath", "ip"];
/// All of an object's annotations together may take 256 KiB.
const MOST_BYTES: usize = 32 << 10;

pub fn write(object: &Object) -> String {
    let mut text = String::new();
    for depth in [usize::MAX, 8, 6, 4, 3, 2, 1] {
        let mut outline = trace(&object.json, depth, false);
        if let Some(map) = outline.as_object_mut() {
            map.retain(|key, _| key != "apiVersion" && key != "kind");
            map.extend((!object.decrypted.is_empty()).then(|| (DECRYPTED.to_owned(), 0.into())));
        }
        text = outline.to_string();
        if text.len() <= MOST_BYTES {
            break;
        }
    }
    text
}

/// The outline that a live object was applied with, or null.
pub fn read(live: &Value) -> Value {
    live.annotation(OUTLINE).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn has_decrypted_values(live: &Value) -> bool {
    !read(live)[DECRYPTED].is_null()
}

/// What an outline says of one key: null if it was not declared. Below a cut, everything was.
pub fn below<'a>(outline: &'a Value, key: &str) -> &'a Value {
    if outline.is_string() { outline } else { &outline[key] }
}

fn trace(value: &Value, depth: usize, is_item: bool) -> Value {
    match value {
        Value::Object(_) | Value::Array(_) if depth == 0 => {
            hex::encode(&Sha256::digest(trace(value, usize::MAX, is_item).to_string())[..6]).into()
        }
        Value::Object(map) => Value::Object(Map::from_iter(map.iter().map(|(key, value)| {
            let is_key =
                is_item && ITEM_KEYS.contains(&key.as_str()) && !value.is_object() && !value.is_array();
            (key.clone(), if is_key { value.clone() } else { trace(value, depth - 1, false) })
        }))),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().map(|item| trace(item, depth - 1, true)).collect()
        }
        _ => 0.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn outline(json: Value) -> String {
        write(&Object::new(json, Default::default()))
    }

    #[test]
    fn it_keeps_keys_and_the_names_of_items_only() {
        let object =
            json!({"kind": "K", "data": {"name": "secret"}, "env": [{"name": "A", "value": "secret"}]});
        assert_eq!(outline(object), r#"{"data":{"name":0},"env":[{"name":"A","value":0}]}"#);
    }

    #[test]
    fn a_huge_object_is_cut_and_still_shows_a_removal() {
        let huge = |keys| {
            outline(json!({"data": Map::from_iter((0..keys).map(|n| (format!("key-{n}"), n.into())))}))
        };
        assert!(huge(10_000).len() < 100);
        assert_ne!(huge(10_000), huge(9_999));
    }
}
