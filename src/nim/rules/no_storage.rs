use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::Json;
use crate::nim::{Model, SERVICE};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "no-storage",
        summary: "A NIMService has nowhere to keep its weights.",
        text: "`storage` needs one of `nimCache.name`, `pvc.name` or `pvc.create: true`; from 3.0.2, \
               `emptyDir` or `hostPath` will also do. Without one the NIMService is accepted and then \
               fails.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let storage = &model.spec["storage"];
    let has_volume = model.cache().is_some()
        || storage["pvc"]["create"] == true
        || !storage["pvc"]["name"].text().is_empty();
    let is_on_node = storage["emptyDir"].is_object() || !storage["hostPath"].text().is_empty();
    if model.id.kind != SERVICE || has_volume {
        return Vec::new();
    }
    let message = match subject.operator_that(|operator| !operator.has_node_storage()) {
        Some(operator) if is_on_node => {
            format!("operator {} cannot keep weights on the node", operator.image)
        }
        _ if is_on_node => return Vec::new(),
        _ => format!("{} has no storage for its weights", model.id.name),
    };
    let finding = RULE.error_if(subject.is_familiar(), subject.object, model.path.key("storage"), message);
    vec![finding.fix("set `storage.nimCache.name`, or `storage.pvc` with a `name` or `create: true`")]
}
