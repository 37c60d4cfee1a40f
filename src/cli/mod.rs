//! The command line: one file a command.
//!
//! A command returns whether its answer is yes (exit code 0) or no (1). An error means that the job
//! could not be done (2). Results go to standard output, and all else to standard error.

mod agent;
mod args;
mod check;
mod control;
mod diff;
mod explain;
mod history;
mod import;
mod logging;
mod notes;
mod output;
mod overview;
mod progress;
mod publishing;
mod release;
mod render;
mod review;
mod scale;
mod status;
mod sync;
mod ui;
mod variables;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::manifest::redact;

/// Keeps a cluster's NVIDIA NIM models the way a Git repository describes them.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{}", variables::HELP))]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    common: args::Common,
}

const EXAMPLES: &str = "\
Examples:
  nimsync diff                     Show what syncing this folder would change
  nimsync sync                     Apply it, and wait until the models serve
  nimsync scale llama=0 mistral=1  Commit a swap of two models
  nimsync status                   Show the models now

Exit codes: 0 yes; 1 no (changes found, errors found, commit not ready); 2 the job could not be done.";

#[derive(Subcommand)]
enum Command {
    Render(render::Args),
    Check(check::Args),
    Diff(diff::Args),
    Review(review::Args),
    Sync(sync::Args),
    Agent(agent::Args),
    Scale(scale::Args),
    Status(status::Args),
    History(history::Args),
    Ui(ui::Args),
    Suspend(control::Suspend),
    Resume(control::Resume),
    Approve(control::Approve),
    Release(release::Args),
    Import(import::Args),
    Explain(explain::Args),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  nimsync completions bash > ~/.local/share/bash-completion/completions/nimsync"
    )]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self, common: args::Common) -> Result<bool> {
        match self {
            Self::Render(args) => args.run(common).await,
            Self::Check(args) => args.run(common).await,
            Self::Diff(args) => args.run(common).await,
            Self::Review(args) => args.run(common).await,
            Self::Sync(args) => args.run(common).await,
            Self::Agent(args) => args.run(common).await,
            Self::Scale(args) => args.run(common).await,
            Self::Status(args) => args.run(common).await,
            Self::History(args) => args.run(common).await,
            Self::Ui(args) => args.run(common).await,
            Self::Suspend(args) => args.run(common).await,
            Self::Resume(args) => args.run(common).await,
            Self::Approve(args) => args.run(common).await,
            Self::Release(args) => args.run(common).await,
            Self::Import(args) => args.run(common).await,
            Self::Explain(args) => args.run(common),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "nimsync", &mut script);
                output::print(&String::from_utf8(script)?).map(|()| true)
            }
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    let is_agent = matches!(command, Command::Agent(_));
    let logging = logging::start(common.log_format, is_agent);
    let has_json_log = logging.is_ok() && is_agent && matches!(common.log_format, logging::LogFormat::Json);
    match logging.and_then(|()| run(command, common)) {
        Ok(is_yes) => ExitCode::from(u8::from(!is_yes)),
        Err(error) if has_json_log => {
            tracing::error!("{error:#}");
            ExitCode::from(2)
        }
        Err(error) => {
            let lines: Vec<_> = format!("{error:#}").lines().map(redact::line).collect();
            output::note(&format!("{}: {}\n", output::error_label(), lines.join("\n")));
            ExitCode::from(2)
        }
    }
}

fn run(command: Command, common: args::Common) -> Result<bool> {
    // Without cluster-wide rights, each namespace takes some 17 connections. Where this fails, the limit stands.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    crate::source::init()?;
    crate::tls::init();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let answer = runtime.block_on(command.run(common));
    // A fetch that hangs must not keep the process alive.
    runtime.shutdown_background();
    answer
}
