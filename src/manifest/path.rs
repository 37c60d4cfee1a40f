use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The way to one field of an object, such as `spec.env[0].name`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(pub Vec<Step>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl FieldPath {
    /// Goes on to one key, which may hold dots.
    pub fn key(&self, key: &str) -> Self {
        Self([&self.0[..], &[Step::Key(key.to_owned())]].concat())
    }

    pub fn index(&self, index: usize) -> Self {
        Self([&self.0[..], &[Step::Index(index)]].concat())
    }

    /// Goes on through dotted keys.
    pub fn join(&self, keys: &str) -> Self {
        Self([&self.0[..], &Self::from(keys).0].concat())
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        })
    }

    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        descend(&self.0, root)
    }

    pub fn remove(&self, root: &mut Value) -> Option<Value> {
        let (last, parents) = self.0.split_last()?;
        match (descend(parents, root)?, last) {
            (Value::Object(map), Step::Key(key)) => map.remove(key),
            (Value::Array(items), Step::Index(index)) if *index < items.len() => Some(items.remove(*index)),
            _ => None,
        }
    }
}

fn descend<'a>(steps: &[Step], root: &'a mut Value) -> Option<&'a mut Value> {
    steps.iter().try_fold(root, |value, step| match step {
        Step::Key(key) => value.get_mut(key),
        Step::Index(index) => value.get_mut(index),
    })
}

impl From<&str> for FieldPath {
    /// Splits at dots. Use [`FieldPath::key`] for a key that holds one.
    fn from(keys: &str) -> Self {
        Self(keys.split('.').filter(|key| !key.is_empty()).map(|key| Step::Key(key.to_owned())).collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) if key.contains(['.', '[', ' ']) => write!(f, "[{key:?}]"),
            Step::Key(key) if position == 0 => write!(f, "{key}"),
            Step::Key(key) => write!(f, ".{key}"),
        })
    }
}
