//! The fields in which kustomize takes a path or a URL.

use serde_json::Value;

use crate::manifest::{FieldPath, Json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A file of objects, or another kustomization.
    Resource,
    /// The settings of a generator or transformer: a file, a kustomization, or the text itself.
    Plugin,
    /// A file, or the text itself.
    Patch,
    Yaml,
    /// Any file.
    Data,
    /// Any file, with an optional `key=` before it.
    KeyedData,
}

pub const OF_KUSTOMIZATION: &[(&str, Role)] = &[
    ("resources", Role::Resource),
    ("bases", Role::Resource),
    ("components", Role::Resource),
    ("generators", Role::Plugin),
    ("transformers", Role::Plugin),
    ("validators", Role::Plugin),
    ("patchesStrategicMerge", Role::Patch),
    ("patches.path", Role::Yaml),
    ("patchesJson6902.path", Role::Yaml),
    ("replacements.path", Role::Yaml),
    ("configurations", Role::Yaml),
    ("crds", Role::Data),
    ("openapi.path", Role::Data),
    ("configMapGenerator.files", Role::KeyedData),
    ("configMapGenerator.envs", Role::Data),
    ("configMapGenerator.env", Role::Data),
    ("secretGenerator.files", Role::KeyedData),
    ("secretGenerator.envs", Role::Data),
    ("secretGenerator.env", Role::Data),
    ("helmCharts.valuesFile", Role::Yaml),
    ("helmCharts.additionalValuesFiles", Role::Yaml),
];

/// Of the generators and transformers that are built into kustomize.
pub const OF_PLUGIN: &[(&str, Role)] = &[
    ("path", Role::Yaml),
    ("paths", Role::Patch),
    ("replacements.path", Role::Yaml),
    ("targetFilePath", Role::Yaml),
    ("files", Role::KeyedData),
    ("envs", Role::Data),
    ("env", Role::Data),
];

/// The values at dotted `keys`, through every list on the way. Like kustomize, this ignores case.
pub fn select<'a>(root: &'a Value, keys: &str) -> Vec<(FieldPath, &'a Value)> {
    let mut found = vec![(FieldPath::default(), root)];
    for wanted in keys.split('.').map(str::to_lowercase) {
        let mut next = Vec::new();
        for (path, parent) in found {
            for (key, value) in
                parent.entries().filter(|(key, _)| key.to_uppercase().to_lowercase() == wanted)
            {
                match value {
                    Value::Array(items) => next.extend(
                        items.iter().enumerate().map(|(index, item)| (path.key(key).index(index), item)),
                    ),
                    Value::Null => {}
                    value => next.push((path.key(key), value)),
                }
            }
        }
        found = next;
    }
    found
}

/// Whether the text is YAML that stands in place of a path.
pub fn is_inline(text: &str) -> bool {
    text.contains('\n') || text.contains(": ") || text.starts_with('{')
}

pub fn is_url(text: &str) -> bool {
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains([' ', '\n', '{']));
    has_scheme || ["http:", "https:"].iter().any(|scheme| text.to_lowercase().starts_with(scheme))
}

/// Whether kustomize would clone this, unless it is a file.
pub fn is_repository(text: &str) -> bool {
    let text = text.to_lowercase();
    let has_user = text.split_once('@').is_some_and(|(user, _)| !user.contains(['/', '.']));
    is_url(&text)
        || has_user
        || ["github.com/", "github.com:", "git::"].iter().any(|start| text.starts_with(start))
}
