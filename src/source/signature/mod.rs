//! Whether a commit is signed by a key that the operator of nimsync trusts.

mod gpg;
mod ssh;

use std::fs;
use std::path::{Path, PathBuf};

use git2::{Oid, Repository};
use jiff::Timestamp;

use super::{Error, Snapshot};
use crate::check::Finding;

/// With neither file, commits need no signature. The files are read anew for each commit.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// In the format of `ssh-keygen`'s ALLOWED SIGNERS.
    pub allowed_signers: Option<PathBuf>,
    /// What `gpg --export` writes, with or without `--armor`.
    pub gpg_keys: Option<PathBuf>,
}

pub struct Signed {
    signature: Vec<u8>,
    content: Vec<u8>,
}

pub fn extract(repo: &Repository, commit: Oid) -> Option<Signed> {
    let header = if commit.as_bytes().len() == 32 { "gpgsig-sha256" } else { "gpgsig" };
    let (signature, content) = repo.extract_signature(&commit, Some(header)).ok()?;
    Some(Signed { signature: signature.to_vec(), content: content.to_vec() })
}

fn load<K>(file: Option<&Path>, parse: fn(&[u8]) -> Result<Vec<K>, String>) -> Result<Vec<K>, String> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let keys = fs::read(file).map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes));
    let keys = keys.and_then(|keys| if keys.is_empty() { Err("it has none".into()) } else { Ok(keys) });
    keys.map_err(|why| format!("cannot read signing keys from {}: {why}", file.display()))
}

impl Trust {
    pub(super) fn has_keys(&self) -> bool {
        self.allowed_signers.is_some() || self.gpg_keys.is_some()
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        load(self.allowed_signers.as_deref(), ssh::parse).map_err(Error::Unusable)?;
        load(self.gpg_keys.as_deref(), gpg::parse).map_err(Error::Unusable)?;
        Ok(())
    }

    #[expect(clippy::result_large_err, reason = "called once for a commit")]
    pub(super) fn verify(&self, snapshot: &Snapshot) -> Result<(), Finding> {
        if !self.has_keys() {
            return Ok(());
        }
        let commit = format!("commit {:.7}", snapshot.revision);
        let refuse = |message: String| {
            Finding::error("untrusted-commit", message).fix("commit with `git commit -S` and a trusted key")
        };
        let signed = match &snapshot.signed {
            _ if snapshot.dirty => return Err(refuse("uncommitted files have no signature".into())),
            None => return Err(refuse(format!("{commit} is not signed"))),
            Some(signed) => signed,
        };
        // Keys must be valid now. The signer chooses a commit's date, so that proves nothing.
        let now = Timestamp::now();
        let verdict = if signed.signature.starts_with(b"-----BEGIN SSH SIGNATURE") {
            load(self.allowed_signers.as_deref(), ssh::parse).and_then(|keys| ssh::verify(signed, &keys, now))
        } else if signed.signature.starts_with(b"-----BEGIN PGP") {
            load(self.gpg_keys.as_deref(), gpg::parse).and_then(|keys| gpg::verify(signed, &keys, now))
        } else {
            Err("its signature is neither SSH nor OpenPGP".into())
        };
        verdict.map_err(|why| refuse(format!("{commit} is not trusted: {why}")))
    }
}
