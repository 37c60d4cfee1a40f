//! Which objects the checks of the whole set must look at again, so that they find what a cold start would.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Desired;
use super::memo::{Memo, Turnover};
use crate::check::Finding;
use crate::manifest::{Id, Live, Object, Stamp};
use crate::nim;

#[derive(Default)]
pub struct Doubts {
    /// For each object as it was last seen, whether others may need it.
    seen: Memo<bool>,
    /// The live objects that others may need, as of the last check.
    ground: Vec<Stamp>,
    /// Changed since the last check, or faulted by it.
    ids: BTreeSet<Id>,
    /// Those that it found to lack something.
    lacking: BTreeSet<Id>,
    are_all: bool,
}

impl Doubts {
    /// `open` are the objects that are not known to be as Git has them.
    pub fn turn_to(&mut self, desired: &Desired, open: &[Arc<Object>]) {
        let is_needed = |object: &Arc<Object>| nim::NEEDED_BY_OTHERS.contains(&object.id.kind);
        let Turnover { new, gone } = self.seen.update(&desired.objects, is_needed);
        self.are_all |= gone.contains(&true) || new.iter().any(|&index| *self.seen.result(index));
        self.ids.extend(new.iter().map(|&index| desired.objects[index].id.clone()));
        // A pipeline's members can clash with any other model.
        self.ids.extend(open.iter().chain(desired.of_kind(nim::PIPELINE)).map(|object| object.id.clone()));
    }

    pub fn subjects(&self, desired: &Desired, live: &Live) -> Vec<Arc<Object>> {
        let has_moved =
            !self.ground.iter().all(Stamp::is_current) || ground(live).count() != self.ground.len();
        if self.are_all || has_moved {
            return desired.objects.clone();
        }
        self.ids.iter().filter_map(|id| desired.get(id)).cloned().collect()
    }

    pub fn is_lacking(&self, id: &Id) -> bool {
        self.lacking.contains(id)
    }

    /// Takes in what the check of the subjects found.
    pub fn settle(&mut self, findings: &[Finding], live: &Live) {
        self.ids = findings.iter().filter_map(|finding| finding.object.clone()).collect();
        let lacks = findings.iter().filter(|finding| nim::tells_of_a_lack(finding));
        self.lacking = lacks.filter_map(|finding| finding.object.clone()).collect();
        (self.ground, self.are_all) = (ground(live).collect(), false);
    }
}

fn ground(live: &Live) -> impl Iterator<Item = Stamp> {
    nim::NEEDED_BY_OTHERS.into_iter().flat_map(|kind| live.stamps(kind))
}
