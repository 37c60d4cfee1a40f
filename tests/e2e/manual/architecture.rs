//! The modules keep to the kinds that `docs/architecture.md` gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use super::{root, sources};

fn kinds() -> BTreeMap<String, String> {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `(\w+)` \|.*\| (pure|edge|helper|joins) \|$").unwrap();
    row.captures_iter(&page).map(|row| (row[1].to_owned(), row[2].to_owned())).collect()
}

/// The code of each top-level module.
fn modules() -> BTreeMap<String, String> {
    let mut modules = BTreeMap::<_, String>::new();
    for (path, text) in sources() {
        let top = path.strip_prefix(root().join("src")).unwrap().iter().next().unwrap();
        *modules.entry(Path::new(top).file_stem().unwrap().display().to_string()).or_default() += &text;
    }
    modules.retain(|name, _| name != "lib" && name != "main");
    modules
}

fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let (path, kinds) = (Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap(), kinds());
    let imports = |(module, code): (String, String)| {
        let paths = path.find_iter(&code).flat_map(|it| it.as_str().split(|c: char| !c.is_alphanumeric()));
        let names =
            paths.filter(|name| *name != module && kinds.contains_key(*name)).map(str::to_owned).collect();
        (module, names)
    };
    modules().into_iter().map(imports).collect()
}

#[test]
fn pure_modules_import_no_edge_and_edges_not_each_other() {
    let kinds = kinds();
    assert_eq!(Vec::from_iter(kinds.keys()), Vec::from_iter(modules().keys()));
    for (module, imports) in imports() {
        for import in imports {
            let pair = (&*kinds[&module], &*kinds[&import]);
            assert!(
                matches!(pair, ("joins", _) | (_, "pure") | ("edge", "helper")),
                "{module} imports {import}"
            );
        }
    }
}

#[test]
fn pure_modules_do_no_io_and_read_no_clock() {
    let io =
        Regex::new(r"\b(fs|process|net|env|tokio|kube::Client|git2|reqwest)::|println!|::now\b").unwrap();
    let kinds = kinds();
    for (module, code) in modules().iter().filter(|(module, _)| kinds[*module] == "pure") {
        assert_eq!(io.find(code).map(|found| found.as_str()), None, "in {module}");
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut left = imports();
    assert!(left["cli"].contains("sync"));
    while !left.is_empty() {
        let leaf = left.iter().find(|(_, imports)| !imports.iter().any(|import| left.contains_key(import)));
        let leaf = leaf.unwrap_or_else(|| panic!("a cycle among {left:#?}")).0.clone();
        left.remove(&leaf);
    }
}
