//! Finds the commit that a submodule stands for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use git2::Oid;

use super::Error;
use super::address::{Address, Server};
use super::store::{Pinned, Store, locked};

/// The repositories that a source's commits have named.
pub struct Submodules {
    home: Option<Server>,
    known: Mutex<HashMap<String, Arc<Store>>>,
}

/// Whether a commit may make nimsync contact a server of its choice.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Trusted,
    Stranger,
}

impl Submodules {
    pub fn new(home: Option<Server>) -> Arc<Self> {
        Arc::new(Self { home, known: Mutex::default() })
    }

    /// `path` is the submodule's within `parent`, and `gitmodules` the text of that one's `.gitmodules`.
    pub fn enter(
        &self,
        parent: &Store,
        gitmodules: &str,
        path: &str,
        commit: Oid,
        author: Author,
    ) -> Result<Pinned, Error> {
        let pin = |store: Arc<Store>| Ok(store.pin(&commit.to_string())?.0);
        let refuse = |why: &str| Error::Unusable(why.to_owned());
        // A checkout may be a pull request's, so it too is not followed to a server.
        if let Address::Path(checkout) = &parent.address {
            return pin(Store::new(Address::Path(checkout.join(path)), None)?)
                .map_err(|_: Error| refuse(ABSENT));
        }
        let url = url_of(gitmodules, path).ok_or_else(|| refuse(".gitmodules gives no URL for it"))?;
        let address = match (parent.address.join(url)?, &parent.address) {
            (server @ Address::Server(_), _) => server,
            (_, Address::Server(_)) => return Err(refuse("its URL is a path on this machine")),
            (Address::Path(path) | Address::File(path), _) => Address::File(path),
        };
        let key = address.to_string();
        let known = locked(&self.known).get(&key).cloned();
        let store = match known {
            Some(store) => store,
            None if author == Author::Trusted => Store::new(address, self.home.clone())?,
            None => return Err(refuse("a pull request's new submodule is not fetched")),
        };
        locked(&self.known).insert(key, store.clone());
        pin(store)
    }
}

pub const ABSENT: &str = "its commit is not checked out; run `git submodule update --init --recursive`";

/// libgit2 reads this format only from a file, and would follow its `include`s around this machine.
fn url_of<'a>(gitmodules: &'a str, path: &str) -> Option<&'a str> {
    gitmodules.split("[submodule").find_map(|section| {
        let settings = section.lines().filter_map(|line| line.split_once('='));
        let value = |name: &str| {
            let (_, value) = settings.clone().rfind(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
            Some(value.trim().trim_matches('"'))
        };
        (value("path")?.trim_end_matches('/') == path).then(|| value("url"))?
    })
}
