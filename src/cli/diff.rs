use anyhow::{Context, Result};

use super::args::{Common, Powers, SourceArgs};
use super::render::require_whole;
use crate::check::{Finding, has_errors};
use crate::report::{markdown, text};
use crate::sync::{Desired, Options};

/// Show what a sync would change; exits with 1 if that is anything
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync diff clusters/prod\n  nimsync diff --base main")]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Compare with this branch, tag or commit instead of the cluster
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    #[command(flatten)]
    powers: Powers,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        let options = self.powers.grant(Options { preview: true, ..common.options()? });
        let source = crate::source::Source::open(self.source.spec(self.powers.trust()))?;
        let diff = match &self.base {
            Some(base) => {
                let (mut loader, assumed) = (common.loader(source), common.assumptions(&options));
                let head = loader.load()?;
                let base = Desired::offline(&loader.load_base(base)?, &assumed, None);
                require_whole(&base).context("cannot compare with --base")?;
                let head = Desired::offline(&head, &assumed, Some(&base));
                require_whole(&head)?;
                head.diff_from(&base)
            }
            None => {
                let (mut syncer, commit, loader) = common.open(source, options, true).await?;
                let mut plan = syncer.plan(&commit).await?;
                require_whole(&plan.desired)?;
                let guarded =
                    syncer.guard_source(&commit).and_then(|()| syncer.guard_checkout(&commit, &loader));
                let refusal = guarded.err().map(|why| {
                    Finding::warning(
                        "sync-refused",
                        format!("a sync would be refused: {why}").replace('\n', ". "),
                    )
                });
                plan.desired.findings.extend(refusal);
                let is_approved = syncer.objection(&commit, &plan).is_none();
                let mut diff = plan.into_diff();
                diff.findings.retain(|finding| !(is_approved && finding.rule == "mass-deletion"));
                // The process is about to end, and freeing a large set takes time.
                std::mem::forget((syncer, commit, loader));
                diff
            }
        };
        common.output.show_or_page(&diff, || text::diff(&diff), || markdown::diff(&diff))?;
        Ok(diff.changes.is_empty() && !has_errors(&diff.findings))
    }
}
