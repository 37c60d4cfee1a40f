//! `cargo demo`: swaps two models on the same GPUs by commit, in the sandbox.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Parser;
use sandbox::{Cluster, Options, Program, Repo, programs};
use serde_json::json;

const NIMSYNC: &str = env!("CARGO_BIN_EXE_nimsync");

/// Runs nimsync against a real control plane on loopback, with simulated GPUs and a stand-in for NVIDIA's operator.
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Args {
    /// Stay up afterwards, and print what to export in order to try nimsync by hand
    #[arg(long)]
    keep: bool,
    /// The operator version to imitate; the default refuses `replicas: 0`
    #[arg(long, default_value = "3.0.1", value_name = "VERSION")]
    operator: String,
}

fn main() -> Result<()> {
    let args = Args::parse();
    say(&format!(
        "Starting Kubernetes on loopback: 8 simulated GPUs, and a stand-in for NIM Operator {}",
        args.operator
    ));
    let cluster = Cluster::try_start(Options::operator(&args.operator).nodes(1, 8))?;
    cluster.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "nim"}}));
    cluster.add_ngc_secrets("nim");
    let repo = Repo::new();
    sandbox::run(
        Command::new("cp")
            .arg("-R")
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("example-repo/."))
            .arg(repo.path()),
    );
    repo.publish("Add the models");

    let programs = [Program::Kubectl, Program::Kustomize];
    let folders = programs
        .map(programs::path)
        .into_iter()
        .chain([NIMSYNC.into()])
        .filter_map(|it| it.parent().map(Path::to_owned));
    let folders = std::env::join_paths(folders)?.to_string_lossy().into_owned();
    let variables = [
        ("KUBECONFIG", cluster.kubeconfig().display().to_string()),
        ("NIMSYNC_PATH", "clusters/prod".to_owned()),
        ("NIMSYNC_CACHE_DIR", cluster.folder().join("cache").display().to_string()),
    ];
    let nimsync = |story: &str, arguments: &[&str], expected: i32| {
        say(story);
        println!("$ nimsync {}", arguments.join(" "));
        let mut command = Command::new(NIMSYNC);
        // The user's own settings may name another cluster.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("NIMSYNC_"))
        {
            command.env_remove(name);
        }
        command
            .args(arguments)
            .current_dir(repo.path())
            .envs(variables.clone())
            .env("PATH", programs::search_path(&programs));
        // `scale` runs git, which must neither ask who commits nor sign with the user's key.
        command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Demo")
                .env(format!("GIT_{role}_EMAIL"), "demo@example.com");
        }
        let status = command.status()?;
        ensure!(status.code() == Some(expected), "nimsync ended with {status}");
        Ok(())
    };

    nimsync("Syncing example-repo", &["sync", &repo.url()], 0)?;
    nimsync(
        "Committing a swap: one model stops, and another starts on its four GPUs",
        &["scale", "llama-70b=0", "mixtral=1", "--push"],
        0,
    )?;
    nimsync("What the commit changes in the cluster", &["diff", &repo.url()], 1)?;
    nimsync("Applying it", &["sync", &repo.url()], 0)?;
    nimsync("The models now", &["status"], 0)?;

    if args.keep {
        say("The sandbox stays up until Ctrl-C. In another terminal:");
        variables.iter().for_each(|(name, value)| println!("export {name}='{value}'"));
        println!("export PATH='{folders}':\"$PATH\"\ncd '{}'", repo.path().display());
        println!("nimsync scale llama-70b=on mixtral=0 && nimsync sync");
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

fn say(story: &str) {
    anstream::println!("\n{0}{story}{0:#}", anstyle::Style::new().bold().underline());
}
