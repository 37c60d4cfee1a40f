use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::{FieldPath, Json};
use crate::nim::{Model, Workload};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "ignored-field",
        summary: "The operator accepts this field and does nothing with it.",
        text: "No release acts on `podAffinity`, a toleration's `tolerationSeconds` or \
               `expose.service.name`: the Service always has the model's name. Up to 3.0.1, a NIMService's \
               `command` and `args` never reach the container, and those of a multi-node or KServe model \
               reach it in no release.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let Model { spec, path, id, .. } = model;
    let mut ignored = Vec::new();
    if spec["podAffinity"].entries().next().is_some() {
        ignored.push((
            path.key("podAffinity"),
            "use `affinity.podAffinity`, which works from operator 3.0.2".to_owned(),
        ));
    }
    if !["", &id.name].contains(&spec["expose"]["service"]["name"].text()) {
        ignored.push((
            path.join("expose.service.name"),
            format!("remove it; clients reach the Service as {}", id.name),
        ));
    }
    for (index, toleration) in spec["tolerations"].items().iter().enumerate() {
        if !toleration["tolerationSeconds"].is_null() {
            let path = path.key("tolerations").index(index).key("tolerationSeconds");
            ignored.push((path, "remove it; the pods tolerate the taint for good".to_owned()));
        }
    }
    if model.has_command_ignored(subject.operator) {
        let fix = match model.workload() {
            Workload::Deployment => "upgrade the operator to 3.0.2, or use `env`",
            Workload::MultiNode | Workload::KServe => "use `env`",
        };
        let set = ["command", "args"].into_iter().filter(|field| !spec[field].items().is_empty());
        ignored.extend(set.map(|field| (path.key(field), fix.to_owned())));
    }
    let warn = |(path, fix): (FieldPath, String)| {
        RULE.warning(subject.object, path.clone(), format!("the operator ignores `{path}`")).fix(fix)
    };
    ignored.into_iter().filter(|_| subject.is_familiar()).map(warn).collect()
}
