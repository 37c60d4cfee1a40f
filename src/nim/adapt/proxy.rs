//! A proxy with no certificate, on operators that then mount a ConfigMap with no name.

use serde_json::{Value, json};

use super::Draft;
use crate::check::Finding;
use crate::manifest::{FieldPath, Json};
use crate::nim::shape::shape;
use crate::nim::spec::normal;
use crate::nim::{Model, Operator};

pub fn service(draft: &mut Draft, model: &Model) {
    let Some(adapted) = with_variables(model.spec) else { return };
    // Going back to the field would restart the model, so that waits for a commit that does so anyway.
    let is_running_adapted = || {
        let new = Model { spec: &adapted, ..model.clone() };
        draft.old(model).is_some_and(|old| {
            let starts = old.is_stopped() && !new.is_stopped();
            !starts && shape(&old, draft.operator) == shape(&new, draft.operator)
        })
    };
    let is_needed = draft.operator.is_some_and(Operator::service_proxy_needs_certificate);
    if is_needed || is_running_adapted() {
        replace(draft, &model.path, &adapted, is_needed);
    }
}

pub fn cache(draft: &mut Draft) {
    let Some(adapted) = with_variables(&draft.object.json["spec"]) else { return };
    // The operator's webhook refuses any change to a cache.
    let old = draft.live.and_then(|live| live.get(&draft.object.id)).map(|old| normal(&old["spec"]));
    let was_adapted = old.is_some_and(|old| old["proxy"].is_null() && old["env"] == normal(&adapted)["env"]);
    let is_needed = draft.operator.is_some_and(Operator::cache_proxy_needs_certificate);
    if is_needed || was_adapted {
        replace(draft, &"spec".into(), &adapted, is_needed);
    }
}

/// The spec with the variables that the operator would have set in place of `proxy`.
fn with_variables(spec: &Value) -> Option<Value> {
    let proxy =
        spec.get("proxy").filter(|proxy| proxy.is_object() && proxy["certConfigMap"].text().is_empty())?;
    let mut added = vec![json!({"name": "NIM_SDK_USE_NATIVE_TLS", "value": "1"})];
    for (field, name) in [("httpsProxy", "HTTPS_PROXY"), ("httpProxy", "HTTP_PROXY"), ("noProxy", "NO_PROXY")]
    {
        if let Some(value) = proxy[field].as_str().filter(|value| !value.is_empty()) {
            added.extend([name, &name.to_lowercase()].map(|name| json!({"name": name, "value": value})));
        }
    }
    // What is misspelt or of the wrong type stays, for the schema to refuse.
    let known = ["httpsProxy", "httpProxy", "noProxy", "certConfigMap"];
    let is_valid =
        proxy.entries().all(|(key, value)| known.contains(&&**key) && (value.is_string() || value.is_null()));
    if !is_valid || !(spec["env"].is_array() || spec["env"].is_null()) {
        return None;
    }
    let own = spec["env"].items().iter().filter(|own| added.iter().all(|it| it["name"] != own["name"]));
    let mut adapted = spec.clone();
    adapted["env"] = own.chain(&added).cloned().collect();
    adapted.as_object_mut()?.remove("proxy");
    Some(adapted)
}

fn replace(draft: &mut Draft, spec: &FieldPath, adapted: &Value, is_needed: bool) {
    draft.set(spec, "proxy", Value::Null);
    draft.set(spec, "env", adapted["env"].clone());
    let message = match draft.operator.filter(|_| is_needed) {
        Some(Operator { image, .. }) => {
            format!(
                "set as environment variables, since operator {image} fails on a proxy without certConfigMap"
            )
        }
        None => "stays as environment variables until a commit replaces the pods anyway".into(),
    };
    draft.report(Finding::note("proxy-as-variables", message), spec.key("proxy"));
}
