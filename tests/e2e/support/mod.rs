//! What the end-to-end tests share.

mod agent;
pub mod browser;
pub mod kinds;
pub mod manifests;
pub mod nim;
pub mod probes;
mod project;
mod run;

use std::sync::LazyLock;

use sandbox::{Cluster, Options};

pub use agent::{Agent, unpack_report};
pub use project::Project;
pub use run::{Run, nimsync};

/// With the newest operator. Tests keep apart by namespace, and each finds GPUs enough.
pub static NEW: LazyLock<Cluster> = LazyLock::new(|| roomy("3.1.2"));

/// With the last operator that cannot scale to zero.
pub static OLD: LazyLock<Cluster> = LazyLock::new(|| roomy("3.0.1"));

fn roomy(operator: &str) -> Cluster {
    Cluster::start(Options::operator(operator).nodes(4, 64))
}
