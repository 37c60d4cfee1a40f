//! What running kustomize and running helm have in common.

use std::process::Command;
use std::sync::Arc;

use super::fault::{self, Result};
use super::program::{self, Scratch};
use super::sops::Secrets;
use super::stage::Stage;
use super::{Context, Output, helm, unstable};
use crate::check::{Finding, has_errors};
use crate::manifest::yaml::{self, Document};
use crate::manifest::{Place, redact};
use crate::parallel;

/// Messages are cut here, since a renderer may print a whole object.
const LONGEST_MESSAGE: usize = 1000;

pub trait Build: Sync {
    fn stage(&self) -> &Stage;

    /// The kustomization or `Chart.yaml`.
    fn place(&self) -> Place;

    fn runs_helm(&self) -> bool;

    /// Does all that comes before the command.
    fn prepare(&self, _context: &Context, _scratch: &Scratch) -> Result<()> {
        Ok(())
    }

    /// Whether the command pulls charts into the scratch folder, so that two cannot run at once.
    fn pulls_charts(&self) -> bool;

    /// The command that prints the objects.
    fn command(&self, context: &Context, scratch: &Scratch) -> Result<Command>;

    /// Says why the command failed, from its message.
    fn explain(&self, context: &Context, message: &str) -> Box<Finding>;

    /// Gives printed documents their origin in the repository.
    fn trace(&self, context: &Context, documents: &mut [Document]);
}

pub fn render(build: &impl Build, context: &Context, output: &mut Output) -> Result<()> {
    let located = |finding: Box<Finding>| match finding.file {
        Some(_) => finding,
        None => finding.at(build.place()).into(),
    };
    let mut secrets = Secrets::default();
    let scratch = build.stage().set_up(context, &mut secrets, output).map_err(located)?;
    if has_errors(&output.findings) {
        return Ok(());
    }
    build.prepare(context, &scratch).map_err(located)?;
    let print = |variables: &[(&str, &str)]| {
        let mut command = build.command(context, &scratch).map_err(located)?;
        print(build, context, command.envs(variables.iter().copied()), &scratch, &secrets).map_err(located)
    };
    // In another time zone, a chart that prints the time differs even within one second.
    let print_again = || build.runs_helm().then(|| print(&[("TZ", "Pacific/Kiritimati")])).transpose();
    let (mut documents, again) = if build.pulls_charts() {
        (print(&[])?, print_again()?)
    } else {
        let (first, again) = parallel::join(|| print(&[]), print_again);
        (first?, again?)
    };
    output.growth += documents
        .iter()
        .map(|document| (document.origin.document.len() + document.expansion) as u64)
        .sum::<u64>();
    build.trace(context, &mut documents);
    if let Some(mut again) = again {
        helm::sort_out_hooks(&mut documents, &mut output.findings);
        build.trace(context, &mut again);
        helm::sort_out_hooks(&mut again, &mut Vec::new());
        unstable::compare(&documents, &again, output);
    }
    output.objects = secrets.objects(context, documents, output)?.into_iter().map(Arc::new).collect();
    Ok(())
}

fn print(
    build: &impl Build,
    context: &Context,
    command: &mut Command,
    scratch: &Scratch,
    secrets: &Secrets,
) -> Result<Vec<Document>> {
    let exit = program::run(command)?;
    let parsed = match exit.code {
        Some(0) => {
            yaml::decode("", &exit.stdout).and_then(|printed| yaml::documents(&printed)).map_err(|error| {
                let template = helm::template_before(&error.place.file.text, error.place.bytes.start)
                    .unwrap_or("the output");
                format!("in {template}: {}; {}", error.cause, error.fix)
            })
        }
        _ => Err(scratch.unmask(&exit.stderr)),
    };
    parsed.map_err(|message| match secrets.any_opened() {
        false => build.explain(context, &message),
        true => {
            let finding = Finding::error(
                fault::FAILED,
                "the renderer failed, and its message could show decrypted values",
            );
            finding.fix("run `nimsync check`, which decrypts nothing, to see it").into()
        }
    })
}

/// A program's message as one line of bounded length, without `secrets`.
pub fn tidy(message: &str, secrets: &[String]) -> String {
    let message = redact::values(message, secrets);
    let error = message.find("Error: ").map_or(&*message, |at| &message[at + "Error: ".len()..]);
    // After these, Go's YAML and JSON readers quote their input.
    let quotes = ["invalid map key", "unknown anchor", "cannot unmarshal !!", "\": invalid character"]
        .map(|quote| Some(error.find(quote)? + quote.len()));
    let end =
        quotes.into_iter().chain([error.find("Use --debug flag")]).flatten().min().unwrap_or(error.len());
    let words: Vec<_> = error[..end].trim_end_matches('!').split_whitespace().collect();
    let line = redact::line(&words.join(" "));
    match line.len() > LONGEST_MESSAGE {
        true => format!("{}…", &line[..line.floor_char_boundary(LONGEST_MESSAGE)]),
        false => line,
    }
}
