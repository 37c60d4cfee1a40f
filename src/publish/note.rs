//! A report as a Git note: a few lines for `git log`, and one of JSON for `status --notes`.

use anyhow::Context;
use serde_json::Value;

use super::verdict::report_of_another_cluster;
use super::{Error, Result};
use crate::manifest::redact::line;
use crate::plan::check_format;
use crate::report::{Report, State, text};

/// Each set has a ref of its own under this.
pub const REFS: &str = "refs/notes/nimsync/";
const DATA: &str = "Report: ";
/// Every clone that fetches the notes keeps them for ever.
const LARGEST: usize = 16 << 10;

pub fn ref_of(report: &Report) -> String {
    format!("{REFS}{}", report.name)
}

/// The note that should replace `standing`, if any should.
pub fn revise(standing: Option<&str>, report: &Report) -> Result<Option<String>> {
    let stored = standing.and_then(data).and_then(|json| json.parse::<Value>().ok());
    if let Some(format) = stored.and_then(|stored| stored["format"].as_u64()) {
        check_format(Some(format), "the commit's note").map_err(|why| Error::Refused(409, why))?;
    }
    match standing.and_then(|note| read(note).ok()) {
        Some(old) if old.cluster.id != report.cluster.id => {
            Err(report_of_another_cluster(report, &line(&old.cluster.name)))
        }
        Some(old)
            if old.state == State::Ready || (old.state, &old.summary) == (report.state, &report.summary) =>
        {
            Ok(None)
        }
        Some(old) if old.state != State::Progressing && report.was_skipped() => Ok(None),
        _ => Ok(Some(write(report))),
    }
}

pub fn read(note: &str) -> anyhow::Result<Report> {
    Report::read(data(note).context("it holds no report")?)
}

fn data(note: &str) -> Option<&str> {
    note.lines().find_map(|line| line.strip_prefix(DATA))
}

fn write(report: &Report) -> String {
    let head = format!("{}: {} on {}", report.state, report.name, report.cluster.name);
    let facts = text::gpus(report.gpus, !report.models.is_empty()).map(|gpus| format!("  {gpus}\n"));
    let mut brief = report.clone();
    brief.changes.iter_mut().for_each(|change| change.diff = Default::default());
    let json = |report: &Report| serde_json::to_string(report).unwrap_or_default();
    while json(&brief).len() > LARGEST && brief.abridge() {}
    // JSON escapes only the lowest control characters.
    let escape = |c: char| {
        if c < '\x7f' || c.len_utf16() > 1 { c.to_string() } else { format!("\\u{:04x}", u32::from(c)) }
    };
    let json: String = json(&brief).chars().map(escape).collect();
    format!("{}\n  {}\n{}\n{DATA}{json}\n", line(&head), line(&report.summary), facts.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded(100))]
        #[test]
        fn a_note_reads_back_and_cannot_drive_a_terminal(summary in "(Report: \\{\\}|[a\n\x1b\u{9b}\u{202e}é🚀\"]){0,12}") {
            let report = Report { summary, ..Report::new("prod", "abc", jiff::Timestamp::UNIX_EPOCH) };
            let note = write(&report);
            assert!(!note.contains(['\x1b', '\u{9b}', '\u{202e}']));
            assert_eq!(read(&note).unwrap(), report);
            assert_eq!(revise(Some(&note), &report).unwrap(), None);
        }
    }
}
