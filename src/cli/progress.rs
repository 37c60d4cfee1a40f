//! Shows what `sync` is waiting for: a live display on a terminal, and plain lines in a pipe.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anstyle::Style;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{fit, note};
use crate::cluster;
use crate::manifest::Id;
use crate::report::Entry;
use crate::report::text::{health_style, table};

const SHOWN: usize = 8;
/// A pipe hears of a new state at once, and of a new reason for the same state this often.
const DETAIL_PERIOD: Duration = Duration::from_secs(5);

pub struct Progress {
    spinner: ProgressBar,
    /// The objects that are neither ready nor stopped.
    open: BTreeMap<Id, Entry>,
    /// Their reasons have changed since `detailed`.
    untold: BTreeSet<Id>,
    detailed: Instant,
}

impl Progress {
    pub fn start(doing: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix} ({elapsed})\n{msg}")
            .expect("the template is a constant");
        let spinner = ProgressBar::new_spinner().with_style(style).with_prefix(doing.to_owned());
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        Self { spinner, open: BTreeMap::new(), untold: BTreeSet::new(), detailed: Instant::now() }
    }

    pub fn show(&mut self, news: Vec<Entry>) {
        let (has_news, mut lines) = (!news.is_empty(), Vec::new());
        for entry in news {
            let is_open = entry.state.is_open();
            let earlier = if is_open {
                self.open.insert(entry.id.clone(), entry.clone())
            } else {
                self.open.remove(&entry.id)
            };
            // What was ready all along is no news.
            if earlier.as_ref().map_or(is_open, |earlier| earlier.state != entry.state) {
                self.untold.remove(&entry.id);
                lines.push(row(&entry));
            } else if earlier.is_some_and(|earlier| earlier != entry) {
                self.untold.insert(entry.id);
            }
        }
        if self.detailed.elapsed() >= DETAIL_PERIOD {
            lines.extend(std::mem::take(&mut self.untold).iter().map(|id| row(&self.open[id])));
            self.detailed = Instant::now();
        }
        if self.spinner.is_hidden() {
            return note(&lines.chunks(1).map(|line| table("", line)).collect::<String>());
        }
        if has_news {
            let rows: Vec<_> = self.open.values().take(SHOWN).map(row).collect();
            self.spinner
                .set_prefix(format!("Waiting for {}", crate::report::plural(self.open.len(), "object")));
            self.spinner.set_message(fit(table("  ", &rows)).trim_end().to_owned());
        }
    }
}

fn row(entry: &Entry) -> Vec<(Style, String)> {
    let state = (health_style(entry.state), entry.state.to_string());
    vec![state, (Style::new(), entry.id.to_string()), (Style::new(), entry.reason.clone())]
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}

/// A model may take half an hour, and the API server may restart meanwhile.
pub struct Outage {
    may_pass: fn(&cluster::Error) -> bool,
    is_told: bool,
}

impl Outage {
    pub fn of(may_pass: fn(&cluster::Error) -> bool) -> Self {
        Self { may_pass, is_told: false }
    }

    /// None if the cluster failed in such a way, which is said once.
    pub fn sit_out<T>(&mut self, outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        match outcome {
            Err(error) if error.downcast_ref().is_some_and(self.may_pass) => {
                if !std::mem::replace(&mut self.is_told, true) {
                    tracing::warn!("{error:#}; still waiting");
                }
                Ok(None)
            }
            outcome => {
                self.is_told = false;
                outcome.map(Some)
            }
        }
    }
}
