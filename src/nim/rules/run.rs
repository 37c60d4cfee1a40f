//! Runs the checks: those of each object alone, then those of the set.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Check, RULES, Set, Subject, explanations};
use crate::check::{Finding, Schemas, annotations, metadata, token};
use crate::manifest::annotation::{ALLOW, listed};
use crate::manifest::{Id, Live, Object, redact};
use crate::nim::{GROUP, Operator};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Adapted, with their namespaces filled in, and sorted by id.
    pub objects: &'a [Arc<Object>],
    /// Those of them to check. The others are only looked up.
    pub subjects: &'a [Arc<Object>],
    /// The object as it is live, or in the base commit.
    pub previous: &'a dyn Fn(&Id) -> Option<&'a Value>,
    pub live: Option<&'a Live>,
    pub operator: Option<Operator>,
    pub schemas: &'a Schemas,
    /// The server's major and minor version.
    pub kubernetes: Option<(u32, u32)>,
}

/// Rules that explain one of the CRD's own refusals, each with words from the refusal that it replaces.
const RESTATED: [(&str, &str); 3] = [
    ("zero-replicas", "replicas` must be at least 1"),
    ("replicas-with-autoscaling", "cannot be set when spec.scale.enabled"),
    ("multi-node-autoscaling", "when multiNode is set"),
];

/// The findings that depend on these arguments alone, and so can be kept while they stay the same.
pub fn check_object(object: &Object, operator: Option<Operator>, schemas: &Schemas) -> Vec<Finding> {
    let mut findings = metadata::check(object);
    findings.extend(token::check(object));
    findings.extend(annotations::check(object, explanations().map(|rule| rule.name)));
    if object.id.kind.group == GROUP && !object.is_encrypted() {
        let subject = Subject::new(object, operator);
        for rule in RULES {
            match rule.check {
                Check::Object(check) => findings.extend(check(&subject)),
                Check::Model(check) => {
                    findings.extend(subject.models.iter().flat_map(|model| check(&subject, model)))
                }
                Check::Set(_) | Check::Lack(_) => {}
            }
        }
    }
    let mut findings: Vec<_> = findings.into_iter().filter_map(|finding| finish(object, finding)).collect();
    let mut refusals = schemas.check(object);
    for (_, words) in RESTATED.iter().filter(|(rule, _)| findings.iter().any(|finding| finding.rule == *rule))
    {
        refusals.retain(|refusal| !refusal.message.contains(words));
    }
    findings.extend(refusals.into_iter().filter_map(|finding| finish(object, finding)));
    findings.sort_by_key(|finding| finding.line);
    findings
}

/// The findings that depend on other objects, on earlier ones, or on the cluster.
pub fn check_set(context: &Context) -> Vec<Finding> {
    let set = Set::new(context);
    let mut findings = Vec::new();
    for rule in RULES {
        if let Check::Set(check) | Check::Lack(check) = rule.check {
            findings.extend(check(&set));
        }
    }
    findings.extend(unchecked_kinds(context));
    attach(context.objects, findings)
}

/// Finishes findings that only name their object, such as the GPU ledger's: gives each the object's
/// file and line, and drops those that the object silences. `objects` is sorted by id.
pub fn attach(objects: &[Arc<Object>], findings: Vec<Finding>) -> Vec<Finding> {
    let attach = |finding: Finding| match finding.object.as_ref().and_then(|id| Object::find(objects, id)) {
        Some(object) if finding.file.is_none() => finish(object, finding.on(object, "metadata.name")),
        Some(object) => finish(object, finding),
        None => Some(finding),
    };
    findings.into_iter().filter_map(attach).collect()
}

fn finish(object: &Object, finding: Finding) -> Option<Finding> {
    if listed(&object.json, ALLOW).any(|rule| rule == finding.rule) {
        return None;
    }
    let hide = |text: &str| redact::values(text, &object.decrypted);
    let place = finding.place.filter(|_| object.decrypted.is_empty());
    Some(Finding { message: hide(&finding.message), fix: finding.fix.as_deref().map(hide), place, ..finding })
}

fn unchecked_kinds(context: &Context) -> Option<Finding> {
    let kinds = BTreeSet::from_iter(Object::runs(context.objects).map(|run| &run[0].id.kind)).into_iter();
    let names: Vec<_> =
        kinds.filter(|kind| context.schemas.scope(kind).is_none()).map(|kind| &*kind.name).collect();
    (!names.is_empty()).then(|| {
        Finding::note(
            "schemas-not-checked",
            format!("schemas were not checked: no CRD at hand for {}", names.join(", ")),
        )
        .fix("keep the CRDs in .nimsync/crds (`nimsync import` writes them), or pass --crds DIR or --cluster")
    })
}
