//! Real parts on loopback, for nimsync's demo, tests and benchmarks. See `docs/sandbox.md`.

mod age;
mod argo;
mod argo_network;
mod audit;
mod client;
mod cluster;
mod control_plane;
mod credentials;
mod gitea;
mod https;
mod nim;
mod node;
mod options;
pub mod programs;
mod proxy;
mod repo;
mod scratch;
mod shared;
mod wait;

pub use age::{AGE_RECIPIENT, age_key};
pub use argo::ArgoCd;
pub use audit::Request;
pub use client::Change;
pub use cluster::{Cluster, Fault, FaultyProxy};
pub use credentials::User;
pub use gitea::Gitea;
pub use node::Node;
pub use options::Options;
pub use programs::Program;
pub use proxy::Proxy;
pub use repo::{Repo, run, ssh_key};
pub use scratch::{Process, Scratch, free_port};
pub use shared::shared;
pub use wait::wait_until;

/// Chooses the TLS provider that kube uses, since reqwest and rustls choose none themselves.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
fn use_ring() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    let provider = rustls::crypto::ring::default_provider();
    let _ = provider.clone().install_default();
    provider.into()
}
