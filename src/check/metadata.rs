//! What the API server asks of every object's `metadata`.

use super::Finding;
use crate::manifest::{FieldPath, Json, Kind, Object, did_you_mean};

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
        for (key, value) in metadata[field].entries() {
            if let Some(problem) = fault(key, value.text(), field == "labels") {
                let path = path.key(field).key(key);
                findings.push(
                    Finding::error("invalid-metadata", format!("`{path}` {problem}"))
                        .on(object, path)
                        .fix(WORD_FORM),
                );
            }
        }
    }
    findings
}

const WORD_FORM: &str =
    "use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
const LABEL_FORM: &str = "use at most 63 lower-case letters, digits and `-`, with no `-` at either end";
const SUBDOMAIN_FORM: &str =
    "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";

fn name(object: &Object) -> Option<Finding> {
    let (kind, name) = (&object.id.kind, &object.id.name);
    let is_subdomain_named =
        || kind.is_custom() || SUBDOMAIN_NAMED.split(' ').any(|known| known == kind.name);
    let fix = if *kind == Kind::NAMESPACE || *kind == Kind::SERVICE {
        (!is_dns_label(name)).then_some(LABEL_FORM)?
    } else {
        (!is_subdomain(name) && is_subdomain_named()).then_some(SUBDOMAIN_FORM)?
    };
    let message = format!("{name:?} is not a valid name for a {}", kind.name);
    Some(Finding::error("invalid-name", message).on(object, "metadata.name").fix(fix))
}

/// That values are strings is settled when the file is read.
fn fault(key: &str, value: &str, is_label: bool) -> Option<&'static str> {
    if !(is_key(key) || !is_label && is_key(&key.to_lowercase())) {
        return Some("is not a valid key");
    }
    let is_valid = !is_label || value.is_empty() || is_word(value) || value.starts_with("ENC[");
    (!is_valid).then_some("is not a valid label value")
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

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}
