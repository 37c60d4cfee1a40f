//! Finds where kustomize's objects were written, by retracing how it names and patches them.
//!
//! This only guides findings and edits. An object that cannot be traced points at the kustomization.

use std::collections::HashMap;
use std::sync::Arc;

use regex::Regex;
use serde_json::Value;

use super::Kustomization;
use super::references::is_inline;
use crate::manifest::yaml::{self, Document, syntax};
use crate::manifest::{FieldPath, File, Json, Origin, Place, Tree, Via, tree};
use crate::render::files;
use crate::render::select::select;

/// An object on its way through the layers.
struct Traced {
    kind: String,
    /// Every name that it has had. A patch may use any.
    names: Vec<String>,
    namespace: String,
    /// As written.
    metadata: Value,
    origin: Origin,
}

pub fn origins(build: &Kustomization, tree: &dyn Tree, documents: &mut [Document]) {
    let mut traced = Vec::new();
    Tracer { build, tree }.layer(&build.folder, &mut traced);
    let mut by_name = HashMap::new();
    // Some kinds take no prefix, so earlier names count too, but less.
    let earlier = traced.iter().flat_map(|object| object.names.iter().map(move |name| (object, name)));
    for (object, name) in
        earlier.chain(traced.iter().filter_map(|object| Some((object, object.names.last()?))))
    {
        by_name.insert((&*object.kind, name.as_str(), Some(&*object.namespace)), &object.origin);
        by_name.insert((&*object.kind, name.as_str(), None), &object.origin);
    }
    let root = &build.layers[&build.folder].origin;
    let via = Via::Kustomization(root.file.path.as_str().into());
    let unknown = Origin::new(root.file.clone(), root.locate(&"helmCharts".into()).bytes);
    for Document { json, origin, .. } in documents {
        let unhashed = json.name().rsplit_once('-').map_or("", |(name, _)| name);
        let keys = [json.name(), unhashed].map(|name| {
            [Some(json.namespace()), None].map(|namespace| (json["kind"].text(), name, namespace))
        });
        let is_generated = matches!(json["kind"].text(), "ConfigMap" | "Secret");
        let found = keys
            .as_flattened()
            .iter()
            .take(if is_generated { 4 } else { 2 })
            .find_map(|key| by_name.get(key));
        *origin = Origin { via: via.clone(), ..found.map_or(&unknown, |origin| origin).clone() };
    }
}

struct Tracer<'a> {
    build: &'a Kustomization,
    tree: &'a dyn Tree,
}

impl Tracer<'_> {
    /// Adds a layer's objects to `objects`, and changes them all as it does.
    fn layer(&self, folder: &str, objects: &mut Vec<Traced>) {
        let Some(layer) = self.build.layers.get(folder) else { return };
        let paths = |keys| {
            select(&layer.json, keys).into_iter().filter_map(|(_, path)| tree::join(folder, path.text()))
        };
        for path in paths("resources").chain(paths("bases")) {
            let mut own = Vec::new();
            if self.build.layers.contains_key(&path) {
                self.layer(&path, &mut own);
            } else {
                let documents = files::documents(self.tree, &path).unwrap_or_default().into_iter();
                let written =
                    documents.flat_map(|document| yaml::objects(vec![document]).unwrap_or_default());
                own.extend(written.map(|object| {
                    Traced::new(&object.id.kind.name, &object.json["metadata"], object.origin)
                }));
            }
            objects.append(&mut own);
        }
        for (keys, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
            for (field, generator) in select(&layer.json, keys) {
                let place = layer.origin.locate(&field);
                objects.push(Traced::new(
                    kind,
                    generator,
                    Origin::new(place.file, place.bytes.start..place.bytes.start),
                ));
            }
        }
        paths("components").for_each(|component| self.layer(&component, objects));
        self.patch(layer, "patchesStrategicMerge", objects);
        self.patch(layer, "patches", objects);
        for object in objects.iter_mut() {
            object.rename(&layer.json);
        }
        self.patch(layer, "patchesJson6902", objects);
    }

    fn patch(&self, layer: &Document, keys: &str, objects: &mut [Traced]) {
        for (field, entry) in select(&layer.json, keys) {
            let target = Target::new(&entry["target"]);
            for (patch, place) in self.patches(layer, &field, entry) {
                let is_hit = |object: &&mut Traced| {
                    target
                        .as_ref()
                        .map_or_else(|| object.is_named_by(&patch), |target| target.selects(object))
                };
                objects
                    .iter_mut()
                    .filter(is_hit)
                    .for_each(|object| object.origin.patches.push(place.clone()));
            }
        }
    }

    fn patches(&self, layer: &Document, field: &FieldPath, entry: &Value) -> Vec<(Value, Place)> {
        let (field, text) = match entry.get("patch") {
            Some(text) => (field.key("patch"), text.text()),
            None => (field.clone(), entry.get("path").unwrap_or(entry).text()),
        };
        if !is_inline(text) {
            let path = tree::join(tree::parent(&layer.origin.file.path), text).unwrap_or_default();
            let documents = files::documents(self.tree, &path).unwrap_or_default().into_iter();
            return documents
                .map(|Document { json, origin, .. }| {
                    (json, Place { file: origin.file, bytes: origin.document })
                })
                .collect();
        }
        // A literal block is YAML where it stands.
        let file = &layer.origin.file;
        let block = syntax::revisit(&file.text, layer.origin.document.clone(), |root| {
            Some(root.at(&field)?.bytes.clone())
        });
        let Some(mut bytes) = block.flatten() else { return Vec::new() };
        bytes.start = bytes.end - file.text[bytes.clone()].trim_start().len();
        let patch = yaml::documents(&Arc::new(File::new("", text))).unwrap_or_default().into_iter().next();
        Vec::from_iter(patch.map(|patch| (patch.json, Place { file: file.clone(), bytes })))
    }
}

impl Traced {
    fn new(kind: &str, metadata: &Value, origin: Origin) -> Self {
        let (names, namespace) =
            (vec![metadata["name"].text().to_owned()], metadata["namespace"].text().to_owned());
        Self { kind: kind.to_owned(), names, namespace, metadata: metadata.clone(), origin }
    }

    fn rename(&mut self, kustomization: &Value) {
        let (prefix, suffix) = (kustomization["namePrefix"].text(), kustomization["nameSuffix"].text());
        let renamed = self.names.last().map(|name| format!("{prefix}{name}{suffix}"));
        self.names.extend(renamed.filter(|name| !self.names.contains(name)));
        if let Some(namespace) = kustomization["namespace"].as_str() {
            self.namespace = namespace.to_owned();
        }
    }

    fn is_named_by(&self, patch: &Value) -> bool {
        patch["kind"] == *self.kind
            && self.names.iter().any(|name| name == patch.name())
            && self.is_in(patch.namespace())
    }

    fn is_in(&self, namespace: &str) -> bool {
        namespace.is_empty() || namespace == self.namespace || self.metadata["namespace"] == namespace
    }
}

/// A patch's `target`.
struct Target<'a> {
    settings: &'a Value,
    kind: Pattern<'a>,
    name: Pattern<'a>,
}

impl<'a> Target<'a> {
    fn new(settings: &'a Value) -> Option<Self> {
        settings.is_object().then(|| Self {
            settings,
            kind: Pattern::new(settings["kind"].text()),
            name: Pattern::new(settings["name"].text()),
        })
    }

    fn selects(&self, object: &Traced) -> bool {
        let has = |selector: &str, section: &str| {
            let mut terms = self.settings[selector].text().split_terminator(',');
            terms.all(|term| {
                term.split_once('=')
                    .is_some_and(|(key, value)| object.metadata[section][key.trim()] == value.trim())
            })
        };
        self.kind.matches(&object.kind)
            && object.names.iter().any(|name| self.name.matches(name))
            && object.is_in(self.settings["namespace"].text())
            && has("labelSelector", "labels")
            && has("annotationSelector", "annotations")
    }
}

/// A regular expression, which is seldom more than a name.
struct Pattern<'a>(&'a str, Option<Regex>);

impl<'a> Pattern<'a> {
    fn new(text: &'a str) -> Self {
        Self(
            text,
            text.contains(['*', '+', '?', '|', '[', '\\', '^'])
                .then(|| Regex::new(&format!("^(?:{text})$")).ok())
                .flatten(),
        )
    }

    fn matches(&self, text: &str) -> bool {
        self.1.as_ref().map_or(self.0.is_empty() || self.0 == text, |regex| regex.is_match(text))
    }
}
