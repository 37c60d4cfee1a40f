//! The text of a diff, which may be written only when someone reads it.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

type Writer = Box<dyn FnOnce() -> Box<str> + Send>;

#[derive(Clone, Default)]
pub struct Hunks(Option<Arc<LazyLock<Box<str>, Writer>>>);

impl Hunks {
    pub(super) fn later(write: impl FnOnce() -> String + Send + 'static) -> Self {
        Self(Some(Arc::new(LazyLock::new(Box::new(|| write().into())))))
    }
}

impl From<String> for Hunks {
    fn from(text: String) -> Self {
        Self::later(|| text)
    }
}

impl Deref for Hunks {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_ref().map_or("", |text| text)
    }
}

impl PartialEq for Hunks {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Hunks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl Serialize for Hunks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Hunks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
