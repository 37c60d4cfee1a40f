//! Reads the objects that a commit touches or needs, and that no watch brings.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::look_up::{Answer, look_up, read_each};
use super::{Desired, Syncer};
use crate::cluster::Error;
use crate::manifest::{Id, Object};
use crate::plan::Interest;

/// Objects of which it is not known whether they exist, each with the reason.
pub type Unseen = BTreeMap<Id, Error>;

impl Syncer {
    /// Reads what no watch brings: those of the `open` objects that lack the set's label, and what they need.
    pub(super) async fn survey(
        &mut self,
        desired: &Desired,
        open: &[Arc<Object>],
        was_following: bool,
    ) -> Result<Unseen> {
        let (live, set) = (&self.mirror.live, &self.store.set);
        let is_known = |id: &Id| match live.get(id) {
            // Controllers copy the label, also to kinds that the set has none of.
            Some(object) if set.labels(object) => self.mirror.follows(&id.kind),
            _ => Interest::keeps_all(&id.kind) && live.sees(&id.kind, &id.namespace),
        };
        let strangers: Vec<Id> =
            open.iter().map(|object| &object.id).filter(|id| !is_known(id)).cloned().collect();
        self.memos.doubts.spread(live);
        let stale = self.lookout.take_stale(live);
        let mut needed = self.memos.doubts.references(desired, &stale);
        needed.retain(|id| !is_known(id) && desired.get(id).is_none() && !self.lookout.vouches_for(id, live));
        if self.options.is_agent {
            let scope = self.scope(desired);
            self.lookout.watch(&self.cluster, &scope, &needed).await;
        }

        let (members, references) =
            tokio::join!(look_up(&self.cluster, &strangers), read_each(&self.cluster, needed));
        for (id, found) in references {
            // No stamp tells when an absence becomes known, or unknown.
            if self.mirror.live.lacks(&id) != matches!(found, Ok(None)) {
                self.memos.doubts.note_move(&id);
            }
            match found {
                Ok(Some(object)) => self.mirror.insert(without_values(object)),
                Ok(None) => self.mirror.live.mark_absent(id.clone()),
                Err(_) => self.mirror.live.forget(&id),
            }
            self.lookout.note_read(&id, &self.mirror.live);
        }
        let is_adopting = members.iter().any(|(_, found)| matches!(found, Ok(Some(_))));
        if is_adopting && was_following {
            self.forget_related();
            self.follow(desired).await?;
        }
        self.take_found(members)
    }

    pub(super) fn take_found(&mut self, answers: Vec<Answer>) -> Result<Unseen> {
        let mut unseen = Unseen::new();
        for (id, found) in answers {
            match found {
                Ok(Some(object)) => self.mirror.insert(object),
                Ok(None) => self.mirror.live.forget(&id),
                Err(error) if error.is_refusal() => drop(unseen.insert(id, error)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(unseen)
    }
}

/// Checks need only a Secret's keys.
fn without_values(mut object: Value) -> Value {
    object["metadata"]["annotations"].take();
    for section in ["data", "binaryData"] {
        let values = object.get_mut(section).and_then(Value::as_object_mut).into_iter().flatten();
        values.for_each(|(_, value)| *value = "".into());
    }
    object
}
