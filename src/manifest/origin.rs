use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::yaml::syntax::{self, Node};
use super::{FieldPath, Step};

/// A decoded file of the repository.
#[derive(Default, Eq)]
pub struct File {
    /// Relative to the repository's root.
    pub path: String,
    pub text: String,
    line_ends: OnceLock<Vec<usize>>,
    holds_secrets: OnceLock<bool>,
}

impl File {
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into(), ..Self::default() }
    }

    /// Goes by the text, since the file may not parse. `authSecret` and `secretName` only name a Secret.
    pub fn may_hold_secrets(&self) -> bool {
        let text = self.text.as_str();
        let stands_alone = |(at, word): (usize, &str)| {
            !text[..at].ends_with(char::is_alphanumeric)
                && !text[at + word.len()..].starts_with(char::is_lowercase)
        };
        *self.holds_secrets.get_or_init(|| {
            text.match_indices("Secret").any(stands_alone)
                || ["stringData", "secretGenerator"].iter().any(|word| text.contains(word))
                || super::redact::tokens(text) != text
        })
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.text == other.text
    }
}

impl fmt::Debug for File {
    /// The text may hold Secrets.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "File({:?})", self.path)
    }
}

/// Where an object was written. Fields are looked up only when a finding needs one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Origin {
    pub file: Arc<File>,
    /// The bytes of the object in `file`.
    pub document: Range<usize>,
    /// The kustomize patches that were applied to it, in order: partial objects, or JSON patches.
    pub patches: Vec<Place>,
    pub via: Via,
}

/// What turned the file into the object.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Via {
    #[default]
    Nothing,
    /// The path of the outermost kustomization's file.
    Kustomization(Arc<str>),
    Chart,
}

/// Some bytes of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<File>,
    pub bytes: Range<usize>,
}

impl Origin {
    pub fn new(file: Arc<File>, document: Range<usize>) -> Self {
        Self { file, document, patches: Vec::new(), via: Via::Nothing }
    }

    /// The place of the object as a whole.
    pub fn place(&self) -> Place {
        Place { file: self.file.clone(), bytes: self.document.start..self.document.start }
    }

    /// The place of a field, or failing that of its nearest ancestor that is written.
    pub fn locate(&self, field: &FieldPath) -> Place {
        self.locate_in(&Value::Null, field)
    }

    /// As [`Origin::locate`], but knows the items of `object`'s lists by name, since patches move them.
    pub fn locate_in(&self, object: &Value, field: &FieldPath) -> Place {
        let own = Place { file: self.file.clone(), bytes: self.document.clone() };
        let found = self.patches.iter().rev().chain([&own]).filter_map(|layer| {
            let masked = (self.via == Via::Chart).then(|| without_actions(&layer.file.text));
            let text = masked.as_deref().unwrap_or(&layer.file.text);
            let hit = syntax::revisit(text, layer.bytes.clone(), |root| search(root, object, &field.0))??;
            Some((hit.depth, Place { file: layer.file.clone(), bytes: layer.file.first_line_of(hit.bytes) }))
        });
        // The last patch wins among those that have the field; the object itself wins among those that lack it.
        let best =
            found.reduce(|best, next| if best.0 < field.0.len() && next.0 >= best.0 { next } else { best });
        best.map_or_else(|| self.place(), |(_, place)| place)
    }
}

impl File {
    fn first_line_of(&self, bytes: Range<usize>) -> Range<usize> {
        let line = self.text.get(bytes.clone()).and_then(|text| text.lines().next()).unwrap_or_default();
        bytes.start..bytes.start + line.trim_end().len()
    }
}

impl Place {
    /// Counts from 1.
    pub fn line(&self) -> usize {
        let ends = self
            .file
            .line_ends
            .get_or_init(|| self.file.text.match_indices('\n').map(|(at, _)| at).collect());
        1 + ends.partition_point(|&end| end < self.bytes.start)
    }
}

/// Makes a Helm template parse as YAML, with every byte where it was.
fn without_actions(template: &str) -> String {
    let mask = |line: &str| match line.find("{{") {
        None => line.to_owned(),
        Some(start) if line[..start].trim().is_empty() => " ".repeat(line.len()),
        Some(start) => {
            let end = line.rfind("}}").map_or(line.len(), |end| end + 2).max(start);
            let filler = if line[start..].starts_with("{{-") { " " } else { "x" };
            [&line[..start], &filler.repeat(end - start), &line[end..]].concat()
        }
    };
    Vec::from_iter(template.split('\n').map(mask)).join("\n")
}

/// Where the first `depth` steps of a field are written.
struct Hit {
    depth: usize,
    bytes: Range<usize>,
}

fn search(root: &Node, object: &Value, steps: &[Step]) -> Option<Hit> {
    let operations = root.items().iter().filter_map(|operation| search_operation(operation, object, steps));
    operations.max_by_key(|hit| hit.depth).or_else(|| descend(root, object, steps, 0))
}

/// Looks into one operation of a JSON patch.
fn search_operation(operation: &Node, mut object: &Value, steps: &[Step]) -> Option<Hit> {
    let (key, value) = operation.entry("value")?;
    let mut depth = 0;
    for token in operation.get("path")?.text()?.split('/').skip(1) {
        object = match steps.get(depth)? {
            Step::Key(name) if *name == token.replace("~1", "/").replace("~0", "~") => &object[name],
            Step::Index(index) if token == index.to_string() => &object[index],
            Step::Index(index) if token == "-" && object.get(index + 1).is_none() => &object[index],
            _ => return None,
        };
        depth += 1;
    }
    descend(value, object, steps, depth).or(Some(Hit { depth, bytes: key.bytes.start..value.bytes.end }))
}

fn descend(node: &Node, object: &Value, steps: &[Step], depth: usize) -> Option<Hit> {
    let (start, child, object) = match steps.get(depth)? {
        Step::Key(name) => {
            let (key, value) = entry(node, name)?;
            (key.bytes.clone(), value, &object[name])
        }
        Step::Index(index) => {
            let item = item(node.items(), *index, object[index]["name"].as_str())?;
            (item.bytes.clone(), item, &object[index])
        }
    };
    let here = Hit { depth: depth + 1, bytes: start.start..child.bytes.end.max(start.end) };
    descend(child, object, steps, depth + 1).or(Some(here))
}

fn entry<'n, 'a>(node: &'n Node<'a>, name: &str) -> Option<&'n (Node<'a>, Node<'a>)> {
    node.entry(name).or_else(|| {
        let merged = node.get("<<")?;
        merged.items().iter().chain([merged]).find_map(|source| entry(source, name))
    })
}

fn item<'n, 'a>(items: &'n [Node<'a>], index: usize, name: Option<&str>) -> Option<&'n Node<'a>> {
    let fits = |item: &&Node| name.is_none() || item.get("name").and_then(Node::text) == name;
    items.get(index).filter(fits).or_else(|| name.and(items.iter().find(fits)))
}
