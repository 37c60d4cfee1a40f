use std::fs;

use serde_json::json;

use super::*;
use crate::manifest::yaml;

fn ours(bytes: &[u8]) -> Option<Vec<Value>> {
    let rendered = render(&MemoryTree::from([("a.yaml", bytes)]), "");
    assert!(rendered.findings.iter().all(|finding| finding.line.is_some() && finding.fix.is_some()));
    (!has_errors(&rendered.findings))
        .then(|| rendered.objects.iter().map(|object| object.json.clone()).collect())
}

fn kubectl(text: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.yaml"), text).unwrap();
    let arguments = ["patch", "--local", "--type", "merge", "-p", "{}", "-o", "json", "-f", "a.yaml"];
    let printed = run(Program::Kubectl, folder.path(), &arguments);
    serde_json::Deserializer::from_slice(&printed).into_iter().map(Result::unwrap).collect()
}

#[test]
fn every_shared_case_gives_its_expected_result() {
    let Some(folder) = sandbox::shared("yaml-cases") else { return };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_input = |name: &str| recognize::has_manifest_name(name) && !name.ends_with(".expected.json");
    let inputs = Vec::from_iter(paths.filter(|path| is_input(path.to_str().unwrap())));
    assert!(!inputs.is_empty());
    for input in inputs {
        let expected = fs::read(input.with_extension("expected.json"))
            .ok()
            .map(|json| serde_json::from_slice(&json).unwrap());
        assert_eq!(ours(&fs::read(&input).unwrap()), expected, "{}", input.display());
    }
}

#[test]
fn awkward_yaml_reads_as_it_does_to_kubectl() {
    let words = "1_ _1 1__0 .5_0 ._5 0_7 0x_1 0X1f 0O7 -0x1F 0x 0b2 1e 1e+3 1.e3 +.5 . -inf +Infinity 1e400 -0.0 08.5 \
                 1e18 1e21 0x1p3 = 0xFFFFFFFFFFFFFFFFFFFFFF 2001-01-01 1234567890123456789.0 << :a a#b !!str !!null";
    let bodies = [
        "{1e6: a, 1.0: b, 0.00001: c, .inf: d, 3.14159265358979: e, on: f, 'on': g}",
        "{a:1, \"b\":1, c}",
        "[&a {x: 1}, &b {<<: *a, z: 2}, {<<: *b, x: 3}, {\"<<\": 1}]",
        "\"a\n  b \\x41\\e\\_\"",
        ">\n  a\n   b\n\n  c",
        "|+\n  a\n\n",
    ];
    let document = |body: &str| format!("{}  value: {}\n---\n", model("a"), body.replace('\n', "\n  "));
    let text = String::from_iter(words.split_whitespace().chain(bodies).map(document));
    assert_eq!(ours(text.as_bytes()).unwrap(), kubectl(&text));
}

#[test]
fn kubectl_reads_back_what_is_written() {
    let pieces = [
        "", " ", "\t", "\n", "\r", "on", "1", "0o7", "_", ".", "e3", "-", ": ", "#", "---", "<<", "~", "'",
        "\"", "\\", "\u{85}", "\u{2028}", "\u{feff}", "\u{7f}", "é", "?", "=",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text =
        || String::from_iter((0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]));
    let object = |_| json!({"apiVersion": "a/v1", "kind": "A", "metadata": {"name": "a"}, "spec": {text(): text(), "list": [text(), [text()], 1e-7, 1e300]}});
    let objects = Vec::from_iter((0..1500).map(object));
    let written = Vec::from_iter(objects.iter().map(yaml::write));
    for ((read, object), text) in kubectl(&written.join("---\n")).iter().zip(&objects).zip(&written) {
        assert_eq!(read, object, "{text}");
    }
}
