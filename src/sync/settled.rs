//! Remembers which objects are as Git has them, so that a pass works only on the others.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::Desired;
use crate::manifest::{Id, Ignore, Json, Live, Object};
use crate::nim::Operator;
use crate::plan::{self, Comparison, Terms};

#[derive(Default)]
pub struct Settled {
    /// Each with the live version that was found to match it.
    objects: HashMap<Id, (Arc<Object>, String)>,
    /// All else that adapting and comparing depend on.
    terms: (Option<Operator>, Vec<Ignore>, BTreeSet<Id>),
}

impl Settled {
    /// Forgets everything if this commit's objects are compared on other terms.
    pub fn turn_to(&mut self, desired: &Desired) {
        let terms = (desired.operator, desired.config.ignore.clone(), desired.autoscaled.clone());
        if self.terms != terms {
            *self = Self { objects: HashMap::new(), terms };
        }
    }

    pub fn holds(&self, object: &Arc<Object>, live: &Live) -> bool {
        self.objects.get(&object.id).is_some_and(|(known, version)| {
            (Arc::ptr_eq(known, object) || known.json == object.json)
                && live.get(&object.id).is_some_and(|it| it.resource_version() == version)
        })
    }

    /// Settles the objects for which the local comparison is enough, and returns the rest.
    pub fn sift(&mut self, objects: &[Arc<Object>], live: &Live, terms: Terms) -> Vec<Arc<Object>> {
        let mut is_current = |object: &Arc<Object>| {
            let Some(found) = live.get(&object.id).filter(|it| !it.is_terminating()) else { return false };
            let is_current = self.holds(object, live)
                || matches!(plan::compare(object, Some(found), terms), Comparison::Current);
            if is_current {
                self.insert(object, found);
            }
            is_current
        };
        objects.iter().filter(|object| !is_current(object)).cloned().collect()
    }

    pub fn insert(&mut self, object: &Arc<Object>, live: &Value) {
        self.objects.insert(object.id.clone(), (object.clone(), live.resource_version().to_owned()));
    }

    pub fn remove(&mut self, id: &Id) {
        self.objects.remove(id);
    }
}
