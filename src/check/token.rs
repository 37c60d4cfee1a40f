//! NGC keys and Hugging Face tokens that are in Git in the clear.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Finding;
use crate::manifest::{FieldPath, Json, Kind, Object, Step, redact};

/// No token is shorter, and most values are, which spares them the search.
const SHORTEST: usize = 22;

pub fn check(object: &Object) -> Option<Finding> {
    if !object.decrypted.is_empty() {
        return None;
    }
    let path = find(&object.json).or_else(|| {
        let mut data = object.json["data"].entries().filter(|_| object.id.kind == Kind::SECRET);
        let (key, _) = data.find(|(_, value)| encodes_token(value.text()))?;
        Some(FieldPath::from("data").key(key))
    })?;
    let finding = Finding::warning(
        "plaintext-token",
        format!("`{path}` holds an NGC or Hugging Face token in the clear"),
    );
    Some(
        finding
            .on(object, path)
            .fix("revoke it, since Git keeps history; put the new one in a Secret encrypted with SOPS"),
    )
}

fn find(value: &Value) -> Option<FieldPath> {
    let under = |step, FieldPath(rest)| FieldPath([vec![step], rest].concat());
    match value {
        Value::String(text) => is_token(text).then(FieldPath::default),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find(item).map(|rest| under(Step::Index(index), rest))),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| find(value).map(|rest| under(Step::Key(key.clone()), rest)))
        }
        _ => None,
    }
}

fn is_token(text: &str) -> bool {
    text.len() >= SHORTEST && !text.starts_with("ENC[") && redact::has_model_token(text)
}

/// A pull secret encodes `user:token` once more, as `auth`.
fn encodes_token(encoded: &str) -> bool {
    let Ok(bytes) = BASE64_STANDARD.decode(encoded.trim()) else { return false };
    let docker: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    is_token(&String::from_utf8_lossy(&bytes))
        || docker["auths"].entries().any(|(_, registry)| encodes_token(registry["auth"].text()))
}
