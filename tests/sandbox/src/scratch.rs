//! A temporary folder and the servers that run in it, none of which outlives this process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

/// Waits for the end of its input, then kills a process group and removes a folder.
/// A process that was writing as it died can defeat the first removal.
const JANITOR: &str = r#"read -r _; kill -KILL "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;

/// A temporary folder with a process group.
///
/// A janitor process holds a pipe from this one, and clears both away when the pipe closes. The kernel
/// closes it however this process ends, so a `Scratch` in a static, Ctrl-C and `kill -9` are all covered.
pub struct Scratch {
    folder: PathBuf,
    /// Keeps the group's id taken while servers come and go.
    leader: Child,
    janitor: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("nimsync-sandbox-").tempdir()?;
        let leader = apart(&mut Command::new("cat"))?;
        let group = leader.id().to_string();
        let janitor = apart(Command::new("sh").args(["-c", JANITOR, "janitor", &group]).arg(folder.path()))?;
        Ok(Self { folder: folder.keep(), leader, janitor })
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Starts a server, with its output appended to `NAME.log` in the folder.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.folder.join(format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.process_group(self.leader.id().try_into()?).spawn();
        Ok(Process { child: child.with_context(|| format!("cannot start {name}"))?, name: name.into(), log })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the child's input first.
        let _ = self.janitor.wait();
        let _ = self.leader.wait();
    }
}

/// Starts a process in a group of its own, where the terminal's Ctrl-C does not reach it.
fn apart(command: &mut Command) -> Result<Child> {
    Ok(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?)
}

/// A server of a [`Scratch`]. Dropping it kills it.
pub struct Process {
    child: Child,
    name: String,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far, on either stream.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    /// Sends a signal by its name, such as `TERM` or `STOP`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        crate::run(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]));
    }

    /// Waits for its end. None if a signal ended it.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        crate::wait_until(&format!("the end of {}", self.name), || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// Fails with the end of the server's log if it has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        bail!("{} ended with {status}:\n{}", self.name, lines[lines.len().saturating_sub(15)..].join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A loopback port for a server that cannot pick its own.
///
/// The port is left in `TIME_WAIT`, so for a minute the kernel gives it to nobody who asks for any
/// port, while a server that names it (with `SO_REUSEADDR`, as Go and Rust do) gets it.
pub fn free_port() -> u16 {
    let reserve = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let _client = std::net::TcpStream::connect(address)?;
        drop(listener.accept()?);
        std::io::Result::Ok(address.port())
    };
    reserve().expect("loopback has a free port")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_janitor_ends_forgotten_servers_and_removes_the_folder() {
        let scratch = Scratch::new().unwrap();
        let folder = scratch.path().to_owned();
        let mut server = scratch.spawn("sleep", Command::new("sleep").arg("600")).unwrap();
        drop(scratch);
        assert!(!server.child.wait().unwrap().success());
        assert!(!folder.exists());
    }
}
