use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::Json;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "dra-unsupported",
        summary: "The cluster is too old for `draResources`.",
        text: "The operator fails a model with `draResources` below Kubernetes 1.33, and from 3.1.0 below \
               1.34. Ask for GPUs with `resources.limits` instead, or upgrade the cluster.",
    },
    check: Check::Set(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let Some((operator, cluster)) = set.context.operator.zip(set.context.kubernetes) else {
        return Vec::new();
    };
    let (major, minor) = operator.kubernetes_for_dra();
    set.models()
        .filter(|(_, model)| cluster < (major, minor) && !model.spec["draResources"].items().is_empty())
        .map(|(object, model)| {
            let message = format!(
                "`draResources` needs Kubernetes {major}.{minor}, and the cluster runs {}.{}",
                cluster.0, cluster.1
            );
            RULE.error_if(operator.is_known(), object, model.path.key("draResources"), message)
                .fix("ask for `nvidia.com/gpu` under `resources.limits`")
        })
        .collect()
}
