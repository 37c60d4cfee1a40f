use std::io::{ErrorKind, Write};

use anyhow::{Result, bail};
use serde::Serialize;

use crate::manifest::yaml;
use crate::report::text::paint;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
    Markdown,
}

impl Format {
    /// Refuses, before any work is done, a format that this command has no use for.
    pub fn without_markdown(self) -> Result<()> {
        if self == Self::Markdown {
            bail!("this command prints text, json or yaml");
        }
        Ok(())
    }

    /// Prints `value` as data, or else what `text` makes of it.
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => yaml::write(&serde_json::to_value(value)?),
            Self::Text | Self::Markdown => text(),
        })
    }
}

/// Writes to standard output, without colours if that is no terminal. A reader that has left is no error.
pub fn print(text: &str) -> Result<()> {
    // Stripping as it writes would split the text at each colour, and write each piece by itself.
    let is_plain = anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never;
    let plain = (is_plain && text.contains('\x1b')).then(|| anstream::adapter::strip_str(text).to_string());
    match std::io::stdout().lock().write_all(plain.as_deref().unwrap_or(text).as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes to standard error.
pub fn note(text: &str) {
    let _nobody_to_tell = anstream::stderr().write_all(text.as_bytes());
}

pub fn error_label() -> String {
    paint(anstyle::AnsiColor::Red.on_default().bold(), "error")
}
