//! Kinds with no rule of their own, by the conventions that most controllers follow.

use serde_json::Value;

use super::{Scene, Verdict, quote};
use crate::manifest::{Json, Kind, Live};

/// Parts of a condition's reason that mean a fault and not a wait.
const FAULTS: [&str; 5] = ["Fail", "Error", "Invalid", "Denied", "Forbidden"];
/// A status that declares none of these is often left empty.
const PROGRESS: [&str; 4] = ["conditions", "observedGeneration", "phase", "state"];
const CHECK_CONTROLLER: &str = "check that its controller is running";

pub fn verdict(object: &Value, kind: &Kind, scene: &Scene) -> Verdict {
    let status = &object["status"];
    let is_stale = |holder: &Value| {
        let observed = holder["observedGeneration"].as_i64();
        observed.is_some_and(|observed| observed < object["metadata"]["generation"].count())
    };
    let [stalled, reconciling, ready, available] =
        ["Stalled", "Reconciling", "Ready", "Available"].map(|name| object.condition(name));
    let ready = if ready.is_null() { available } else { ready };

    if [status, stalled, ready].into_iter().any(is_stale) {
        scene.awaiting("its controller to see this change", CHECK_CONTROLLER)
    } else if reconciling["status"] == "True" {
        Verdict::progressing(describe(reconciling))
    } else if stalled["status"] == "True" {
        Verdict::failing(describe(stalled))
    } else if ready["status"] == "False" && FAULTS.iter().any(|part| ready["reason"].text().contains(part)) {
        Verdict::failing(describe(ready))
    } else if !ready.is_null() && ready["status"] != "True" {
        Verdict::progressing(describe(ready))
    } else {
        let definition = status.entries().next().is_none().then(|| definition_of(kind, scene.live)).flatten();
        definition.and_then(|crd| unreported(object, crd, scene)).unwrap_or_else(|| Verdict::ready(""))
    }
}

/// The wait for a first status, if the object has none and its definition says that it will get one.
pub fn unreported(object: &Value, crd: &Value, scene: &Scene) -> Option<Verdict> {
    let promises_status = |version: &Value| {
        let fields = &version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
        let tells_progress = fields.is_null() || PROGRESS.iter().any(|field| fields[field].is_object());
        version["subresources"]["status"].is_object() && tells_progress
    };
    // Istio declares a status that it writes only when asked to.
    let is_due = object["status"].entries().next().is_none()
        && !crd["spec"]["group"].text().ends_with(".istio.io")
        && crd["spec"]["versions"].items().iter().any(promises_status);
    is_due.then(|| scene.awaiting("its controller to report on it", CHECK_CONTROLLER))
}

pub fn definition(crd: &Value) -> Verdict {
    let names = crd.condition("NamesAccepted");
    if names["status"] == "False" {
        Verdict::failed(describe(names)).next("choose names that no other definition has")
    } else if crd.condition("Established")["status"] == "True" {
        Verdict::ready("established")
    } else {
        Verdict::progressing("is not established yet")
    }
}

fn definition_of<'a>(kind: &Kind, live: &'a Live) -> Option<&'a Value> {
    // A definition is named after the plural, which may change the last letter.
    let mut stem = kind.name.to_lowercase();
    stem.pop();
    live.named(&Kind::CRD, "", &stem).find(|crd| Kind::defined_by(crd) == *kind)
}

fn describe(condition: &Value) -> String {
    let head = format!("{} is {}", quote(&condition["type"]), quote(&condition["status"]));
    let parts = [head, quote(&condition["reason"]), quote(&condition["message"])];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}
