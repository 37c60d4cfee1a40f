//! Hides secret values in the two sides of a diff, and still shows which of them changed.

use serde_json::Value;

use super::compare::counterpart;
use super::normalize::decode;
use crate::manifest::redact::{self, HIDDEN};
use crate::manifest::{Json, Kind, Object};

pub struct Mask<'a> {
    /// Values that are known to be secret.
    pub known: &'a [String],
    /// The old side may hold secrets that are no longer known, so all that leaves it is hidden.
    pub distrusts_old: bool,
}

/// The values that a message about this object must not repeat.
pub fn secrets_of(object: &Object) -> Vec<String> {
    let mut secrets = object.decrypted.clone();
    for (_, encoded) in object.json["data"].entries().filter(|_| object.id.kind == Kind::SECRET) {
        secrets.push(encoded.text().to_owned());
        secrets.extend(decode(encoded.text()).and_then(|bytes| String::from_utf8(bytes).ok()));
    }
    secrets
}

/// Without the repository nobody knows which of a live member's values SOPS decrypted, only that some were.
pub fn maybe_decrypted(live: &Value) -> Vec<String> {
    fn texts(value: &Value) -> Vec<&str> {
        let inner = value.entries().map(|(_, value)| value).chain(value.items());
        inner.flat_map(texts).chain(value.as_str()).collect()
    }
    let spec = if super::outline::has_decrypted_values(live) { &live["spec"] } else { &Value::Null };
    texts(spec).into_iter().filter(|text| *text != live.name()).map(str::to_owned).collect()
}

impl Mask<'_> {
    /// A side is null if the object does not exist there.
    pub fn apply(&self, before: &Value, after: &Value) -> (Value, Value) {
        let is_secret = [before, after].iter().any(|side| Kind::of(side) == Kind::SECRET);
        let mask = Mask { distrusts_old: self.distrusts_old || is_secret, ..*self };
        let side = |this: &Value, other: &Value, is_old: bool| {
            if this.is_null() {
                return Value::Null;
            }
            let shown = |key: &str, value: &Value| match key {
                "apiVersion" | "kind" => value.clone(),
                "metadata" | "type" | "immutable" => mask.hide(value, &other[key], is_old, false),
                _ => mask.hide(value, &other[key], is_old, is_secret),
            };
            let mut side: Value = this.entries().map(|(key, value)| (key, shown(key, value))).collect();
            for key in ["name", "namespace"].into_iter().filter(|key| !this["metadata"][key].is_null()) {
                side["metadata"][key] = this["metadata"][key].clone();
            }
            side
        };
        (side(before, after, true), side(after, before, false))
    }

    fn hide(&self, this: &Value, other: &Value, is_old: bool, is_payload: bool) -> Value {
        match this {
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| (key.clone(), self.hide(value, &other[key], is_old, is_payload)))
                .collect(),
            Value::Array(items) => {
                let pair =
                    |index, item| counterpart(other, index, item).map_or(&Value::Null, |at| &other[at]);
                items
                    .iter()
                    .enumerate()
                    .map(|(at, item)| self.hide(item, pair(at, item), is_old, is_payload))
                    .collect()
            }
            _ => {
                let shown = self.leaf(this, other, is_old, is_payload);
                let looks_unchanged =
                    this != other && !other.is_null() && shown == self.leaf(other, this, !is_old, is_payload);
                if looks_unchanged && !is_old { format!("{} changed", shown.text()).into() } else { shown }
            }
        }
    }

    fn leaf(&self, this: &Value, other: &Value, is_old: bool, is_payload: bool) -> Value {
        let reveals = |value: &Value| match value {
            Value::String(text) => redact::reveals(text, self.known),
            value => !self.known.is_empty() && redact::reveals(&value.to_string(), self.known),
        };
        if is_payload || reveals(this) || is_old && this != other && (self.distrusts_old || reveals(other)) {
            return HIDDEN.into();
        }
        this.as_str().map_or_else(|| this.clone(), |text| redact::tokens(text).into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_shows_which_keys_changed() {
        let secret = |data| json!({"kind": "Secret", "metadata": {"name": "a"}, "data": data});
        let mask = Mask { known: &[], distrusts_old: false };
        let (old, new) =
            mask.apply(&secret(json!({"same": "1", "key": "2"})), &secret(json!({"same": "1", "key": "3"})));
        assert_eq!(old, secret(json!({"same": HIDDEN, "key": HIDDEN})));
        assert_eq!(new, secret(json!({"same": HIDDEN, "key": "(hidden) changed"})));
    }

    #[test]
    fn any_value_of_a_live_member_with_decrypted_ones_may_be_secret() {
        let live = |outline: &str| json!({"metadata": {"annotations": {"nimsync.dev/outline": outline}}, "spec": {"env": [{"value": "pw"}]}});
        assert_eq!(maybe_decrypted(&live(r#"{"sops":0}"#)), ["pw"]);
        assert_eq!(maybe_decrypted(&live("{}")), [""; 0]);
    }

    #[test]
    fn the_former_value_of_a_decrypted_field_stays_hidden() {
        let mask = Mask { known: &["new-password".into()], distrusts_old: true };
        let before = json!({"spec": {"password": "old-password", "gone": 1234, "host": "db"}});
        let (old, new) = mask.apply(&before, &json!({"spec": {"password": "x new-password", "host": "db"}}));
        assert_eq!(old["spec"], json!({"password": HIDDEN, "gone": HIDDEN, "host": "db"}));
        assert_eq!(new["spec"], json!({"password": "(hidden) changed", "host": "db"}));
    }
}
