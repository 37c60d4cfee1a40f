use anyhow::Result;
use serde_json::json;

use super::args::{Common, SourceArgs};
use crate::check::{Severity, has_errors};
use crate::report::{markdown, plural, text};
use crate::sync::{Desired, Options};

/// Find what would not work, with file, line and fix; needs no cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nimsync check --operator 3.0.1\n  nimsync check clusters/prod --cluster"
)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Add what only the cluster knows: its CRDs, operator, Secrets and GPUs, and its dry run
    #[arg(long)]
    cluster: bool,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        let (source, options) = (self.source.open()?, common.options()?);
        let desired = if self.cluster {
            let (mut syncer, commit, _) =
                common.open(source, Options { preview: true, ..options }, false).await?;
            let mut plan = syncer.plan(&commit).await?;
            plan.add_refusals();
            plan.desired
        } else {
            let mut desired =
                Desired::offline(&common.loader(source).load()?, &common.assumptions(&options), None);
            desired.weigh(&[], None);
            desired
        };

        let findings = &desired.findings;
        let count = |severity, noun| {
            plural(findings.iter().filter(|finding| finding.severity == severity).count(), noun)
        };
        let objects = plural(desired.objects.len() + desired.absent.len(), "object");
        let summary = format!(
            "{objects}: {}, {}",
            count(Severity::Error, "error"),
            count(Severity::Warning, "warning")
        );
        let text = || {
            format!("{}\n{}\n", text::findings(findings), text::paint(text::BOLD, &summary))
                .trim_start()
                .to_owned()
        };
        common
            .output
            .show_or_page(&json!({"findings": findings}), text, || markdown::check(&summary, findings))?;
        Ok(!has_errors(findings))
    }
}
