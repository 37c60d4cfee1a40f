use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::{FieldPath, Json};
use crate::nim::PIPELINE;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "member-not-enabled",
        summary: "A pipeline member does not say whether it is enabled.",
        text: "A NIMPipeline creates only the members that have `enabled: true`, and reports itself ready \
               without the others. Write `enabled: true`, or `enabled: false` to show that it is meant.",
    },
    check: Check::Object(check),
};

fn check(subject: &Subject) -> Vec<Finding> {
    let members = subject.object.json["spec"]["services"].items().iter().enumerate();
    members
        .filter(|(_, member)| subject.object.id.kind == PIPELINE && member["enabled"].is_null())
        .map(|(index, member)| {
            let message = format!("member {} will not be created", member["name"].text());
            RULE.warning(subject.object, FieldPath::from("spec.services").index(index).key("name"), message)
                .fix("add `enabled: true`")
        })
        .collect()
}
