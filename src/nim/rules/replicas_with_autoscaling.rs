use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::nim::{Model, Operator};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "replicas-with-autoscaling",
        summary: "`replicas` is set on an autoscaled model.",
        text: "From 3.0.2 the CRDs refuse `replicas` together with `scale.enabled: true`. Earlier releases \
               ignore `replicas`, so a manifest that worked can fail after an upgrade.\n\n\
               Remove `replicas` and set `scale.hpa.minReplicas`. `replicas: 0` is the exception: nimsync \
               takes it as the order to stop the model.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    match subject.operator_that(Operator::refuses_replicas_with_autoscaling) {
        Some(operator) if model.is_autoscaled() && !model.spec["replicas"].is_null() => {
            let message =
                format!("operator {} refuses `replicas` while `scale.enabled` is true", operator.crds);
            let fix = "remove `replicas`; `scale.hpa.minReplicas` sets the fewest";
            vec![RULE.error(subject.object, model.path.key("replicas"), message).fix(fix)]
        }
        _ => Vec::new(),
    }
}
