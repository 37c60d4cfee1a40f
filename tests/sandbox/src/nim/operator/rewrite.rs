//! What a spec looks like after a round trip through the operator's Go types.

use serde_json::{Value, json};

use crate::client::Json;
use crate::nim::Version;

pub fn spec(kind: &str, spec: &Value, version: Version) -> Value {
    let mut spec = spec.or(json!({}));
    drop_empty(&mut spec);
    match kind {
        "NIMCache" => {
            fill(&mut spec, "resources.cpu resources.memory", json!("0"));
            fill(&mut spec, "storage.pvc", json!({}));
            spell_quantities(&mut spec, "/resources");
        }
        "NIMPipeline" => {
            for member in spec.get_mut("services").and_then(Value::as_array_mut).into_iter().flatten() {
                member["spec"] = self::spec("NIMService", &member["spec"], version);
            }
        }
        "NIMBuild" => {}
        _ => served(kind, &mut spec, version),
    }
    spell_quantities(&mut spec, "/resources/limits");
    spell_quantities(&mut spec, "/resources/requests");
    spec.without_nulls()
}

fn served(kind: &str, spec: &mut Value, version: Version) {
    fill(spec, "expose.service expose.ingress metrics.serviceMonitor", json!({}));
    fill(spec, "scale.hpa.maxReplicas", json!(0));
    if kind == "NIMService" {
        fill(spec, "expose.ingress.spec", json!({}));
        fill(spec, "livenessProbe readinessProbe startupProbe storage.nimCache storage.pvc", json!({}));
    }
    if version >= Version(3, 1, 0) {
        fill(spec, "expose.router", json!({}));
    }
    // A plain integer until 3.0.2, so zero reads as unset.
    if version < Version(3, 0, 2) && spec["replicas"] == 0 {
        spec["replicas"] = Value::Null;
    }
}

/// Gives each of the dotted paths this value, unless it has one.
fn fill(spec: &mut Value, paths: &str, value: Value) {
    for path in paths.split_whitespace() {
        let field = path.split('.').fold(&mut *spec, |parent, name| &mut parent[name]);
        *field = field.or(value.clone());
    }
}

/// Go's `omitempty`, which spares the entries of maps and the fields that are required.
fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => fields.retain(|name, value| {
            if !["labels", "annotations", "nodeSelector", "gpuSelectors"].contains(&name.as_str()) {
                drop_empty(value);
            }
            ["authSecret", "repository", "tag"].contains(&name.as_str())
                || (*value != "" && *value != json!([]))
        }),
        _ => {}
    }
}

fn spell_quantities(spec: &mut Value, pointer: &str) {
    for quantity in
        spec.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flat_map(|m| m.values_mut())
    {
        match quantity {
            Value::Number(number) => *quantity = canonical(&number.to_string()).into(),
            Value::String(text) => *text = canonical(text),
            _ => {}
        }
    }
}

/// A whole number with the largest suffix of its family that allows one: `0.5` is `500m`, `1024Mi` is `1Gi`.
fn canonical(quantity: &str) -> String {
    let (number, suffix) = quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let (base, suffixes) = match suffix.ends_with('i') {
        true => (1024.0, ["", "Ki", "Mi", "Gi", "Ti", "Pi"]),
        false => (1000.0, ["m", "", "k", "M", "G", "T"]),
    };
    let respelled = number.parse::<f64>().ok().zip(suffixes.iter().position(|&found| found == suffix));
    let respelled = respelled.filter(|&(number, _)| number != 0.0).and_then(|(number, place)| {
        let scaled = |to: usize| number * f64::powi(base, place as i32) / f64::powi(base, to as i32);
        let to = (0..suffixes.len()).rev().find(|&to| scaled(to).fract() == 0.0)?;
        Some(format!("{}{}", scaled(to), suffixes[to]))
    });
    respelled.unwrap_or_else(|| quantity.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantities_are_spelled_as_go_spells_them() {
        let spelled = ["2", "0", "0.5", "2000m", "1024Mi", "1.5Gi", "1000", "50Gi"].map(super::canonical);
        assert_eq!(spelled, ["2", "0", "500m", "2", "1Gi", "1536Mi", "1k", "50Gi"]);
    }
}
