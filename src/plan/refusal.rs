//! The server's words about an object: without the secrets that they may quote, and with their place in Git.

use super::mask::secrets_of;
use crate::check::Finding;
use crate::manifest::{FieldPath, Object, Step, redact};

pub fn refused(object: &Object, words: &str) -> Finding {
    let message = redact::values(&format!("the server refuses {}: {words}", object.id), &secrets_of(object));
    Finding::error("refused", message).on(object, field_in(words))
}

/// The same as an object's reason in a report.
pub fn refusal(object: &Object, words: &str) -> String {
    let Finding { file, line, .. } = refused(object, words);
    let place = file.zip(line).map(|(file, line)| format!(" at {file}:{line}")).unwrap_or_default();
    redact::values(&format!("was refused{place}: {words}"), &secrets_of(object))
}

/// The first field that the words name, as in `spec.ports[0].port: Invalid value`.
fn field_in(words: &str) -> FieldPath {
    let field = words.split(": ").find(|part| !part.contains(' ')).unwrap_or_default();
    let steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
    FieldPath(steps.map(|step| step.parse().map_or_else(|_| Step::Key(step.into()), Step::Index)).collect())
}
