//! The files of a repository, as a renderer sees them.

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joined_path_stays_under_the_root() {
        assert_eq!(join("overlays/prod", "../../base/./a/").as_deref(), Some("base/a"));
        assert_eq!(join("a", "../.."), None);
        assert_eq!(join("a", "/etc"), None);
    }
}
