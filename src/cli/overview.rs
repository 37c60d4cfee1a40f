//! `status` without a commit: once, redrawn on a terminal, or as a stream of news in a pipe.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::output::{self, Format, screen};
use crate::cluster;
use crate::report::status::{Log, Status};
use crate::report::status_text;
use crate::report::text::{YELLOW, paint};
use crate::report::text_wrap::width;
use crate::sync::Monitor;

/// On a terminal, so that the head of the answer stays in sight.
const MOST_ROWS: usize = 30;

#[derive(Serialize)]
pub struct WithLogs<'a, T> {
    #[serde(flatten)]
    pub subject: &'a T,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub logs: &'a [Log],
}

pub async fn show(mut monitor: Monitor, format: Format) -> Result<()> {
    let status = monitor.status().await?;
    let logs = monitor.syncer.crash_logs().await;
    format.show(&WithLogs { subject: &status, logs: &logs }, || page(&status, &logs))
}

pub async fn watch(mut monitor: Monitor, format: Format) -> Result<()> {
    let is_screen = format == Format::Text && screen().is_some();
    let mut shown: Option<(Status, Vec<Log>)> = None;
    let mut is_cut_off = false;
    loop {
        let text = match monitor.status().await {
            Ok(status) => {
                let old = shown.take().filter(|_| !is_cut_off);
                is_cut_off = false;
                let logs = match &old {
                    Some((old, logs)) if *old == status => logs.clone(),
                    _ => monitor.syncer.crash_logs().await,
                };
                let text = match is_screen {
                    true => page(&status, &logs),
                    false => news(format, old.as_ref(), &status, &logs)?,
                };
                shown = Some((status, logs));
                text
            }
            // What was true before the outage is not left standing.
            Err(error) if shown.is_some() && error.is::<cluster::Error>() => {
                let notice = paint(YELLOW, format!("{error:#}; trying again")) + "\n";
                if !is_cut_off && !is_screen {
                    output::note(&notice);
                }
                is_cut_off = true;
                if is_screen { notice } else { String::new() }
            }
            Err(error) => return Err(error),
        };
        let text = output::for_stdout(&text);
        if !output::offer(&if is_screen { redrawn(&text).into() } else { text })? {
            return Ok(());
        }
        monitor.changed().await?;
    }
}

fn page(status: &Status, logs: &[Log]) -> String {
    let most = screen().map_or(usize::MAX, |_| MOST_ROWS);
    output::fit(status_text::status(status, most, Timestamp::now())) + &status_text::logs(logs)
}

fn news(format: Format, old: Option<&(Status, Vec<Log>)>, status: &Status, logs: &[Log]) -> Result<String> {
    let answer = WithLogs { subject: status, logs };
    Ok(match (format, old) {
        (_, Some((old, _))) if old == status => String::new(),
        (Format::Json, _) => serde_json::to_string(&answer)? + "\n",
        (Format::Yaml, _) => {
            format!("---\n{}", crate::manifest::yaml::write(&serde_json::to_value(&answer)?))
        }
        (_, None) => page(status, logs) + "\n",
        (_, Some((old, old_logs))) => {
            let fresh: Vec<_> = logs.iter().filter(|log| !old_logs.contains(log)).cloned().collect();
            status_text::news(old, status, Timestamp::now()) + &status_text::logs(&fresh)
        }
    })
}

/// Overwrites the screen line by line, which does not flicker, with as much of the text as fits.
fn redrawn(text: &str) -> String {
    let (columns, mut rows) = screen().unwrap_or((80, 24));
    let fits = |line: &&str| {
        rows = rows.saturating_sub(width(line).div_ceil(columns).max(1));
        rows > 0
    };
    // After a full line the cursor is still on its last letter, which erasing would take.
    let erased = |line| format!("{line}{}\n", if width(line) == columns { "" } else { "\x1b[K" });
    format!("\x1b[H{}\x1b[J", text.lines().take_while(fits).map(erased).collect::<String>())
}
