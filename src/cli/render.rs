use std::sync::Arc;

use anyhow::{Result, bail};

use super::args::{Common, SourceArgs};
use super::output::{Format, note};
use crate::check::{Finding, has_errors};
use crate::manifest::{Object, yaml};
use crate::nim;
use crate::report::{plural, text};
use crate::sync::Desired;

/// Print the objects of a source; needs no cluster
///
/// Objects come as the repository has them, Secrets included. They get a namespace only from --namespace
/// or nimsync.yaml, and are adapted to an operator only with --operator.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nimsync render clusters/prod\n  nimsync render --operator 3.0.1 -o json"
)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        common.output.without_markdown()?;
        let options = common.options()?;
        let commit = common.loader(self.source.open()?).load()?;
        let desired = Desired::unchecked(&commit, &common.assumptions(&options));
        require_whole(&desired)?;

        let namespace = common.namespace.as_ref().or(commit.rendered.config.namespace.as_ref());
        let mut findings = desired.findings.clone();
        let mut finish = |written: &Arc<Object>| {
            let mut object = written.clone();
            if let Some(namespace) = namespace
                && object.id.namespace.is_empty()
                && desired.get(&object.id.kind.id(namespace, &object.id.name)).is_some()
            {
                Arc::make_mut(&mut object).set_namespace(namespace);
            }
            let Some(operator) = common.operator else { return Some(object) };
            let adapted = nim::adapt(&object, Some(operator.into()), None);
            findings.extend(adapted.findings);
            (!adapted.absent).then_some(adapted.object)
        };
        let objects: Vec<_> = commit.rendered.objects.iter().filter_map(&mut finish).collect();
        let objects: Vec<_> = objects.iter().map(|object| &object.json).collect();
        note(text::findings(&findings).trim_start());
        let documents = || objects.iter().map(|object| yaml::write(object)).collect::<Vec<_>>().join("---\n");
        let format = if common.output == Format::Yaml { Format::Text } else { common.output };
        format.show(&objects, documents).map(|()| true)
    }
}

/// Shows why the files are no set of objects, and ends the command, if they are not.
pub fn require_whole(desired: &Desired) -> Result<()> {
    if desired.is_whole { Ok(()) } else { require_no_errors(&desired.findings) }
}

/// Shows the errors among the findings, and ends the command, if there are any.
pub fn require_no_errors(findings: &[Finding]) -> Result<()> {
    if !has_errors(findings) {
        return Ok(());
    }
    let errors: Vec<Finding> = findings.iter().filter(|finding| finding.is_error()).cloned().collect();
    note(&format!("{}\n", text::findings(&errors).trim_start()));
    bail!("the source has {}", plural(errors.len(), "error"))
}
