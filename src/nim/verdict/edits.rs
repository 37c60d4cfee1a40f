//! Edits by hand to what the operator made. It writes only when the spec changes, so they stay.

use serde_json::Value;

use super::model::pods;
use crate::health::{Scene, Verdict, quote};
use crate::manifest::{Json, Kind};
use crate::nim::rendering::{HASH, PARENT_HASH, template};
use crate::nim::{Model, Workload};

/// The failure of a workload whose `field` differs from the spec, if kubectl wrote that field.
pub fn of_workload(model: &Model, workload: &Value, field: &str) -> Option<Verdict> {
    let key = match field {
        "image" | "resources" | "env" | "nodeSelector" | "tolerations" => format!("\"f:{field}\""),
        "probes" => "Probe\"".into(),
        "port" => "\"f:ports\"".into(),
        "storage" => "\"f:volumes\"".into(),
        _ => return None,
    };
    // The mirror keeps each manager's fields as text.
    let manager = editor(workload, |entry| entry["fieldsV1"].text().contains(&key))?;
    let (kind, namespace, name) = (workload["kind"].text(), workload.namespace(), workload.name());
    let step = match model.is_held() {
        // The operator would write it with a replica.
        true => "undo that edit".into(),
        false => format!(
            "to have the operator write it again: kubectl -n {namespace} annotate {} {name} {HASH}- {PARENT_HASH}-",
            kind.to_lowercase()
        ),
    };
    Some(
        Verdict::failing(format!("differs from Git: {manager} changed the {field} of its {kind}")).next(step),
    )
}

/// The failure of a model whose Service sends requests to none of its pods.
pub fn of_service(model: &Model, workload: &Value, scene: &Scene) -> Option<Verdict> {
    let id = Kind::SERVICE.id(&model.id.namespace, &model.id.name);
    let service = scene.live.get(&id).filter(|_| model.workload() != Workload::KServe)?;
    let selector = &service["spec"]["selector"];
    let is_selected = |pod: &Value| {
        selector.entries().next().is_some()
            && selector.entries().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
    };
    // The template stands for pods that this user may not list.
    if pods(model, scene).into_iter().chain([template(model, workload)]).any(is_selected) {
        return None;
    }
    let labels: Vec<_> = selector.entries().map(|(key, value)| format!("{key}={}", value.text())).collect();
    let edit = editor(service, |_| true).map(|it| format!(", edited by {it},")).unwrap_or_default();
    let reason = format!("its Service{edit} selects none of its pods (selector `{}`)", labels.join(","));
    Some(
        Verdict::failing(reason).next("undo the edit, or delete the Service and the operator makes it again"),
    )
}

/// The last of kubectl's managers whose entry passes the test.
fn editor(object: &Value, test: impl Fn(&Value) -> bool) -> Option<String> {
    let entries = object["metadata"]["managedFields"].items().iter();
    let by_hand = entries.filter(|it| it["manager"].text().starts_with("kubectl") && test(it));
    by_hand.max_by_key(|it| it["time"].time()).map(|it| quote(&it["manager"]))
}
