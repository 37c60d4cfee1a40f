//! Tells a broken manifest, which is an error, from a file that is plainly none, which is skipped.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::manifest::{Json, Kind};

/// Tools whose settings imitate Kubernetes objects.
const OTHER_TOOLS: [&str; 7] = [
    "kustomize.config.k8s.io",
    "kind.x-k8s.io",
    "k3d.io",
    "eksctl.io",
    "skaffold",
    "backstage.io",
    "kpt.dev",
];

pub fn has_manifest_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Whether a document is meant as an object, however incomplete.
pub fn is_manifest(document: &Value) -> bool {
    if document.is_array() {
        return document.items().iter().any(|item| item.is_object() && is_manifest(item));
    }
    if let Some(text) = document.as_str() {
        return text.starts_with("apiVersion");
    }
    let get = |name: &str| {
        document.entries().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    };
    let has_body = get("spec").is_some() || get("data").is_some() || get("stringData").is_some();
    let has_name = get("metadata").is_some_and(|metadata| metadata.get("name").is_some());
    match (get("apiVersion"), get("kind")) {
        (Some(_), Some(_)) => !is_for_another_tool(document),
        (Some(version), None) => is_api_version(version.text()) || get("metadata").is_some() || has_body,
        (None, Some(_)) => has_name || has_body || get("items").is_some() || document.entries().count() == 1,
        (None, None) => has_name && has_body,
    }
}

pub fn is_for_another_tool(document: &Value) -> bool {
    let kind = Kind::of(document);
    OTHER_TOOLS.contains(&&*kind.group) || kind == Kind::fixed("", "Config")
}

fn is_api_version(text: &str) -> bool {
    let version = text.rsplit('/').next().and_then(|version| version.strip_prefix('v'));
    version.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether a file that cannot be parsed is meant as a manifest.
pub fn looks_like_manifest(bytes: &[u8]) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)(?:^|[{,])[^A-Za-z#\n]*apiVersion["']?[ \t]*:|^(?:kind|metadata):"#;
        Regex::new(pattern).expect("the pattern is a constant")
    });
    // Without its zeros, UTF-16 is legible whether or not it has a byte order mark.
    SIGN.is_match(&String::from_utf8_lossy(bytes).replace('\0', ""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_left_of_an_object_counts_as_one() {
        for document in [
            json!({"apiVersion": "v1"}),
            json!({"apiversion": "v1", "Kind": "A"}),
            json!({"kind": "A", "metadata": {"name": "a"}}),
            json!({"metadata": {"name": "a"}, "spec": {}}),
            json!([{"apiVersion": "v1", "kind": "A"}]),
        ] {
            assert!(is_manifest(&document), "{document}");
        }
        assert!(
            looks_like_manifest(b"\tapiVersion: v1") && looks_like_manifest(br#"{"a": 1, "apiVersion": "#)
        );
    }

    #[test]
    fn the_files_of_other_tools_do_not() {
        for document in [
            json!({"true": "push", "jobs": {}}),
            json!({"kind": "DaemonSet", "image": {"tag": "1"}}),
            json!({"apiVersion": 1, "datasources": []}),
            json!({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"}),
            json!([{"op": "remove", "path": "/spec"}]),
        ] {
            assert!(!is_manifest(&document), "{document}");
        }
        assert!(!looks_like_manifest(b"job:\n  script: !reference [a, b]\n# apiVersion: v1\n"));
    }
}
