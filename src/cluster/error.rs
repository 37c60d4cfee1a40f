use serde_json::Value;

use crate::manifest::Json;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the cluster at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    /// RBAC said no. The server's message names the verb and the resource.
    #[error("missing permission: {0}")]
    Denied(String),
    #[error("the cluster does not accept these credentials; they may have expired")]
    Unauthorized,
    #[error("{message}")]
    Refused { code: u16, message: String },
}

impl Error {
    pub(super) fn from_status(code: u16, message: &str) -> Self {
        match code {
            401 => Self::Unauthorized,
            // Admission webhooks and quotas answer 403 too.
            403 if message.contains("\" cannot ") && message.contains("User \"") => {
                Self::Denied(message.into())
            }
            _ => Self::Refused { code, message: message.into() },
        }
    }

    pub(super) fn from_body(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let causes: Vec<_> = status["details"]["causes"].items().iter().map(brief).collect();
        match status["message"].text() {
            _ if status["reason"] == "Invalid" && !causes.is_empty() => {
                Self::from_status(code, &causes.join("; "))
            }
            "" => Self::from_status(code, &format!("the server answered with status {code}")),
            message => Self::from_status(code, &misfits(message).unwrap_or_else(|| message.into())),
        }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_invalid(&self) -> bool {
        self.code() == Some(422)
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.code(), Some(429 | 500..))
    }

    /// Whether the server is away or overloaded, whatever was asked of it.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || self.is_busy()
    }

    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Denied(_))
    }

    /// Whether an apply failed on fields' owners that were recorded in another API version.
    pub fn is_about_old_owners(&self) -> bool {
        let says = |words| self.to_string().contains(words);
        says("failed to ") && says("field not declared in schema") || says("invalid group/version")
    }

    /// Whether the fault lies with the one object that was asked for, so that other work can go on.
    pub fn is_refusal(&self) -> bool {
        self.code().is_some()
    }
}

/// One cause of a failed validation, without the whole structure that the server may quote in it.
fn brief(cause: &Value) -> String {
    let message = cause["message"].text().lines().next().unwrap_or_default().trim_end_matches('.');
    let structure = message.strip_prefix("Invalid value: ").filter(|value| !value.starts_with('"'));
    let end = structure.and_then(|_| message.rfind("}: ").max(message.rfind("]: ")));
    let message = end.map_or(message, |end| &message[end + "}: ".len()..]);
    match cause["field"].text() {
        "" | "<nil>" => message.to_owned(),
        field => format!("{field}: {message}"),
    }
}

/// The fields of an apply that do not fit the schema, without the server's preamble.
fn misfits(message: &str) -> Option<String> {
    let (_, fields) = message.strip_prefix("failed to create typed patch object (")?.split_once("): ")?;
    let fields =
        fields.trim_start_matches("errors:\n").lines().map(|line| line.trim_start_matches([' ', '.']));
    let unquoted = |line: &str| match line.split_once("expected string, got &value") {
        Some((field, _)) => format!("{field}must be text, so put the value in quotes"),
        None => line.to_owned(),
    };
    Some(fields.map(unquoted).collect::<Vec<_>>().join("; "))
}
