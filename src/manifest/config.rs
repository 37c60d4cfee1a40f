//! `nimsync.yaml`, the optional settings of a repository.

use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};
use serde_json::Value;

use super::yaml::{self, Error};
use super::{FieldPath, FieldPattern, File, Id, Json, Kind, Origin, did_you_mean, tree};

#[derive(Debug, Clone, Default)]
pub struct Config {
    /// For objects that name none.
    pub namespace: Option<String>,
    pub helm: Vec<Release>,
    pub ignore: Vec<Ignore>,
    pub gpu_budget: Option<u64>,
    /// Its file's path is empty if the repository has none.
    pub origin: Origin,
    exclude: GlobSet,
}

/// One rendering of a chart. Paths are relative to the repository's root.
#[derive(Debug, Clone, Default)]
pub struct Release {
    /// Without one, this is for every chart that no other entry names.
    pub chart: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub values_files: Vec<String>,
    pub values: Value,
    /// In `nimsync.yaml`.
    pub field: FieldPath,
}

/// Fields that something else looks after.
#[derive(Debug, Clone, PartialEq)]
pub struct Ignore {
    /// Without a group, it matches the kind in any.
    pub kind: Kind,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub fields: Vec<FieldPattern>,
}

impl Config {
    pub const FILE: &str = "nimsync.yaml";

    pub fn parse(file: &Arc<File>) -> Result<Self, Error> {
        let documents = yaml::documents(file)?;
        let document = match &documents[..] {
            [] => return Ok(Self { origin: Origin::new(file.clone(), 0..0), ..Self::default() }),
            [document] => document,
            [_, second, ..] => {
                return Err(Error::new(
                    second.origin.place(),
                    "the settings have a second document",
                    "remove the `---`",
                ));
            }
        };
        let root = Setting { value: &document.json, field: FieldPath::default(), origin: &document.origin };
        let [namespace, exclude, helm, ignore, budget] =
            root.keys(["namespace", "exclude", "helm", "ignore", "gpuBudget"])?;
        Ok(Self {
            namespace: namespace.name()?,
            helm: helm.each(Setting::release)?,
            ignore: ignore.each(Setting::ignore)?,
            gpu_budget: budget.optional(Value::as_u64, "a whole number of GPUs", "write one such as 8")?,
            exclude: exclude.globs()?,
            origin: document.origin.clone(),
        })
    }

    /// The folder of `nimsync.yaml`.
    pub fn folder(&self) -> &str {
        tree::parent(&self.origin.file.path)
    }

    /// Whether a file or folder, given from the repository's root, is left out.
    /// For objects that name none. One that is given wins over the file's.
    pub fn default_namespace<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        given.or(self.namespace.as_deref()).unwrap_or("default")
    }

    pub fn excludes(&self, path: &str) -> bool {
        let relative = || path.strip_prefix(self.folder()).unwrap_or(path).trim_start_matches('/');
        !self.exclude.is_empty() && self.exclude.is_match(relative())
    }

    /// The fields of this object that neither a diff nor an apply may touch.
    pub fn ignored(&self, id: &Id) -> Vec<&FieldPattern> {
        self.ignore.iter().filter(|rule| rule.covers(id)).flat_map(|rule| &rule.fields).collect()
    }
}

impl Ignore {
    fn covers(&self, id: &Id) -> bool {
        self.kind.name == id.kind.name
            && (self.kind.group.is_empty() || self.kind.group == id.kind.group)
            && self.name.as_ref().is_none_or(|name| *name == id.name)
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
    }
}

/// A value of the file that knows its way there, so that every error has a line.
struct Setting<'a> {
    value: &'a Value,
    field: FieldPath,
    origin: &'a Origin,
}

impl Setting<'_> {
    fn release(&self) -> Result<Release, Error> {
        let [chart, name, namespace, files, values] =
            self.keys(["chart", "releaseName", "namespace", "valuesFiles", "values"])?;
        values.optional(Value::as_object, "a mapping", "write the values as in a values file")?;
        Ok(Release {
            chart: chart.given().map(Setting::path).transpose()?,
            name: name.name()?,
            namespace: namespace.name()?,
            values_files: files.each(Setting::path)?,
            values: values.value.clone(),
            field: self.field.clone(),
        })
    }

    fn ignore(&self) -> Result<Ignore, Error> {
        let [kind, name, namespace, fields] = self.keys(["kind", "name", "namespace", "fields"])?;
        let fix = r#"write one such as spec.replicas, spec.env[*].value or metadata.annotations["a.b/c"]"#;
        let patterns = fields.each(|field| {
            FieldPattern::parse(field.text()?).ok_or_else(|| field.must_be("a field path", fix))
        })?;
        if patterns.is_empty() {
            return Err(fields.must_be("a list of field paths", fix));
        }
        let is_exact =
            |value: &'_ Value| value.as_str().filter(|name| !name.contains('*')).map(str::to_owned);
        Ok(Ignore {
            kind: Kind::parse(kind.text()?),
            name: name.optional(is_exact, "one object's name", "leave it out to match every name")?,
            namespace: namespace.name()?,
            fields: patterns,
        })
    }

    /// As in `.gitignore`, a pattern with no slash before its end matches at any depth.
    fn globs(&self) -> Result<GlobSet, Error> {
        let invalid =
            |setting: &Setting| setting.must_be("a glob", "write one such as drafts/ or '*.draft.yaml'");
        let globs = self.each(|setting| {
            let pattern = setting.text()?.trim_end_matches('/');
            if pattern.starts_with('!') {
                return Err(invalid(setting));
            }
            let depth = if pattern.contains('/') { "" } else { "**/" };
            let glob = format!("{depth}{}", pattern.trim_start_matches("./").trim_start_matches('/'));
            GlobBuilder::new(&glob).literal_separator(true).build().map_err(|_| invalid(setting))
        })?;
        GlobSet::new(globs).map_err(|_| invalid(self))
    }

    fn path(&self) -> Result<String, Error> {
        tree::join(tree::parent(&self.origin.file.path), self.text()?)
            .ok_or_else(|| self.must_be("a path inside the repository", "write it relative to this file"))
    }

    fn name(&self) -> Result<Option<String>, Error> {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
        let is_name = |name: &&str| name.chars().all(fits) && name.starts_with(char::is_alphanumeric);
        let name = |value: &'_ Value| value.as_str().filter(is_name).map(str::to_owned);
        self.optional(name, "a Kubernetes name", "use lower-case letters, digits and dashes")
    }
}

impl<'a> Setting<'a> {
    fn keys<const N: usize>(&self, known: [&str; N]) -> Result<[Self; N], Error> {
        let map =
            self.value.as_object().ok_or_else(|| self.must_be("a mapping", "write `key: value` lines"))?;
        if let Some(unknown) = map.keys().find(|key| !known.contains(&key.as_str())) {
            let fix = did_you_mean(unknown, known, &format!("the keys here are {}", known.join(", ")));
            let field = self.field.key(unknown);
            return Err(Error::new(self.origin.locate(&field), format!("{field} is not a setting"), fix));
        }
        Ok(known.map(|key| Self { value: &self.value[key], field: self.field.key(key), origin: self.origin }))
    }

    /// Reads the items of a list. A lone value counts as a list of one.
    fn each<T>(&self, read: impl Fn(&Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        if !self.value.is_array() {
            return self.given().into_iter().map(read).collect();
        }
        let items = self.value.items().iter().enumerate();
        items
            .map(|(index, value)| read(&Self { value, field: self.field.index(index), origin: self.origin }))
            .collect()
    }

    fn given(&self) -> Option<&Self> {
        (!self.value.is_null()).then_some(self)
    }

    fn optional<T>(
        &self,
        read: impl Fn(&'a Value) -> Option<T>,
        what: &str,
        fix: &str,
    ) -> Result<Option<T>, Error> {
        self.given().map(|_| read(self.value).ok_or_else(|| self.must_be(what, fix))).transpose()
    }

    fn text(&self) -> Result<&'a str, Error> {
        self.value.as_str().ok_or_else(|| self.must_be("given as text", "write it, in quotes if need be"))
    }

    fn must_be(&self, what: &str, fix: &str) -> Error {
        let name = if self.field.0.is_empty() { "the file".into() } else { self.field.to_string() };
        Error::new(self.origin.locate(&self.field), format!("{name} must be {what}"), fix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, Error> {
        Config::parse(&Arc::new(File::new("prod/nimsync.yaml", text)))
    }

    #[test]
    fn paths_are_relative_to_the_file() {
        let config =
            parse("exclude: [drafts/, /old.yaml, 'a/*.json']\nhelm: {chart: ../llm, valuesFiles: [v.yaml]}")
                .unwrap();
        assert_eq!(config.helm[0].chart.as_deref(), Some("llm"));
        assert_eq!(config.helm[0].values_files, ["prod/v.yaml"]);
        for path in ["prod/drafts", "prod/x/drafts", "prod/old.yaml", "prod/a/b.json"] {
            assert!(config.excludes(path), "{path}");
        }
        for path in ["prod/x/old.yaml", "prod/a/b/c.json", "prod/drafts.yaml"] {
            assert!(!config.excludes(path), "{path}");
        }
    }

    #[test]
    fn an_ignore_rule_covers_only_what_it_names() {
        let config = parse("ignore:\n- {kind: Deployment, name: a, fields: [spec.replicas]}").unwrap();
        assert_eq!(config.ignored(&Kind::DEPLOYMENT.id("any", "a")).len(), 1);
        assert!(config.ignored(&Kind::DEPLOYMENT.id("any", "b")).is_empty());
        assert!(config.ignored(&Kind::STATEFUL_SET.id("any", "a")).is_empty());
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("namespace: a\ngpubudget: 4", ":2: gpubudget is not a setting; did you mean `gpuBudget`?"),
            ("gpuBudget: -1", ":1: gpuBudget must be a whole number"),
            ("ignore:\n- kind: A\n  fields:\n  - /spec/a", ":4: ignore[0].fields[0] must be a field path"),
            ("ignore:\n- fields: [a]", ":2: ignore[0].kind must be given"),
            ("helm:\n- chart: ../../x", ":2: helm[0].chart must be a path inside"),
            ("helm:\n  releaseName: --debug", ":2: helm.releaseName must be a Kubernetes name"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
