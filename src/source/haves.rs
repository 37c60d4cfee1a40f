//! What a fetch tells the server that the cache already has.
//!
//! libgit2 names the ancestors of all refs, and stops for an answer after each twenty. That round costs a
//! request over HTTP, and 40 ms of delayed acknowledgement over a plain socket. So fetches go through a
//! second repository over the same objects, whose whole history is the latest few tips, grafted in a row.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use git2::{Oid, Repository};

const MAX_TIPS: usize = 19;

pub fn folder(repo: &Repository) -> PathBuf {
    repo.path().join("fetcher")
}

pub fn fetcher(repo: &Repository) -> Result<Repository, git2::Error> {
    let fetcher = Repository::open_bare(folder(repo))?;
    fetcher.set_odb(&repo.odb()?)?;
    Ok(fetcher)
}

/// Of two at once, one may be lost, which only makes a later fetch larger.
pub fn add(repo: &Repository, commit: Oid) -> io::Result<()> {
    let (folder, commit) = (folder(repo), commit.to_string());
    let grafts = fs::read_to_string(folder.join("info/grafts")).unwrap_or_default();
    let mut tips: Vec<_> = grafts.lines().filter_map(|line| line.split(' ').next()).collect();
    if tips.contains(&commit.as_str()) {
        return Ok(());
    }
    tips.insert(0, &commit);
    tips.truncate(MAX_TIPS);
    let row = (0..tips.len()).map(|at| tips[at..tips.len().min(at + 2)].join(" ") + "\n").collect();

    fs::create_dir_all(folder.join("info"))?;
    for (path, content) in [("info/grafts", row), ("refs/tip", format!("{commit}\n"))] {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(content.as_bytes())?;
        file.persist(folder.join(path))?;
    }
    Ok(())
}
