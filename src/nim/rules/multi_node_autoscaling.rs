use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::nim::Model;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "multi-node-autoscaling",
        summary: "A multi-node model is autoscaled.",
        text: "The CRDs refuse `multiNode` together with `scale.enabled: true`. Remove `scale` and set \
               `replicas`.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    if !(model.spec["multiNode"].is_object() && model.is_autoscaled() && subject.is_familiar()) {
        return Vec::new();
    }
    let finding = RULE.error(
        subject.object,
        model.path.join("scale.enabled"),
        "a multi-node model cannot be autoscaled",
    );
    vec![finding.fix("remove `scale`, and set `replicas`")]
}
