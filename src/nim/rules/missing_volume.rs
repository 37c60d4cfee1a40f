use std::collections::HashSet;

use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::Kind;
use crate::nim::needs::{Claim, claims};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "missing-volume",
        summary: "A PersistentVolumeClaim that is named is not there.",
        text: "Without `create: true`, `storage.pvc.name` must name a claim that exists in the same \
               namespace. Until it does, the pods stay pending.",
    },
    check: Check::Lack(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let missing: Vec<_> = set.needs(Kind::PVC).filter(|(_, need)| set.lacks(&need.id)).collect();
    if missing.is_empty() {
        return Vec::new();
    }
    let all = set.context.objects.iter().flat_map(|object| claims(&object.json));
    let created: HashSet<_> = all.filter(Claim::is_created).map(|claim| claim.id).collect();
    missing
        .into_iter()
        .filter(|(_, need)| !created.contains(&need.id))
        .map(|(object, need)| {
            let fix = "add the claim, or set `create: true` with `size` and `volumeAccessMode`";
            RULE.warning(object, need.path.clone(), format!("{} does not exist", need.id)).fix(fix)
        })
        .collect()
}
