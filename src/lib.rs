//! nimsync keeps a cluster's NVIDIA NIM models the way a Git repository describes them.
//!
//! The library exists for the binary, its tests and its benchmarks, and has no stable API.
//! `docs/architecture.md` is the map.

pub mod check;
pub mod health;
pub mod manifest;
pub mod nim;
pub mod render;
pub mod scale;
pub mod secret;
pub mod source;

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
