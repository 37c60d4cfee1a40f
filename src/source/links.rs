//! Follows symbolic links, the same way in a commit and in a folder.

use crate::manifest::tree::{MAX_FILE_BYTES, child, split};
use crate::manifest::{Digest, Entry, EntryKind, Tree, TreeError, TreeFault};

/// As on Linux.
const MAX_LINKS: usize = 40;

pub enum Node {
    File { size: u64, digest: Option<Digest> },
    Folder { digest: Option<Digest> },
    Link(String),
}

/// Files by their real paths: no step but the last is a link, and each but the last is a folder.
pub trait Nodes: Send + Sync {
    fn node(&self, path: &str) -> Result<Option<Node>, TreeFault>;
    /// Sorted by name.
    fn children(&self, folder: &str) -> Result<Vec<(String, Node)>, TreeFault>;
    fn content(&self, file: &str) -> Result<Vec<u8>, TreeFault>;
}

pub struct Linked<N>(pub N);

/// A place reached from the root.
#[derive(Clone)]
struct Spot {
    real: String,
    kind: EntryKind,
    size: u64,
    digest: Option<Digest>,
}

impl Spot {
    fn folder(real: &str) -> Self {
        Self { real: real.to_owned(), kind: EntryKind::Folder, size: 0, digest: None }
    }
}

impl<N: Nodes> Linked<N> {
    fn step(&self, from: &Spot, name: &str, links: &mut usize) -> Result<Option<Spot>, TreeFault> {
        match name {
            "" | "." => Ok(Some(from.clone())),
            _ if from.kind == EntryKind::File => Ok(None),
            ".." if from.real.is_empty() => Err(TreeFault::Outside),
            ".." => Ok(Some(Spot::folder(split(&from.real).0))),
            _ => {
                let node = self.0.node(&child(&from.real, name))?;
                node.map(|node| self.arrive(from, name, node, links)).transpose()
            }
        }
    }

    fn arrive(&self, from: &Spot, name: &str, node: Node, links: &mut usize) -> Result<Spot, TreeFault> {
        let real = child(&from.real, name);
        match node {
            Node::File { size, digest } => Ok(Spot { real, kind: EntryKind::File, size, digest }),
            Node::Folder { digest } => Ok(Spot { real, kind: EntryKind::Folder, size: 0, digest }),
            Node::Link(target) if target.starts_with('/') => Err(TreeFault::Outside),
            Node::Link(_) if *links == MAX_LINKS => Err(TreeFault::Loop),
            Node::Link(target) => {
                *links += 1;
                target.split('/').try_fold(from.clone(), |spot, name| {
                    self.step(&spot, name, links)?.ok_or_else(|| TreeFault::Dangling(target.clone()))
                })
            }
        }
    }

    /// Also tells whether the path ends in a folder that it has already passed through, by way of a link.
    fn find(&self, path: &str) -> Result<Option<(Spot, bool)>, TreeFault> {
        let (mut spot, mut passed, mut links) = (Spot::folder(""), Vec::new(), 0);
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let Some(next) = self.step(&spot, name, &mut links)? else { return Ok(None) };
            passed.push(std::mem::replace(&mut spot, next).real);
        }
        let circular = links > 0 && passed.contains(&spot.real);
        Ok(Some((spot, circular)))
    }

    fn entries(&self, folder: &str) -> Result<Vec<Entry>, TreeFault> {
        let folder = match self.find(folder)?.ok_or(TreeFault::Missing)? {
            (Spot { kind: EntryKind::File, .. }, _) => return Err(TreeFault::NotAFolder),
            (_, true) => return Err(TreeFault::Loop),
            (spot, false) => spot,
        };
        let entry = |(name, node): (String, Node)| {
            if let Node::File { size, digest } = node {
                return Entry { name, kind: EntryKind::File, size, digest, linked: false };
            }
            let linked = matches!(node, Node::Link(_));
            let Spot { kind, size, digest, .. } =
                self.arrive(&folder, &name, node, &mut 0).unwrap_or_else(|_| Spot::folder(""));
            Entry { name, kind, size, digest, linked }
        };
        Ok(self.0.children(&folder.real)?.into_iter().map(entry).collect())
    }

    fn bytes(&self, file: &str) -> Result<Vec<u8>, TreeFault> {
        match self.find(file)?.ok_or(TreeFault::Missing)?.0 {
            Spot { kind: EntryKind::Folder, .. } => Err(TreeFault::NotAFile),
            Spot { size, .. } if size > MAX_FILE_BYTES => Err(TreeFault::TooLarge),
            Spot { real, .. } => self.0.content(&real),
        }
    }
}

impl<N: Nodes> Tree for Linked<N> {
    fn list(&self, folder: &str) -> Result<Vec<Entry>, TreeError> {
        self.entries(folder).map_err(|fault| fault.at(folder))
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, TreeError> {
        self.bytes(file).map_err(|fault| fault.at(file))
    }

    fn kind(&self, path: &str) -> Result<Option<EntryKind>, TreeError> {
        Ok(self.find(path).map_err(|fault| fault.at(path))?.map(|(spot, _)| spot.kind))
    }
}
