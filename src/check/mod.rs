//! Findings: what is wrong with a commit, known before anything is applied.

pub mod annotations;
pub mod catalogue;
mod finding;
pub mod metadata;
mod schema;
mod show;
pub mod token;

pub use finding::{Finding, Severity, has_errors};
pub use schema::{Schemas, Scope};
pub use show::show;
