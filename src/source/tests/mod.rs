//! Sources against the real `git`, `git daemon`, Gitea, `ssh-keygen` and `gpg`.

mod access;
mod folders;
mod servers;
mod signatures;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use sandbox::Repo;

use super::*;

fn spec(location: impl AsRef<Path>) -> Spec {
    Spec { location: location.as_ref().display().to_string(), ..Spec::default() }
}

fn open(location: impl AsRef<Path>) -> Source {
    Source::open(spec(location)).unwrap()
}

fn text(snapshot: &Snapshot, file: &str) -> String {
    String::from_utf8(snapshot.tree.read(file).unwrap()).unwrap()
}

fn names(snapshot: &Snapshot, folder: &str) -> Vec<String> {
    snapshot.tree.list(folder).unwrap().into_iter().map(|entry| entry.name).collect()
}

#[track_caller]
fn fails<T>(result: Result<T, impl ToString>, expected: &str) -> String {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "{message}");
    message
}

/// Runs the calling test again in a process of its own, with an empty home and no other settings.
fn alone(test: impl FnOnce(&Path)) {
    if let Some(home) = env::var_os("TEST_HOME") {
        return test(Path::new(&home));
    }
    let home = tempfile::tempdir().unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]);
    for (name, _) in env::vars_os() {
        if ["NIMSYNC_", "GIT_", "SSH_", "XDG_"].iter().any(|it| name.to_string_lossy().starts_with(it)) {
            child.env_remove(name);
        }
    }
    child.envs(["HOME", "TEST_HOME", "GNUPGHOME"].map(|name| (name, home.path())));
    child.env("NIMSYNC_CACHE_DIR", home.path().join("cache")).env("GIT_CONFIG_NOSYSTEM", "1");
    child.env("XDG_CACHE_HOME", dirs::cache_dir().unwrap_or_default()).env("no_proxy", "127.0.0.1");
    let output = child.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}

/// Only within [`alone`].
fn set(name: &str, value: impl AsRef<OsStr>) {
    assert!(env::var_os("TEST_HOME").is_some());
    // SAFETY: the process runs this one test.
    unsafe { env::set_var(name, value) }
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}
