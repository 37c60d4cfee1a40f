//! What the API server asks of every object's `metadata`.

use serde_json::Value;

use super::schema::is_built_in;
use super::{Finding, did_you_mean};
use crate::manifest::{FieldPath, Json, Kind, Object};

const FIELDS: &str = "name namespace labels annotations finalizers ownerReferences generateName uid \
    resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields \
    selfLink";

/// Other built-in kinds, such as roles, take freer names.
const SUBDOMAIN_NAMED: &str = "ConfigMap CronJob DaemonSet Deployment HorizontalPodAutoscaler Ingress Job \
    LimitRange NetworkPolicy PersistentVolume PersistentVolumeClaim Pod PriorityClass ReplicaSet \
    ResourceQuota Secret ServiceAccount StatefulSet StorageClass";

pub fn check(object: &Object) -> Vec<Finding> {
    let metadata = &object.json["metadata"];
    let path = FieldPath::from("metadata");
    let mut findings = Vec::from_iter(name(object));
    if !object.id.namespace.is_empty() && !is_dns_label(&object.id.namespace) {
        let finding = Finding::error("invalid-name", "this is not a valid name for a namespace");
        findings.push(finding.on(object, "metadata.namespace").fix(LABEL_FORM));
    }
    for (key, _) in metadata.entries().filter(|(key, _)| !FIELDS.split(' ').any(|known| known == *key)) {
        let finding =
            Finding::error("unknown-field", format!("`{}` is not a field of metadata", path.key(key)));
        findings.push(finding.on(object, path.key(key)).fix(did_you_mean(
            key,
            FIELDS.split(' '),
            "remove it",
        )));
    }
    for field in ["labels", "annotations"] {
        for (path, problem, fix) in faults(&metadata[field], &path.key(field), field == "labels") {
            findings.push(
                Finding::error("invalid-metadata", format!("`{path}` {problem}")).on(object, path).fix(fix),
            );
        }
    }
    findings
}

const LABEL_FORM: &str = "use at most 63 lower-case letters, digits and `-`, with no `-` at either end";

fn name(object: &Object) -> Option<Finding> {
    let (kind, name) = (&object.id.kind, &object.id.name);
    let fix = if *kind == Kind::NAMESPACE || *kind == Kind::SERVICE {
        (!is_dns_label(name)).then_some(LABEL_FORM)
    } else {
        let is_strict = !is_subdomain(name)
            && (!is_built_in(kind) || SUBDOMAIN_NAMED.split(' ').any(|known| known == kind.name));
        is_strict.then_some(
            "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end",
        )
    }?;
    let message = format!("{name:?} is not a valid name for a {}", kind.name);
    Some(Finding::error("invalid-name", message).on(object, "metadata.name").fix(fix))
}

/// The faults of a map of labels or annotations: where, what, and the fix.
pub fn faults(
    map: &Value,
    path: &FieldPath,
    are_labels: bool,
) -> Vec<(FieldPath, &'static str, &'static str)> {
    const WORD: &str = "use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
    if !map.is_null() && !map.is_object() {
        return vec![(path.clone(), "must be a mapping", "write each entry as `key: value`")];
    }
    let fault = |(key, value): (&String, &Value)| {
        let (problem, fix) = match value {
            _ if !is_key(&if are_labels { key.clone() } else { key.to_lowercase() }) => {
                ("is not a valid key", WORD)
            }
            Value::String(text)
                if are_labels && !text.is_empty() && !is_word(text) && !text.starts_with("ENC[") =>
            {
                ("is not a valid label value", WORD)
            }
            Value::String(_) | Value::Null => return None,
            _ => ("must be a string", "put the value in quotes"),
        };
        Some((path.key(key), problem, fix))
    };
    map.entries().filter_map(fault).collect()
}

/// Whether `text` is of letters and digits, with any of `inner` between them.
fn is_made_of(text: &str, inner: &[char]) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || inner.contains(&c))
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, &['-', '_', '.'])
}

fn is_key(key: &str) -> bool {
    key.split_once('/').map_or_else(|| is_word(key), |(prefix, name)| is_subdomain(prefix) && is_word(name))
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(char::is_uppercase)
        && text.split('.').all(|part| is_made_of(part, &['-']))
}

fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}
