use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::FieldPath;
use crate::nim::{Model, SERVICE, Workload};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "invalid-model-name",
        summary: "A model's name cannot name its Service or container.",
        text: "A name such as `llama-3.1-8b` is valid for the resource, but the operator also gives it to a \
               Service and, with `-ctr` added, to a container. Those take no dots and at most 63 \
               characters, so the resource is accepted and then fails. Most clusters also refuse a Service \
               whose name starts with a digit.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let name = &model.id.name;
    let longest = if model.workload() == Workload::Deployment && model.id.kind == SERVICE {
        63 - "-ctr".len()
    } else {
        63
    };
    // Other faults of an object's own name are refused outright, and reported as that.
    let is_odd = |c: char| c == '.' || model.is_member() && !matches!(c, 'a'..='z' | '0'..='9' | '-');
    let (certain, message, fix) = if name.contains(is_odd) {
        (
            true,
            format!("{name:?} cannot name a Service"),
            format!("name it {}", name.to_lowercase().replace(is_odd, "-")),
        )
    } else if name.len() > longest {
        (
            true,
            format!("{name:?} is too long for what the operator names after it"),
            format!("use at most {longest} characters"),
        )
    } else if name.starts_with(|c: char| c.is_ascii_digit()) {
        (
            false,
            format!("most clusters refuse a Service named {name:?}"),
            "start the name with a letter".to_owned(),
        )
    } else {
        return Vec::new();
    };
    let finding = RULE.error_if(certain && subject.is_familiar(), subject.object, name_field(model), message);
    vec![finding.fix(fix)]
}

pub fn name_field(model: &Model) -> FieldPath {
    model.entry().unwrap_or_else(|| "metadata".into()).key("name")
}
