use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::nim::adapt;
use crate::nim::spec::same;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "member-edit-lost",
        summary: "The operator would lose an edit to a pipeline member, and adapting is off.",
        text: "From 3.1.0 to 3.1.2 the operator never updates a member's NIMService once it exists, and \
               reports the pipeline ready all the same.\n\n\
               nimsync normally makes the edit to the NIMService too. Remove `nimsync.dev/adapt: never` to \
               let it.",
    },
    check: Check::Set(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let Some(operator) = set.context.operator.filter(|operator| operator.loses_member_edits()) else {
        return Vec::new();
    };
    set.models()
        .filter(|(object, model)| model.is_member() && !adapt::is_allowed(&object.json))
        .filter(|(object, model)| {
            set.earlier(object, model).is_some_and(|earlier| !same(earlier.spec, model.spec))
        })
        .map(|(object, model)| {
            let message = format!("operator {} will not pass this edit on to {}", operator.image, model.id);
            let fix = "remove `nimsync.dev/adapt: never`, and nimsync edits the NIMService too";
            RULE.error(object, model.path.clone(), message).fix(fix)
        })
        .collect()
}
