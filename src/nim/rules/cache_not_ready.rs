use super::{Check, Explanation, Rule, Set};
use crate::check::Finding;
use crate::nim::spec::same;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "cache-not-ready",
        summary: "An edit to a running model has to wait for its cache.",
        text: "While a model's NIMCache is not ready, the operator applies no edit to the model, and the \
               old pods run on. The edit takes effect when the download ends. `nimsync status` says what \
               the cache waits for.",
    },
    check: Check::Set(check),
};

fn check(set: &Set) -> Vec<Finding> {
    let waiting = set.models().filter_map(|(object, model)| {
        let cache = model.cache()?;
        let is_ready = set.live(&cache)?["status"]["state"] == "Ready";
        if is_ready || model.is_stopped() || same(set.earlier(object, model)?.spec, model.spec) {
            return None;
        }
        let message = format!("the edit to {} takes effect only when {cache} is ready", model.id.name);
        Some(RULE.warning(object, model.path.join("storage.nimCache.name"), message))
    });
    waiting.collect()
}
