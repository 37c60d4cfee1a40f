use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::{Id, Json, Object, PART_OF, did_you_mean};
use crate::nim::CACHE;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "missing-cache",
        summary: "A model names a NIMCache that is not there.",
        text: "Until the cache exists the operator does nothing for the model: it starts no pod, applies no \
               edit, and leaves old pods running. The cache must be in the model's namespace. Without a \
               cluster, nimsync can tell only that the repository does not have it.",
    },
    check: Check::Lack(check),
};

/// Suggestions cost a look at every cache, and the first few say enough.
const MOST_SUGGESTIONS: usize = 50;

fn check(set: &Set) -> Vec<Finding> {
    let set_of = |id: &Id| set.live(id).and_then(|live| live.label(PART_OF));
    let mut findings = Vec::new();
    for (object, need) in set.needs(CACHE).filter(|(_, need)| set.declared(&need.id).is_none()) {
        let id = &need.id;
        let is_leaving = match set.context.live {
            Some(_) => set_of(id).is_some() && set_of(id) == set_of(&object.id),
            None => set.previous(id).is_some(),
        };
        let message = match set.context.live {
            _ if is_leaving => format!("{id} leaves the repository, but is still needed here"),
            Some(live) if live.lacks(id) => format!("{id} is in neither the repository nor the cluster"),
            Some(_) => continue,
            None => format!("{id} is not in the repository"),
        };
        let caches =
            Object::of_kind(set.context.objects, CACHE).take_while(|_| findings.len() < MOST_SUGGESTIONS);
        let near = caches.filter(|it| it.id.namespace == id.namespace).map(|it| it.id.name.as_str());
        let fix = did_you_mean(&id.name, near, "add the cache, in the same namespace");
        findings.push(RULE.warning(object, need.path.clone(), message).fix(fix));
    }
    findings
}
