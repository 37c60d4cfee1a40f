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
    /// Changed since the last check, or faulted by it, or reading something that has moved.
    ids: BTreeSet<Id>,
    /// Those that it found to lack something.
    lacking: BTreeSet<Id>,
}

impl Doubts {
    pub fn turn_to(&mut self, desired: &Desired) {
        let Turnover { new, gone } = self.ties.update(&desired.objects, |object| Ties::of(&object.json));
        let changed = gone.iter().chain(new.iter().map(|&index| self.ties.result(index)));
        self.moved.extend(changed.flat_map(|ties| &ties.provides).cloned());
        // A pipeline's members can clash with any other model.
        self.add(new.iter().map(|&index| &desired.objects[index]).chain(desired.of_kind(nim::PIPELINE)));
    }

    pub fn add<'a>(&mut self, objects: impl IntoIterator<Item = &'a Arc<Object>>) {
        self.ids.extend(objects.into_iter().map(|object| object.id.clone()));
    }

    /// Adds the objects that read something that has moved.
    pub fn spread(&mut self, live: &Live) {
        let ground = || Ties::READ.into_iter().flat_map(|kind| live.stamps(kind));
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

    /// Each subject as Git has it, with its ties.
    pub fn ties<'a>(&'a self, desired: &'a Desired) -> impl Iterator<Item = (&'a Arc<Object>, &'a Ties)> {
        let positions = self.ids.iter().filter_map(|id| Object::position(&desired.objects, id).ok());
        positions.map(|index| (&desired.objects[index], self.ties.result(index)))
    }

    pub fn is_lacking(&self, id: &Id) -> bool {
        self.lacking.contains(id)
    }

    /// Takes in what the check of the subjects found.
    pub fn settle(&mut self, findings: &[Finding]) {
        self.ids = findings.iter().filter_map(|finding| finding.object.clone()).collect();
        let lacks = findings.iter().filter(|finding| nim::tells_of_a_lack(finding));
        self.lacking = lacks.filter_map(|finding| finding.object.clone()).collect();
    }
}
