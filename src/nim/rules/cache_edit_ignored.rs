use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::manifest::FieldPath;
use crate::nim::spec::same_at;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "cache-edit-ignored",
        summary: "An edit to a finished cache downloads and resizes nothing.",
        text: "Once a NIMCache is ready, the operator looks at neither its source nor its volume again, and \
               it stays ready with the old contents. Where the operator's webhook is on, the edit is \
               refused instead.\n\n\
               Add a cache under a new name, point the model at it, and remove the old one when the model \
               is ready.",
    },
    check: Check::Set(check),
};

/// The fields that say what is downloaded, and to where.
const CONTENTS: [&str; 11] = [
    "source.ngc.model",
    "source.ngc.modelEndpoint",
    "source.hf.modelName",
    "source.hf.datasetName",
    "source.hf.revision",
    "source.dataStore.modelName",
    "source.dataStore.datasetName",
    "source.dataStore.revision",
    "storage.pvc.size",
    "storage.pvc.storageClass",
    "storage.pvc.volumeAccessMode",
];

fn check(set: &Set) -> Vec<Finding> {
    let paths = CONTENTS.map(|field| FieldPath::from("spec").join(field));
    let edited = set.caches().filter_map(|cache| {
        let earlier = set
            .previous(&cache.id)
            .filter(|earlier| set.context.live.is_none() || earlier["status"]["state"] == "Ready")?;
        let path = paths.iter().find(|path| !same_at(path, earlier, &cache.json))?;
        let finding = RULE.warning(
            cache,
            path.clone(),
            format!("a cache that is ready does not act on a change to `{path}`"),
        );
        Some(finding.fix("add a cache under a new name, and keep this one until that is ready"))
    });
    edited.collect()
}
