use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use super::args::Common;
use super::output::fit;
use crate::report::text::{self, BOLD, DIM};
use crate::report::{Report, State, short};
use crate::sync::Syncer;

/// List the recent commits and their verdicts, newest first
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync history\n  nimsync history --limit 5 -o json")]
pub struct Args {
    /// Show at most this many; the cluster keeps 50
    #[arg(long, default_value_t = 50, value_name = "N")]
    limit: usize,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        common.output.without_markdown()?;
        let (cluster, store) = common.find_set().await?;
        let mut reports = store.reports().await?;
        reports.truncate(self.limit);
        let (name, applied) = (store.set.name.clone(), store.record.applied.clone());
        // After `sync --no-wait`, nobody has stored the verdict.
        if let Some(open) = reports
            .iter_mut()
            .find(|it| it.state == State::Progressing && Some(&it.commit) == applied.as_ref())
        {
            *open = Syncer::reader(store, cluster, common.options()?).inspect(open).await?;
        }
        let row = |report: &Report| {
            vec![
                (BOLD, if Some(&report.commit) == applied.as_ref() { "*" } else { " " }.into()),
                (BOLD, short(&report.commit).into()),
                (text::state_style(report.state), report.state.to_string()),
                (DIM, text::ago(report.started, Timestamp::now())),
                (Style::new(), report.subject.chars().take(50).collect()),
                (DIM, text::outcome(report)),
            ]
        };
        let listing = json!({"name": name, "commit": applied, "reports": reports});
        let rows: Vec<_> = reports.iter().map(row).collect();
        common.output.show(&listing, || fit(text::table("", &rows)))?;
        Ok(true)
    }
}
