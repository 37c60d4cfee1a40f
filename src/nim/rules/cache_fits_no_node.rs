use std::cell::LazyCell;
use std::collections::HashSet;

use serde_json::Value;

use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::{Json, Kind};
use crate::nim::gpus::tolerates;
use crate::nim::models;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "cache-fits-no-node",
        summary: "A cache's download pod may find no node.",
        text: "A cache downloads in a pod of its own. Unless `nodeSelector` says otherwise that pod goes to \
               a GPU node, and it does not inherit the tolerations of the models that use the cache. On \
               tainted GPU nodes it stays pending, and the models wait for it. Copy their `tolerations` to \
               the cache.",
    },
    check: Check::Set(check),
};

/// The operator's selector for a cache that has none.
const GPU_NODE: &str = "feature.node.kubernetes.io/pci-10de.present";

fn check(set: &Set) -> Vec<Finding> {
    let of_tolerant = LazyCell::new(|| {
        let all = set.context.objects.iter().flat_map(|object| models(&object.json));
        let tolerant = all.filter(|model| model.enabled && !model.spec["tolerations"].items().is_empty());
        HashSet::<_>::from_iter(tolerant.filter_map(|model| model.cache()))
    });
    let cluster = set.context.live.filter(|live| live.sees(&Kind::NODE, ""));
    let stranded = set.caches().filter_map(|cache| {
        let spec = &cache.json["spec"];
        let earlier = set.previous(&cache.id);
        let message = match cluster {
            Some(_) if earlier.is_some_and(|earlier| earlier["status"]["state"] == "Ready") => return None,
            Some(live) => {
                let mut nodes = live.of_kind(&Kind::NODE).filter(|node| selects(spec, node)).peekable();
                let is_stranded = nodes.peek().is_some() && !nodes.any(|node| tolerates(spec, node));
                is_stranded.then_some("this cache's pod tolerates the taints of none of its nodes")
            }
            None => {
                let is_bare = spec["tolerations"].items().is_empty() && spec["nodeSelector"].is_null();
                (is_bare && earlier.is_none() && of_tolerant.contains(&cache.id)).then_some(
                    "this cache lacks the tolerations of the model that uses it, so its pod may find no node",
                )
            }
        }?;
        Some(
            RULE.warning(cache, "spec.tolerations", message)
                .fix("give the cache the `tolerations` that GPU nodes need"),
        )
    });
    stranded.collect()
}

fn selects(spec: &Value, node: &Value) -> bool {
    match spec.get("nodeSelector").or(spec.get("gpuSelectors")) {
        Some(selector) => selector.entries().all(|(key, value)| node.label(key) == value.as_str()),
        None => node.label(GPU_NODE) == Some("true"),
    }
}
