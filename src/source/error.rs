use super::Commit;
use crate::check::Finding;
use crate::manifest::redact;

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
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let closest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    if likeness(closest) > 0.8 {
        return Some(format!("did you mean `{}`?", redact::line(closest)));
    }
    let some: Vec<_> = known.iter().take(8).map(|name| format!("`{}`", redact::line(name))).collect();
    Some(format!("there is {}{}", some.join(", "), if known.len() > some.len() { ", …" } else { "" }))
}
