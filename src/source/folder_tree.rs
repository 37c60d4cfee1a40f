//! The files of a folder as it stands, less what Git ignores.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use git2::Repository;

use super::commit_tree::SUBMODULE;
use super::links::{Node, Nodes};
use super::store::{locked, open_at};
use super::submodules::ABSENT;
use crate::manifest::TreeFault;
use crate::manifest::tree::{MAX_FILE_BYTES, child, split};

pub struct FolderTree {
    root: PathBuf,
    /// For each folder seen, the checkout whose rules of ignoring hold there.
    checkouts: Mutex<HashMap<String, Option<Arc<Checkout>>>>,
}

struct Checkout {
    mount: String,
    repo: Mutex<Repository>,
}

fn unreadable(error: impl ToString) -> TreeFault {
    TreeFault::Unreadable(error.to_string())
}

/// Whether Git leaves a path out. A tracked file is never left out, whatever pattern matches it.
pub fn is_ignored(repo: &Repository, path: &str) -> Result<bool, git2::Error> {
    let index = repo.index()?;
    let tracked =
        index.get_path(Path::new(path), 0).is_some() || index.find_prefix(format!("{path}/")).is_ok();
    Ok(!tracked && repo.is_path_ignored(path)?)
}

impl Checkout {
    fn within<'a>(&self, path: &'a str) -> &'a str {
        path[self.mount.len()..].trim_start_matches('/')
    }
}

impl FolderTree {
    /// `repo` is the repository whose work tree is `root`, if any.
    pub fn new(root: PathBuf, repo: Option<Repository>) -> Self {
        let checkout = repo.map(|repo| Arc::new(Checkout { mount: String::new(), repo: repo.into() }));
        Self { root, checkouts: Mutex::new([(String::new(), checkout)].into()) }
    }

    fn checkout(&self, folder: &str) -> Result<Option<Arc<Checkout>>, TreeFault> {
        if let Some(known) = locked(&self.checkouts).get(folder) {
            return Ok(known.clone());
        }
        let mut checkout = self.checkout(split(folder).0)?;
        if let Some(outer) = &checkout {
            let index = locked(&outer.repo).index().map_err(unreadable)?;
            let entry = index.get_path(Path::new(outer.within(folder)), 0);
            if self.root.join(folder).join(".git").exists() {
                let repo = open_at(&self.root.join(folder)).map_err(|error| unreadable(error.message()))?;
                checkout = Some(Arc::new(Checkout { mount: folder.to_owned(), repo: repo.into() }));
            } else if entry.is_some_and(|entry| entry.mode == SUBMODULE as u32) {
                return Err(unreadable(format!("submodule `{folder}`: {ABSENT}")));
            }
        }
        locked(&self.checkouts).insert(folder.to_owned(), checkout.clone());
        Ok(checkout)
    }

    /// An absolute link to a place inside the root is as good as a relative one.
    fn link(&self, path: &str) -> io::Result<Node> {
        let mut target = fs::read_link(self.root.join(path))?;
        if let Ok(inside) = target.strip_prefix(&self.root) {
            target = Path::new(&"../".repeat(path.matches('/').count())).join(inside);
        }
        Ok(Node::Link(target.to_string_lossy().into_owned()))
    }
}

impl Nodes for FolderTree {
    fn node(&self, path: &str) -> Result<Option<Node>, TreeFault> {
        let (folder, name) = split(path);
        let checkout = self.checkout(folder)?;
        let metadata = match fs::symlink_metadata(self.root.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(unreadable)?,
        };
        let ignored = checkout.map_or(Ok(false), |it| is_ignored(&locked(&it.repo), it.within(path)));
        Ok(if name == ".git" || ignored.map_err(|error| unreadable(error.message()))? {
            None
        } else if metadata.is_symlink() {
            Some(self.link(path).map_err(unreadable)?)
        } else if metadata.is_dir() {
            Some(Node::Folder { digest: None })
        } else {
            // Pipes and devices are left out, as Git leaves them: reading one may never end.
            metadata.is_file().then_some(Node::File { size: metadata.len(), digest: None })
        })
    }

    fn children(&self, folder: &str) -> Result<Vec<(String, Node)>, TreeFault> {
        self.checkout(folder)?;
        let mut children = Vec::new();
        for entry in fs::read_dir(self.root.join(folder)).map_err(unreadable)? {
            let name = entry.map_err(unreadable)?.file_name().into_string();
            let name =
                name.map_err(|name| unreadable(format!("the name {name:?} is not UTF-8; rename it")))?;
            children.extend(self.node(&child(folder, &name))?.map(|node| (name, node)));
        }
        children.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(children)
    }

    fn content(&self, file: &str) -> Result<Vec<u8>, TreeFault> {
        let mut content = Vec::new();
        let file = File::open(self.root.join(file)).map_err(unreadable)?;
        let size = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).map_err(unreadable)?;
        if size as u64 > MAX_FILE_BYTES { Err(TreeFault::TooLarge) } else { Ok(content) }
    }
}
