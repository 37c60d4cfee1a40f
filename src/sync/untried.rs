//! Writes that need no dry run, since their own answers tell as much.

use std::sync::Arc;

use serde_json::Value;

use super::preview::{Step, Way};
use super::{Desired, Syncer};
use crate::manifest::{Json, Object};
use crate::plan::{self, Comparison, Draft, Stage};

impl Syncer {
    /// The step that undoes a plain edit by hand.
    pub(super) fn reversal(&self, desired: &Desired, object: &Arc<Object>) -> Option<Step> {
        let (draft, live) = self.local_draft(desired, object)?;
        let change = Some(draft.reversal(object, live)?);
        Some(Step { object: object.clone(), change, way: Way::Apply(None) })
    }

    /// The steps of a commit that only edits these members, if they are of one kind and namespace, and none
    /// waits for another.
    pub(super) async fn plain_edits(&self, desired: &Desired, objects: &[Arc<Object>]) -> Option<Vec<Step>> {
        let group = |Object { id, json, .. }: &Object| {
            (id.kind.clone(), id.namespace.clone(), Stage::of(json, self.mirror.live.get(id)))
        };
        let first = group(objects.first()?);
        let edit = |object: &Arc<Object>| {
            let is_plain = self.enforced.as_ref()?.get(&object.id)?.json != object.json
                && group(object) == first
                && !desired.dependencies.contains_key(&object.id)
                && self.may_write(&object.id);
            let (draft, live) = is_plain.then(|| self.local_draft(desired, object))??;
            let change = Some(draft.foreseen(object, live)?);
            Some(Step { object: object.clone(), change, way: Way::Edit(Box::new(draft)) })
        };
        let steps = objects.iter().map(edit).collect::<Option<Vec<_>>>()?;
        // A missing right must not leave a commit half applied, and asking is far quicker than a dry run.
        if steps.len() > 1 {
            let (kind, namespace, _) = first;
            self.cluster
                .authorize("patch", &self.cluster.resource(&kind).ok()?, &namespace, "")
                .await
                .ok()?;
        }
        Some(steps)
    }

    fn local_draft(&self, desired: &Desired, object: &Arc<Object>) -> Option<(Draft, &Value)> {
        let live = self.mirror.live.get(&object.id)?;
        let is_comparable = live["apiVersion"] == object.json["apiVersion"]
            && !live.is_terminating()
            && !desired.encrypted.contains(&object.id);
        if !is_comparable || self.settled.holds(object) {
            return None;
        }
        match plan::compare(object, Some(live), desired.terms(&self.store.set, self.options.adopt)) {
            Comparison::Differs(draft) => Some((draft, live)),
            _ => None,
        }
    }
}
