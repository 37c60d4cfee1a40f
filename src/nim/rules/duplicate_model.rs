use std::collections::HashMap;

use serde_json::Value;

use super::invalid_model_name::name_field;
use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::{Json, Object};
use crate::nim::{Operator, PIPELINE, models};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "duplicate-model",
        summary: "A pipeline member has another NIMService's name.",
        text: "A member becomes a NIMService of the member's name, in the pipeline's namespace. If that \
               name is taken, the operator overwrites the other NIMService (up to 2.0.2) or leaves the \
               member out (from 3.0.0). Rename one of them.",
    },
    check: Check::Set(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let mut members = HashMap::new();
    let mut findings = Vec::new();
    // All pipelines, since a member can clash with any other model.
    let pipelines = Object::of_kind(set.context.objects, PIPELINE).filter(|it| !it.is_encrypted());
    let all = pipelines.flat_map(|it| models(&it.json).into_iter().map(move |member| (&**it, member)));
    for (object, model) in all.filter(|(_, member)| member.enabled) {
        let is_foreign = |live: &&Value| {
            !live
                .owners()
                .iter()
                .any(|owner| owner["kind"] == *PIPELINE.name && owner["name"] == *object.id.name)
        };
        let finding = if let Some(other) =
            members.insert(model.id.clone(), object).or_else(|| set.declared(&model.id))
        {
            let message =
                format!("member {} has the name of a model that {} declares", model.id.name, other.id);
            RULE.error(object, name_field(&model), message)
        } else if set.live(&model.id).filter(is_foreign).is_some() {
            let outcome = match set.context.operator.is_some_and(Operator::overwrites_namesakes) {
                true => "the operator will overwrite it",
                false => "the member is left out until it is gone",
            };
            RULE.warning(
                object,
                name_field(&model),
                format!("{} exists outside this pipeline: {outcome}", model.id),
            )
        } else {
            continue;
        };
        findings.push(finding.fix("rename one of them"));
    }
    findings
}
