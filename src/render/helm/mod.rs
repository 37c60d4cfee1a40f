//! Charts, rendered by the real `helm template`.

mod dependencies;
mod hooks;

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;

pub use dependencies::is_exact;
pub use hooks::sort_out_hooks;

use super::build::{self, Build};
use super::fault::{self, Result};
use super::program::{HELM, Scratch};
use super::stage::{Handling, Stage};
use super::survey::Surveyor;
use super::{Context, files, sops};
use crate::check::Finding;
use crate::manifest::yaml::{self, Document};
use crate::manifest::{File, Json, Origin, Place, Release, Via, tree};

pub const FILE: &str = "Chart.yaml";

/// Where the chart is put in the scratch folder, apart from its values and dependencies.
const SOURCES: &str = "sources";

pub struct Chart {
    stage: Stage,
    /// In the scratch folder.
    folder: String,
    description: Document,
    /// For objects that name none, if the release has its own.
    namespace: Option<String>,
    /// Those that its dependencies must be fetched from.
    repositories: Vec<String>,
}

impl Chart {
    /// Nothing for a library chart.
    pub fn gather(surveyor: &mut Surveyor, folder: &str, release: &Release) -> Result<Option<Self>> {
        let config = surveyor.config;
        let absent = |key: &str, path: &str| {
            let place = config.origin.locate(&release.field.key(key));
            fault::error(
                fault::PATH,
                place,
                format!("{path} does not exist"),
                "write the path relative to this file",
            )
        };
        let file = tree::child(folder, FILE);
        surveyor.folders.file(&file)?.ok_or_else(|| absent("chart", &file))?;
        let description = files::mapping(surveyor.folders.tree, &file)?;
        if description.json["type"] == "library" {
            return Ok(None);
        }
        let mut stage = Stage::default();
        let staged = tree::join(SOURCES, folder).unwrap_or_default();
        let repositories = dependencies::gather(surveyor, &mut stage, folder, &staged)?;

        let namespaces = [&release.namespace, &surveyor.options.namespace, &config.namespace];
        let namespace = namespaces.into_iter().find_map(Option::as_deref).unwrap_or("default");
        stage.arguments =
            vec!["template".into(), "--include-crds".into(), format!("--namespace={namespace}")];
        for (index, path) in release.values_files.iter().enumerate() {
            let input = surveyor.folders.file(path)?.ok_or_else(|| absent("valuesFiles", path))?;
            surveyor.used.insert(path.clone());
            // helm would read a comma in the name as a separator, and a colon as a URL's.
            stage.copy(format!("values/{index}.yaml"), input, Handling::Yaml);
            stage.arguments.push(format!("--values=values/{index}.yaml"));
        }
        if !release.values.is_null() {
            stage.write("values/inline.yaml".into(), yaml::write(&release.values));
            stage.arguments.push("--values=values/inline.yaml".into());
        }
        if surveyor.options.untrusted {
            // A schema can refer to any URL or file.
            stage.arguments.push("--skip-schema-validation".into());
        }
        stage.arguments.extend(surveyor.capability_flags("--")?);
        let name = release.name.as_deref().unwrap_or(description.json["name"].text());
        stage.arguments.extend(["--".into(), name.into(), format!("./{staged}")]);
        // Where a chart's objects go is an input too, though helm is not told.
        stage.write("values/namespace".into(), release.namespace.clone().unwrap_or_default());
        Ok(Some(Self {
            stage,
            folder: staged,
            description,
            namespace: release.namespace.clone(),
            repositories,
        }))
    }

    /// The repository's file for a path that helm prints, which starts with the chart's name.
    fn template(&self, context: &Context, printed: &str) -> Option<Arc<File>> {
        let path = self.stage.source_of(&tree::child(&self.folder, printed.split_once('/')?.1))?;
        yaml::decode(path, &context.tree.read(path).ok()?).ok()
    }
}

/// Copies a chart's folder to `to`.
pub fn copy_chart(surveyor: &mut Surveyor, stage: &mut Stage, folder: &str, to: &str) -> Result<()> {
    for input in surveyor.folders.files_below(folder)? {
        let relative = input.path[folder.len()..].trim_start_matches('/');
        if surveyor.options.untrusted && tree::name(relative) == "values.schema.json" {
            continue;
        }
        // Other encrypted files may be the values of other clusters, with other keys.
        let is_read =
            tree::name(relative) == "values.yaml" || relative.split('/').any(|step| step == "templates");
        stage.copy(
            tree::child(to, relative),
            input.clone(),
            if is_read { Handling::Decrypted } else { Handling::Verbatim },
        );
    }
    Ok(())
}

/// The values whose keys suggest a secret. helm quotes those that break a schema or a template.
pub fn credentials(context: &Context, stage: &Stage) -> Vec<String> {
    fn collect(value: &Value, is_secret: bool, found: &mut Vec<String>) {
        let suggests = |key: &str| {
            ["pass", "secret", "token", "key"].iter().any(|word| key.to_lowercase().contains(word))
        };
        value.entries().for_each(|(key, value)| collect(value, is_secret || suggests(key), found));
        value.items().iter().for_each(|item| collect(item, is_secret, found));
        found.extend(sops::spelling(value).filter(|_| is_secret));
    }
    let copied = stage.inputs().filter_map(|(_, input)| context.tree.read(&input.path).ok());
    let mut found = Vec::new();
    for bytes in copied.chain(stage.texts().map(Vec::from)) {
        let documents = yaml::decode("", &bytes).and_then(|file| yaml::documents(&file));
        documents.iter().flatten().for_each(|document| collect(&document.json, false, &mut found));
    }
    found
}

/// The template that helm names above this byte of its output.
pub fn template_before(printed: &str, at: usize) -> Option<&str> {
    const MARK: &str = "---\n# Source: ";
    printed[printed.get(..at)?.rfind(MARK)? + MARK.len()..].lines().next()
}

impl Build for Chart {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn place(&self) -> Place {
        self.description.origin.place()
    }

    fn runs_helm(&self) -> bool {
        true
    }

    fn prepare(&self, context: &Context, scratch: &Scratch) -> Result<()> {
        if self.stage.fetches {
            dependencies::fetch(context, scratch, &self.folder, &self.repositories)?;
        }
        Ok(())
    }

    fn pulls_charts(&self) -> bool {
        false
    }

    fn command(&self, context: &Context, scratch: &Scratch) -> Result<Command> {
        let mut helm = context.programs.command(HELM, scratch)?;
        helm.args(&self.stage.arguments);
        Ok(helm)
    }

    fn explain(&self, context: &Context, message: &str) -> Box<Finding> {
        let mentioned = message.split([' ', '(', ')', '\n']).find_map(|word| {
            let mut parts = word.split(':');
            let file = self.template(context, parts.next()?)?;
            let line = parts.next().and_then(|line| line.parse::<usize>().ok()).unwrap_or(1);
            let start = file.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
            Some(Place { file, bytes: start..start })
        });
        let message = format!(
            "helm cannot render the chart: {}",
            build::tidy(message, &credentials(context, &self.stage))
        );
        fault::error(
            fault::FAILED,
            mentioned.unwrap_or(self.place()),
            message,
            "correct the template, or its values in nimsync.yaml",
        )
    }

    fn trace(&self, context: &Context, documents: &mut [Document]) {
        let mut templates = HashMap::new();
        for Document { json, origin, .. } in documents {
            let printed = template_before(&origin.file.text, origin.document.start).unwrap_or_default();
            let template =
                templates.entry(printed.to_owned()).or_insert_with(|| self.template(context, printed));
            let written = template
                .as_ref()
                .map_or_else(|| self.description.origin.clone(), |file| document_in(file, json));
            *origin = Origin { via: Via::Chart, ..written };
            if let Some(namespace) = self.namespace.as_deref().filter(|_| json.namespace().is_empty())
                && let Some(Value::Object(metadata)) = json.get_mut("metadata")
            {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
    }
}

/// The part of a template that makes an object of this kind.
fn document_in(template: &Arc<File>, object: &Value) -> Origin {
    let text = &template.text;
    let kind = format!("kind: {}", object["kind"].text());
    let is_whole_line = |&(at, _): &(usize, &str)| {
        (at == 0 || text[..at].ends_with('\n')) && text[at..].lines().next() == Some(&kind)
    };
    let at = text.match_indices(&kind).find(is_whole_line).map_or(0, |(at, _)| at);
    let start = text[..at].rfind("\n---").map_or(0, |separator| separator + 1);
    let start = start + text[start..at].find("apiVersion:").unwrap_or(at - start);
    Origin::new(template.clone(), start..text[at..].find("\n---").map_or(text.len(), |length| at + length))
}
