use serde_json::Value;

use super::{Scene, Verdict, event, quote};
use crate::manifest::{Json, Kind};

const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

pub fn verdict(claim: &Value, scene: &Scene) -> Verdict {
    match claim["status"]["phase"].text() {
        "Bound" => Verdict::ready("bound"),
        "Lost" => Verdict::failed("has lost its volume").next("restore the volume, or replace the claim"),
        _ => unbound(claim, scene),
    }
}

fn unbound(claim: &Value, scene: &Scene) -> Verdict {
    // Kubernetes repeats this one for as long as it waits, which would bury the provisioner's answer.
    let event = event::latest(claim, scene.live, |event| event["reason"] != "ExternalProvisioning");
    let event = event.unwrap_or(&Value::Null);
    if event["type"] == "Warning" || event["reason"] == "FailedBinding" {
        return Verdict::failing(format!("gets no volume: {}", quote(&event["message"])))
            .next("check its storage class and access mode");
    }
    if is_being_provisioned(claim) {
        return Verdict::progressing("its volume is being provisioned");
    }
    let class = scene.live.get(&Kind::STORAGE_CLASS.id("", claim["spec"]["storageClassName"].text()));
    let binds_late = class.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer");
    if binds_late || ["WaitForFirstConsumer", "WaitForPodScheduled"].contains(&event["reason"].text()) {
        return Verdict::ready("binds when a pod first uses it");
    }
    scene.awaiting("a volume", "check its storage class and access mode")
}

pub fn is_being_provisioned(claim: &Value) -> bool {
    claim.annotation(PROVISIONER).is_some()
}
