use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::{Json, Quantity, did_you_mean};
use crate::nim::needs::claims;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "incomplete-volume",
        summary: "A volume to be created has no size or access mode.",
        text: "With `pvc.create: true` the operator needs `size` and `volumeAccessMode`, and has a default \
               for neither. Most CRDs do not check this, so the resource is accepted and its volume is \
               never made. A claim that exists already is used as it is.",
    },
    check: Check::Set(check),
};

const MODES: [&str; 4] = ["ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany", "ReadWriteOncePod"];

fn check(set: &Set) -> Vec<Finding> {
    let mut findings = Vec::new();
    for subject in &set.subjects {
        let object = subject.object;
        for claim in claims(&object.json)
            .into_iter()
            .filter(|claim| claim.is_created() && set.get(&claim.id).is_none())
        {
            let mode = claim.block["volumeAccessMode"].text();
            let faults = [
                Quantity::of(&claim.block["size"])
                    .is_none()
                    .then(|| ("size", "give a quantity, such as `size: 50Gi`".to_owned())),
                (!MODES.contains(&mode)).then(|| {
                    let fix =
                        "set `volumeAccessMode: ReadWriteOnce`, or `ReadWriteMany` for pods on several nodes";
                    ("volumeAccessMode", did_you_mean(mode, MODES, fix))
                }),
            ];
            for (field, fix) in faults.into_iter().flatten() {
                // An object that is there already may have its claim.
                let certain =
                    subject.is_familiar() && (set.lacks(&claim.id) || set.previous(&object.id).is_none());
                let message =
                    format!("the operator cannot create volume {} without a valid `{field}`", claim.id.name);
                findings.push(RULE.error_if(certain, object, claim.path.key(field), message).fix(fix));
            }
        }
    }
    findings
}
