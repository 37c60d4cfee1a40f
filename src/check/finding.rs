use serde::{Deserialize, Serialize};

use crate::manifest::{FieldPath, Id, Object, Place};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It will certainly not work. One error stops the whole commit.
    Error,
    /// It may not work.
    Warning,
    Note,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// In kebab case; `nimsync explain` takes it.
    pub rule: String,
    pub severity: Severity,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// For showing the line in a terminal. Never stored or published.
    #[serde(skip)]
    pub place: Option<Place>,
}

impl Finding {
    pub fn new(severity: Severity, rule: &str, message: impl Into<String>) -> Self {
        let (rule, message) = (rule.to_owned(), message.into());
        Self { rule, severity, message, file: None, line: None, object: None, fix: None, place: None }
    }

    pub fn error(rule: &str, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, rule, message)
    }

    pub fn warning(rule: &str, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, rule, message)
    }

    pub fn note(rule: &str, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, rule, message)
    }

    /// Points at a field of an object in the repository.
    pub fn on(self, object: &Object, field: impl Into<FieldPath>) -> Self {
        self.about(&object.id).at(object.origin.locate_in(&object.json, &field.into()))
    }

    pub fn about(self, id: &Id) -> Self {
        Self { object: Some(id.clone()), ..self }
    }

    pub fn at(self, place: Place) -> Self {
        if place.file.path.is_empty() {
            return self;
        }
        Self { file: Some(place.file.path.clone()), line: Some(place.line()), place: Some(place), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The place and the message, in one line.
    pub fn brief(&self) -> String {
        match self.file.as_ref().zip(self.line) {
            Some((file, line)) => format!("{file}:{line}: {}", self.message),
            None => self.message.clone(),
        }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

pub fn has_errors(findings: &[Finding]) -> bool {
    findings.iter().any(Finding::is_error)
}
