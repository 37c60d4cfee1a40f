//! The findings that rendering gives.

use std::collections::HashSet;
use std::sync::Arc;

use crate::check::Finding;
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

/// Each rule's name and explanation.
pub const RULES: [(&str, &str); 12] = [
    (
        BROKEN,
        "A file looks like a manifest, but kubectl would refuse it or silently lose part of it. Skipping it would delete its objects, so it stops the commit.",
    ),
    (
        CONFIG,
        "nimsync.yaml has a mistake, or lies where it is not read. The one that counts is at the source's path or the nearest above it.",
    ),
    (
        PATH,
        "A path does not exist, or leads out of the repository. Nothing outside the repository is ever read.",
    ),
    (
        UNREACHABLE,
        "Something that the commit needs could not be had: a disk, a submodule, a remote base, a chart repository or the cluster. The commit itself may be fine.",
    ),
    (
        LFS,
        "The file is a Git LFS pointer. nimsync does not fetch LFS content, so commit the file itself or exclude it.",
    ),
    (
        LIMIT,
        "A source may hold 32 MiB a file, and 512 MiB and 100,000 objects in all. A renderer may run for 120 seconds.",
    ),
    (
        MISSING_PROGRAM,
        "Kustomizations, charts and encrypted files are handled by the real kustomize, helm and sops, which must be on PATH.",
    ),
    (FAILED, "kustomize or helm refused its input, or would have had to run a plugin."),
    (
        UNTRUSTED,
        "A pull request is rendered without fetching anything that it names. Commit remote bases and chart dependencies to have them reviewed.",
    ),
    (
        ENCRYPTED,
        "A file is encrypted with SOPS. To apply it, nimsync needs its age key in SOPS_AGE_KEY_FILE; to check or review it, none. Ciphertext is never applied.",
    ),
    (
        HOOK,
        "nimsync runs no Helm hooks. Install and upgrade hooks are applied as ordinary objects; test, delete and rollback hooks are left out.",
    ),
    (
        UNSTABLE,
        "The same commit does not always give the same objects: a chart uses random values or the time, or an input is not pinned.",
    ),
];

pub fn may_pass(finding: &Finding) -> bool {
    finding.severity == crate::check::Severity::Error
        && [UNREACHABLE, MISSING_PROGRAM, ENCRYPTED].contains(&finding.rule.as_str())
}

/// Points at a place, but keeps its text from being shown if the file may hold a Secret.
pub fn at(finding: Finding, place: Place) -> Finding {
    let text = &place.file.text;
    let is_secret = |line: &str| line.contains("kind") && line.contains("Secret");
    let private =
        text.contains("secretGenerator") || text.contains("stringData") || text.lines().any(is_secret);
    let finding = finding.at(place);
    if private { Finding { place: None, ..finding } } else { finding }
}

pub fn error(rule: &str, place: Place, message: impl Into<String>, fix: impl Into<String>) -> Box<Finding> {
    Box::new(at(Finding::error(rule, message).fix(fix), place))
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
