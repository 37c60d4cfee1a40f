//! Remembers how objects were adapted, so that a commit does not pay for each model that an old operator needs held at zero.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::settled::Settled;
use crate::manifest::{Id, Live, Object, Stamp};
use crate::nim::{self, Adapted, Operator};
use crate::parallel;

#[derive(Default)]
pub struct Adaptations(BTreeMap<Id, Adaptation>);

/// A result, and what it came from.
struct Adaptation {
    adapted: Adapted,
    written: Arc<Object>,
    live: Option<Stamp>,
    operator: Option<Operator>,
}

impl Adaptations {
    /// Takes out of `open` the objects that the cluster has as they were last adapted. Only their results
    /// are kept, for the [`Self::complete`] that must follow.
    pub fn sift(
        &mut self,
        open: &mut Vec<Arc<Object>>,
        operator: Option<Operator>,
        settled: &Settled,
        live: &Live,
    ) {
        self.0.retain(|id, it| {
            let is_in_place = match &it.live {
                Some(stamp) => stamp.is_current() && !it.adapted.absent && settled.holds(&it.adapted.object),
                None => it.adapted.absent && live.lacks(id),
            };
            let is_written = Object::find(open, id).is_some_and(|object| Arc::ptr_eq(object, &it.written));
            is_in_place && is_written && it.operator == operator
        });
        open.retain(|object| !self.0.contains_key(&object.id));
    }

    /// Adapts what `sift` left open. Returns that and what it took out, sorted by id.
    pub fn complete(
        &mut self,
        open: &[Arc<Object>],
        operator: Option<Operator>,
        live: &Live,
    ) -> Vec<Adapted> {
        let mut all = Vec::from_iter(self.0.values().map(|it| it.adapted.clone()));
        let fresh = parallel::map_light(open, |object| nim::adapt(object, operator, Some(live)));
        for (object, adapted) in open.iter().zip(fresh) {
            // A pipeline's notes depend on its members too.
            if (adapted.absent || !Arc::ptr_eq(object, &adapted.object)) && object.id.kind != nim::PIPELINE {
                let (written, live) = (object.clone(), live.stamp(&object.id));
                self.0.insert(
                    object.id.clone(),
                    Adaptation { adapted: adapted.clone(), written, live, operator },
                );
            }
            all.push(adapted);
        }
        all.sort_by(|a, b| a.object.id.cmp(&b.object.id));
        all
    }
}
