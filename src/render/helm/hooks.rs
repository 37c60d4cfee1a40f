use crate::check::Finding;
use crate::manifest::yaml::Document;
use crate::manifest::{Id, Json};
use crate::render::fault;

/// Keeps the hooks that an install or upgrade needs, as ordinary objects, and names all but tests.
pub fn sort_out_hooks(documents: &mut Vec<Document>, findings: &mut Vec<Finding>) {
    documents.retain(|Document { json, origin, .. }| {
        let Some(hook) = json.annotation("helm.sh/hook") else { return true };
        let hook = hook.to_lowercase();
        let events = Vec::from_iter(hook.split(',').map(str::trim));
        if events.iter().all(|event| event.starts_with("test")) {
            return false;
        }
        let keep = events.iter().any(|event| event.ends_with("-install") || event.ends_with("-upgrade"));
        let (fate, fix) = match keep {
            true => (
                "is applied as an ordinary object, and stays",
                "if others must wait for it, give them nimsync.dev/depends-on",
            ),
            false => ("is left out, since nimsync never runs it", "do its work by hand when the time comes"),
        };
        let id = Id::of(json);
        let finding =
            Finding::warning(fault::HOOK, format!("{id} is a Helm {} hook; it {fate}", events.join(", ")));
        findings.push(finding.about(&id).fix(fix).at(origin.place()));
        keep
    });
}
