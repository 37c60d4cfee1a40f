use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::Json;
use crate::nim::Model;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "commit-in-pod-metadata",
        summary: "A commit id is in the labels or annotations of the pods.",
        text: "`spec.labels` and `spec.annotations` go into the pod template. A value that changes with \
               every commit restarts the model with every commit, and a model takes minutes to load. Put it \
               under `metadata`, which reaches no pod.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let entries = ["labels", "annotations"]
        .into_iter()
        .flat_map(|field| model.spec[field].entries().map(move |entry| (field, entry)));
    entries
        .filter(|(_, (key, value))| is_commit(key, value.text()))
        .map(|(field, (key, _))| {
            let message = format!("`{key}` looks like a commit id, and each new value restarts the model");
            RULE.warning(subject.object, model.path.key(field).key(key), message)
                .fix(format!("move it to `metadata.{field}`"))
        })
        .collect()
}

/// A checksum of the model's configuration is as long as a SHA-256 commit id, and is meant to restart it.
fn is_commit(key: &str, value: &str) -> bool {
    let says = |words: &[&str]| words.iter().any(|word| key.to_lowercase().contains(word));
    value.len() >= 7
        && value.bytes().all(|byte| byte.is_ascii_hexdigit())
        && (says(&["commit", "git", "revision"]) || value.len() == 40 && !says(&["checksum", "hash"]))
}
