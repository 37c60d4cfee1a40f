//! The `nimsync.dev/*` annotations. A misspelt one would do nothing, in silence.

use super::Finding;
use crate::manifest::annotation::{self, ALLOW, PREFIX, listed};
use crate::manifest::{FieldPath, Json, Object, did_you_mean};

pub fn check(object: &Object, rules: impl Iterator<Item = &'static str> + Clone) -> Vec<Finding> {
    let warn = |key: &str, message: String, fix: String| {
        let path = FieldPath::from("metadata.annotations").key(key);
        Finding::warning("unknown-annotation", message).on(object, path).fix(fix)
    };
    let mut findings = Vec::new();
    for (key, value) in object.json["metadata"]["annotations"].entries() {
        let Some(name) = key.strip_prefix(PREFIX) else { continue };
        match annotation::ALL.iter().find(|(known, _)| known == key) {
            None => {
                let names = annotation::ALL.iter().map(|(known, _)| &known[PREFIX.len()..]);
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
    for name in listed(&object.json, ALLOW).filter(|name| !rules.clone().any(|rule| rule == *name)) {
        let fix = did_you_mean(name, rules.clone(), "`nimsync explain` lists the rules");
        findings.push(warn(ALLOW, format!("there is no rule `{name}` to allow"), fix));
    }
    findings
}
