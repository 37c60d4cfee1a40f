//! The optional `shared` folder beside the project: NVIDIA's CRDs, traces and YAML cases.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The path of `sub` in the `shared` folder beside the project.
///
/// When it is absent, says once on standard error what is left out, and returns `None`.
pub fn shared(sub: &str) -> Option<PathBuf> {
    static NAMED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(sub).canonicalize().ok();
    if found.is_none() && NAMED.lock().unwrap().insert(sub.to_owned()) {
        notice(&format!("left out: what needs ../shared/{sub}, which is absent"));
    }
    found
}

/// Writes past the test harness, which captures `eprintln!` but not the handle.
pub(crate) fn notice(message: &str) {
    let _ = std::io::stderr().write_all(format!("sandbox: {message}\n").as_bytes());
}
