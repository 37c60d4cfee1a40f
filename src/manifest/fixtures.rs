use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

use super::tree::MAX_FILE_BYTES;
use super::{Digest, Entry, EntryKind, Tree, TreeError, TreeFault};

/// A tree for tests: `MemoryTree::from([("models/a.yaml", "kind: …")])`.
#[derive(Clone, Default)]
pub struct MemoryTree(BTreeMap<String, Vec<u8>>);

impl MemoryTree {
    pub fn insert(&mut self, path: impl Into<String>, content: impl Into<Vec<u8>>) {
        self.0.insert(path.into(), content.into());
    }

    pub fn remove(&mut self, path: &str) {
        self.0.remove(path);
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &Vec<u8>)> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let rest = self.0.range(prefix.clone()..);
        rest.map_while(move |(path, content)| Some((path.strip_prefix(&prefix)?, content)))
    }
}

impl<P: Into<String>, C: Into<Vec<u8>>> FromIterator<(P, C)> for MemoryTree {
    fn from_iter<I: IntoIterator<Item = (P, C)>>(files: I) -> Self {
        Self(files.into_iter().map(|(path, content)| (path.into(), content.into())).collect())
    }
}

impl<P: Into<String>, C: Into<Vec<u8>>, const N: usize> From<[(P, C); N]> for MemoryTree {
    fn from(files: [(P, C); N]) -> Self {
        Self::from_iter(files)
    }
}

impl Tree for MemoryTree {
    fn list(&self, folder: &str) -> Result<Vec<Entry>, TreeError> {
        match self.kind(folder)? {
            None => return Err(TreeFault::Missing.at(folder)),
            Some(EntryKind::File) => return Err(TreeFault::NotAFolder.at(folder)),
            Some(EntryKind::Folder) => {}
        }
        let mut entries = BTreeMap::new();
        for (path, content) in self.below(folder) {
            let (name, kind, size, digest) = match path.split_once('/') {
                Some((name, _)) => (name, EntryKind::Folder, 0, None),
                None => {
                    let digest = Digest(Sha256::digest(content).into());
                    (path, EntryKind::File, content.len() as u64, Some(digest))
                }
            };
            entries.insert(name, Entry { name: name.to_owned(), kind, size, digest, linked: false });
        }
        Ok(entries.into_values().collect())
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, TreeError> {
        match self.0.get(file) {
            Some(content) if content.len() as u64 > MAX_FILE_BYTES => Err(TreeFault::TooLarge.at(file)),
            Some(content) => Ok(content.clone()),
            None if self.kind(file)?.is_some() => Err(TreeFault::NotAFile.at(file)),
            None => Err(TreeFault::Missing.at(file)),
        }
    }

    fn kind(&self, path: &str) -> Result<Option<EntryKind>, TreeError> {
        if self.0.contains_key(path) {
            return Ok(Some(EntryKind::File));
        }
        Ok((path.is_empty() || self.below(path).next().is_some()).then_some(EntryKind::Folder))
    }
}

#[test]
fn a_listing_is_sorted_and_one_level_deep() {
    let tree = MemoryTree::from([("a/x/1", ""), ("a/x/2", ""), ("a/x.yaml", "abc"), ("ab", "")]);
    let listed: Vec<_> = tree.list("a").unwrap().into_iter().map(|e| (e.name, e.kind, e.size)).collect();
    assert_eq!(listed, [("x".into(), EntryKind::Folder, 0), ("x.yaml".into(), EntryKind::File, 3)]);
    assert_eq!(tree.list("b"), Err(TreeFault::Missing.at("b")));
}
