//! Nodes as JSON: types, aliases and merge keys.

use serde_json::{Map, Value};

use super::error::{Fault, QUOTE};
use super::scalar::Scalar;
use super::syntax::{Node, Shape};

pub fn of(node: &Node) -> Result<Value, Fault> {
    match &node.shape {
        Shape::Scalar { .. } => {
            scalar(node)?.into_value().map_err(|cause| Fault::new(node.bytes.clone(), cause, QUOTE))
        }
        Shape::List(items) => items.iter().map(of).collect(),
        Shape::Map { entries, .. } => mapping(entries).map(Value::Object),
        Shape::Shared(node) => of(node),
    }
}

pub fn key(node: &Node) -> Result<String, Fault> {
    scalar(node.resolved())?
        .into_key()
        .map_err(|cause| Fault::new(node.bytes.clone(), cause, "put the key in quotes"))
}

fn scalar(node: &Node) -> Result<Scalar, Fault> {
    match &node.shape {
        Shape::Scalar { text, tag: Some(tag), .. } => Scalar::tagged(tag, text).ok_or_else(|| {
            Fault::new(
                node.bytes.clone(),
                format!("the value is not what its tag `!!{tag}` says"),
                "remove the tag",
            )
        }),
        Shape::Scalar { text, plain: true, .. } => Ok(Scalar::plain(text)),
        Shape::Scalar { text, .. } => Ok(Scalar::Text(text.to_string())),
        Shape::Map { flow: true, .. } => Err(Fault::template(node.bytes.start)),
        _ => Err(Fault::new(
            node.bytes.clone(),
            "a list or mapping stands where a key must",
            "put the key in quotes",
        )),
    }
}

fn plain<'a>(node: &'a Node) -> Option<&'a str> {
    match &node.shape {
        Shape::Scalar { text, plain: true, tag: None | Some("merge") } => Some(text),
        _ => None,
    }
}

fn mapping(entries: &[(Node, Node)]) -> Result<Map<String, Value>, Fault> {
    let (mut own, mut merged) = (Map::new(), Map::new());
    for (key_node, value) in entries {
        let at = || key_node.bytes.clone();
        if plain(key_node) == Some("<<") {
            for (name, value) in merge(value)? {
                if own.get(&name).or(merged.get(&name)).is_some_and(|earlier| *earlier != value) {
                    let cause = format!("kubectl would let `<<` overwrite the {name:?} above it");
                    return Err(Fault::new(at(), cause, "make one `<<` the mapping's first key"));
                }
                merged.insert(name, value);
            }
            continue;
        }
        // Where such a space indents, the key lands in another mapping than it seems to.
        if plain(key_node).is_some_and(|text| text.starts_with(char::is_whitespace)) {
            return Err(Fault::odd_space(key_node.bytes.start));
        }
        let (name, value) = (key(key_node)?, of(value)?);
        match own.get(&name) {
            Some(_) if name == "apiVersion" && own.contains_key("kind") && own.contains_key("metadata") => {
                return Err(Fault::new(
                    at(),
                    "a second object starts in the same document",
                    "put `---` before it",
                ));
            }
            // Charts often repeat a label with its value, which loses nothing.
            Some(earlier) if *earlier != value => {
                let cause = format!("the key {name:?} appears twice, and kubectl would keep only the last");
                return Err(Fault::new(at(), cause, "remove one; between two objects, put `---`"));
            }
            _ => own.insert(name, value),
        };
    }
    if merged.is_empty() {
        return Ok(own);
    }
    merged.extend(own);
    Ok(merged)
}

/// What `<<` brings in. Of several mappings the first wins.
fn merge(node: &Node) -> Result<Map<String, Value>, Fault> {
    let sources = match &node.shape {
        Shape::List(items) => items,
        _ => std::slice::from_ref(node),
    };
    let mut merged = Map::new();
    for source in sources.iter().rev() {
        let Shape::Map { entries, .. } = &source.resolved().shape else {
            let cause = "`<<` takes a mapping or a list of mappings";
            return Err(Fault::new(source.bytes.clone(), cause, "give it the alias of a mapping"));
        };
        merged.extend(mapping(entries)?);
    }
    Ok(merged)
}
