//! Commits to the user's work tree. This runs the user's own `git`, so that their identity, signing
//! key, hooks and credentials all apply.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::Source;
use super::folder_tree::FolderTree;
use super::links::Linked;
use crate::manifest::Tree;

pub struct Checkout {
    root: PathBuf,
    /// The files as they are on disk, even where Git would convert their line ends.
    pub tree: Arc<dyn Tree>,
    pub is_git: bool,
}

impl Source {
    /// Nothing unless the source is a folder as it stands.
    pub fn checkout(&self) -> Result<Option<Checkout>> {
        let Some(root) = self.folder.clone() else { return Ok(None) };
        let repo = self.store.as_ref().map(|store| store.open()).transpose()?;
        Ok(Some(Checkout {
            is_git: repo.is_some(),
            tree: Arc::new(Linked(FolderTree::new(root.clone(), repo))),
            root,
        }))
    }
}

impl Checkout {
    /// The commits, newest first, in which a line with `word` came or went under `paths`.
    pub fn commits_changing(&self, word: &str, paths: &[&str], most: usize) -> Result<Vec<String>> {
        let options = ["log", "--format=%H", "--first-parent", "--no-patch", "--no-show-signature", "--text"];
        let log =
            self.git(&[&options[..], &[&format!("-G{word}"), &format!("-{most}"), "--"], paths].concat())?;
        Ok(log.lines().map(str::to_owned).collect())
    }

    pub fn write(&self, files: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        files.iter().try_for_each(|(path, bytes)| {
            fs::write(self.root.join(path), bytes).with_context(|| format!("cannot write {path}"))
        })
    }

    /// Writes the files and commits them alone, on a new branch if one is named. Returns the commit's id.
    /// If it fails, the files and the branch are as they were.
    pub fn commit(
        &self,
        files: &BTreeMap<String, Vec<u8>>,
        message: &str,
        branch: Option<&str>,
    ) -> Result<String> {
        // Git knows a file by where it is, not by a link to it.
        let real: Vec<_> =
            files.keys().map(|path| self.root.join(path).canonicalize()).collect::<Result<_, _>>()?;
        let real: Vec<_> = real.iter().map(PathBuf::as_path).filter_map(Path::to_str).collect();
        let status =
            self.git(&[&["status", "--porcelain", "--untracked-files=all", "--"], &real[..]].concat())?;
        if let Some(path) = status.lines().next().and_then(|line| line.get(3..)) {
            bail!("{path} has changes that are not committed; commit or stash them, or use --no-commit");
        }
        let before =
            files.keys().map(|path| Ok((path.clone(), self.tree.read(path)?))).collect::<Result<_>>()?;
        let branch = branch.filter(|branch| self.branch().as_deref() != Some(branch));
        if let Some(branch) = branch {
            self.git(&["switch", "--no-track", &format!("--create={branch}")])?;
        }
        let commit = self.write(files).and_then(|()| {
            self.git(&[&["commit", "--only", "--message", message, "--"], &real[..]].concat())
        });
        if let Err(error) = commit {
            self.write(&before)?;
            if let Some(branch) = branch {
                self.git(&["checkout", "@{-1}"])?;
                self.git(&["branch", "--delete", "--", branch])?;
            }
            return Err(error.context("nothing was changed"));
        }
        self.git(&["rev-parse", "HEAD"])
    }

    /// Nothing on a detached HEAD.
    pub fn branch(&self) -> Option<String> {
        self.git(&["symbolic-ref", "--short", "HEAD"]).ok()
    }

    /// Pushes the branch to the one of its name, on its own remote or else on `origin`. Returns the remote.
    pub fn push(&self, branch: &str) -> Result<String> {
        let own =
            self.git(&["config", &format!("branch.{branch}.remote")]).ok().filter(|remote| remote != ".");
        let tracking = if own.is_none() { "--set-upstream" } else { "--no-set-upstream" };
        let remote = own.unwrap_or_else(|| "origin".into());
        self.git(&["push", tracking, "--", &remote, "HEAD"]).map(|_| remote)
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.arg("--literal-pathspecs").args(arguments).current_dir(&self.root).stdin(Stdio::inherit());
        let output = git.output().context("cannot run git; install it, or use --no-commit")?;
        if !output.status.success() {
            bail!("git {} failed:\n{}", arguments[0], String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }
}
