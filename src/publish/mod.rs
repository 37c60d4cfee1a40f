//! Tells others of reports and reviews: the forge, Git notes and chat.

mod chat;
mod ci;
mod forge;
mod http;
pub mod note;
mod queue;
mod review;
mod verdict;

use std::time::Duration;

pub use chat::{Chat, ChatFormat, Memory, Told};
pub use ci::Ci;
pub use forge::{Forge, ForgeKind, Hints, PullRequest};
pub use queue::{Backoff, Destination, News, OVERLAP, Queue};
pub use verdict::Verdicts;

/// No variant holds a token, or the chat's URL.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// An outage or a rate limit, with the wait that the server asks for.
    #[error("{0}")]
    Passing(String, Option<Duration>),
    /// Nothing will work until someone mends the credentials or the settings.
    #[error("{0}")]
    Denied(String),
    /// This one request will never work.
    #[error("{1}")]
    Refused(u16, String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

fn secret(name: &str) -> Result<Option<String>> {
    crate::secret::from_env(name).map_err(|error| Error::Denied(error.to_string()))
}
