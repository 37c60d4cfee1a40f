//! The files of a commit. Only the folders that are asked for are unpacked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use git2::Oid;

use super::Error;
use super::links::{Node, Nodes};
use super::store::{Pinned, locked};
use super::submodules::{Author, Submodules};
use crate::manifest::tree::{MAX_FILE_BYTES, child, split};
use crate::manifest::{Digest, TreeFault};

const FOLDER: i32 = 0o040000;
const LINK: i32 = 0o120000;
pub const SUBMODULE: i32 = 0o160000;
const MAX_LINK_BYTES: u64 = 4096;
/// Above this many remembered folders, they are forgotten.
const MAX_LISTINGS: usize = 25_000;

pub struct CommitTree {
    root: Arc<Pinned>,
    submodules: Arc<Submodules>,
    author: Author,
    folders: Mutex<HashMap<String, Arc<Folder>>>,
}

struct Folder {
    /// The commit that has the folder: the root's, or a submodule's.
    pinned: Arc<Pinned>,
    /// The path at which that commit's files start.
    mount: String,
    /// Sorted by name.
    items: Arc<[Item]>,
}

/// For each path, the tree that was last read there, and its items.
pub type Listings = HashMap<String, (Oid, Arc<[Item]>)>;

pub struct Item {
    name: String,
    mode: i32,
    id: Oid,
    size: OnceLock<u64>,
}

impl From<Error> for TreeFault {
    fn from(error: Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl CommitTree {
    pub fn new(root: Arc<Pinned>, submodules: Arc<Submodules>, author: Author) -> Self {
        Self { root, submodules, author, folders: Mutex::default() }
    }

    fn folder(&self, path: &str) -> Result<Arc<Folder>, TreeFault> {
        if let Some(folder) = locked(&self.folders).get(path) {
            return Ok(folder.clone());
        }
        let folder = Arc::new(if path.is_empty() {
            Folder::read(self.root.clone(), "", path, self.root.commit)?
        } else {
            let (above, name) = split(path);
            let above = self.folder(above)?;
            let item = above.item(name).ok_or(TreeFault::Missing)?;
            match item.mode {
                SUBMODULE => Folder::read(self.submodule(&above, path, item.id)?, path, path, item.id)?,
                _ => Folder::read(above.pinned.clone(), &above.mount, path, item.id)?,
            }
        });
        locked(&self.folders).insert(path.to_owned(), folder.clone());
        Ok(folder)
    }

    fn submodule(&self, above: &Folder, path: &str, commit: Oid) -> Result<Arc<Pinned>, TreeFault> {
        let file = child(&above.mount, ".gitmodules");
        let gitmodules = match self.node(&file)? {
            Some(Node::File { size: ..=MAX_FILE_BYTES, .. }) => self.content(&file)?,
            _ => Vec::new(),
        };
        let gitmodules = String::from_utf8_lossy(&gitmodules);
        let within = path[above.mount.len()..].trim_start_matches('/');
        let pinned = self.submodules.enter(&above.pinned.store, &gitmodules, within, commit, self.author);
        pinned.map(Arc::new).map_err(|why| TreeFault::Unreadable(format!("submodule `{path}`: {why}")))
    }
}

impl Folder {
    /// `id` is a tree's or a commit's.
    fn read(pinned: Arc<Pinned>, mount: &str, path: &str, id: Oid) -> Result<Self, TreeFault> {
        let known = locked(&pinned.store.listings).get(path).filter(|(known, _)| *known == id).cloned();
        let items = known.map_or_else(|| Self::unpack(&pinned, id), |(_, items)| Ok(items))?;
        let mut listings = locked(&pinned.store.listings);
        if listings.len() >= MAX_LISTINGS {
            listings.clear();
        }
        listings.insert(path.to_owned(), (id, items.clone()));
        drop(listings);
        Ok(Self { pinned, mount: mount.to_owned(), items })
    }

    fn unpack(pinned: &Pinned, id: Oid) -> Result<Arc<[Item]>, TreeFault> {
        let mut items: Vec<_> = pinned.read(|repo| {
            let item = |entry: git2::TreeEntry| Item {
                name: String::from_utf8_lossy(entry.name_bytes()).into_owned(),
                mode: entry.filemode(),
                id: entry.id(),
                size: OnceLock::new(),
            };
            Ok(repo.find_object(id, None)?.peel_to_tree()?.iter().map(item).collect())
        })?;
        items.sort_by(|a, b| a.name.cmp(&b.name));
        // Git would not check such a tree out, and a renderer's copy of it could land outside its folder.
        let odd = |item: &Item| matches!(&*item.name, "" | "." | "..") || item.name.contains('/');
        if items.iter().any(odd) || items.windows(2).any(|pair| pair[0].name == pair[1].name) {
            return Err(TreeFault::Unreadable("has a file whose name is repeated or not valid".into()));
        }
        Ok(items.into())
    }

    fn item(&self, name: &str) -> Option<&Item> {
        self.items.binary_search_by(|item| item.name.as_str().cmp(name)).ok().map(|index| &self.items[index])
    }

    fn blob(&self, item: &Item) -> Result<Vec<u8>, Error> {
        self.pinned.read(|repo| Ok(repo.odb()?.read(item.id)?.data().to_vec()))
    }

    fn node(&self, item: &Item) -> Result<Node, TreeFault> {
        let mut digest = Digest([0; 32]);
        digest.0[..item.id.as_bytes().len()].copy_from_slice(item.id.as_bytes());
        if matches!(item.mode, FOLDER | SUBMODULE) {
            return Ok(Node::Folder { digest: Some(digest) });
        }
        let size = item.size.get().map_or_else(|| self.pinned.size(item.id), |&size| Ok(size))?;
        Ok(match (item.mode, *item.size.get_or_init(|| size)) {
            (LINK, 1..=MAX_LINK_BYTES) => Node::Link(String::from_utf8_lossy(&self.blob(item)?).into_owned()),
            (LINK, _) => Node::Link("/".into()),
            (_, size) => Node::File { size, digest: Some(digest) },
        })
    }
}

impl Nodes for CommitTree {
    fn node(&self, path: &str) -> Result<Option<Node>, TreeFault> {
        let (folder, name) = split(path);
        let folder = self.folder(folder)?;
        folder.item(name).map(|item| folder.node(item)).transpose()
    }

    fn children(&self, folder: &str) -> Result<Vec<(String, Node)>, TreeFault> {
        let folder = self.folder(folder)?;
        folder.items.iter().map(|item| Ok((item.name.clone(), folder.node(item)?))).collect()
    }

    fn content(&self, file: &str) -> Result<Vec<u8>, TreeFault> {
        let (folder, name) = split(file);
        let folder = self.folder(folder)?;
        Ok(folder.blob(folder.item(name).ok_or(TreeFault::Missing)?)?)
    }
}
