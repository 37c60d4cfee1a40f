use std::collections::BTreeMap;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use crate::manifest::{Entry, EntryKind, Tree, TreeError, tree};

/// A tree with some of its files changed, in memory only.
#[derive(Clone)]
pub struct Edited {
    base: Arc<dyn Tree>,
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Edited {
    pub fn new(base: Arc<dyn Tree>) -> Self {
        Self { base, files: BTreeMap::new() }
    }

    /// Gives a file another text, in the encoding that it has.
    pub(super) fn with(&self, path: &str, text: &str) -> Result<Self, TreeError> {
        let old = self.read(path)?;
        let (encoding, mark) = Encoding::for_bom(&old).unzip();
        let mut bytes = old[..mark.unwrap_or(0)].to_vec();
        match encoding {
            Some(encoding) if encoding == UTF_16LE => {
                bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes))
            }
            Some(encoding) if encoding == UTF_16BE => {
                bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes))
            }
            _ => bytes.extend(text.bytes()),
        }
        let mut edited = self.clone();
        edited.files.insert(path.to_owned(), bytes);
        Ok(edited)
    }
}

impl Tree for Edited {
    fn list(&self, folder: &str) -> Result<Vec<Entry>, TreeError> {
        let mut entries = self.base.list(folder)?;
        for (path, bytes) in self.files.iter().filter(|(path, _)| tree::parent(path) == folder) {
            for entry in entries.iter_mut().filter(|entry| entry.name == tree::name(path)) {
                (entry.size, entry.digest) = (bytes.len() as u64, None);
            }
        }
        Ok(entries)
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, TreeError> {
        self.files.get(file).map_or_else(|| self.base.read(file), |bytes| Ok(bytes.clone()))
    }

    fn kind(&self, path: &str) -> Result<Option<EntryKind>, TreeError> {
        self.base.kind(path)
    }
}
