//! What a name means among a repository's refs.

use git2::{Oid, Repository};

use super::Error;
use super::error::suggest;

/// A ref, peeled to its commit.
#[derive(Clone)]
pub struct Ref {
    pub name: String,
    pub commit: Oid,
}

impl Ref {
    pub fn branch(&self) -> Option<String> {
        self.name.strip_prefix("refs/heads/").map(str::to_owned)
    }
}

/// The ref that `name` means, given a way to look up full names.
pub fn choose(name: &str, find: impl Fn(&str) -> Option<Ref>) -> Result<Option<Ref>, Error> {
    if name == "HEAD" || name.starts_with("refs/") {
        return Ok(find(name));
    }
    let under = |prefix: &str| find(&format!("refs/{prefix}{name}"));
    // A CI checkout has its base branch only as `origin/NAME`.
    match (under("heads/").or_else(|| under("remotes/origin/")), under("tags/")) {
        // Git would take the tag, which lets anyone who may push tags get past a protected branch.
        (Some(branch), Some(tag)) if branch.commit != tag.commit => Err(Error::Unusable(format!(
            "`{name}` is both a branch and a tag; say `{}` or `{}`",
            branch.name, tag.name
        ))),
        (branch, tag) => Ok(branch.or(tag).or_else(|| under("remotes/")).or_else(|| under(""))),
    }
}

pub fn missing<'a>(name: &str, place: &str, refs: impl Iterator<Item = &'a str>) -> Error {
    let short = |full: &'a str| {
        ["refs/heads/", "refs/tags/", "refs/remotes/"].iter().find_map(|prefix| full.strip_prefix(prefix))
    };
    Error::Unusable(match (name, suggest(name, refs.filter_map(short))) {
        (_, None) => format!("{place} has no commits yet"),
        ("HEAD", Some(advice)) => format!("{place} has no default branch, so choose with --ref: {advice}"),
        (_, Some(advice)) => format!("{place} has no branch, tag or commit `{name}`; {advice}"),
    })
}

pub fn is_id(name: &str) -> bool {
    (4..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The commit whose id, or whose tag's id, starts with `id`.
pub fn by_id(repo: &Repository, id: &str) -> Option<Oid> {
    let object = is_id(id).then(|| repo.find_object_by_prefix(id, None).ok())??;
    Some(object.peel_to_commit().ok()?.id())
}

/// Like [`by_id`], for an id too long to be taken for a name.
pub fn by_full_id(repo: &Repository, id: &str) -> Option<Oid> {
    matches!(id.len(), 40 | 64).then(|| by_id(repo, id))?
}

/// Resolves a name in a repository on this machine, to a commit and its branch.
pub fn resolve(repo: &Repository, name: &str) -> Result<(Oid, Option<String>), Error> {
    if let Some(commit) = by_full_id(repo, name) {
        return Ok((commit, None));
    }
    let find = |full: &str| {
        let found = repo.find_reference(full).ok()?.resolve().ok()?;
        Some(Ref { name: found.name().ok()?.to_owned(), commit: found.peel_to_commit().ok()?.id() })
    };
    if let Some(found) = choose(name, find)? {
        return Ok((found.commit, found.branch()));
    }
    if let Some(commit) = by_id(repo, name) {
        return Ok((commit, None));
    }
    let names: Vec<_> = repo.references()?.filter_map(|r| Some(r.ok()?.name().ok()?.to_owned())).collect();
    let place = repo.workdir().unwrap_or(repo.path()).display().to_string();
    let error = missing(name, place.trim_end_matches('/'), names.iter().map(String::as_str));
    Err(Error::Unusable(format!("{error}{}", shallow_advice(repo))))
}

pub fn shallow_advice(repo: &Repository) -> &'static str {
    if repo.is_shallow() { " (the clone is shallow: fetch all branches and their history)" } else { "" }
}
