//! Remembers which objects are as Git has them, so that a pass works only on the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Desired;
use crate::manifest::{Id, Ignore, Json, Live, Object, Stamp};
use crate::nim::Operator;
use crate::parallel;
use crate::plan::{self, Comparison, Terms};

#[derive(Default)]
pub struct Settled {
    objects: BTreeMap<Id, Match>,
    /// All else that adapting and comparing depend on.
    terms: (Option<Operator>, Vec<Ignore>, BTreeSet<Id>),
}

/// An object, and the live version that was found to match it.
struct Match(Arc<Object>, Stamp);

impl Match {
    fn holds(&self, object: &Arc<Object>) -> bool {
        self.1.is_current() && (Arc::ptr_eq(&self.0, object) || self.0.json == object.json)
    }
}

impl Settled {
    /// Forgets everything if this commit's objects are compared on other terms.
    pub fn turn_to(&mut self, desired: &Desired) {
        let terms = (desired.operator, desired.config.ignore.clone(), desired.autoscaled.clone());
        if self.terms != terms {
            *self = Self { objects: BTreeMap::new(), terms };
        }
    }

    pub fn holds(&self, object: &Arc<Object>) -> bool {
        self.objects.get(&object.id).is_some_and(|found| found.holds(object))
    }

    /// Those of the sorted objects for which it does not hold. It walks both lists in step, and reads no
    /// object that is the very same as before.
    pub fn open(&mut self, sorted: &[Arc<Object>]) -> Vec<Arc<Object>> {
        let mut known = self.objects.iter_mut().peekable();
        let mut holds = |object: &Arc<Object>| {
            while known.next_if(|(id, it)| !Arc::ptr_eq(&it.0, object) && **id < object.id).is_some() {}
            let found = known.next_if(|(id, it)| Arc::ptr_eq(&it.0, object) || **id == object.id);
            let Some((_, Match(equal, _))) = found.filter(|(_, it)| it.holds(object)) else { return false };
            // One from an older commit would keep that version of its file in memory.
            if !Arc::ptr_eq(equal, object) {
                *equal = object.clone();
            }
            true
        };
        sorted.iter().filter(|object| !holds(object)).cloned().collect()
    }

    /// Settles the objects for which the local comparison is enough, and returns the rest.
    pub fn sift(&mut self, objects: &[Arc<Object>], live: &Live, terms: Terms) -> Vec<Arc<Object>> {
        let are_current = parallel::map_light(objects, |object| {
            let Some(found) = live.get(&object.id).filter(|it| !it.is_terminating()) else { return false };
            self.holds(object) || matches!(plan::compare(object, Some(found), terms), Comparison::Current)
        });
        let mut rest = Vec::new();
        for (object, is_current) in objects.iter().zip(are_current) {
            if is_current { self.insert(object, live) } else { rest.push(object.clone()) }
        }
        rest
    }

    /// Notes that the object matches what is live now.
    pub fn insert(&mut self, object: &Arc<Object>, live: &Live) {
        let found = live.stamp(&object.id).map(|stamp| (object.id.clone(), Match(object.clone(), stamp)));
        self.objects.extend(found);
    }

    pub fn remove(&mut self, id: &Id) {
        self.objects.remove(id);
    }
}
