//! The fields in which kustomize takes a path or a URL.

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

/// The branch, tag or commit that kustomize would fetch for this URL.
pub fn revision(url: &str) -> Option<String> {
    let query = url::form_urlencoded::parse(url.split_once('?')?.1.as_bytes());
    let value = |name| query.into_iter().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
    value("ref").filter(|value| !value.is_empty()).or_else(|| value("version"))
}
