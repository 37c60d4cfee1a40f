//! Findings: what is wrong with a commit, known before anything is applied.

mod finding;

pub use finding::{Finding, Severity, has_errors};
