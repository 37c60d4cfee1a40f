//! The files of a repository, as a renderer sees them.

use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

/// The largest file that a tree hands out.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// The names that kustomize takes for a kustomization.
pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Files and folders, read on demand.
///
/// Paths are `/`-separated and relative to the repository's root, which is `""`. Symbolic links and
/// submodules are followed. One that cannot be followed is listed as a folder that fails when used,
/// so that nobody skips it as a file of no interest and deletes the objects behind it.
pub trait Tree: Send + Sync {
    /// Sorted by name.
    fn list(&self, folder: &str) -> Result<Vec<Entry>, TreeError>;

    fn read(&self, file: &str) -> Result<Vec<u8>, TreeError>;

    /// `None` if nothing is there.
    fn kind(&self, path: &str) -> Result<Option<EntryKind>, TreeError>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    /// In bytes; 0 for a folder.
    pub size: u64,
    /// Equal digests mean equal content. A folder's does not cover what links below it lead to.
    pub digest: Option<Digest>,
    /// Whether this is a symbolic link. The other fields describe its target.
    pub linked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
}

/// A content id, such as Git's for a blob or tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {fault}", if path.is_empty() { "." } else { path })]
pub struct TreeError {
    pub path: String,
    pub fault: TreeFault,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TreeFault {
    #[error("no such file or folder")]
    Missing,
    #[error("is a folder, not a file")]
    NotAFile,
    #[error("is a file, not a folder")]
    NotAFolder,
    #[error("is larger than the limit of {} MiB a file", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("leads out of the repository")]
    Outside,
    #[error("is a symbolic link to `{0}`, which does not exist")]
    Dangling(String),
    #[error("is a symbolic link that leads in a circle")]
    Loop,
    /// The only fault that is not the commit's own, and may pass: a disk, or a submodule's server.
    #[error("{0}")]
    Unreadable(String),
}

impl TreeFault {
    pub fn at(self, path: &str) -> TreeError {
        TreeError { path: path.to_owned(), fault: self }
    }
}

/// Follows `relative` from `folder`, by name alone. `None` if it is absolute or climbs past the root.
pub fn join(folder: &str, relative: &str) -> Option<String> {
    if relative.starts_with('/') {
        return None;
    }
    let mut steps = Vec::new();
    for step in folder.split('/').chain(relative.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()?),
            name => steps.push(name),
        }
    }
    Some(steps.join("/"))
}

/// A path's folder and its last step.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folder that holds `path`.
pub fn parent(path: &str) -> &str {
    split(path).0
}

/// A path and the folders above it, up to the root.
pub fn upwards(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| parent(path)))
}

/// The last step of `path`.
pub fn name(path: &str) -> &str {
    split(path).1
}

/// The path of an entry of `folder`.
pub fn child(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { [folder, name].join("/") }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_sorted_and_one_level_deep() {
        let tree = MemoryTree::from([("a/x/1", ""), ("a/x/2", ""), ("a/x.yaml", "abc"), ("ab", "")]);
        let listed: Vec<_> = tree.list("a").unwrap().into_iter().map(|e| (e.name, e.kind, e.size)).collect();
        assert_eq!(listed, [("x".into(), EntryKind::Folder, 0), ("x.yaml".into(), EntryKind::File, 3)]);
        assert_eq!(tree.list("b"), Err(TreeFault::Missing.at("b")));
    }

    #[test]
    fn a_joined_path_stays_under_the_root() {
        assert_eq!(join("overlays/prod", "../../base/./a/").as_deref(), Some("base/a"));
        assert_eq!(join("a", "../.."), None);
        assert_eq!(join("a", "/etc"), None);
    }
}
