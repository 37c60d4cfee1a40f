use super::Commit;
use crate::check::Finding;
use crate::manifest::{did_you_mean, redact};

/// No variant holds a credential.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The server is down, slow, untrusted, or refuses the credentials.
    #[error("{0}")]
    Unreachable(String),
    /// The job cannot be done as asked: no such folder or ref, an unreadable key file, a full disk.
    #[error("{0}")]
    Unusable(String),
    /// Git answered, but the commit lacks the source's path. That is a verdict on the commit.
    #[error("{}{}", finding.message, finding.fix.as_ref().map(|fix| format!("; {fix}")).unwrap_or_default())]
    BadCommit { commit: Box<Commit>, finding: Box<Finding> },
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::Unusable(format!("cannot read the Git repository: {}", error.message()))
    }
}

/// Advice for a name that is not among `known`.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let known: Vec<_> = known.into_iter().collect();
    let some: Vec<_> = known.iter().take(8).map(|name| format!("`{name}`")).collect();
    let list = format!("there is {}{}", some.join(", "), if known.len() > some.len() { ", …" } else { "" });
    (!known.is_empty()).then(|| redact::line(&did_you_mean(name, known, &list)))
}
