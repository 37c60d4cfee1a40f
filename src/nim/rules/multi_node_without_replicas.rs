use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::nim::{Model, Operator, Workload};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "multi-node-without-replicas",
        summary: "A multi-node model has no `replicas`.",
        text: "From 3.0.2 `replicas` has no default, and the operator writes the missing count into the \
               LeaderWorkerSet as `<nil>`. The NIMService is accepted and then fails. Set `replicas: 1`.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let has_no_count = model.spec["replicas"].is_null() && !model.is_autoscaled();
    match subject.operator_that(Operator::needs_multi_node_replicas) {
        Some(operator) if model.workload() == Workload::MultiNode && has_no_count => {
            let message = format!("operator {} fails on `multiNode` without `replicas`", operator.image);
            vec![RULE.error(subject.object, model.path.key("multiNode"), message).fix("add `replicas: 1`")]
        }
        _ => Vec::new(),
    }
}
