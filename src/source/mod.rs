//! Git repositories and folders, as snapshots to render. Every call blocks.

mod access;
mod address;
mod cache;
mod checkout;
mod commit_tree;
mod error;
mod folder;
mod folder_tree;
mod haves;
mod history;
mod identity;
mod links;
mod notes;
mod packs;
mod reach;
mod refs;
mod setup;
mod signature;
mod store;
mod submodules;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use checkout::Checkout;
pub use error::Error;
pub use history::Commit;
pub use notes::Notes;
pub use setup::init;
pub use signature::Trust;

use self::address::Address;
use self::commit_tree::CommitTree;
use self::folder::Found;
use self::folder_tree::FolderTree;
use self::links::Linked;
use self::store::{Pinned, Store, locked};
use self::submodules::{Author, Submodules};
use crate::check::Finding;
use crate::manifest::tree::{split, upwards};
use crate::manifest::{Tree, TreeError, TreeFault, tree};

/// Not `Debug`, since the location may hold a password.
#[derive(Clone, Default)]
pub struct Spec {
    /// A Git URL, a folder or a file.
    pub location: String,
    pub reference: Option<String>,
    pub path: Option<String>,
    pub trust: Trust,
}

pub struct Source {
    /// `None` outside Git.
    store: Option<Arc<Store>>,
    /// The root, if snapshots are of a folder as it stands.
    folder: Option<PathBuf>,
    reference: String,
    path: String,
    repository: String,
    trust: Trust,
    submodules: Arc<Submodules>,
    latest: Mutex<Option<Snapshot>>,
}

#[derive(Clone)]
pub struct Snapshot {
    pub tree: Arc<dyn Tree>,
    /// For a dirty folder, the commit that it was edited from.
    pub commit: Option<Commit>,
    /// The branch that led to the commit, if one did.
    pub branch: Option<String>,
    /// Whether this is anything but exactly a commit. A folder outside Git always is.
    pub dirty: bool,
    /// The commit's id, or if dirty `worktree-` and a hash of the content.
    pub revision: String,
    signed: Option<Arc<signature::Signed>>,
}

impl Source {
    /// Needs no network.
    pub fn open(spec: Spec) -> Result<Self, Error> {
        spec.trust.check()?;
        let inside = |folder: &str| {
            let path = spec.path.as_deref().unwrap_or_default();
            let outside = || Error::Unusable(format!("--path {path} leads out of the repository"));
            tree::join(folder, path.trim_start_matches('/')).ok_or_else(outside)
        };
        let (address, folder, path) = match Address::parse(&spec.location)? {
            Address::Path(place) => match folder::find(&place)? {
                Found::Bare(repo) => (Some(Address::File(repo)), None, inside("")?),
                Found::Checkout(root, within) => {
                    let folder = spec.reference.is_none().then(|| root.clone());
                    (Some(Address::Path(root)), folder, inside(&within)?)
                }
                Found::Plain(_) if spec.reference.is_some() => return Err(not_git(&spec.location)),
                Found::Plain(place) => {
                    let (root, path) = folder::plain_root(&place, &inside("")?);
                    (None, Some(root), path)
                }
            },
            other => (Some(other), None, inside("")?),
        };
        // A clone of a clone counts as the first repository too.
        let first = std::iter::successors(address.clone(), identity::origin).take(8).last();
        let repository = match first {
            Some(address) => address.identity(),
            None => {
                folder.clone().unwrap_or_default().join(&path).to_string_lossy().trim_end_matches('/').into()
            }
        };
        let home = match &address {
            Some(Address::Server(server)) => Some(server.clone()),
            _ => None,
        };
        Ok(Self {
            store: address.map(|address| Store::new(address, home.clone())).transpose()?,
            folder,
            reference: spec.reference.unwrap_or_else(|| "HEAD".into()),
            path,
            repository,
            trust: spec.trust,
            submodules: Submodules::new(home),
            latest: Mutex::default(),
        })
    }

    /// The source as it is now. If a URL has no new commit, this costs one listing of its refs.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        let Some(root) = &self.folder else { return self.follow() };
        let repo = || self.store.as_ref().map(|store| store.open()).transpose();
        let tree = Linked(FolderTree::new(root.clone(), repo()?));
        let scope = folder::scope(root, &tree, &self.path);
        let (mut base, mut commit, mut branch, mut changed) = (None, None, None, scope.paths.clone());
        if let Some(repo) = repo()?
            && let Ok((head, on)) = refs::resolve(&repo, "HEAD")
        {
            changed = folder::changes(&repo, root, &scope)?;
            if changed.is_empty() {
                // Read from the commit, so that an edit made from now on is not applied under its id.
                return Ok(Snapshot { branch: on, ..self.at(&head.to_string())? });
            }
            (base, commit, branch) = (Some(head), Some(repo.find_commit(head)?.into()), on);
        }
        if let Some(finding) = self.lacks_path(&tree, &root.display().to_string())? {
            let advice = finding.fix.map(|fix| format!("; {fix}")).unwrap_or_default();
            return Err(Error::Unusable(finding.message + &advice));
        }
        let revision = folder::revision(root, &tree, base, &changed);
        Ok(Snapshot { tree: Arc::new(tree), commit, branch, dirty: true, revision, signed: None })
    }

    /// Another branch, tag or commit, also as `main~2`. A full id that was once fetched needs no network.
    pub fn at(&self, revision: &str) -> Result<Snapshot, Error> {
        let (pinned, branch) = self.store()?.pin(revision)?;
        self.of_commit(pinned, branch, Author::Trusted)
    }

    /// Like [`Self::at`], for a head such as `refs/pull/7/head`. It can make nimsync contact no server,
    /// so of its submodules only those work that the source's own commits have used.
    pub fn pull_request(&self, head: &str) -> Result<Snapshot, Error> {
        let (pinned, branch) = self.store()?.pin(head)?;
        self.of_commit(pinned, branch, Author::Stranger)
    }

    /// Passes if no keys are configured, or one of them signed the snapshot's commit.
    #[expect(clippy::result_large_err, reason = "called once for a commit")]
    pub fn verify(&self, snapshot: &Snapshot) -> Result<(), Finding> {
        self.trust.verify(snapshot)
    }

    /// Whether commits must be signed, and yet a branch or tag, which nobody signs, led to this one.
    pub fn is_unsigned_choice(&self, commit: &str) -> bool {
        self.trust.has_keys() && commit != self.reference
    }

    fn store(&self) -> Result<&Arc<Store>, Error> {
        self.store.as_ref().ok_or_else(|| not_git(&self.repository))
    }

    fn follow(&self) -> Result<Snapshot, Error> {
        let (pinned, branch) = self.store()?.pin(&self.reference)?;
        let latest = locked(&self.latest).clone();
        let snapshot = match latest.filter(|latest| latest.revision == pinned.commit.to_string()) {
            Some(same) => Snapshot { branch, ..same },
            None => self.of_commit(pinned, branch, Author::Trusted)?,
        };
        *locked(&self.latest) = Some(snapshot.clone());
        Ok(snapshot)
    }

    fn of_commit(&self, pinned: Pinned, branch: Option<String>, author: Author) -> Result<Snapshot, Error> {
        let (commit, signed) = pinned.read(|repo| {
            Ok((Commit::from(repo.find_commit(pinned.commit)?), signature::extract(repo, pinned.commit)))
        })?;
        let tree = Arc::new(Linked(CommitTree::new(Arc::new(pinned), self.submodules.clone(), author)));
        if let Some(finding) = self.lacks_path(&*tree, &format!("commit {:.7}", commit.id))? {
            return Err(Error::BadCommit { commit: commit.into(), finding: finding.into() });
        }
        let revision = commit.id.clone();
        Ok(Snapshot {
            tree,
            commit: Some(commit),
            branch,
            dirty: false,
            revision,
            signed: signed.map(Arc::new),
        })
    }

    fn lacks_path(&self, tree: &dyn Tree, place: &str) -> Result<Option<Finding>, Error> {
        let finding = |message| Finding::error("missing-path", message);
        match tree.kind(&self.path) {
            Ok(Some(_)) => return Ok(None),
            Ok(None) => {}
            Err(TreeError { fault: TreeFault::Unreadable(why), .. }) => return Err(Error::Unusable(why)),
            Err(error) => return Ok(Some(finding(format!("in {place}, {error}")))),
        }
        let first_missing = upwards(&self.path).take_while(|path| tree.kind(path) == Ok(None)).last();
        let (folder, name) = split(first_missing.unwrap_or_default());
        let beside = tree.list(folder).unwrap_or_default();
        let fix = error::suggest(name, beside.iter().map(|entry| entry.name.as_str()));
        Ok(Some(Finding { fix, ..finding(format!("{place} has no `{}`", self.path)) }))
    }
}

fn not_git(place: &str) -> Error {
    Error::Unusable(format!("{place} is not in a Git repository, so it has no branches or commits"))
}
