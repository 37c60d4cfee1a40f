use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::{closest, did_you_mean};
use crate::nim::Version;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "unknown-nim-kind",
        summary: "The operator has no such kind.",
        text: "The kind is misspelt, or newer than the operator: the NeMo kinds came in 2.0.0, and NIMBuild \
               in 3.0.0. Case matters.",
    },
    check: Check::Object(check),
};

const KINDS: [(&str, Version); 9] = [
    ("NIMService", Version(1, 0, 0)),
    ("NIMCache", Version(1, 0, 0)),
    ("NIMPipeline", Version(1, 0, 0)),
    ("NemoCustomizer", Version(2, 0, 0)),
    ("NemoDatastore", Version(2, 0, 0)),
    ("NemoEntitystore", Version(2, 0, 0)),
    ("NemoEvaluator", Version(2, 0, 0)),
    ("NemoGuardrail", Version(2, 0, 0)),
    ("NIMBuild", Version(3, 0, 0)),
];

fn check(subject: &Subject) -> Vec<Finding> {
    let kind = &*subject.object.id.kind.name;
    let names = KINDS.map(|(name, _)| name);
    let finding = match (KINDS.iter().find(|(name, _)| *name == kind), subject.operator) {
        (Some((_, since)), Some(operator)) if operator.crds < *since => {
            let message = format!("operator {} has no {kind}", operator.crds);
            RULE.error(subject.object, "kind", message).fix(format!("upgrade the operator to {since}"))
        }
        (None, _) if subject.is_familiar() => {
            let is_slip = closest(kind, names).is_some();
            let finding = RULE.error_if(
                is_slip,
                subject.object,
                "kind".into(),
                format!("no known operator has a {kind}"),
            );
            finding.fix(did_you_mean(kind, names, "check the kind's spelling"))
        }
        _ => return Vec::new(),
    };
    vec![finding]
}
