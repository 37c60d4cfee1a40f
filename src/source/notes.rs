//! Git notes in the repository that the source comes from: for a checkout, its `origin`.

use std::collections::BTreeMap;
use std::sync::Arc;

use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Oid, Repository, Signature, Tree};

use super::address::Address;
use super::store::Store;
use super::{Error, Source, identity};

/// Of so many writers at once, at least one succeeds each time.
const ATTEMPTS: usize = 8;

#[derive(Clone)]
pub struct Notes(Arc<Store>);

impl Source {
    pub fn notes(&self) -> Result<Notes, Error> {
        let store = self.store()?;
        let origin =
            Some(&store.address).filter(|it| matches!(it, Address::Path(_))).and_then(identity::origin);
        Ok(Notes(match origin {
            Some(Address::Server(server)) => Store::new(Address::Server(server.clone()), Some(server))?,
            Some(origin) => Store::new(origin, None)?,
            None => store.clone(),
        }))
    }
}

impl Notes {
    /// Each ref under `prefix`, with its notes on those of these commits that have one.
    pub fn read(
        &self,
        prefix: &str,
        commits: &[&str],
    ) -> Result<BTreeMap<String, BTreeMap<String, String>>, Error> {
        let (repo, tips) = self.tips(&|name| name.starts_with(prefix))?;
        let mut all = BTreeMap::new();
        for (name, tip) in tips {
            let tree = repo.find_commit(tip)?.tree()?;
            let notes =
                commits.iter().filter_map(|&commit| Some((commit.to_owned(), find(&repo, &tree, commit)?.1)));
            all.insert(name, notes.collect());
        }
        Ok(all)
    }

    /// Replaces a commit's note with what `revise` makes of it, if anything. The ref moves by
    /// compare-and-swap, so `revise` may run again, and no other writer's note is lost.
    pub fn write(
        &self,
        name: &str,
        commit: &str,
        mut revise: impl FnMut(Option<&str>) -> Option<String>,
    ) -> Result<(), Error> {
        let mut refusal: Option<(Option<Oid>, Error)> = None;
        for _ in 0..ATTEMPTS {
            let (repo, tips) = self.tips(&|other| other == name)?;
            let tip = tips.get(name).copied();
            if refusal.as_ref().is_some_and(|(tried, _)| *tried == tip) {
                break;
            }
            let parent = tip.map(|tip| repo.find_commit(tip)).transpose()?;
            let tree = repo.find_tree(
                parent.as_ref().map_or_else(|| repo.treebuilder(None)?.write(), |it| Ok(it.tree_id()))?,
            )?;
            let standing = find(&repo, &tree, commit);
            let Some(note) = revise(standing.as_ref().map(|(_, note)| &**note)) else { return Ok(()) };

            let path = standing.map_or_else(|| fanned_out(commit, 1), |(path, _)| path);
            let blob = repo.blob(note.as_bytes())?;
            let tree =
                TreeUpdateBuilder::new().upsert(path, blob, FileMode::Blob)?.create_updated(&repo, &tree)?;
            let (us, message) =
                (Signature::now("nimsync", "nimsync@localhost")?, format!("Report on {commit}"));
            let new =
                repo.commit(None, &us, &us, &message, &repo.find_tree(tree)?, &Vec::from_iter(&parent))?;
            match self.advance(&repo, name, tip, new) {
                Ok(()) => return Ok(()),
                Err(error) => refusal = Some((tip, error)),
            }
        }
        refusal.map_or(Ok(()), |(_, error)| Err(error))
    }

    fn tips(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<(Repository, BTreeMap<String, Oid>), Error> {
        if let Some(cache) = &self.0.cache {
            let tips = cache.fetch_refs(is_wanted)?;
            return Ok((cache.open()?, tips));
        }
        let repo = self.0.open()?;
        let tips = repo.references_glob("refs/notes/*")?.flatten();
        let tips = tips
            .filter_map(|it| Some((it.name().ok().filter(|name| is_wanted(name))?.to_owned(), it.target()?)))
            .collect();
        Ok((repo, tips))
    }

    fn advance(&self, repo: &Repository, name: &str, from: Option<Oid>, to: Oid) -> Result<(), Error> {
        if let Some(cache) = &self.0.cache {
            return cache.push(to, name);
        }
        let absent = Oid::from_bytes(&vec![0; to.as_bytes().len()])?;
        let moved = repo.reference_matching(name, to, true, from.unwrap_or(absent), "nimsync");
        moved.map(drop).map_err(|error| Error::Unusable(format!("cannot write {name}: {}", error.message())))
    }
}

/// A note's path and text. Git spreads notes over more folders as they grow in number.
fn find(repo: &Repository, tree: &Tree, commit: &str) -> Option<(String, String)> {
    (0..3).map(|depth| fanned_out(commit, depth)).find_map(|path| {
        let blob = repo.find_blob(tree.get_path(path.as_ref()).ok()?.id()).ok()?;
        Some((path, String::from_utf8_lossy(blob.content()).into_owned()))
    })
}

fn fanned_out(commit: &str, depth: usize) -> String {
    let slash = |index: usize| (index % 2 == 1 && index < 2 * depth).then_some('/');
    commit.chars().enumerate().flat_map(|(index, digit)| [Some(digit), slash(index)]).flatten().collect()
}
