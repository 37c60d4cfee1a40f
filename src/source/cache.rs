//! A bare copy of a server's repository, shared by all of the user's processes.
//!
//! Fetches only add files, each by a rename, so they share the cache's lock, and a crash leaves nothing in
//! the way. Replacing and compacting take it alone. The kernel frees it when its holder dies.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use git2::{
    AutotagOption, Direction, ErrorClass, FetchOptions, ObjectFormat, Oid, PushOptions, RemoteHead,
    RemoteRedirect, Repository, RepositoryInitOptions,
};
use sha2::{Digest, Sha256};

use super::access::{Access, DEADLINE};
use super::address::Server;
use super::refs::{self, Ref};
use super::{Error, haves, packs, setup};
use crate::secret::variable;

#[derive(Clone)]
pub struct Cache {
    server: Server,
    home: Option<Server>,
    folder: PathBuf,
}

pub struct Fetched {
    pub repo: Repository,
    pub commit: Oid,
    pub branch: Option<String>,
}

enum Failure {
    /// A fresh copy, in this format, may not have the problem.
    Copy(ObjectFormat, Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Cache {
    /// `home` is the server that the token belongs to.
    pub fn new(server: Server, home: Option<Server>) -> Result<Self, Error> {
        let chosen = variable("NIMSYNC_CACHE_DIR").map(PathBuf::from);
        let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("nimsync")));
        let root = root.ok_or_else(|| Error::Unusable("no home folder: set NIMSYNC_CACHE_DIR".into()))?;
        let folder = root.join("git").join(hex::encode(&Sha256::digest(server.to_string())[..12]));
        Ok(Self { server, home, folder })
    }

    pub fn open(&self) -> Result<Repository, git2::Error> {
        Repository::open_bare(self.folder.join("copy"))
    }

    /// Fetches a branch, tag or commit. A full commit id that the copy has needs no network.
    pub fn fetch(&self, name: &str) -> Result<Fetched, Error> {
        let mut lock = self.lock(File::try_lock_shared)?;
        if self.open().is_err() {
            drop(lock);
            lock = self.lock(File::try_lock)?;
        }
        // Another process may have made the copy meanwhile.
        let Ok(repo) = self.open() else { return self.clone_aside(name, ObjectFormat::Sha1) };
        let before = packs::count(&repo);
        let result = self.fetch_into(&repo, name);
        drop(lock);
        match result {
            Ok((commit, branch)) => match self.tidy(&repo, before) {
                Ok(false) => Ok(Fetched { repo, commit, branch }),
                Ok(true) => Ok(Fetched { repo: self.open()?, commit, branch }),
                // A pack that cannot be merged is damaged, or there is no room; it would be tried for ever.
                Err(_) => self.replace(name, repo.object_format()).or(Ok(Fetched { repo, commit, branch })),
            },
            Err(Failure::Copy(format, _)) => self.replace(name, format),
            Err(Failure::Other(error)) => Err(error),
        }
    }

    /// Fetches the refs that `is_wanted` picks, of which there may be none, and gives their commits.
    pub fn fetch_refs(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<BTreeMap<String, Oid>, Error> {
        let repo = self.open().or_else(|_| self.fetch("HEAD").map(|fetched| fetched.repo))?;
        let lock = self.lock(File::try_lock_shared)?;
        let listed = self.visit(&repo, |_| Ok(Vec::new()));
        drop(lock);
        let listed = listed.map_err(|(Failure::Copy(_, error) | Failure::Other(error))| error)?;
        let fetch = |(name, found): (String, Ref)| match repo.find_commit(found.commit) {
            Ok(_) => Ok((name, found.commit)),
            Err(_) => self.fetch(&name).map(|fetched| (name, fetched.commit)),
        };
        listed.into_iter().filter(|(name, _)| is_wanted(name)).map(fetch).collect()
    }

    /// Moves the server's ref forward to a commit of the copy. It never forces.
    pub fn push(&self, commit: Oid, name: &str) -> Result<(), Error> {
        let (repo, access) = (self.open()?, Access::new(&self.server, self.home.as_ref()));
        let mut callbacks = access.callbacks();
        callbacks.push_update_reference(|_, refusal| {
            refusal.map_or(Ok(()), |why| Err(git2::Error::from_str(why)))
        });
        let mut options = PushOptions::new();
        options
            .remote_callbacks(callbacks)
            .proxy_options(access.proxy())
            .follow_redirects(RemoteRedirect::None);
        let pushed = repo
            .remote_anonymous(&self.server.to_string())?
            .push(&[format!("{commit}:{name}")], Some(&mut options));
        let explain = |error| {
            access
                .explain(&error)
                .to_string()
                .replacen("fetch", "push to", 1)
                .replace("may read", "may write to")
        };
        pushed.map_err(|error| Error::Unreachable(explain(error)))?;
        haves::add(&repo, commit).map_err(|error| self.unwritable(error))
    }

    /// Replaces a damaged copy.
    pub fn replace(&self, name: &str, format: ObjectFormat) -> Result<Fetched, Error> {
        tracing::info!(repository = %self.server, "cloning afresh, since the cached copy is unusable");
        let _lock = self.lock(File::try_lock)?;
        self.clone_aside(name, format)
    }

    /// The old copy stays until the new one is whole: it may be all there is during an outage.
    fn clone_aside(&self, name: &str, format: ObjectFormat) -> Result<Fetched, Error> {
        let (fresh, copy) = (self.folder.join("fresh"), self.folder.join("copy"));
        let clone = |format| {
            let _ = fs::remove_dir_all(&fresh);
            self.fetch_into(&create(&fresh, format).map_err(|error| self.unwritable(error.message()))?, name)
        };
        let (commit, branch) = match clone(format) {
            Err(Failure::Copy(other, _)) if other != format => clone(other),
            result => result,
        }
        .map_err(|(Failure::Copy(_, error) | Failure::Other(error))| {
            let _ = fs::remove_dir_all(&fresh);
            error
        })?;
        let _ = fs::remove_dir_all(&copy);
        fs::rename(fresh, copy).map_err(|error| self.unwritable(error))?;
        Ok(Fetched { repo: self.open()?, commit, branch })
    }

    fn fetch_into(&self, repo: &Repository, name: &str) -> Result<(Oid, Option<String>), Failure> {
        if let Some(commit) = refs::by_full_id(repo, name) {
            return Ok((commit, None));
        }
        let mut chosen = None;
        let listed = self.visit(repo, |listed| {
            chosen = refs::choose(name, |full| listed.iter().find(|r| r.0 == full).map(|r| r.1.clone()))?;
            Ok(match &chosen {
                Some(found) if repo.find_commit(found.commit).is_ok() => Vec::new(),
                Some(found) => vec![found.name.clone()],
                None if refs::is_id(name) && refs::by_id(repo, name).is_none() => {
                    vec!["refs/heads/*:refs/heads/*".into(), "refs/tags/*:refs/tags/*".into()]
                }
                None => Vec::new(),
            })
        })?;
        if let Some(found) = chosen {
            repo.find_commit(found.commit).map_err(|e| Failure::Copy(repo.object_format(), e.into()))?;
            haves::add(repo, found.commit).map_err(|error| self.unwritable(error))?;
            return Ok((found.commit, found.branch()));
        }
        if matches!(name.len(), 40 | 64) && refs::is_id(name) && refs::by_id(repo, name).is_none() {
            // On no branch or tag. Some servers hand it out all the same; the others refuse.
            let _ = self.visit(repo, |_| Ok(vec![name.to_owned()]));
        }
        let missing = || refs::missing(name, &self.server.to_string(), listed.iter().map(|r| r.0.as_str()));
        let commit = refs::by_id(repo, name).ok_or_else(missing)?;
        haves::add(repo, commit).map_err(|error| self.unwritable(error))?;
        Ok((commit, None))
    }

    /// Lists the server's refs and downloads the refspecs that `want` picks, over one connection.
    fn visit(
        &self,
        repo: &Repository,
        want: impl FnOnce(&[(String, Ref)]) -> Result<Vec<String>, Error>,
    ) -> Result<Vec<(String, Ref)>, Failure> {
        if self.server.url().scheme() != "git" {
            setup::trust_system_authorities();
        }
        let access = Access::new(&self.server, self.home.as_ref());
        let failed = |error: git2::Error| {
            use ErrorClass::{Indexer, Invalid, Object, Odb, Reference, Tree, Zlib};
            match error.class() {
                Indexer | Invalid | Object | Odb | Reference | Tree | Zlib => {
                    Failure::Copy(repo.object_format(), access.explain(&error))
                }
                _ => Failure::Other(access.explain(&error)),
            }
        };
        let folder = haves::fetcher(repo).map_err(|error| self.unwritable(error))?;
        let fetcher = Repository::open_bare(&folder).map_err(failed)?;
        repo.odb().and_then(|objects| fetcher.set_odb(&objects)).map_err(failed)?;
        let mut remote = fetcher.remote_anonymous(&self.server.to_string()).map_err(failed)?;
        let connection =
            remote.connect_auth(Direction::Fetch, Some(access.callbacks()), Some(access.proxy()));
        let mut connection = connection.map_err(failed)?;
        let listed = peel(connection.list().map_err(failed)?);
        let format = listed.first().map_or(repo.object_format(), |r| r.1.commit.object_format());
        if format != repo.object_format() {
            return Err(Failure::Copy(
                format,
                Error::Unusable("the server changed its object format".into()),
            ));
        }
        let refspecs = want(&listed)?;
        if !refspecs.is_empty() {
            let mut options = FetchOptions::new();
            options.remote_callbacks(access.callbacks()).proxy_options(access.proxy());
            options.download_tags(AutotagOption::None);
            connection.remote().download(&refspecs, Some(&mut options)).map_err(|error| match error {
                // A transfer writes no file but the pack.
                error if error.class() == ErrorClass::Os && !writable(repo) => {
                    self.unwritable(error.message()).into()
                }
                error => failed(error),
            })?;
        }
        Ok(listed)
    }

    /// Each fetch adds a pack. They are merged when no new commit is waiting, unless there is no such time.
    /// True if they were merged.
    fn tidy(&self, repo: &Repository, packs_before: usize) -> anyhow::Result<bool> {
        let packs = packs::count(repo);
        if packs < if packs == packs_before { 16 } else { 48 } {
            return Ok(false);
        }
        let lock = self.lock_file()?;
        if lock.try_lock().is_err() {
            return Ok(false);
        }
        let _ = fs::remove_dir_all(haves::scratch(repo));
        packs::merge(repo).map(|()| true)
    }

    fn lock_file(&self) -> Result<File, Error> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.and_then(|()| File::create(self.folder.join("lock"))).map_err(|error| self.unwritable(error))
    }

    fn lock(&self, take: fn(&File) -> Result<(), TryLockError>) -> Result<File, Error> {
        let (file, start) = (self.lock_file()?, Instant::now());
        loop {
            match take(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if start.elapsed() < DEADLINE => {
                    thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(self.unwritable(error)),
            }
        }
    }

    fn unwritable(&self, why: impl std::fmt::Display) -> Error {
        let folder = self.folder.display();
        Error::Unusable(format!("cannot write the Git cache {folder}: {why}; NIMSYNC_CACHE_DIR moves it"))
    }
}

fn create(folder: &Path, format: ObjectFormat) -> Result<Repository, git2::Error> {
    let mut options = RepositoryInitOptions::new();
    Repository::init_opts(folder, options.bare(true).external_template(false).object_format(format))
}

fn writable(repo: &Repository) -> bool {
    tempfile::tempfile_in(repo.path()).and_then(|mut file| file.write_all(&[0; 1 << 16])).is_ok()
}

/// Each advertised name with what it comes to: HEAD's branch, a tag's commit.
fn peel(heads: &[RemoteHead]) -> Vec<(String, Ref)> {
    let mut listed: Vec<(String, Ref)> = Vec::new();
    for head in heads.iter().filter(|head| !head.oid().is_zero()) {
        match (head.name().strip_suffix("^{}"), listed.last_mut()) {
            (Some(tag), Some((name, found))) if tag == name => found.commit = head.oid(),
            _ => {
                let name = head.symref_target().unwrap_or(head.name()).to_owned();
                listed.push((head.name().to_owned(), Ref { name, commit: head.oid() }));
            }
        }
    }
    listed
}
