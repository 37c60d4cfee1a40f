use std::collections::BTreeSet;
use std::process::Command;

use sandbox::{Program, programs};

use super::{files, root};
use crate::support::{Run, nimsync};

/// None asks for more than a notice.
const LICENCES: [&str; 10] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Zlib",
];
/// `docs/installing.md` says what each asks for.
const EXCEPTIONS: [(&str, &str); 1] = [("option-ext", "MPL-2.0")];
/// A crate's own licence does not cover the C library that it brings, so each is read and named on that page.
const NATIVE: [&str; 6] =
    ["libgit2-sys", "libmimalloc-sys", "libssh2-sys", "libz-sys", "openssl-sys", "ring"];

fn cargo(arguments: &[&str]) -> String {
    Run::of(Command::new(env!("CARGO")).args(arguments).arg("--locked").current_dir(root())).exits(0).out
}

fn is_allowed(expression: &str) -> bool {
    let choices = |part: &str| part.replace(['(', ')'], "").replace(" OR ", "/");
    expression.split(" AND ").all(|part| choices(part).split('/').any(|name| LICENCES.contains(&name.trim())))
}

#[test]
fn all_that_goes_into_the_binary_has_an_allowed_licence() {
    assert!(is_allowed("GPL-3.0 OR MIT") && !is_allowed("(MIT OR ISC) AND GPL-3.0") && !is_allowed(""));
    let tree = cargo(&["tree", "--edges=normal", "--prefix=none", "--format={l}|{p}"]);
    let crates = tree.lines().filter_map(|line| line.split_once('|'));
    let crates: BTreeSet<_> = crates.map(|(licence, id)| (id.split(' ').next().unwrap(), licence)).collect();
    assert!(crates.len() > 100);
    let others: Vec<_> = crates.iter().copied().filter(|(_, licence)| !is_allowed(licence)).collect();
    assert_eq!(others, EXCEPTIONS);

    let is_native = |name: &&str| *name == "ring" || name.ends_with("-sys");
    let only_bindings = ["dirs-sys", "inotify-sys", "linux-raw-sys"];
    let native = crates.iter().map(|(name, _)| *name).filter(is_native);
    assert_eq!(Vec::from_iter(native.filter(|name| !only_bindings.contains(name))), NATIVE);
}

#[test]
fn the_crate_holds_all_that_its_build_reads() {
    let packed = cargo(&["package", "--list", "--allow-dirty"]);
    let sources = files("src").into_iter().map(|(path, _)| path.strip_prefix(root()).unwrap().to_owned());
    for path in sources.chain(["Cargo.lock", "LICENSE"].map(Into::into)) {
        assert!(packed.lines().any(|line| path == *line), "{}", path.display());
    }
}

#[test]
fn the_changelog_has_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    Run::of(nimsync().arg("--version")).exits(0).says(version);
    assert!(
        std::fs::read_to_string(root().join("CHANGELOG.md")).unwrap().contains(&format!("## {version}\n"))
    );
}

#[test]
fn actionlint_accepts_the_projects_workflows() {
    let workflows = ["ci.yaml", "release.yaml"].map(|name| root().join(".github/workflows").join(name));
    Run::of(Command::new(programs::path(Program::Actionlint)).args(workflows)).exits(0);
}
