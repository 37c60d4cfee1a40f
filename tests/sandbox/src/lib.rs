//! Real parts on loopback, for nimsync's demo, tests and benchmarks. See `docs/sandbox.md`.

pub mod programs;
mod scratch;
mod shared;

pub use programs::Program;
pub use scratch::{Process, Scratch, free_port};
pub use shared::shared;

/// Chooses the TLS provider that kube uses, since reqwest and rustls choose none themselves.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
fn use_ring() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
