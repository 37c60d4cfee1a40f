use super::{Check, Explanation, Rule, Set};
use crate::check::{Finding, Schemas};
use crate::manifest::annotation::REPLACE;
use crate::manifest::{FieldPath, Json, Kind};
use crate::nim::spec::same_at;
use crate::nim::{BUILD, CACHE, GROUP, Operator, SERVICE};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "immutable-field",
        summary: "An edit changes a field that cannot change.",
        text: "A CRD can forbid changes to a field. Among NVIDIA's kinds these are a cache's `modelPuller`, \
               a service's `draResources` and all of a NIMBuild's spec, so a model's upgrade needs a new \
               cache.\n\n\
               Add an object under a new name, and remove the old one when the new is ready. For an object \
               that holds no data, `nimsync.dev/replace: allow` has nimsync recreate it.",
    },
    check: Check::Set(check),
};

/// What every release's CRDs forbid, for when they are not at hand.
const FROZEN: [(Kind, &str); 3] =
    [(CACHE, "spec.source.ngc.modelPuller"), (SERVICE, "spec.draResources"), (BUILD, "spec")];

fn check(set: &Set) -> Vec<Finding> {
    let schemas = set.context.schemas;
    let mut findings = Vec::new();
    for object in set.context.subjects {
        let (kind, has_crd) = (&object.id.kind, schemas.knows(&object.id.kind));
        let is_replaced = object.json.annotation(REPLACE) == Some("allow") && *kind != CACHE;
        let is_checked = !is_replaced && (has_crd || kind.group == GROUP);
        let Some(old) = is_checked.then(|| set.previous(&object.id)).flatten() else { continue };
        if has_crd {
            findings.extend(schemas.check_change(object, old));
        } else if let Some((_, field)) = FROZEN.iter().find(|(frozen, _)| frozen == kind) {
            let path = FieldPath::from(*field);
            // A cache may move to another kind of source.
            let has_both = *kind != CACHE || path.get(old).and(path.get(&object.json)).is_some();
            if has_both && !same_at(&path, old, &object.json) {
                let certain = set.context.operator.is_none_or(Operator::is_known);
                let finding = RULE.error_if(certain, object, path, format!("`{field}` cannot change"));
                findings.push(finding.fix(Schemas::IMMUTABLE_FIX));
            }
        }
    }
    findings
}
