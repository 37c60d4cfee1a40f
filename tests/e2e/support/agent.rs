//! An agent in the background.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use sandbox::{Process, Scratch, free_port, wait_until};
use serde_json::Value;

use super::Project;

/// Dropping it is a `kill -9`. A test that fails shows its log.
pub struct Agent {
    pub process: Process,
    pub port: u16,
    _scratch: Scratch,
}

impl Agent {
    /// Runs a `nimsync agent` command on a loopback port, and returns once it answers there.
    pub fn start(command: &mut Command) -> Self {
        let (scratch, port) = (Scratch::new().unwrap(), free_port());
        command.env("NIMSYNC_LISTEN", format!("127.0.0.1:{port}"));
        let mut process = scratch.spawn("agent", command).unwrap();
        wait_until("the agent's port", || {
            process.ensure_running().unwrap();
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        Self { process, port, _scratch: scratch }
    }

    /// Both of its streams.
    pub fn log(&self) -> String {
        self.process.log()
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        wait_until(&format!("{words:?} in the agent's log"), || self.log().contains(words));
    }

    /// The answer's status and body.
    pub fn get(&self, path: &str) -> (u16, String) {
        self.call("GET", path, &[], "")
    }

    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut request = format!("{method} {path} HTTP/1.0\r\n");
        headers.iter().for_each(|(name, value)| request += &format!("{name}: {value}\r\n"));
        if !request.contains("content-length") {
            request += &format!("content-length: {}\r\n", body.len());
        }
        stream.write_all(format!("{request}\r\n{body}").as_bytes()).unwrap();
        let answer = std::io::read_to_string(stream).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// The value of the first series of that name whose labels include these, such as `state="ready"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<u64> {
        let page = self.get("/metrics").1;
        let mut series = page.lines().filter(|line| line.starts_with(&format!("{name}{{")));
        series.find(|line| labels.iter().all(|label| line.contains(label)))?.rsplit(' ').next()?.parse().ok()
    }

    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[&str], value: u64) {
        wait_until(&format!("{name} {labels:?} to be {value}"), || self.metric(name, labels) == Some(value));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the agent's log\n{}", lines[lines.len().saturating_sub(80)..].join("\n"));
        }
    }
}

impl Project<'_> {
    /// `nimsync agent SOURCE`, polling five times a second unless the arguments say otherwise.
    pub fn agent_command(&self, source: &str, arguments: &[&str]) -> Command {
        let mut command = self.command(&["agent", source]);
        command.args(arguments).env("NIMSYNC_INTERVAL", "200ms");
        command
    }

    /// An agent that follows the project's origin.
    pub fn agent(&self, arguments: &[&str]) -> Agent {
        Agent::start(&mut self.agent_command(&self.repo.url(), arguments))
    }

    /// A commit's report as the cluster stores it, or null. This costs far less than `nimsync status`.
    pub fn stored_report(&self, commit: &str) -> Value {
        let name = format!("nimsync-{}.{commit}", self.namespace);
        self.cluster
            .get("ConfigMap", &self.state_namespace(), &name)
            .as_ref()
            .map_or(Value::Null, unpack_report)
    }

    /// Waits until the commit's report has that state, and returns it.
    #[track_caller]
    pub fn wait_for_state(&self, commit: &str, state: &str) -> Value {
        let mut report = LastSeen(Value::Null);
        wait_until(&format!("{commit} to be {state}"), || {
            report.0 = self.stored_report(commit);
            report.0["state"] == state
        });
        report.0.take()
    }
}

/// Shows itself if the test fails.
struct LastSeen(Value);

impl Drop for LastSeen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- last seen\n{} {}\n{}", self.0["state"], self.0["summary"], self.0["objects"]);
        }
    }
}

pub fn unpack_report(config_map: &Value) -> Value {
    let packed =
        BASE64_STANDARD.decode(config_map["binaryData"]["report.json.gz"].as_str().unwrap()).unwrap();
    serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap()
}
