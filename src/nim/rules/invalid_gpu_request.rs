use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::{Json, Quantity};
use crate::nim::Model;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "invalid-gpu-request",
        summary: "Kubernetes will refuse this way of asking for GPUs.",
        text: "GPUs come whole and cannot be overcommitted: the count goes under `limits`, and a count \
               under `requests` must equal it. The CRD does not check this, so the resource is accepted and \
               its Deployment is then refused. To share a GPU, use MIG or time slicing.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let resources = &model.spec["resources"];
    let mut findings = Vec::new();
    for half in ["limits", "requests"] {
        for (name, count) in resources[half].entries().filter(|(name, _)| name.starts_with("nvidia.com/")) {
            let Some(count) = Quantity::of(count) else { continue };
            let (message, fix) = if Quantity::of(&count.units().into()) != Some(count) {
                (format!("`{name}` must be a whole number"), "ask for whole GPUs, or for a MIG slice")
            } else if Quantity::of(&resources["limits"][name]) != Some(count) {
                (
                    format!("the request for `{name}` has no equal limit"),
                    "state the count under `limits` alone",
                )
            } else {
                continue;
            };
            findings.push(
                RULE.error(subject.object, model.path.key("resources").key(half).key(name), message).fix(fix),
            );
        }
    }
    findings
}
