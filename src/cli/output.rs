use std::borrow::Cow;
use std::io::{ErrorKind, Write};

use anyhow::{Result, bail};
use serde::Serialize;
use terminal_size::{Height, Width, terminal_size_of};

use crate::manifest::yaml;
use crate::report::markdown::Page;
use crate::report::text::paint;
use crate::report::text_wrap::wrap;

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

    /// The same, for a result that has a form in Markdown too.
    pub fn show_or_page(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
        page: impl FnOnce() -> Page,
    ) -> Result<()> {
        self.show(value, || if self == Self::Markdown { page().to_string() } else { text() })
    }
}

/// Writes to standard output, without colours if that is no terminal. A reader that has left is no error.
pub fn print(text: &str) -> Result<()> {
    offer(&for_stdout(text)).map(drop)
}

pub fn for_stdout(text: &str) -> Cow<'_, str> {
    // Stripping as it writes would split the text at each colour, and write each piece by itself.
    let is_plain = anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never;
    match is_plain && text.contains('\x1b') {
        true => anstream::adapter::strip_str(text).to_string().into(),
        false => text.into(),
    }
}

/// Writes to standard output as it is, and says whether anyone still reads.
pub fn offer(text: &str) -> Result<bool> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// The columns and rows of standard output, if that is a terminal that can be redrawn.
pub fn screen() -> Option<(usize, usize)> {
    let (Width(columns), Height(rows)) = terminal_size_of(std::io::stdout())?;
    std::env::var_os("TERM").is_none_or(|term| term != "dumb").then_some((columns.into(), rows.into()))
}

/// Wraps tables to the screen. In a pipe each row stays one line, for grep.
pub fn fit(text: String) -> String {
    screen().map(|(columns, _)| wrap(&text, columns)).unwrap_or(text)
}

/// Writes to standard error.
pub fn note(text: &str) {
    let _nobody_to_tell = anstream::stderr().write_all(text.as_bytes());
}

pub fn error_label() -> String {
    paint(anstyle::AnsiColor::Red.on_default().bold(), "error")
}
