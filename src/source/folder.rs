//! A source that is a folder or a file on this machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git2::{ErrorCode, Oid, Repository, StatusOptions};
use sha2::{Digest, Sha256};

use super::Error;
use super::folder_tree::{FolderTree, is_ignored};
use super::links::Linked;
use super::reach::Reach;
use crate::manifest::tree::{child, upwards};
use crate::manifest::{EntryKind, Tree, closest};

/// A larger file counts by its size and time, so that weights beside the manifests are not read.
const MAX_HASHED_BYTES: u64 = 1 << 20;

pub enum Found {
    Bare(PathBuf),
    /// The work tree, and the place within it.
    Checkout(PathBuf, String),
    Plain(PathBuf),
}

/// Tells what kind of place this is. Paths come back canonical.
pub fn find(place: &Path) -> Result<Found, Error> {
    let real = place.canonicalize().or_else(|error| {
        place.with_added_extension("git").canonicalize().map_err(|_| absent(place, &error))
    })?;
    let start = if real.is_dir() { &real } else { real.parent().unwrap_or(&real) };
    let repo = match Repository::discover(start) {
        Err(error) if error.code() == ErrorCode::NotFound => return Ok(Found::Plain(real)),
        other => other?,
    };
    let is_git_folder = repo.path().canonicalize().is_ok_and(|git| git == real);
    let root = repo.workdir().and_then(|root| root.canonicalize().ok());
    let within = root.as_ref().and_then(|root| real.strip_prefix(root).ok()?.to_str());
    Ok(match (root.clone(), within) {
        _ if is_git_folder => Found::Bare(real),
        // An ignored folder that is asked for by name, such as a build's output, is no part of the repository.
        (Some(root), Some(within)) if within.is_empty() || !is_ignored(&repo, within)? => {
            Found::Checkout(root, within.to_owned())
        }
        _ => Found::Plain(real),
    })
}

fn absent(place: &Path, error: &std::io::Error) -> Error {
    let beside = Path::new(".").join(place).with_file_name("").read_dir().into_iter().flatten().flatten();
    let beside: Vec<_> = beside.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let name = place.file_name().unwrap_or_default().to_string_lossy();
    let near = closest(&name, beside.iter().map(String::as_str));
    let advice = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
    Error::Unusable(format!("cannot read {}: {error}{advice}", place.display()))
}

/// Outside Git nothing marks a root. It is `place`, or as far above as the bases of `path` lie.
/// Returns the root, and `path` as seen from there.
pub fn plain_root(place: &Path, path: &str) -> (PathBuf, String) {
    let target = place.join(path);
    let disk = Linked(FolderTree::new("/".into(), None));
    let start = target.to_string_lossy().trim_matches('/').to_owned();
    let mut root = if place.is_dir() { place } else { place.parent().unwrap_or(place) };
    for reached in Reach::of(&disk, vec![start]).paths.iter().map(|path| Path::new("/").join(path)) {
        if reached.exists() {
            root = root.ancestors().find(|above| reached.starts_with(above)).unwrap_or(root);
        }
    }
    let path = target.strip_prefix(root).unwrap_or(&target).to_string_lossy();
    (root.to_owned(), path.trim_end_matches('/').to_owned())
}

/// The parts of `root` that rendering `path` could read.
pub fn scope(root: &Path, tree: &dyn Tree, path: &str) -> Reach {
    let settings =
        upwards(path).flat_map(|folder| ["nimsync.yaml", ".nimsync"].map(|name| child(folder, name)));
    let mut reach = Reach::of(tree, settings.chain([path.to_owned()]).collect());
    reach.has_links |=
        reach.paths.iter().flat_map(|path| upwards(path)).any(|path| root.join(path).is_symlink());
    reach
}

/// The paths within `scope` where a work tree differs from its HEAD.
pub fn changes(repo: &Repository, root: &Path, scope: &Reach) -> Result<BTreeSet<String>, Error> {
    let mut options = StatusOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true).disable_pathspec_match(true);
    if !scope.has_links && !scope.paths.contains("") {
        for path in &scope.paths {
            // Git knows a submodule only as a whole.
            let inner =
                upwards(path).filter(|above| !above.is_empty() && root.join(above).join(".git").exists());
            options.pathspec(inner.last().unwrap_or(path))?;
        }
    }
    let statuses = repo.statuses(Some(&mut options))?;
    let paths =
        statuses.iter().map(|it| String::from_utf8_lossy(it.path_bytes()).trim_end_matches('/').into());
    Ok(paths.collect())
}

/// A name for the content of `paths`, on top of a commit.
pub fn revision(root: &Path, tree: &dyn Tree, base: Option<Oid>, paths: &BTreeSet<String>) -> String {
    let mut hash = Sha256::new_with_prefix(format!("{base:?}"));
    let mut left: Vec<_> = paths.iter().map(|path| (path.clone(), tree.kind(path).ok().flatten())).collect();
    while let Some((path, kind)) = left.pop() {
        hash.update(format!("\0{path}\0{kind:?}\0"));
        if kind == Some(EntryKind::Folder) {
            let entries = tree.list(&path).unwrap_or_default();
            left.extend(entries.into_iter().map(|entry| (child(&path, &entry.name), Some(entry.kind))));
        } else if let Ok(metadata) = root.join(&path).metadata() {
            match metadata.len() {
                ..=MAX_HASHED_BYTES => hash.update(tree.read(&path).unwrap_or_default()),
                size => hash.update(format!("{size} {:?}", metadata.modified().ok())),
            }
        }
    }
    format!("worktree-{}", hex::encode(&hash.finalize()[..6]))
}
