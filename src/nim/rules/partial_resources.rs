use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::Json;
use crate::nim::{GPU, Model};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "partial-resources",
        summary: "`resources` would crash the operator as it adds the GPUs.",
        text: "Given a cached `profile` and no GPU count, the operator adds the count to both `limits` and \
               `requests`. If `resources` is there but lacks either, the reconcile panics, and the status \
               says nothing. State `nvidia.com/gpu` under `limits`.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let resources = &model.spec["resources"];
    let halves = [&resources["limits"], &resources["requests"]];
    let is_added = !model.spec["storage"]["nimCache"]["profile"].text().is_empty()
        && model.spec["draResources"].items().is_empty()
        && halves.iter().all(|half| half[GPU].is_null());
    let is_partial = resources.is_object() && halves.iter().any(|half| half.entries().next().is_none());
    if !(is_added && is_partial && subject.is_familiar()) {
        return Vec::new();
    }
    let message = "if the cache holds this profile, the operator crashes as it adds GPUs to these resources";
    vec![
        RULE.warning(subject.object, model.path.key("resources"), message)
            .fix("state `nvidia.com/gpu` under `limits`"),
    ]
}
