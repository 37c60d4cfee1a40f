//! `nimsync agent` as a contender.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;

use sandbox::{Process, free_port, wait_until};

use crate::fleet::ROOT;
use crate::lab::{Site, time};
use crate::trial::Reconciler;

const SECRET: &str = "benchmark";

#[derive(Default)]
pub struct Agent {
    /// A commit is done once it is ready, which takes an operator, and not once it has a report.
    awaits_readiness: bool,
    running: Option<(Process, PathBuf)>,
    port: u16,
}

impl Agent {
    pub fn awaiting_readiness() -> Self {
        Self { awaits_readiness: true, running: None, port: 0 }
    }
}

impl Reconciler for Agent {
    fn start(&mut self, site: &Site) {
        self.port = free_port();
        let address = format!("127.0.0.1:{}", self.port);
        // No polling, which could find a commit before its webhook starts the clock.
        let mut command =
            site.nimsync(&["agent", &site.fleet.url, "--path", ROOT, "--listen", &address, "--interval=1h"]);
        let process = site.home.spawn("agent", command.env("NIMSYNC_WEBHOOK_SECRET", SECRET)).unwrap();
        self.running = Some((process, site.home.path().join("agent.log")));
    }

    fn on_push(&mut self, _site: &Site, _model: usize) {
        let answer = call(
            self.port,
            &format!("POST /webhook HTTP/1.0\r\nx-gitlab-token: {SECRET}\r\ncontent-length: 0"),
        );
        assert!(answer.as_ref().is_some_and(|answer| answer.ends_with("ok\n")), "the webhook got {answer:?}");
    }

    fn finish(&mut self, site: &Site, _model: Option<usize>) {
        let commit = site.fleet.head();
        if self.awaits_readiness {
            let mut status = site.nimsync(&["status", &commit, "--wait", "--timeout=2m"]);
            time(status.env("KUBECONFIG", site.cluster.kubeconfig()), 0, "ready");
        }
        let report = format!("nimsync-{}.{commit}", site.namespace);
        wait_until("the commit's report", || site.cluster.get("ConfigMap", "nimsync", &report).is_some());
    }

    fn process_ids(&self) -> Vec<u32> {
        self.running.iter().map(|(process, _)| process.id()).collect()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if let Some((_, log)) = self.running.as_ref().filter(|_| std::thread::panicking()) {
            let log = std::fs::read_to_string(log).unwrap_or_default();
            eprintln!(
                "The agent's log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}

/// Sends a request without a body to a loopback port, and returns the whole answer.
pub fn call(port: u16, head: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?, String::new());
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).ok()?;
    stream.write_all(format!("{head}\r\nhost: 127.0.0.1:{port}\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok().map(|_| answer)
}
