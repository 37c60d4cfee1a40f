use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::nim::{Operator, Version};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "operator-version",
        summary: "The operator's release is unknown, or its halves disagree.",
        text: "Many faults belong to particular releases. nimsync reads the release from the CRDs and the \
               operator's image. Without either it skips those rules and adapts nothing; pass `--operator \
               VERSION`, `--crds DIR` or `--cluster`. Of a release newer than it knows, it assumes no \
               fault.\n\n\
               The CRDs and the image can be of different releases, since Helm does not always upgrade \
               CRDs. The CRDs then decide what is accepted, and the image what happens.",
    },
    check: Check::Set(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let note = |message: String, fix: &str| vec![Finding::note(RULE.about.name, message).fix(fix)];
    match set.context.operator {
        _ if !set.context.objects.iter().any(|object| object.id.kind.group == crate::nim::GROUP) => {
            Vec::new()
        }
        None => note(
            "the operator's version is unknown, so the faults of particular releases were not looked for"
                .into(),
            "pass --operator VERSION, or keep the cluster's CRDs in .nimsync/crds",
        ),
        Some(operator) if !operator.is_known() => note(
            format!(
                "operator {} is newer than {}, the last that nimsync knows, so no fault of it is assumed",
                operator.image,
                Version::NEWEST
            ),
            "upgrade nimsync",
        ),
        Some(Operator { crds, image }) if crds != image => note(
            format!("the operator's image is {image}, but its CRDs are those of {crds}"),
            "install the CRDs and the image of one release",
        ),
        Some(_) => Vec::new(),
    }
}
