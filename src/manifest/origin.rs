use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::FieldPath;

/// A decoded file of the repository.
#[derive(Default, PartialEq, Eq)]
pub struct File {
    /// Relative to the repository's root.
    pub path: String,
    pub text: String,
}

impl fmt::Debug for File {
    /// The text may hold Secrets.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "File({:?})", self.path)
    }
}

/// Where an object was written. Fields are looked up only when a finding needs one.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub file: Arc<File>,
    /// The bytes of the object's document in `file`.
    pub document: Range<usize>,
}

/// Some bytes of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<File>,
    pub bytes: Range<usize>,
}

impl Origin {
    /// The place of the object as a whole.
    pub fn place(&self) -> Place {
        Place { file: self.file.clone(), bytes: self.document.start..self.document.start }
    }

    /// The place of a field, or failing that of the object.
    pub fn locate(&self, _field: &FieldPath) -> Place {
        self.place()
    }
}

impl Place {
    /// Counts from 1.
    pub fn line(&self) -> usize {
        1 + self.file.text.bytes().take(self.bytes.start).filter(|&byte| byte == b'\n').count()
    }
}
