//! Which objects the checks of the whole set must look at again, so that they find what a cold start would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Desired;
use super::memo::{Memo, Turnover};
use crate::check::Finding;
use crate::manifest::{Id, Live, Object, Stamp};
use crate::nim::{self, Ties};

#[derive(Default)]
pub struct Doubts {
    /// Of each object as Git has it.
    ties: Memo<Ties>,
    /// The live objects that checks may read, as they were last seen.
    ground: BTreeMap<Id, Stamp>,
    /// What has changed in Git or the cluster, and whose readers are not yet among `ids`.
    moved: BTreeSet<Id>,
    /// The subjects of the next check: those that changed, read what moved, or have findings that may not last.
    ids: BTreeSet<Id>,
    /// What each object was found to lack. That stands until it is a subject again.
    lacks: BTreeMap<Id, Vec<Finding>>,
}

impl Doubts {
    pub fn turn_to(&mut self, desired: &Desired) {
        let Turnover { new, gone } = self.ties.update(&desired.objects, |object| Ties::of(&object.json));
        let changed = gone.iter().chain(new.iter().map(|&index| self.ties.result(index)));
        self.moved.extend(changed.flat_map(|ties| &ties.provides).cloned());
        if !gone.is_empty() {
            self.lacks.retain(|id, _| desired.get(id).is_some());
        }
        self.add(new.iter().map(|&index| &desired.objects[index]));
    }

    pub fn add<'a>(&mut self, objects: impl IntoIterator<Item = &'a Arc<Object>>) {
        self.ids.extend(objects.into_iter().map(|object| object.id.clone()));
    }

    pub fn note_move(&mut self, id: &Id) {
        self.moved.insert(id.clone());
    }

    /// Adds the objects that read something that has moved.
    pub fn spread(&mut self, live: &Live) {
        let ground = || Ties::kinds_read().flat_map(|kind| live.stamps(kind));
        self.moved.extend(self.ground.extract_if(.., |_, stamp| !stamp.is_current()).map(|(id, _)| id));
        if ground().count() != self.ground.len() {
            for (id, stamp) in ground() {
                if !self.ground.contains_key(id) {
                    self.ground.insert(id.clone(), stamp);
                    self.moved.insert(id.clone());
                }
            }
        }
        let moved = BTreeSet::from_iter(std::mem::take(&mut self.moved).into_iter().map(Ties::as_read));
        if !moved.is_empty() {
            let readers = self.ties.iter().filter(|(_, ties)| ties.reads.iter().any(|id| moved.contains(id)));
            self.ids.extend(readers.map(|(object, _)| object.id.clone()));
        }
    }

    pub fn subjects<'a>(&'a self, desired: &'a Desired) -> impl Iterator<Item = &'a Arc<Object>> {
        self.ids.iter().filter_map(|id| desired.get(id))
    }

    /// What the subjects and the objects that lack something need, and those of `stale` that any object does.
    pub fn references<'a>(&'a self, desired: &Desired, stale: &BTreeSet<Id>) -> BTreeSet<&'a Id> {
        let others = self.lacks.keys().filter(|id| !self.ids.contains(id));
        let positions =
            self.ids.iter().chain(others).filter_map(|id| Object::position(&desired.objects, id).ok());
        let mut references = BTreeSet::new();
        references.extend(positions.flat_map(|index| self.ties.result(index).references()));
        if !stale.is_empty() {
            references.extend(self.ties.results().flat_map(Ties::references).filter(|id| stale.contains(id)));
        }
        references
    }

    /// Takes in what the check of the subjects found. Returns that, with what all other objects still lack.
    pub fn settle(&mut self, findings: Vec<Finding>) -> Vec<Finding> {
        for id in std::mem::take(&mut self.ids) {
            self.lacks.remove(&id);
        }
        let mut rest = Vec::new();
        for finding in findings {
            self.ids.extend(finding.object.clone().filter(|_| !nim::rests_on_ties(&finding)));
            match finding.object.clone().filter(|_| nim::tells_of_a_lack(&finding)) {
                Some(id) => self.lacks.entry(id).or_default().push(finding),
                None => rest.push(finding),
            }
        }
        self.lacks.values().flatten().cloned().chain(rest).collect()
    }
}
