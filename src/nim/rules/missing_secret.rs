use serde_json::Value;

use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::{Json, Kind};
use crate::nim::CACHE;
use crate::nim::needs::{Need, Usage};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "missing-secret",
        summary: "A Secret, or the key that is read from it, is not there.",
        text: "The resource is accepted, and its pods then wait in `CreateContainerConfigError` or \
               `ImagePullBackOff`. The Secret must be in the same namespace.\n\n\
               A NIMService's `authSecret` needs the key `NGC_API_KEY`, even where nothing is downloaded. \
               From 3.0.2, a Hugging Face model needs `HF_TOKEN` instead.",
    },
    check: Check::Lack(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let missing = set.needs(Kind::SECRET).filter_map(|(object, need)| {
        let Need { id, path, usage } = need;
        if set.lacks(id) {
            let fix = match usage {
                Usage::Pull => {
                    "create it with `kubectl create secret docker-registry`, or add it encrypted with SOPS"
                }
                _ => "create it with `kubectl create secret generic`, or add it encrypted with SOPS",
            };
            return Some(RULE.warning(object, path.clone(), format!("{id} does not exist")).fix(fix));
        }
        let secret = set.get(id)?;
        let keys = match usage {
            Usage::Whole => return None,
            Usage::Key(key) => vec![*key],
            Usage::Pull => vec![".dockerconfigjson", ".dockercfg"],
            Usage::Auth(spec) => auth_keys(set, &id.namespace, spec),
        };
        let has = |secret: &Value| {
            ["data", "stringData"].iter().any(|field| keys.iter().any(|key| secret[field].get(key).is_some()))
        };
        // A controller may fill in a Secret that Git only declares.
        let is_there = has(secret) || set.live(id).is_some_and(has);
        (!is_there).then(|| {
            RULE.warning(object, path.clone(), format!("{id} has no key {}", keys[0]))
                .fix("add that key to the Secret")
        })
    });
    missing.collect()
}

/// The keys of which any one will do.
fn auth_keys(set: &Set, namespace: &str, spec: &Value) -> Vec<&'static str> {
    let cache = set.get(&CACHE.id(namespace, spec["storage"]["nimCache"]["name"].text()));
    let names_hub = |variable: &Value| {
        variable["name"] == "NIM_MODEL_NAME" && variable["value"].text().starts_with("hf://")
    };
    let is_from_hub = spec["env"].items().iter().any(names_hub)
        || cache.is_some_and(|cache| {
            ["hf", "dataStore"].iter().any(|source| cache["spec"]["source"][source].is_object())
        });
    match set.context.operator {
        Some(operator) if is_from_hub && operator.reads_hugging_face_token() => vec!["HF_TOKEN"],
        Some(operator) if !operator.takes_either_token() => vec!["NGC_API_KEY"],
        _ => vec!["NGC_API_KEY", "HF_TOKEN"],
    }
}
