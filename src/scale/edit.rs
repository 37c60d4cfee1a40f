//! Changes one key of a YAML or JSON text, and leaves every other byte as it is.

use std::ops::Range;

use serde_json::Value;

use crate::manifest::Step;
use crate::manifest::yaml::syntax::{Node, Shape};

/// Sets the field at `steps` below `root`. Its mapping must be written there, not behind an alias.
pub fn set(text: &str, root: &Node, steps: &[Step], value: &Value) -> Option<String> {
    let (parent, map, name) = mapping(root, steps)?;
    if let Some((key, old)) = map.entry(name) {
        if text[old.bytes.clone()].is_empty() || old.text() == Some("") {
            let colon = key.bytes.end + text[key.bytes.end..].find(':')? + 1;
            return Some(splice(text, colon..colon, &format!(" {value}")));
        }
        return Some(splice(text, old.bytes.clone(), &value.to_string()));
    }
    // `<<` would overwrite a key above it.
    let merge = map.entry("<<").map(|(_, merged)| merged.bytes.end);
    let Some((first, _)) = map.entries().first() else {
        return Some(splice(text, map.bytes.clone(), &format!("{{\"{name}\": {value}}}")));
    };
    if is_flow(map) {
        let quote = if text[first.bytes.clone()].starts_with('"') { "\"" } else { "" };
        let entry = format!("{quote}{name}{quote}: {value}");
        let gap = &text[text[..first.bytes.start].trim_end().len()..first.bytes.start];
        return Some(match merge {
            Some(end) => splice(text, end..end, &format!(", {entry}")),
            None => splice(
                text,
                first.bytes.start..first.bytes.start,
                &format!("{entry},{}", if gap.is_empty() { " " } else { gap }),
            ),
        });
    }
    // Right under its parent, it comes between no comment and the key that this describes.
    let after = merge.or(parent.map(|key| key.bytes.end)).unwrap_or(map.entries()[0].1.bytes.end);
    Some(insert_lines(text, after, column(text, first.bytes.start), &format!("{name}: {value}")))
}

/// Takes away the field at `steps` below `root`. A comment on its line stays.
pub fn remove(text: &str, root: &Node, steps: &[Step]) -> Option<String> {
    let (_, map, name) = mapping(root, steps)?;
    let entries = map.entries();
    let at = entries.iter().position(|(key, _)| key.text() == Some(name))?;
    let bytes = entries[at].0.bytes.start..entries[at].1.bytes.end;
    if !is_flow(map) {
        return Some(remove_lines(text, bytes));
    }
    let rest = &text[bytes.end..];
    Some(match (rest.trim_start().strip_prefix(','), at.checked_sub(1)) {
        (Some(next), _) => splice(text, bytes.start..text.len() - next.trim_start().len(), ""),
        (None, Some(previous)) => splice(text, entries[previous].1.bytes.end..bytes.end, ""),
        (None, None) => splice(text, bytes, ""),
    })
}

/// The mapping that holds the last step, with its own key if it has one, and that step's name.
fn mapping<'n, 'a, 's>(
    root: &'n Node<'a>,
    steps: &'s [Step],
) -> Option<(Option<&'n Node<'a>>, &'n Node<'a>, &'s str)> {
    let (Step::Key(name), way) = steps.split_last()? else { return None };
    let (mut parent, mut node) = (None, root);
    for step in way {
        (parent, node) = match step {
            Step::Key(key) => node.entry(key).map(|(key, value)| (Some(key), value))?,
            Step::Index(index) => (None, node.items().get(*index)?),
        };
        if node.resolved().bytes != node.bytes {
            return None;
        }
    }
    matches!(node.resolved().shape, Shape::Map { .. }).then_some((parent, node, name))
}

pub fn is_flow(node: &Node) -> bool {
    matches!(node.resolved().shape, Shape::Map { flow: true, .. })
}

pub fn splice(text: &str, bytes: Range<usize>, with: &str) -> String {
    [&text[..bytes.start], with, &text[bytes.end..]].concat()
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// The end, before its line break, of the last line that has text before `at`.
fn line_end(text: &str, at: usize) -> usize {
    let at = text[..at].trim_end().len();
    text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length)
}

pub fn column(text: &str, at: usize) -> usize {
    text[line_start(text, at)..at].trim_start_matches('\u{feff}').len()
}

/// Adds indented lines below the one in which a node ends at `after`, with the file's line ends.
pub fn insert_lines(text: &str, after: usize, column: usize, lines: &str) -> String {
    let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = String::from_iter(lines.lines().map(|line| format!("{line_break}{:column$}{line}", "")));
    let at = line_end(text, after);
    splice(text, at..at, &lines)
}

/// Takes away the lines of `bytes`, but for a comment at their end.
pub fn remove_lines(text: &str, bytes: Range<usize>) -> String {
    let (start, end) = (line_start(text, bytes.start), line_end(text, bytes.end));
    let comment = text[bytes.end.min(end)..end].trim_start();
    match text[..start].strip_suffix('\n').map(|above| above.strip_suffix('\r').unwrap_or(above)) {
        Some(above) if comment.is_empty() => splice(text, above.len()..end, ""),
        _ => splice(text, bytes.start..end - comment.len(), ""),
    }
}
