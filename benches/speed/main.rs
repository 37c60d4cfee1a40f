//! Times nimsync, Argo CD, kubectl, kustomize and the floor on the same fleet. See `docs/performance.md`.

mod agent;
mod api;
mod argo;
mod busy;
mod commands;
mod figure;
mod fleet;
mod floor;
mod further;
mod lab;
mod machine;
mod offline;
mod race;
mod table;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use sandbox::ArgoCd;

use lab::Lab;
use table::Row;

/// Times nimsync beside its peers, and prints a Markdown table
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench speed --")]
pub struct Args {
    /// What to measure [default: all]
    groups: Vec<Group>,
    /// Fleets of so many NIMServices. The groups from `tools` on take the largest, and scale their load by it
    #[arg(long, value_delimiter = ',', default_value = "20,1000", value_parser = clap::value_parser!(u16).range(4..=5000))]
    sizes: Vec<u16>,
    /// Who runs beside nimsync; name `nimsync` to run it alone
    #[arg(long, value_delimiter = ',', default_value = "argo-one,argo-many,kubectl,kustomize,floor")]
    tools: Vec<Tool>,
    /// Commits and hand edits for each reconciler
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Runs of each command. For each, nimsync and the floor make five first syncs, and one of the `large` fleet
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Seconds for which an idle reconciler's requests are counted
    #[arg(long, default_value_t = 4)]
    idle: u64,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tool {
    Nimsync,
    /// Argo CD with one Application
    ArgoOne,
    /// Argo CD with an Application for each of up to 50 folders
    ArgoMany,
    Kubectl,
    Kustomize,
    Floor,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Group {
    /// First sync, commit, hand edit, memory, CPU and requests, against Argo CD and the floor
    Agent,
    /// `sync` and `diff`, against kubectl
    Sync,
    /// `check` and `review`, against `render` and kustomize
    Offline,
    /// `status`, `history`, `scale`, `import`, `review --cluster` and `ui`
    Tools,
    /// Deleting the fleet
    Prune,
    /// 50 older commits for each model
    History,
    /// 100 unrelated files for each model
    Monorepo,
    /// A kustomization as the source
    Kustomize,
    /// A chart as the source
    Helm,
    /// An operator that writes 100 statuses a second
    Busy,
    /// An agent with rights in its own namespaces only
    Confined,
    /// An API server 30 ms away
    Far,
    /// Services, caches, ConfigMaps and Secrets
    Mixed,
    /// Ten times the fleet
    Large,
    /// 10 unrelated pods and 10 unrelated Secrets for each model
    Crowd,
    /// 20 models that the operator stand-in serves, until each commit is ready
    Ready,
    /// The fleet at zero replicas, with the workloads that the operator stand-in makes for it
    Stopped,
}

impl Group {
    fn run(self, lab: &mut Lab, size: usize) -> Vec<Row> {
        let measure = match self {
            Self::Agent => race::rows,
            Self::Sync => commands::sync_and_diff,
            Self::Offline => offline::rows,
            Self::Tools => commands::tools,
            Self::Prune => commands::prune,
            Self::History => further::history,
            Self::Monorepo => further::monorepo,
            Self::Kustomize => further::kustomize,
            Self::Helm => further::helm,
            Self::Busy => further::busy,
            Self::Confined => further::confined,
            Self::Far => further::far,
            Self::Mixed => further::mixed,
            Self::Large => further::large,
            Self::Crowd => further::crowd,
            Self::Ready => further::ready,
            Self::Stopped => further::stopped,
        };
        measure(lab, size)
    }

    fn takes_every_size(self) -> bool {
        matches!(self, Self::Agent | Self::Sync | Self::Offline)
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.tools.contains(&Tool::ArgoOne) || args.tools.contains(&Tool::ArgoMany) {
        ArgoCd::isolate_process();
    }
    let groups = if args.groups.is_empty() { Group::value_variants() } else { &args.groups };
    let largest = args.sizes.iter().max().copied();
    let (start, load) = (Instant::now(), machine::load());
    let (mut lab, mut rows, mut failures) = (Lab::new(&args), Vec::new(), Vec::new());
    for &group in groups {
        for &size in args.sizes.iter().filter(|&&size| group.takes_every_size() || Some(size) == largest) {
            eprintln!("{:4} s  {group:?} at {size}", start.elapsed().as_secs());
            // A tool that ends in the wrong state costs its own rows, not those of the whole run.
            match catch_unwind(AssertUnwindSafe(|| group.run(&mut lab, size.into()))) {
                Ok(measured) => rows.extend(measured),
                Err(_) => {
                    failures.push(format!("{group:?} at {size}"));
                    lab.close_cluster();
                }
            }
        }
    }

    println!("{}", table::markdown(&rows));
    println!("Medians, with the least and the most. {}.", machine::describe());
    println!("The load average was {load} at the start. The run took {} s.", start.elapsed().as_secs());
    if failures.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("\n**Failed, and left out:** {}.", failures.join(", "));
    ExitCode::FAILURE
}
