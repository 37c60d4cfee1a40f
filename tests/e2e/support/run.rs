use std::fmt;
use std::process::{Command, Stdio};

use serde_json::Value;

/// The binary, with the renderers on its path, and none of the settings or clusters of whoever runs the tests.
pub fn nimsync() -> Command {
    let binary = std::env::var_os("NIMSYNC_TEST_BINARY");
    let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_nimsync").into()));
    command
        .env_clear()
        .env("PATH", sandbox::programs::renderers())
        .env("KUBECONFIG", "/nonexistent")
        .stdin(Stdio::null());
    command
}

/// A finished command.
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().expect("it was killed"), out, err }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.out.contains(words) || self.err.contains(words), "expected {words:?} in {self}");
        self
    }

    #[track_caller]
    pub fn hides(self, words: &str) -> Self {
        assert!(!self.out.contains(words) && !self.err.contains(words), "did not expect {words:?} in {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error} in {self}"))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "exit code {}\n--- output\n{}\n--- errors\n{}", self.code, self.out, self.err)
    }
}
