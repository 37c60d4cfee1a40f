//! Reading the tree.

use std::collections::HashMap;
use std::rc::Rc;

use sha2::{Digest as _, Sha256};

use super::fault::{self, Result};
use crate::check::Finding;
use crate::manifest::tree::{self, MAX_FILE_BYTES};
use crate::manifest::yaml::{self, Document};
use crate::manifest::{Digest, Entry, EntryKind, Tree, TreeFault};

/// Links to folders can make a small tree endless. These bound what is listed through them.
const MAX_NESTED_LINKS: usize = 8;
const MAX_LINKED_ENTRIES: usize = 1_000_000;

/// A file that has not been read yet.
#[derive(Debug, Clone)]
pub struct Input {
    pub path: String,
    pub size: u64,
    digest: Option<Digest>,
}

impl Input {
    pub fn new(path: String, entry: &Entry) -> Self {
        // A file past the limit is never read, and gets its own finding.
        Self { path, size: if entry.size > MAX_FILE_BYTES { 0 } else { entry.size }, digest: entry.digest }
    }

    pub fn digest(&self, tree: &dyn Tree) -> Option<Digest> {
        self.digest.or_else(|| Some(Digest(Sha256::digest(tree.read(&self.path).ok()?).into())))
    }
}

pub fn read(tree: &dyn Tree, path: &str) -> Result<Vec<u8>> {
    let bytes = tree.read(path)?;
    let is_picture = [".png", ".jpg", ".gif", ".svg", ".pdf"].iter().any(|end| path.ends_with(end));
    if bytes.starts_with(b"version https://git-lfs.github.com/spec/") && !is_picture {
        let finding =
            Finding::error(fault::LFS, "this is a Git LFS pointer, not the file that it stands for");
        return Err(fault::in_file(
            finding.fix("commit the file itself, or exclude it in nimsync.yaml"),
            path,
        )
        .into());
    }
    Ok(bytes)
}

pub fn documents(tree: &dyn Tree, path: &str) -> Result<Vec<Document>> {
    Ok(yaml::documents(&yaml::decode(path, &read(tree, path)?)?)?)
}

/// The one document of a file such as `Chart.yaml`.
pub fn mapping(tree: &dyn Tree, path: &str) -> Result<Document> {
    match <[Document; 1]>::try_from(documents(tree, path)?) {
        Ok([document]) if document.json.is_object() => Ok(document),
        _ => {
            let finding = Finding::error(fault::BROKEN, format!("{} must be one mapping", tree::name(path)));
            Err(fault::in_file(finding.fix("write one document of `key: value` lines"), path).into())
        }
    }
}

/// Lists each folder once.
pub struct Folders<'a> {
    pub tree: &'a dyn Tree,
    /// With the number of links on the way to each.
    listed: HashMap<String, (Rc<[Entry]>, usize)>,
    linked_entries: usize,
}

impl<'a> Folders<'a> {
    pub fn new(tree: &'a dyn Tree) -> Self {
        Self { tree, listed: HashMap::new(), linked_entries: 0 }
    }

    pub fn list(&mut self, folder: &str) -> Result<Rc<[Entry]>> {
        if let Some((entries, _)) = self.listed.get(folder) {
            return Ok(entries.clone());
        }
        let links = self.listed.get(tree::parent(folder)).map_or(0, |(siblings, links)| {
            links + usize::from(find(siblings, tree::name(folder)).is_some_and(|entry| entry.linked))
        });
        if links > MAX_NESTED_LINKS || links > 0 && self.is_endless() {
            self.linked_entries = usize::MAX;
            return Err(TreeFault::Loop.at(folder).into());
        }
        let entries = Rc::<[Entry]>::from(self.tree.list(folder)?);
        if links > 0 {
            self.linked_entries += entries.len() + 1;
        }
        self.listed.insert(folder.to_owned(), (entries.clone(), links));
        Ok(entries)
    }

    pub fn is_endless(&self) -> bool {
        self.linked_entries > MAX_LINKED_ENTRIES
    }

    /// The file at `path`, if there is one.
    pub fn file(&mut self, path: &str) -> Result<Option<Input>> {
        if self.tree.kind(path)? != Some(EntryKind::File) {
            return Ok(None);
        }
        Ok(find(&self.list(tree::parent(path))?, tree::name(path))
            .map(|entry| Input::new(path.to_owned(), entry)))
    }

    pub fn is_folder(&self, path: &str) -> Result<bool> {
        Ok(self.tree.kind(path)? == Some(EntryKind::Folder))
    }

    /// Every file at any depth, but for those in hidden folders.
    pub fn files_below(&mut self, folder: &str) -> Result<Vec<Input>> {
        let (mut files, mut pending) = (Vec::new(), vec![folder.to_owned()]);
        while let Some(folder) = pending.pop() {
            for entry in self.list(&folder)?.iter() {
                let path = tree::child(&folder, &entry.name);
                match entry.kind {
                    EntryKind::File => files.push(Input::new(path, entry)),
                    EntryKind::Folder if entry.name.starts_with('.') => {}
                    EntryKind::Folder => pending.push(path),
                }
            }
        }
        Ok(files)
    }
}

pub fn find<'a>(entries: &'a [Entry], name: &str) -> Option<&'a Entry> {
    entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok().map(|index| &entries[index])
}
