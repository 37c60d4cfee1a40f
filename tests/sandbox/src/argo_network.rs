//! A network that has only loopback, for Argo CD.
//!
//! Its controller serves metrics on every interface, has no setting against that, and exits if it cannot.
//! So whoever wants it runs again in a network namespace, with the cluster and all else inside.

use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io, mem, thread};

use crate::ArgoCd;
use crate::programs::{self, Program};

/// Names the network namespace that was left.
const OUTSIDE: &str = "SANDBOX_OUTER_NETWORK";

impl ArgoCd<'_> {
    /// Runs the calling test again, alone, in a network that has only loopback; there it runs `body`.
    #[track_caller]
    pub fn isolate_test(body: impl FnOnce()) {
        if is_isolated() {
            raise_loopback();
            return body();
        }
        let test = thread::current().name().expect("a test's thread bears its name").to_owned();
        let output = crate::run(again().args([&test, "--exact", "--include-ignored", "--nocapture"]));
        assert!(output.contains("1 passed"), "{test} did not run: {output}");
    }

    /// Starts this program anew in a network that has only loopback, and returns there.
    pub fn isolate_process() {
        if !is_isolated() {
            panic!("cannot run unshare: {}", again().args(env::args_os().skip(1)).exec());
        }
        raise_loopback();
    }
}

pub(crate) fn is_isolated() -> bool {
    env::var_os(OUTSIDE).is_some_and(|outside| outside != network())
}

fn network() -> PathBuf {
    fs::read_link("/proc/self/ns/net").expect("Linux names each process's network")
}

fn again() -> Command {
    use Program::*;
    // Nothing can be downloaded in there.
    for program in [Etcd, ApiServer, Kubectl, Kustomize, Helm, Sops, ArgoCd, Redis, OpenSsl] {
        programs::path(program);
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--user", "--map-root-user", "--net"]).arg(env::current_exe().unwrap());
    unshare.env(OUTSIDE, network());
    unshare
}

/// `ip link set lo up`, since few containers have `ip`.
fn raise_loopback() {
    let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
    // SAFETY: zeroes are a valid `ifreq`, and the call only reads it.
    let code = unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    assert_eq!(code, 0, "cannot bring loopback up: {}", io::Error::last_os_error());
}
