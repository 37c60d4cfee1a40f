//! What the manual says is so: its commands parse and run, its links lead somewhere, and its map is true.

mod architecture;
mod examples;
mod links;
mod packaging;
mod reference;

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files at any depth of a folder of the project, each with its text. Pictures are left out.
fn files(folder: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.is_dir() {
        true => files(path),
        false => Vec::from_iter(fs::read_to_string(&path).ok().map(|text| (path, text))),
    };
    paths.flat_map(read).collect()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it == extension)
}

/// Every Markdown page.
fn pages() -> Vec<(PathBuf, String)> {
    let top = fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path());
    let top = top.filter_map(|path| fs::read_to_string(&path).ok().map(|text| (path, text)));
    let below = ["docs", "example-repo", "deploy"].into_iter().flat_map(files);
    top.chain(below).filter(|(path, _)| has_extension(path, "md")).collect()
}

/// The source files that go into the binary, without their tests.
fn sources() -> Vec<(PathBuf, String)> {
    let is_for_tests = |path: &Path| {
        let mut steps =
            path.strip_prefix(root()).unwrap().iter().map(|step| Path::new(step).file_stem().unwrap());
        steps.any(|step| ["tests", "fixtures", "traces", "fuzz"].iter().any(|name| step == *name))
    };
    let mut sources = files("src");
    sources.retain(|(path, _)| has_extension(path, "rs") && !is_for_tests(path));
    for (_, text) in &mut sources {
        text.truncate(text.find("#[cfg(test)]\nmod tests {").unwrap_or(text.len()));
    }
    sources
}
