//! Runs a sandbox for use by hand.

use anyhow::Result;
use clap::Parser;
use sandbox::{Cluster, Options, Program, programs};

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Start a cluster, print what to export, and stay up until Ctrl-C
    Up {
        /// The operator's version, or "none"
        #[arg(long, default_value = "3.1.2")]
        operator: String,
        /// The CRDs' version, if not the operator's
        #[arg(long)]
        crds: Option<String>,
        /// Use the sandbox's minimal CRDs even where NVIDIA's are at hand
        #[arg(long)]
        minimal_crds: bool,
        #[arg(long, default_value_t = 2)]
        nodes: usize,
        /// GPUs on each node
        #[arg(long, default_value_t = 4)]
        gpus: u32,
    },
}

fn main() -> Result<()> {
    let Command::Up { operator, crds, minimal_crds, nodes, gpus } = Command::parse();
    let operator = Some(operator).filter(|version| version != "none");
    let crds = crds.or_else(|| operator.clone());
    let cluster =
        Cluster::try_start(Options { operator, crds, minimal_crds, ..Options::plain().nodes(nodes, gpus) })?;
    cluster.add_ngc_secrets("default");

    println!("export KUBECONFIG='{}'", cluster.kubeconfig().display());
    for program in [Program::Kubectl, Program::Kustomize] {
        println!("export PATH='{}':\"$PATH\"", programs::install(program)?.with_file_name("").display());
    }
    eprintln!("The sandbox is up, with logs in {}. Ctrl-C ends it.", cluster.folder().display());
    loop {
        std::thread::park();
    }
}
