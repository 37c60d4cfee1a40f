//! Which nodes the scheduler would consider for a pod.

use serde_json::Value;

use crate::manifest::Json;

/// Whether a node meets a spec's `nodeSelector` and required node affinity.
pub fn selects(spec: &Value, node: &Value) -> bool {
    let terms = required_terms(spec).items();
    let meets = |term: &Value| {
        term["matchExpressions"].items().iter().all(|test| holds(test, node.label(test["key"].text())))
            && term["matchFields"].items().iter().all(|test| holds(test, Some(node.name())))
    };
    spec["nodeSelector"].entries().all(|(key, value)| node.label(key) == value.as_str())
        && (terms.is_empty() || terms.iter().any(meets))
}

/// Whether a spec's `tolerations` cover the taints that keep pods off a node.
pub fn tolerates(spec: &Value, node: &Value) -> bool {
    barring_taint(spec, node).is_none()
}

pub fn barring_taint<'a>(spec: &Value, node: &'a Value) -> Option<&'a Value> {
    let covers = |toleration: &Value, taint: &Value| {
        let agrees = |field: &str| toleration[field].text() == taint[field].text();
        (toleration["effect"].text().is_empty() || agrees("effect"))
            && match toleration["operator"].text() {
                "Exists" => toleration["key"].text().is_empty() || agrees("key"),
                _ => agrees("key") && agrees("value"),
            }
    };
    node["spec"]["taints"].items().iter().find(|taint| {
        taint["effect"] != "PreferNoSchedule"
            && !spec["tolerations"].items().iter().any(|toleration| covers(toleration, taint))
    })
}

/// Equal for specs that the same nodes suit.
pub fn constraints(spec: &Value) -> [&Value; 3] {
    [&spec["nodeSelector"], required_terms(spec), &spec["tolerations"]]
}

fn required_terms(spec: &Value) -> &Value {
    &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
}

fn holds(test: &Value, label: Option<&str>) -> bool {
    let is_listed = || test["values"].items().iter().any(|value| value.as_str() == label);
    let order = || Some(label?.parse::<i64>().ok()?.cmp(&test["values"][0].text().parse().ok()?));
    match test["operator"].text() {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => label.is_some(),
        "DoesNotExist" => label.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}
