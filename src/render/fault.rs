//! The findings that rendering gives. `check::catalogue` explains their rules.

use std::collections::HashSet;
use std::sync::Arc;

use crate::check::{Finding, Severity};
use crate::manifest::{File, Place, TreeError, TreeFault, yaml};

pub type Result<T> = std::result::Result<T, Box<Finding>>;

pub const BROKEN: &str = "broken-manifest";
pub const CONFIG: &str = "settings";
pub const PATH: &str = "bad-path";
pub const UNREACHABLE: &str = "unreachable-input";
pub const LFS: &str = "git-lfs";
pub const LIMIT: &str = "limit";
pub const MISSING_PROGRAM: &str = "missing-program";
pub const FAILED: &str = "render-failed";
pub const UNTRUSTED: &str = "untrusted-source";
pub const ENCRYPTED: &str = "encrypted";
pub const HOOK: &str = "helm-hook";
pub const UNSTABLE: &str = "unstable-render";

pub fn may_pass(finding: &Finding) -> bool {
    finding.severity == Severity::Error
        && [UNREACHABLE, MISSING_PROGRAM, ENCRYPTED].contains(&finding.rule.as_str())
}

pub fn error(rule: &str, place: Place, message: impl Into<String>, fix: impl Into<String>) -> Box<Finding> {
    Box::new(Finding::error(rule, message).fix(fix).at(place))
}

/// Points at a file or folder whose text is not at hand.
pub fn in_file(finding: Finding, path: &str) -> Finding {
    Finding { place: None, ..finding.at(Place { file: Arc::new(File::new(path, "")), bytes: 0..0 }) }
}

pub fn limit(limit: &str) -> Box<Finding> {
    let finding = Finding::error(LIMIT, format!("the source is larger than the limit of {limit}"));
    Box::new(finding.fix("split it into sets with --path, or exclude what is no manifest in nimsync.yaml"))
}

/// Two overlays meet the same fault in their base.
pub fn deduplicate(findings: &mut Vec<Finding>) {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert((finding.file.clone(), finding.line, finding.message.clone())));
}

impl From<yaml::Error> for Box<Finding> {
    fn from(broken: yaml::Error) -> Self {
        error(BROKEN, broken.place, broken.cause, broken.fix)
    }
}

impl From<TreeError> for Box<Finding> {
    fn from(error: TreeError) -> Self {
        let (rule, fix) = match error.fault {
            TreeFault::Unreadable(_) => (UNREACHABLE, "make it readable, and try again"),
            TreeFault::TooLarge => (LIMIT, "split the file, or exclude it in nimsync.yaml"),
            TreeFault::Missing | TreeFault::NotAFile | TreeFault::NotAFolder => {
                (PATH, "correct the path, or commit what it names")
            }
            _ => (PATH, "point the link at something in the repository, or exclude it in nimsync.yaml"),
        };
        Box::new(in_file(Finding::error(rule, error.to_string()).fix(fix), &error.path))
    }
}
