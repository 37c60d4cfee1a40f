//! Changes to a pipeline that the operator does not pass on to its members.

use serde_json::Value;

use super::Draft;
use crate::check::Finding;
use crate::manifest::annotation::{RETIRED, listed};
use crate::manifest::{FieldPath, Json};
use crate::nim::shape::is_passed_on;
use crate::nim::{Model, Operator, PIPELINE, models};

pub fn is_retired(member: &Model) -> bool {
    listed(member.parent, RETIRED).any(|name| name == member.id.name)
}

/// Some operators delete a member only if it is listed as disabled.
pub fn retire(draft: &mut Draft) {
    if draft.object.id.kind != PIPELINE || !draft.operator.is_some_and(Operator::keeps_dropped_members) {
        return;
    }
    let written = models(&draft.object.json);
    for (index, old) in draft.old.clone().iter().enumerate() {
        if written.iter().any(|new| new.id == old.id) || !(old.enabled || is_retired(old)) {
            continue;
        }
        let mut member = old.parent["spec"]["services"][index].clone();
        member["enabled"] = false.into();
        let members =
            draft.json["spec"]["services"].items().iter().cloned().chain([member]).collect::<Value>();
        draft.set_within(&FieldPath::default(), "spec", "services", members);
        draft.list(RETIRED, &old.id.name);
        let message =
            format!("{} stays listed as disabled, or this operator would leave it running", old.id.name);
        draft.report(Finding::note("member-retired", message), "spec.services".into());
    }
}

/// The write itself is one of [`crate::nim::repairs`].
pub fn note_lost_edits(draft: &mut Draft) {
    let Some(operator) = draft.operator.filter(|operator| operator.loses_member_edits()) else { return };
    let is_edited = |member: &Model| match draft.live {
        Some(live) => {
            let child = draft.old(member).and_then(|old| old.resource(live));
            child.is_some_and(|child| !is_passed_on(member, child))
        }
        None => member.is_stopped(),
    };
    let members = models(&draft.json).into_iter().filter(|it| it.is_member() && it.enabled && is_edited(it));
    for (name, field) in members.map(|member| (member.id.name, member.path)).collect::<Vec<_>>() {
        let version = operator.image;
        let message =
            format!("operator {version} loses edits to a member, so nimsync patches NIMService {name} too");
        draft.report(Finding::note("member-patched", message), field);
    }
}
