//! A Git repository for a test, made by the real `git`.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Process, Scratch, free_port, wait_until};

/// A work tree named `models` on the branch `main`, with a bare `origin`. Every method panics on failure.
pub struct Repo {
    scratch: Scratch,
}

impl Default for Repo {
    fn default() -> Self {
        Self::new()
    }
}

impl Repo {
    pub fn new() -> Self {
        Self::with_format("sha1")
    }

    /// `sha1` or `sha256`.
    pub fn with_format(format: &str) -> Self {
        let repo = Self { scratch: Scratch::new().unwrap() };
        let (origin, format) = (repo.origin().display().to_string(), format!("--object-format={format}"));
        fs::create_dir(repo.path()).unwrap();
        repo.git(&["init", "--initial-branch=main", &format]);
        repo.git(&["init", "--initial-branch=main", &format, "--bare", &origin]);
        repo.git(&["remote", "add", "origin", &origin]);
        repo
    }

    pub fn path(&self) -> PathBuf {
        self.scratch.path().join("models")
    }

    /// The bare repository's folder.
    pub fn origin(&self) -> PathBuf {
        self.scratch.path().join("server/models.git")
    }

    /// The bare repository's `file://` URL.
    pub fn url(&self) -> String {
        format!("file://{}", self.origin().display())
    }

    /// Serves the bare repository and those beside it on loopback, until the process is dropped.
    /// Returns its `git://` URL.
    pub fn serve(&self) -> (String, Process) {
        let port = free_port();
        // Not through `git daemon`, whose child would survive it.
        let mut daemon = Command::new(Path::new(&self.git(&["--exec-path"])).join("git-daemon"));
        daemon.args(["--export-all", "--reuseaddr", "--enable=receive-pack", "--listen=127.0.0.1"]);
        daemon.arg(format!("--port={port}"));
        daemon.arg(format!("--base-path={}", self.scratch.path().join("server").display()));
        let daemon = self.scratch.spawn("git-daemon", isolate(&mut daemon)).unwrap();
        wait_until("git daemon", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        (format!("git://127.0.0.1:{port}/models.git"), daemon)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.place(path), content).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.place(path)).unwrap();
        self
    }

    /// Removes a file or a folder.
    pub fn remove(&self, path: &str) -> &Self {
        let path = self.path().join(path);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        self
    }

    /// Commits everything, and returns the commit's id.
    pub fn commit(&self, subject: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", subject]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Pushes the current branch and all tags to `origin`, by force.
    pub fn push(&self) {
        self.git(&["push", "--force", "--tags", "origin", "HEAD"]);
    }

    /// Commits everything and pushes it. Returns the commit's id.
    pub fn publish(&self, subject: &str) -> String {
        let commit = self.commit(subject);
        self.push();
        commit
    }

    /// Runs Git in the work tree, and returns its trimmed output.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        run(isolate(&mut Command::new("git")).current_dir(self.path()).args(arguments))
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

/// Keeps the user's Git settings away, and those of a hook that runs the tests.
fn isolate(git: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("GIT_")) {
        git.env_remove(name);
    }
    git.envs([
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_TERMINAL_PROMPT", "0"),
    ]);
    git.envs([("GIT_AUTHOR_NAME", "Sandbox"), ("GIT_AUTHOR_EMAIL", "sandbox@example.com")]);
    git.envs([("GIT_COMMITTER_NAME", "Sandbox"), ("GIT_COMMITTER_EMAIL", "sandbox@example.com")]);
    git.env("GIT_ALLOW_PROTOCOL", "file:git:http:https").env("no_proxy", "127.0.0.1")
}

/// Runs a program to its end, and returns its trimmed output. Panics if it fails.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Writes an SSH key pair without a passphrase, and returns the public half.
pub fn ssh_key(file: &Path, algorithm: &str) -> String {
    run(Command::new("ssh-keygen").args(["-q", "-N", "", "-C", "", "-t", algorithm, "-f"]).arg(file));
    fs::read_to_string(file.with_added_extension("pub")).unwrap().trim().to_owned()
}
