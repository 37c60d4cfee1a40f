//! The `nimsync.dev/*` annotations. A misspelt one would do nothing, in silence.

use serde_json::Value;

use super::{Finding, did_you_mean};
use crate::manifest::{FieldPath, Json, Object};

const PREFIX: &str = "nimsync.dev/";
const ALLOW: &str = "nimsync.dev/allow";

/// Each with the values that it takes; none for free text.
const KNOWN: [(&str, &[&str]); 10] = [
    ("nimsync.dev/adapt", &["never"]),
    (ALLOW, &[]),
    ("nimsync.dev/depends-on", &[]),
    ("nimsync.dev/held-at-zero", &[]),
    ("nimsync.dev/outline", &[]),
    ("nimsync.dev/prune", &["always", "never"]),
    ("nimsync.dev/replace", &["allow"]),
    ("nimsync.dev/replaces", &[]),
    ("nimsync.dev/retired", &[]),
    ("nimsync.dev/stop", &["remove"]),
];

/// The rules that an object silences.
pub fn allowed(object: &Value) -> impl Iterator<Item = &str> {
    object.annotation(ALLOW).unwrap_or_default().split(',').map(str::trim).filter(|rule| !rule.is_empty())
}

pub fn check(object: &Object, rules: impl Iterator<Item = &'static str> + Clone) -> Vec<Finding> {
    let warn = |key: &str, message: String, fix: String| {
        let path = FieldPath::from("metadata.annotations").key(key);
        Finding::warning("unknown-annotation", message).on(object, path).fix(fix)
    };
    let mut findings = Vec::new();
    for (key, value) in object.json["metadata"]["annotations"].entries() {
        let Some(name) = key.strip_prefix(PREFIX) else { continue };
        match KNOWN.iter().find(|(known, _)| known == key) {
            None => {
                let names = KNOWN.iter().map(|(known, _)| &known[PREFIX.len()..]);
                let fix = did_you_mean(name, names, "remove it");
                findings.push(warn(key, format!("nimsync has no annotation `{key}`"), fix));
            }
            Some((_, values)) if !values.is_empty() && !values.contains(&value.text()) => {
                let fix = format!("write `{}`", values.join("` or `"));
                findings.push(warn(key, format!("`{key}` does nothing with this value"), fix));
            }
            Some(_) => {}
        }
    }
    for name in allowed(&object.json).filter(|name| !rules.clone().any(|rule| rule == *name)) {
        let fix = did_you_mean(name, rules.clone(), "`nimsync explain` lists the rules");
        findings.push(warn(ALLOW, format!("there is no rule `{name}` to allow"), fix));
    }
    findings
}
