use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::Kind;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "missing-config-map",
        summary: "A ConfigMap that the pods read is not there.",
        text: "The resource is accepted, and its pods then cannot start. The ConfigMap must be in the same \
               namespace.",
    },
    check: Check::Lack(check),
};

fn check(set: &Set) -> Vec<Finding> {
    set.needs(Kind::CONFIG_MAP)
        .filter(|(_, need)| set.lacks(&need.id))
        .map(|(object, need)| {
            RULE.warning(object, need.path.clone(), format!("{} does not exist", need.id))
                .fix("add it to the repository")
        })
        .collect()
}
