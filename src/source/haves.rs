//! What a fetch tells the server that the cache already has.
//!
//! libgit2 names the ancestors of all refs, and stops for an answer after each twenty. That round costs a
//! request over HTTP, and 40 ms of delayed acknowledgement over a plain socket. So each fetch goes through
//! a throwaway repository over the same objects, whose whole history is the latest tips, grafted in a row.
//! That also keeps libgit2's `shallow.lock` out of the way of other fetches, and of those after a crash.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use git2::{Oid, Repository};
use tempfile::{NamedTempFile, TempDir};

const MAX_TIPS: usize = 19;

/// Where the throwaway repositories are, and what a crash left of them.
pub fn scratch(repo: &Repository) -> PathBuf {
    repo.path().join("scratch")
}

/// Newest first.
fn tips(repo: &Repository) -> Vec<String> {
    let tips = fs::read_to_string(repo.path().join("tips")).unwrap_or_default();
    let is_id =
        |line: &&str| Oid::from_str_ext(line, repo.object_format()).is_ok_and(|id| id.to_string() == *line);
    tips.lines().filter(is_id).take(MAX_TIPS).map(str::to_owned).collect()
}

/// Of two at once, one may be lost, which only makes a later fetch larger.
pub fn add(repo: &Repository, commit: Oid) -> io::Result<()> {
    let tips = tips(repo);
    if tips.contains(&commit.to_string()) {
        return Ok(());
    }
    let mut file = NamedTempFile::new_in(scratch(repo))?;
    file.write_all(format!("{commit}\n{}", tips.join("\n")).as_bytes())?;
    file.persist(repo.path().join("tips"))?;
    Ok(())
}

/// The folder of a repository to fetch through, once it is given `repo`'s objects.
pub fn fetcher(repo: &Repository) -> io::Result<TempDir> {
    fs::create_dir_all(scratch(repo))?;
    let folder = TempDir::new_in(scratch(repo))?;
    let place = |path| folder.path().join(path);
    ["objects", "refs", "info"].into_iter().try_for_each(|path| fs::create_dir(place(path)))?;
    fs::write(place("HEAD"), "ref: refs/tip\n")?;
    // To libgit2, no redirects means none to another host, where credentials must not go.
    let config = "[core]\nrepositoryformatversion = 1\n[http]\nfollowRedirects = false\n[extensions]";
    fs::write(place("config"), format!("{config}\nobjectformat = {}\n", repo.object_format().str()))?;
    let tips = tips(repo);
    if let Some(newest) = tips.first() {
        let row: String =
            (0..tips.len()).map(|at| tips[at..tips.len().min(at + 2)].join(" ") + "\n").collect();
        fs::write(place("info/grafts"), row)?;
        fs::write(place("refs/tip"), format!("{newest}\n"))?;
    }
    Ok(folder)
}
