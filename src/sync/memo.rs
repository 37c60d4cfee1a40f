//! Results that are kept from one pass to the next, so that a commit costs what it changes.

use std::collections::HashMap;
use std::sync::Arc;

use crate::manifest::Object;
use crate::parallel;

/// A result for each of a list of objects.
///
/// An unchanged object comes from the renderer as the same `Arc`, so its address is the key. The memo
/// holds the object, which keeps that address from being used again.
pub struct Memo<T>(Vec<(Arc<Object>, T)>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

pub struct Turnover<T> {
    /// The positions of the objects that were not there before.
    pub new: Vec<usize>,
    /// The results of those that are there no longer.
    pub gone: Vec<T>,
}

impl<T: Send> Memo<T> {
    /// Computes the results of the objects that are new.
    pub fn update(
        &mut self,
        objects: &[Arc<Object>],
        compute: impl Fn(&Arc<Object>) -> T + Sync,
    ) -> Turnover<T> {
        let by_address = |entry: (Arc<Object>, T)| (Arc::as_ptr(&entry.0), entry);
        let mut earlier = std::mem::take(&mut self.0).into_iter().peekable();
        let mut aside = HashMap::new();
        let mut found = Vec::with_capacity(objects.len());
        for object in objects {
            let entry = earlier.next_if(|(known, _)| Arc::ptr_eq(known, object));
            let entry = entry.or_else(|| aside.remove(&Arc::as_ptr(object)));
            if entry.is_none() {
                // Two for one, so that the lists come into step again after a removal too.
                aside.extend(earlier.by_ref().take(2).map(by_address));
            }
            found.push(entry);
        }
        aside.extend(earlier.map(by_address));
        let mut new = Vec::new();
        for (index, entry) in found.iter_mut().enumerate().filter(|(_, entry)| entry.is_none()) {
            *entry = aside.remove(&Arc::as_ptr(&objects[index]));
            new.extend(entry.is_none().then_some(index));
        }
        let results = parallel::map_light(&new, |&index| compute(&objects[index]));
        for (&index, result) in new.iter().zip(results) {
            found[index] = Some((objects[index].clone(), result));
        }
        self.0 = found.into_iter().flatten().collect();
        Turnover { new, gone: aside.into_values().map(|(_, result)| result).collect() }
    }

    pub fn result(&self, index: usize) -> &T {
        &self.0[index].1
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Arc<Object>, T)> {
        self.0.iter()
    }

    /// In the order of the objects.
    pub fn results(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, result)| result)
    }
}

/// Something kept that also depends on a context, and is dropped when that changes.
pub struct Keyed<K, T>(Option<K>, T);

impl<K, T: Default> Default for Keyed<K, T> {
    fn default() -> Self {
        Self(None, T::default())
    }
}

impl<K: PartialEq, T: Default> Keyed<K, T> {
    pub fn within(&mut self, context: K) -> &mut T {
        if self.0.as_ref() != Some(&context) {
            self.1 = T::default();
        }
        self.0 = Some(context);
        &mut self.1
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn whatever_the_order_only_new_objects_are_computed_and_only_gone_ones_returned() {
        let object = |n: usize| Arc::new(Object::new(json!(n), Default::default()));
        let (all, mut random) = (Vec::from_iter((0..30).map(object)), fastrand::Rng::with_seed(1));
        let (mut memo, mut before) = (Memo::default(), Vec::new());
        for _ in 0..500 {
            let mut numbers = Vec::from_iter((0..all.len()).filter(|_| random.u8(..8) > 0));
            if random.bool() {
                random.shuffle(&mut numbers);
            }
            let objects = Vec::from_iter(numbers.iter().map(|&n| all[n].clone()));
            let Turnover { new, mut gone } =
                memo.update(&objects, |object| object.json.as_u64().unwrap() as usize);
            let computed = Vec::from_iter(new.iter().map(|&index| *memo.result(index)));
            gone.sort();
            assert_eq!(Vec::from_iter(memo.results().copied()), numbers);
            assert_eq!(computed, Vec::from_iter(numbers.iter().copied().filter(|n| !before.contains(n))));
            assert_eq!(gone, Vec::from_iter((0..30).filter(|n| before.contains(n) && !numbers.contains(n))));
            before = numbers;
        }
    }
}
