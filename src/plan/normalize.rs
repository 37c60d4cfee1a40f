//! From an object as written to the form that is compared and applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::outline::OUTLINE;
use super::set::PART_OF;
use super::takeover::LAST_APPLIED;
use crate::check::Finding;
use crate::manifest::{FieldPath, Json, Kind, Object, Via};

/// What `kubectl get -o yaml` leaves in a file, and no apply may send.
const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
const SERVER_ANNOTATIONS: [&str; 3] = [LAST_APPLIED, OUTLINE, "deployment.kubernetes.io/revision"];

/// `namespace` is the default one, or none for a cluster-scoped kind. An object that is already in
/// this form is shared, not copied.
pub fn normalize(written: &Arc<Object>, namespace: Option<&str>) -> Result<Arc<Object>, Box<Finding>> {
    let mut object = Object::clone(written);
    drop_nulls(&mut object.json);
    drop_placeholders(&mut object);
    match namespace {
        Some(_) if !object.id.namespace.is_empty() => {}
        _ => object.set_namespace(namespace.unwrap_or_default()),
    }
    let remove = |parent: Option<&mut Value>, keys: &[&str]| {
        if let Some(Value::Object(map)) = parent {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    remove(Some(&mut object.json), &["status"]);
    remove(object.json.pointer_mut("/metadata"), &SERVER_METADATA);
    remove(object.json.pointer_mut("/metadata/annotations"), &SERVER_ANNOTATIONS);
    remove(object.json.pointer_mut("/metadata/labels"), &[PART_OF]);
    for field in ["labels", "annotations"] {
        if !matches!(object.json["metadata"].get(field), None | Some(Value::Object(_))) {
            let finding = Finding::error(
                "invalid-metadata",
                format!("metadata.{field} of {} is not a mapping", object.id),
            );
            return Err(finding
                .on(written, FieldPath::from("metadata").key(field))
                .fix("write `key: value` lines")
                .into());
        }
    }
    if object.id.kind == Kind::SECRET {
        fold_secret(&mut object)?;
    }
    Ok(if object.json == written.json { written.clone() } else { Arc::new(object) })
}

/// A field left empty means "absent" to `kubectl apply`, but server-side apply refuses the null.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Charts leave these blank for a controller to fill in. Applied, they would wipe its work at every sync.
fn drop_placeholders(Object { id, json, .. }: &mut Object) {
    let places: Vec<FieldPath> = match &*id.kind.name {
        _ if id.kind.is_custom() => return,
        "APIService" => vec!["spec.caBundle".into()],
        "ClusterRole" if json["aggregationRule"].is_object() => vec!["rules".into()],
        "CustomResourceDefinition" => vec!["spec.conversion.webhook.clientConfig.caBundle".into()],
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            let bundle = |index| FieldPath::from("webhooks").index(index).key("clientConfig").key("caBundle");
            (0..json["webhooks"].items().len()).map(bundle).collect()
        }
        "PersistentVolumeClaim" => vec!["spec.volumeName".into()],
        "Service" => {
            let port = |index| FieldPath::from("spec.ports").index(index).key("nodePort");
            (0..json["spec"]["ports"].items().len()).map(port).chain(["spec.clusterIP".into()]).collect()
        }
        "ServiceAccount" => vec!["secrets".into()],
        // The server stores none, and then takes the blank for an edit.
        "StorageClass" => vec!["parameters".into()],
        _ => return,
    };
    for place in places {
        // `Cg==` is a lone line break.
        let blanks = json!(["", "Cg==", 0, [], {}]);
        if place.get(json).is_some_and(|value| blanks.items().contains(value)) {
            place.remove(json);
        }
    }
}

/// The server never returns `stringData`, so a key removed from it would stay for ever. Bad values
/// are caught here because the server's refusal would quote them.
fn fold_secret(secret: &mut Object) -> Result<(), Box<Finding>> {
    let error = |field: FieldPath, problem: &str, fix: &str| {
        let message = format!("{field} of {} {problem}", secret.id);
        Err(Finding::error("invalid-secret", message).on(secret, field).fix(fix).into())
    };
    for section in ["data", "stringData"] {
        if !matches!(secret.json[section], Value::Null | Value::Object(_)) {
            return error(section.into(), "is not a mapping", "write `key: value` lines");
        }
        for (key, value) in secret.json[section].entries() {
            let field = FieldPath::from(section).key(key);
            match value.as_str() {
                None => return error(field, "is not a string", "put the value in quotes"),
                Some(text) if section == "data" && decode(text).is_none() && !text.starts_with("ENC[") => {
                    return error(field, "is not base64", "encode the value, or move it under stringData");
                }
                Some(_) => {}
            }
        }
    }
    let plain = FieldPath::from("stringData").remove(&mut secret.json).unwrap_or_default();
    for (key, value) in plain.entries() {
        secret.json["data"][key] = BASE64_STANDARD.encode(value.text()).into();
    }
    Ok(())
}

/// Base64 as the API server reads it: line breaks and stray final bits do not count.
pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text.replace(['\r', '\n'], "")).ok()
}

/// Finds objects that are written twice, among objects sorted by id.
pub fn duplicates(sorted: &[Arc<Object>]) -> Vec<Finding> {
    let twins = sorted.windows(2).filter(|pair| pair[0].id == pair[1].id);
    let (shared, twins): (Vec<_>, Vec<_>) = twins.partition(|pair| overlays(pair).is_some());
    let folders: BTreeSet<_> = shared.into_iter().filter_map(overlays).flatten().collect();
    let of_overlays = folders.first().map(|first| {
        let names = Vec::from_iter(folders.iter().copied()).join(", ");
        Finding::error("duplicate-object", format!("these overlays define the same objects: {names}"))
            .fix(format!("choose one, as with `--path {first}`"))
    });
    twins
        .into_iter()
        .map(|pair| {
            let first = pair[0].origin.place();
            let message = format!(
                "{} is defined twice; the first is at {}:{}",
                pair[0].id,
                first.file.path,
                first.line()
            );
            Finding::error("duplicate-object", message).on(&pair[1], "").fix("remove or rename one of them")
        })
        .chain(of_overlays)
        .collect()
}

/// The folders of two kustomizations that each bring in the same document.
fn overlays(twins: &[Arc<Object>]) -> Option<[&str; 2]> {
    let (a, b) = (&twins[0].origin, &twins[1].origin);
    let (Via::Kustomization(first), Via::Kustomization(second)) = (&a.via, &b.via) else { return None };
    (first != second && a.file.path == b.file.path && a.document == b.document)
        .then(|| [first, second].map(|file| file.rsplit_once('/').map_or(".", |(folder, _)| folder)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(json: Value, namespace: Option<&str>) -> Result<Value, String> {
        let object = Arc::new(Object::new(json, Default::default()));
        normalize(&object, namespace).map(|object| object.json.clone()).map_err(|finding| finding.message)
    }

    #[test]
    fn an_exported_object_loses_what_the_server_wrote() {
        let exported = json!({
            "kind": "Namespace", "status": {"phase": "Active"}, "spec": {"empty": null},
            "metadata": {"name": "a", "namespace": "b", "uid": "1", "annotations": {LAST_APPLIED: "{}"}},
        });
        let clean = json!({"kind": "Namespace", "spec": {}, "metadata": {"name": "a", "annotations": {}}});
        assert_eq!(normal(exported, None), Ok(clean));
    }

    #[test]
    fn string_data_wins_over_data() {
        let secret = json!({"kind": "Secret", "metadata": {"name": "a"}, "data": {"k": "b2xk"}, "stringData": {"k": "new"}});
        let folded =
            json!({"kind": "Secret", "metadata": {"name": "a", "namespace": "n"}, "data": {"k": "bmV3"}});
        assert_eq!(normal(secret, Some("n")), Ok(folded));
    }

    #[test]
    fn a_bad_secret_value_is_named_and_not_quoted() {
        let secret = json!({"kind": "Secret", "metadata": {"name": "a"}, "stringData": {"pin": 123456}});
        assert_eq!(normal(secret, Some("n")), Err("stringData.pin of Secret n/a is not a string".into()));
    }
}
