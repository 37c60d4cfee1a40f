use std::collections::HashMap;
use std::sync::Arc;

use crate::manifest::Object;

/// Results that are kept from one pass to the next, so that a commit costs what it changes.
///
/// An unchanged object comes from the renderer as the same `Arc`, so its address is the key. The memo
/// holds the object, which keeps that address from being used again.
pub struct Memo<T> {
    /// Each with the round in which it was last used.
    results: HashMap<usize, (Arc<Object>, T, u64)>,
    round: u64,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { results: HashMap::new(), round: 0 }
    }
}

impl<T> Memo<T> {
    pub fn get(&mut self, object: &Arc<Object>, compute: impl FnOnce() -> T) -> &T {
        let entry =
            self.results.entry(Arc::as_ptr(object).addr()).or_insert_with(|| (object.clone(), compute(), 0));
        entry.2 = self.round;
        &entry.1
    }

    /// Drops what this round did not ask for.
    pub fn end_round(&mut self) {
        self.results.retain(|_, (_, _, round)| *round == self.round);
        self.round += 1;
    }
}

/// A memo whose results also depend on a context, and are dropped when that changes.
pub struct Keyed<K, T>(Option<K>, Memo<T>);

impl<K, T> Default for Keyed<K, T> {
    fn default() -> Self {
        Self(None, Memo::default())
    }
}

impl<K: PartialEq, T> Keyed<K, T> {
    pub fn within(&mut self, context: K) -> &mut Memo<T> {
        if self.0.as_ref() != Some(&context) {
            *self = Self(Some(context), Memo::default());
        }
        &mut self.1
    }
}
