//! nimsync keeps a cluster's NVIDIA NIM models the way a Git repository describes them.
//!
//! The library exists for the binary, its tests and its benchmarks, and has no stable API.
//! `docs/architecture.md` is the map.

pub mod agent;
pub mod check;
pub mod cli;
pub mod cluster;
#[cfg(test)]
mod fuzz;
pub mod health;
pub mod manifest;
pub mod nim;
mod parallel;
pub mod plan;
pub mod publish;
pub mod render;
pub mod report;
pub mod scale;
pub mod secret;
pub mod source;
pub mod sync;
pub mod tls;
pub mod ui;
pub mod web;

/// Property tests repeat exactly, unless `PROPTEST_RNG_SEED` asks for other cases.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}
