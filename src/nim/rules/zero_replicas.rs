use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::nim::{Model, is_nemo};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "zero-replicas",
        summary: "The operator cannot take `replicas: 0`, and adapting is off.",
        text: "Up to 3.0.2 the CRDs refuse `replicas: 0`, and those of the NeMo kinds always do. With newer \
               CRDs and an image up to 3.0.1, the value is accepted and one pod runs all the same.\n\n\
               nimsync normally holds such a model at zero itself. Remove `nimsync.dev/adapt: never` to let \
               it, or upgrade the operator to 3.1.0.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let Some(operator) = subject.operator.filter(|_| model.spec["replicas"] == 0) else { return Vec::new() };
    let message = if is_nemo(&model.id.kind) && operator.is_known() {
        format!("a {} refuses `replicas: 0`", model.id.kind.name)
    } else if operator.refuses_zero_replicas() {
        format!("the CRDs of operator {} refuse `replicas: 0`", operator.crds)
    } else if operator.ignores_zero_replicas() {
        format!("operator {} runs one pod for `replicas: 0`, though its newer CRDs accept it", operator.image)
    } else {
        return Vec::new();
    };
    let fix = "remove `nimsync.dev/adapt: never`, and nimsync holds the model at zero itself";
    vec![RULE.error(subject.object, model.path.key("replicas"), message).fix(fix)]
}
