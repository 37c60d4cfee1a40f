//! Keeps the number of a cache's packs down.

use std::fs;
use std::path::PathBuf;

use git2::{Odb, Repository};

fn files(repo: &Repository) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(repo.path().join("objects/pack")).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Counts what interrupted fetches left too, so that it gets cleared away.
pub fn count(repo: &Repository) -> usize {
    files(repo).filter(|file| file.extension().is_none_or(|extension| extension != "idx")).count()
}

/// Merges the small packs into one. Needs the cache to itself.
///
/// A pack that outweighs all smaller ones is left, so the first clone's is not rewritten for each few
/// commits. No object is dropped: the last good commit may be one that a force-push has removed.
pub fn merge(repo: &Repository) -> anyhow::Result<()> {
    let mut packs = Vec::new();
    for file in files(repo) {
        if !file.with_extension("idx").exists() || !file.with_extension("pack").exists() {
            fs::remove_file(file)?;
        } else if file.extension().is_some_and(|extension| extension == "pack") {
            packs.push((file.metadata()?.len(), file));
        }
    }
    packs.sort();
    while packs.split_last().is_some_and(|(last, rest)| last.0 > 2 * rest.iter().map(|p| p.0).sum::<u64>()) {
        packs.pop();
    }
    if packs.is_empty() {
        return Ok(());
    }

    // libgit2 lists the objects of a folder, not of a pack.
    let small = repo.path().join("merging");
    let _ = fs::remove_dir_all(&small);
    fs::create_dir_all(small.join("pack"))?;
    let parts = || packs.iter().flat_map(|(_, pack)| [pack.with_extension("idx"), pack.clone()]);
    for part in parts() {
        fs::copy(&part, small.join("pack").join(part.file_name().unwrap_or_default()))?;
    }
    let objects = Odb::new_ext(repo.object_format())?;
    objects.add_disk_alternate(&small.to_string_lossy())?;
    let mut ids = Vec::new();
    objects.foreach(|&id| {
        ids.push(id);
        true
    })?;
    let mut builder = repo.packbuilder()?;
    ids.into_iter().try_for_each(|id| builder.insert_object(id, None))?;
    builder.write(&repo.path().join("objects/pack"), 0)?;

    let merged = format!("pack-{}", builder.name()?.unwrap_or_default());
    parts().filter(|part| part.file_stem() != Some(merged.as_ref())).try_for_each(fs::remove_file)?;
    Ok(fs::remove_dir_all(small)?)
}
