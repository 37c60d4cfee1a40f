//! A repository's objects, on this machine or fetched to it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{Binding, Oid, Repository, RepositoryOpenFlags};

use super::address::{Address, Server};
use super::cache::{Cache, Fetched};
use super::commit_tree::Listings;
use super::{Error, refs};

/// Above this many remembered sizes, they are forgotten.
const MAX_SIZES: usize = 250_000;

/// A repository that commits can be taken from.
pub struct Store {
    pub address: Address,
    pub cache: Option<Cache>,
    /// Of blobs. Without them, listing a folder would unpack a header for each file in each commit.
    sizes: Mutex<HashMap<Oid, u64>>,
    /// Without them, each commit would unpack the folders that it leaves alone.
    pub listings: Mutex<Listings>,
    /// Of the ancestors that were last asked for. The next commit has nearly the same, each in a pack of its own.
    pub parents: Mutex<HashMap<Oid, Vec<Oid>>>,
}

/// One commit, with a handle of its own, so that reading it never waits for a fetch.
pub struct Pinned {
    pub store: Arc<Store>,
    pub commit: Oid,
    repo: Mutex<Repository>,
    /// What a fresh clone lacks too, another will not bring.
    recloned: AtomicBool,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Opens the repository at exactly this path, with or without its `.git`.
pub fn open_at(path: &Path) -> Result<Repository, git2::Error> {
    let open = |path: &Path| Repository::open_ext(path, RepositoryOpenFlags::NO_SEARCH, [""; 0]);
    open(path).or_else(|error| open(&path.with_added_extension("git")).map_err(|_| error))
}

impl Store {
    /// `home` is the server that the token belongs to.
    pub fn new(address: Address, home: Option<Server>) -> Result<Arc<Self>, Error> {
        let cache = match &address {
            Address::Server(server) => Some(Cache::new(server.clone(), home)?),
            _ => None,
        };
        Ok(Arc::new(Self {
            address,
            cache,
            sizes: Mutex::default(),
            listings: Mutex::default(),
            parents: Mutex::default(),
        }))
    }

    /// A new handle each time: an old one keeps deleted packs open, and misses a changed configuration.
    pub fn open(&self) -> Result<Repository, git2::Error> {
        match &self.cache {
            Some(cache) => cache.open(),
            None => open_at(self.address.to_string().as_ref()),
        }
    }

    /// The commit that a revision such as `main`, `v2` or `1a2b3c~2` means now, and its branch.
    pub fn pin(self: &Arc<Self>, revision: &str) -> Result<(Pinned, Option<String>), Error> {
        let (name, steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let Fetched { repo, mut commit, mut branch } = match &self.cache {
            Some(cache) => cache.fetch(name)?,
            None => {
                let repo = self.open()?;
                let (commit, branch) = refs::resolve(&repo, name)?;
                Fetched { repo, commit, branch }
            }
        };
        if !steps.is_empty() {
            let found = repo.revparse_single(&format!("{commit}{steps}")).and_then(|it| it.peel_to_commit());
            let advice = refs::shallow_advice(&repo);
            let missing = |_| Error::Unusable(format!("{} has no commit `{revision}`{advice}", self.address));
            (commit, branch) = (found.map_err(missing)?.id(), None);
        }
        Ok((Pinned { store: self.clone(), commit, repo: repo.into(), recloned: false.into() }, branch))
    }
}

impl Pinned {
    /// Reads objects that the commit must have. If that fails, a cache is repaired and read again.
    pub fn read<T>(&self, read: impl Fn(&Repository) -> Result<T, git2::Error>) -> Result<T, Error> {
        let mut repo = locked(&self.repo);
        read(&repo).or_else(|error| {
            // Another process may only have repacked.
            if let Ok(reopened) = self.store.open()
                && let Ok(value) = read(&reopened)
            {
                *repo = reopened;
                return Ok(value);
            }
            let cache = self.store.cache.as_ref().filter(|_| !self.recloned.load(Relaxed)).ok_or(error)?;
            *repo = cache.replace(&self.commit.to_string(), self.commit.object_format())?.repo;
            self.recloned.store(true, Relaxed);
            Ok(read(&repo)?)
        })
    }

    pub fn size(&self, blob: Oid) -> Result<u64, Error> {
        if let Some(&size) = locked(&self.store.sizes).get(&blob) {
            return Ok(size);
        }
        let size = self.read(|repo| blob_size(repo, blob))?;
        let mut sizes = locked(&self.store.sizes);
        if sizes.len() >= MAX_SIZES {
            sizes.clear();
        }
        sizes.insert(blob, size);
        Ok(size)
    }
}

/// Without unpacking it. git2's `read_header` panics on the unknown types that a damaged pack has.
fn blob_size(repo: &Repository, blob: Oid) -> Result<u64, git2::Error> {
    let (objects, mut size, mut kind) = (repo.odb()?, 0, libgit2_sys::GIT_OBJECT_ANY);
    // SAFETY: all four pointers outlive the call.
    let code = unsafe { libgit2_sys::git_odb_read_header(&mut size, &mut kind, objects.raw(), blob.raw()) };
    match (code, kind) {
        (0, libgit2_sys::GIT_OBJECT_BLOB) => Ok(size as u64),
        _ => Err(git2::Error::from_str(&format!("the blob {blob} is missing or damaged"))),
    }
}
