//! The edge to the Kubernetes API server. Objects cross it as plain JSON, so no field is lost.

mod client;
mod credentials;
mod discovery;
mod error;
mod lease;
mod memento;
mod mirror;
mod objects;
mod packing;
mod store;
mod transport;
mod watch;

pub use client::{Cluster, concurrently};
pub use discovery::{Discovery, Resource};
pub use error::Error;
pub use lease::Lease;
pub use memento::Memento;
pub use mirror::{Mirror, Want};
pub use objects::Mode;
pub use packing::unpack;
pub use store::Store;
pub use transport::Connections;
pub use watch::{Form, Keep, Query, Update};
