//! A commit's objects, normalized and sorted by id. From one commit to the next only what changed is redone.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::memo::{Memo, Turnover};
use crate::check::Finding;
use crate::manifest::{Id, Kind, Object};
use crate::plan;
use crate::render::Rendered;

/// Beyond this many changes, sorting again is quicker than moving each into place.
const FEW: usize = 100;

#[derive(Default)]
pub struct Roster {
    normalized: Memo<Result<Arc<Object>, Box<Finding>>>,
    pub sorted: Vec<Arc<Object>>,
    twins: Vec<Finding>,
}

impl Roster {
    /// `namespace_of` gives the default for a kind that has one. It must stay the same for the roster's life.
    pub fn update<'a>(
        &mut self,
        rendered: &Rendered,
        namespace_of: impl Fn(&Kind) -> Option<&'a str> + Sync,
    ) {
        let normalize = |written: &Arc<Object>| plan::normalize(written, namespace_of(&written.id.kind));
        let Turnover { new, gone } = self.normalized.update(&rendered.objects, normalize);
        let is_small = self.twins.is_empty() && gone.len() + new.len() <= FEW;
        if !is_small || self.exchange(gone.iter().flatten(), &new).is_none() {
            self.sorted = self.normalized.results().flatten().cloned().collect();
            self.sorted.sort_by(|a, b| a.id.cmp(&b.id));
            self.twins = plan::duplicates(&self.sorted);
        }
    }

    /// Gives up on meeting an id twice.
    fn exchange<'a>(&mut self, gone: impl Iterator<Item = &'a Arc<Object>>, new: &[usize]) -> Option<()> {
        for object in gone {
            self.sorted.remove(Object::position(&self.sorted, &object.id).ok()?);
        }
        for object in new.iter().flat_map(|&index| self.normalized.result(index)) {
            self.sorted.insert(Object::position(&self.sorted, &object.id).err()?, object.clone());
        }
        Some(())
    }

    /// Objects that are malformed, or written twice.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.normalized
            .results()
            .filter_map(|result| result.as_ref().err().map(Box::as_ref))
            .chain(&self.twins)
    }

    /// The final ids of the objects that still hold ciphertext.
    pub fn encrypted(&self, rendered: &Rendered) -> BTreeSet<Id> {
        let ids: HashSet<_> = rendered.encrypted.iter().collect();
        let pairs = rendered.objects.iter().zip(self.normalized.results());
        let sealed = pairs.filter(|(written, _)| ids.contains(&written.id));
        sealed.flat_map(|(_, result)| result).map(|object| object.id.clone()).collect()
    }
}
