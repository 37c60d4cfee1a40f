//! Kinds with no rule of their own, by the conventions that most controllers follow.

use serde_json::Value;

use super::{Scene, Verdict, quote};
use crate::manifest::{Json, Kind, Live};

/// Parts of a condition's reason that mean a fault and not a wait.
const FAULTS: [&str; 5] = ["Fail", "Error", "Invalid", "Denied", "Forbidden"];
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
    } else if status.entries().next().is_none() && promises_status(kind, scene.live) {
        scene.awaiting("its controller to report on it", CHECK_CONTROLLER)
    } else {
        Verdict::ready("")
    }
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

/// Many kinds never get a status. One whose definition declares conditions will.
fn promises_status(kind: &Kind, live: &Live) -> bool {
    // A definition is named after the plural, which may change the last letter.
    let mut stem = kind.name.to_lowercase();
    stem.pop();
    let definition = live.named(&Kind::CRD, "", &stem).find(|crd| Kind::defined_by(crd) == *kind);
    definition.into_iter().flat_map(|crd| crd["spec"]["versions"].items()).any(|version| {
        let fields = &version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
        fields["conditions"].is_object() || fields["observedGeneration"].is_object()
    })
}

fn describe(condition: &Value) -> String {
    let head = format!("{} is {}", quote(&condition["type"]), quote(&condition["status"]));
    let parts = [head, quote(&condition["reason"]), quote(&condition["message"])];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}
