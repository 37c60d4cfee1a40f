//! Runs kustomize, helm and sops: in a private folder, with few variables, and with a deadline.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::MAX_SOURCE_BYTES;
use super::fault::{self, Result};
use crate::check::Finding;

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy)]
pub struct Program {
    name: &'static str,
    home: &'static str,
}

pub const KUSTOMIZE: Program =
    Program { name: "kustomize", home: "https://kubectl.docs.kubernetes.io/installation/kustomize/" };
pub const HELM: Program = Program { name: "helm", home: "https://helm.sh/docs/intro/install/" };
pub const SOPS: Program = Program { name: "sops", home: "https://getsops.io/" };

pub struct Programs {
    variables: BTreeMap<OsString, OsString>,
}

impl Programs {
    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self { variables: variables.into_iter().collect() }
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Where the user's programs keep their settings.
    pub fn settings_folder(&self) -> Option<PathBuf> {
        self.variable("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(self.variable("HOME")?).join(".config")))
    }

    pub fn find(&self, program: Program) -> Result<PathBuf> {
        let folders = std::env::split_paths(self.variable("PATH").unwrap_or_default());
        // A relative folder could be the repository under review.
        let mut candidates =
            folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(program.name));
        candidates.find(|path| path.is_file()).ok_or_else(|| {
            let Program { name, home } = program;
            let finding =
                Finding::error(fault::MISSING_PROGRAM, format!("this needs `{name}`, which is not on PATH"));
            finding.fix(format!("install {name}: {home}")).into()
        })
    }

    /// A command that sees none of the user's variables, settings, plugins or clusters.
    pub fn command(&self, program: Program, scratch: &Scratch) -> Result<Command> {
        let mut command = Command::new(self.find(program)?);
        command.current_dir(scratch.tree()).env_clear();
        command.envs([("PATH", ""), ("TZ", "UTC"), ("KUBECONFIG", "/dev/null"), ("HELM_NO_PLUGINS", "1")]);
        command
            .envs(["HOME", "TMPDIR", "HELM_CACHE_HOME", "HELM_DATA_HOME"].map(|name| (name, scratch.home())));
        Ok(command)
    }

    /// Hands on the variables whose names start with one of `prefixes`.
    pub fn pass(&self, command: &mut Command, prefixes: &[&str]) {
        let wanted = |name: &OsStr| {
            prefixes.iter().any(|prefix| name.to_string_lossy().to_uppercase().starts_with(prefix))
        };
        command.envs(self.variables.iter().filter(|(name, _)| wanted(name)));
    }

    /// Hands on what it takes to fetch a remote base or a chart.
    pub fn let_fetch(&self, command: &mut Command) {
        self.pass(
            command,
            &["PATH", "HOME", "XDG_CONFIG_HOME", "HELM_REGISTRY_CONFIG", "GIT_SSH", "GIT_SSL", "GIT_CONFIG"],
        );
        self.pass(command, &["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_", "SSH_AUTH_SOCK"]);
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git")]);
    }
}

pub struct Exit {
    /// Nothing if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Result<Exit> {
    run_within(command, DEADLINE)
}

fn run_within(command: &mut Command, limit: Duration) -> Result<Exit> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let broken = |error| {
        Finding::error(fault::MISSING_PROGRAM, format!("cannot run `{name}`: {error}"))
            .fix("install it again")
    };
    // A group of its own, so that the limit ends what it has started too.
    let mut child = command
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(broken)?;
    let output = collect(&mut child, Instant::now() + limit);
    if output.is_err() {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    }
    let code = child.wait().map_err(broken)?.code();
    let (stdout, stderr) = output.map_err(|exceeded| {
        let limit = if exceeded == Exceeded::Time {
            format!("{} s", limit.as_secs())
        } else {
            "512 MiB of output".into()
        };
        Finding::error(fault::LIMIT, format!("`{name}` went past the limit of {limit}"))
            .fix("split what it renders, or check that what it fetches answers")
    })?;
    Ok(Exit { code, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
}

#[derive(PartialEq)]
enum Exceeded {
    Time,
    Size,
}

fn collect(child: &mut Child, deadline: Instant) -> std::result::Result<(Vec<u8>, Vec<u8>), Exceeded> {
    let [stdout, stderr] = [drain(child.stdout.take()), drain(child.stderr.take())];
    let wait = |pipe: mpsc::Receiver<Vec<u8>>| match pipe
        .recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        Ok(bytes) if bytes.len() as u64 > MAX_SOURCE_BYTES => Err(Exceeded::Size),
        Ok(bytes) => Ok(bytes),
        Err(_) => Err(Exceeded::Time),
    };
    Ok((wait(stdout)?, wait(stderr)?))
}

/// The thread is left to itself, since a child of the child may keep the pipe open past the deadline.
fn drain(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        // Output that was cut short is never handed over.
        if pipe.is_some_and(|pipe| pipe.take(MAX_SOURCE_BYTES + 1).read_to_end(&mut bytes).is_ok()) {
            let _ = sender.send(bytes);
        }
    });
    receiver
}

/// A folder that only this user can enter, removed when dropped.
pub struct Scratch(TempDir);

impl Scratch {
    /// Plaintext and credentials must be `in_memory`.
    pub fn new(in_memory: bool) -> Result<Self> {
        let parent = if in_memory { PathBuf::from("/dev/shm") } else { std::env::temp_dir() };
        let create = || {
            let mut builder = tempfile::Builder::new();
            let folder = builder.prefix("nimsync-").permissions(Permissions::from_mode(0o700));
            let scratch = Self(folder.tempdir_in(parent.canonicalize()?)?);
            fs::create_dir(scratch.tree())?;
            fs::create_dir(scratch.home())?;
            Ok(scratch)
        };
        create().map_err(|error| unwritable(&parent, &error))
    }

    /// Stands for the repository's root.
    pub fn tree(&self) -> PathBuf {
        self.0.path().join("tree")
    }

    pub fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    /// Writes a file below [`Scratch::tree`].
    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<PathBuf> {
        let target = self.tree().join(path);
        let write = || {
            if !Path::new(path).components().all(|step| matches!(step, Component::Normal(_))) {
                return Err(io::ErrorKind::InvalidFilename.into());
            }
            target.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&target, bytes)
        };
        write().map_err(|error| unwritable(&target, &error))?;
        Ok(target)
    }

    /// A program's message, with the repository's paths in place of this folder's.
    pub fn unmask(&self, message: &str) -> String {
        let tree = self.tree().display().to_string();
        message.replace(&format!("{tree}/"), "").replace(&tree, ".")
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Box<Finding> {
    let finding = Finding::error(
        fault::UNREACHABLE,
        format!("cannot write a renderer's input to {}: {error}", path.display()),
    );
    finding.fix("make TMPDIR writable, and /dev/shm for decrypted files").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_ended_at_its_deadline() {
        let finding = run_within(Command::new("sleep").arg("600"), Duration::ZERO).err().unwrap();
        assert_eq!(finding.message, "`sleep` went past the limit of 0 s");
    }

    #[test]
    fn what_a_program_has_started_is_ended_with_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", "sleep 600 & echo $! > $0; wait"]).arg(file.path());
        assert!(run_within(&mut shell, Duration::from_secs(2)).is_err());
        let child = format!("/proc/{}/cmdline", fs::read_to_string(file.path()).unwrap().trim());
        sandbox::wait_until("the child's end", || fs::read(&child).unwrap_or_default().is_empty());
    }

    #[test]
    fn nothing_is_written_outside_the_scratch_folder() {
        let scratch = Scratch::new(false).unwrap();
        assert!(scratch.write("a/../../home/b", b"").is_err());
        assert_eq!(fs::read_dir(scratch.home()).unwrap().count(), 0);
    }
}
