use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::Id;
use crate::nim::{SERVICE, Workload, adapt};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "stuck-at-zero",
        summary: "A model's Deployment is at zero, and the operator will leave it there.",
        text: "Up to 3.1.1 the operator never undoes `kubectl scale`, and up to 3.0.1 it even reports the \
               model ready. From 3.0.2, an autoscaled model whose Deployment is at zero stays there too, \
               since an autoscaler does not act at zero.\n\n\
               A sync wakes it, unless it is marked `nimsync.dev/adapt: never`. To keep it stopped, commit \
               `replicas: 0`, which is what `import` writes for it.",
    },
    check: Check::Set(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let stuck = set.models().filter_map(|(object, model)| {
        let workload = model.workload_id();
        if model.is_stopped() || set.context.live?.get(&workload)?["spec"]["replicas"] != 0 {
            return None;
        }
        let is_reverted = set.context.operator?.reverts_hand_scaling()
            && model.id.kind == SERVICE
            && model.workload() == Workload::Deployment
            && !model.is_autoscaled()
            && !model.spec["replicas"].is_null();
        if is_reverted || set.earlier(object, model).is_none_or(|earlier| earlier.is_stopped()) {
            return None;
        }
        if adapt::is_allowed(&object.json) {
            let message = format!("{workload} was scaled to zero outside Git, and a sync wakes it");
            let fix = "commit `replicas: 0` if it is meant to stay stopped";
            return Some(RULE.warning(object, model.path.key("replicas"), message).fix(fix));
        }
        let message = format!("{workload} is at zero replicas, and the operator will not scale it up");
        let Id { kind, namespace, name } = &workload;
        let command = format!(
            "kubectl scale -n {namespace} {}/{name} --replicas={}",
            kind.name.to_lowercase(),
            model.replicas()
        );
        Some(
            RULE.warning(object, model.path.key("replicas"), message)
                .fix(format!("commit `replicas: 0` if that is meant, or run `{command}`")),
        )
    });
    stuck.collect()
}
