use std::io::{self, Write};

use anyhow::{Context, Result};
use serde_json::{Map, Value};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::manifest::redact;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(format: LogFormat, is_agent: bool) -> Result<()> {
    let default = if is_agent { Level::INFO } else { Level::WARN };
    let level = crate::secret::variable("NIMSYNC_LOG").map_or(Ok(default), |level| level.parse());
    let level = level.ok().context("NIMSYNC_LOG must be warn, info or debug")?;
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(move || Scrubbed(format))
        .with_target(false)
        .with_ansi(false);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text if is_agent => lines.boxed(),
        LogFormat::Text => lines.without_time().boxed(),
    };
    // Only our own lines: kube's would quote whole answers, Secrets included.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("nimsync", level)).init();
    Ok(())
}

/// Standard error, to which each event comes in one write, and leaves as one line with no token in it.
struct Scrubbed(LogFormat);

impl Write for Scrubbed {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        io::stderr().write_all((scrub(self.0, event)? + "\n").as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn scrub(format: LogFormat, event: &[u8]) -> io::Result<String> {
    let LogFormat::Json = format else { return Ok(redact::line(&String::from_utf8_lossy(event))) };
    // Field by field, since JSON's escapes would hide a token, and a cut across quotes would break the line.
    let mut fields: Map<String, Value> = serde_json::from_slice(event)?;
    for field in fields.values_mut() {
        if let Value::String(text) = field {
            *text = redact::line(text);
        }
    }
    Ok(Value::Object(fields).to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_json_line_stays_json_and_loses_its_tokens() {
        let message = format!("\u{202e}\nghp_{} -----BEGIN PRIVATE KEY-----abc", "a".repeat(30));
        let event = json!({"message": message, "state": "failed"}).to_string();
        let line: Value = scrub(LogFormat::Json, event.as_bytes()).unwrap().parse().unwrap();
        assert_eq!(line, json!({"message": "\\u{202e} (hidden) (hidden)", "state": "failed"}));
    }
}
