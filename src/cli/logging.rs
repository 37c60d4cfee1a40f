use std::io::{self, Write};

use tracing_subscriber::EnvFilter;

use crate::manifest::redact;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(format: LogFormat, is_agent: bool) {
    let default = if is_agent { "info" } else { "warn" };
    let level = std::env::var("NIMSYNC_LOG").unwrap_or_else(|_| default.into());
    // Only our own lines: kube's would quote whole answers, Secrets included.
    let filter = EnvFilter::builder().parse_lossy(format!("nimsync={level}"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| Scrubbed)
        .with_target(false)
        .with_ansi(false);
    match format {
        LogFormat::Json => logs.json().flatten_event(true).init(),
        LogFormat::Text if is_agent => logs.init(),
        LogFormat::Text => logs.without_time().init(),
    }
}

/// Standard error, to which each event comes in one write, and leaves as one line with no token in it.
struct Scrubbed;

impl Write for Scrubbed {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(format!("{}\n", redact::line(&String::from_utf8_lossy(event))).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
