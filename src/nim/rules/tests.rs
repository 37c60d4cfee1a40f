//! Each rule against its fixture, shown as a user would see it.
//!
//! A fixture has cases. `#== TITLE @ CRDS IMAGE` starts one, with the operator's versions if any. Its
//! objects follow, then perhaps `#-- base` with the earlier ones, or `#-- live` with a whole cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;

use super::*;
use crate::check::{Schemas, Severity, show};
use crate::manifest::{Id, Kind, Live, yaml};
use crate::nim::{CACHE, SERVICE};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(text: &str) -> Vec<Arc<Object>> {
    let mut objects = yaml::read("models.yaml", text.as_bytes()).unwrap();
    objects
        .iter_mut()
        .filter(|object| object.id.kind != Kind::NODE)
        .for_each(|object| object.set_namespace("nim"));
    objects.sort_by(|a, b| a.id.cmp(&b.id));
    objects.into_iter().map(Arc::new).collect()
}

fn run(case: &str) -> Vec<Finding> {
    let (title, rest) = case.split_once('\n').unwrap();
    let operator = title.split_once(" @ ").map(|(_, versions)| {
        let (crds, image) = versions.split_once(' ').unwrap_or((versions, versions));
        Operator { crds: crds.parse().unwrap(), image: image.parse().unwrap() }
    });
    let (objects, earlier) = rest.split_once("#-- ").unwrap_or((rest, "base\n"));
    let (side, earlier) = earlier.split_once('\n').unwrap();
    let mut live: Live = read(earlier).iter().map(|object| object.json.clone()).collect();
    for kind in [Kind::SECRET, Kind::CONFIG_MAP, Kind::PVC, Kind::NODE, CACHE, SERVICE] {
        live.mark_listed(&kind, "");
    }
    let objects = read(objects);
    let schemas: Schemas = objects.iter().map(|object| object.json.clone()).collect();
    let context = Context {
        subjects: &objects,
        objects: &objects,
        previous: &|id: &Id| live.get(id),
        live: (side == "live").then_some(&live),
        operator,
        schemas: &schemas,
        kubernetes: (side == "live").then_some((1, 33)),
    };
    let alone = objects.iter().flat_map(|object| check_object(object, operator, &schemas));
    alone.chain(check_set(&context)).collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// A case whose title starts with `fine` must give no finding of its rule, and any other must give one.
#[test]
fn each_fixture_gives_the_findings_in_its_snapshot() {
    let fixtures: BTreeMap<_, _> = files(&root().join("src/nim/rules/fixtures"))
        .into_iter()
        .map(|path| {
            (path.file_stem().unwrap().to_str().unwrap().to_owned(), std::fs::read_to_string(path).unwrap())
        })
        .collect();
    for rule in RULES {
        assert!(fixtures.contains_key(rule.about.name), "{} has no fixture", rule.about.name);
    }
    for (rule, text) in fixtures {
        let mut shown = String::new();
        for case in text.split("#== ").skip(1) {
            let title = case.lines().next().unwrap();
            let found: Vec<_> = run(case).iter().filter(|finding| finding.rule == rule).map(show).collect();
            assert_eq!(found.is_empty(), title.starts_with("fine"), "{rule}, {title}: {}", found.join("\n"));
            shown.extend(
                found
                    .iter()
                    .map(|finding| format!("# {title}\n{}\n\n", anstream::adapter::strip_str(finding))),
            );
        }
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(rule, shown);
        });
    }
}

const STORELESS: &str = "apiVersion: apps.nvidia.com/v1alpha1\nkind: NIMService\nspec: {podAffinity: {a: b}}\nmetadata:\n  name: a\n";

#[test]
fn an_object_silences_only_the_rules_that_it_names() {
    let rules = |annotations: &str| -> Vec<_> {
        let findings = run(&format!("@ @ 3.1.2\n{STORELESS}  annotations: {{{annotations}}}\n")).into_iter();
        findings.filter(|finding| finding.severity != Severity::Note).map(|finding| finding.rule).collect()
    };
    assert_eq!(rules(""), ["ignored-field", "no-storage"]);
    assert_eq!(rules("nimsync.dev/allow: no-storage"), ["ignored-field"]);
    assert_eq!(rules("nimsync.dev/allow: 'no-storage, ignored-field'"), [""; 0]);
}

#[test]
fn a_finding_gives_away_nothing_that_sops_decrypted() {
    let text = STORELESS.replace("podAffinity: {a: b}", "nodeSelector: {pin: '731946'}");
    let object = Object { decrypted: vec!["731946".into()], ..(*read(&text)[0]).clone() };
    let shown: String = check_object(&object, None, &Schemas::default()).iter().map(show).collect();
    assert!(shown.contains("ambiguous-scalar") && !shown.contains("731946"), "{shown}");
}

#[test]
fn every_rule_in_the_source_is_explained_once() {
    let mut known = BTreeSet::new();
    assert!(explanations().all(|rule| known.insert(rule.name)), "a rule is explained twice");
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|end| end == "rs") && !path.to_str().unwrap().contains("tests.rs")
    };
    let texts = files(&root().join("src"))
        .into_iter()
        .filter(is_code)
        .map(|path| std::fs::read_to_string(path).unwrap());
    let code: String =
        texts.map(|text| text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()).collect();

    // A rule is named by a literal or a constant, as the first argument of something that makes a finding.
    let made = Regex::new(
        r#"(?:\b(?:error|warning|note)\(|Finding::new\([\w:]+,)\s*(?:\w+::)?("[a-z-]+"|[A-Z_]+),"#,
    )
    .unwrap();
    let named: BTreeSet<_> = made.captures_iter(&code).map(|found| found.extract::<1>().1[0]).collect();
    let constant = Regex::new(r#"const ([A-Z_]+): &str = "([a-z-]+)";"#).unwrap();
    let constants = constant.captures_iter(&code).map(|found| found.extract::<2>().1);
    let mut used: BTreeSet<_> =
        constants.filter(|[name, _]| named.contains(name)).map(|[_, rule]| rule).collect();
    used.extend(
        named.iter().filter_map(|name| name.strip_prefix('"')?.strip_suffix('"')).chain(Schemas::RULES),
    );
    assert!(used.contains("gpu-budget") && used.contains("git-lfs"), "the scan finds no rules");
    used.retain(|rule| !known.contains(rule));
    assert!(used.is_empty(), "explain these in src/check/catalogue.rs: {used:?}");
}

#[test]
fn the_page_of_rules_is_current() {
    let mut rules: Vec<_> = explanations().collect();
    rules.sort_by_key(|rule| rule.name);
    let mut page =
        "# Rules\n\nEvery finding names one of these rules, and `nimsync explain RULE` prints its entry. \
        [Checks](checks.md) says how to silence one.\n\n\
        <!-- Made from the source by `INSTA_UPDATE=always cargo test the_page_of_rules`. -->\n"
            .to_owned();
    page.extend(
        rules.iter().map(|rule| format!("\n## {}\n\n{}\n\n{}\n", rule.name, rule.summary, rule.text)),
    );
    let path = root().join("docs/rules.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run this test with INSTA_UPDATE=always");
}
