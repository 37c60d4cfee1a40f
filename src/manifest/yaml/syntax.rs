//! A document as it is written: nodes that know their bytes in the file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, ScalarStyle, StrInput, StructureStyle, Tag};

use super::error::{Fault, QUOTE};
use crate::manifest::{FieldPath, Step};

const MAX_DEPTH: usize = 200;
const MAX_NODES: usize = 1_000_000;
/// As many as fill the limit of a whole source.
const MAX_FILE_NODES: usize = (512 << 20) / NODE_BYTES;
/// A long string counts as one node for each so many bytes.
const TEXT_BYTES: usize = 32;
/// About what a node costs in memory once it is JSON.
const NODE_BYTES: usize = 128;
/// What a mapping costs beyond that, however few its keys.
const MAP_BYTES: usize = 512;

#[derive(Debug)]
pub struct Node<'a> {
    pub bytes: Range<usize>,
    pub shape: Shape<'a>,
    /// With aliases expanded.
    size: Size,
    height: usize,
}

#[derive(Debug, Clone, Copy, Default)]
struct Size {
    nodes: usize,
    maps: usize,
}

impl std::ops::Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nodes: self.nodes + other.nodes, maps: self.maps + other.maps }
    }
}

#[derive(Debug)]
pub enum Shape<'a> {
    /// `tag` is one of YAML's own, without its `!!`.
    Scalar {
        text: Cow<'a, str>,
        plain: bool,
        tag: Option<&'static str>,
    },
    List(Vec<Node<'a>>),
    Map {
        entries: Vec<(Node<'a>, Node<'a>)>,
        flow: bool,
    },
    /// An anchored node, or an alias of one.
    Shared(Rc<Node<'a>>),
}

impl<'a> Node<'a> {
    fn new(bytes: Range<usize>, shape: Shape<'a>) -> Self {
        let around =
            |(size, height): (Size, usize), child: &Node| (size + child.size, height.max(child.height + 1));
        let (size, height) = match &shape {
            Shape::Scalar { text, .. } => (Size { nodes: 1 + text.len() / TEXT_BYTES, maps: 0 }, 0),
            Shape::List(items) => items.iter().fold((Size { nodes: 1, maps: 0 }, 1), around),
            Shape::Map { entries, .. } => {
                let children = entries.iter().flat_map(|(key, value)| [key, value]);
                children.fold((Size { nodes: 1, maps: 1 }, 1), around)
            }
            Shape::Shared(node) => (node.size, node.height),
        };
        Self { bytes, shape, size, height }
    }

    /// Looks through an anchor or alias.
    pub fn resolved(&self) -> &Node<'a> {
        match &self.shape {
            Shape::Shared(node) => node,
            _ => self,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.resolved().shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Node<'a>] {
        match &self.resolved().shape {
            Shape::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> &[(Node<'a>, Node<'a>)] {
        match &self.resolved().shape {
            Shape::Map { entries, .. } => entries,
            _ => &[],
        }
    }

    /// A key that is written in this mapping, as opposed to merged into it, and its value.
    pub fn entry(&self, name: &str) -> Option<&(Node<'a>, Node<'a>)> {
        self.entries().iter().find(|(key, _)| super::value::key(key).is_ok_and(|key| key == name))
    }

    pub fn get(&self, name: &str) -> Option<&Node<'a>> {
        self.entry(name).map(|(_, value)| value)
    }

    pub fn at(&self, field: &FieldPath) -> Option<&Node<'a>> {
        field.0.iter().try_fold(self, |node, step| match step {
            Step::Key(key) => node.get(key),
            Step::Index(index) => node.items().get(*index),
        })
    }
}

/// Parses again a node that is known to be at `bytes`, even one from the middle of a document.
/// An alias whose anchor lies outside reads as null.
pub fn revisit<T>(text: &str, bytes: Range<usize>, visit: impl FnOnce(&Node) -> T) -> Option<T> {
    let before = text.get(..bytes.start)?;
    let node = text.get(bytes.clone())?;
    // A block keeps its meaning only at its own column.
    let column = match node.starts_with(['{', '[']) {
        true => 0,
        false => before.bytes().rev().take_while(|byte| matches!(byte, b' ' | b'-')).count(),
    };
    let padded = " ".repeat(column) + node;
    let mut aliased = Size::default();
    let options = granit_parser::options! { emit_comments: false, emit_unresolved_aliases: true };
    let mut builder = Builder::new(&padded, bytes.start - column, options, &mut aliased, MAX_NODES);
    Some(visit(&builder.root().ok()??))
}

/// Parses the documents of one file, which share an allowance for aliases.
pub(super) struct Parser<'a> {
    text: &'a str,
    allowance: usize,
    aliased: Size,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, allowance: (MAX_NODES + text.len()).min(MAX_FILE_NODES), aliased: Size::default() }
    }

    pub fn document(&mut self, bytes: Range<usize>) -> Result<Option<Node<'a>>, Fault> {
        self.allowance -= std::mem::take(&mut self.aliased).nodes;
        let text = self.text[bytes.clone()].trim_start_matches('\u{feff}');
        let options = granit_parser::options! { emit_comments: false };
        let limit = self.allowance.min(MAX_NODES);
        let mut builder = Builder::new(text, bytes.end - text.len(), options, &mut self.aliased, limit);
        let root = builder.root()?;
        match builder.root()? {
            None => Ok(root),
            Some(lost) => {
                let at = lost.bytes.start;
                let fix = "put `---` on a line of its own before it, and end lines with LF or CRLF";
                Err(Fault::new(
                    at..at,
                    "kubectl would drop this document, since no `---` line starts it",
                    fix,
                ))
            }
        }
    }

    /// About how many bytes the last document's aliases stand for.
    pub fn expansion(&self) -> usize {
        self.aliased.nodes * NODE_BYTES + self.aliased.maps * MAP_BYTES
    }
}

struct Builder<'a, 'count> {
    events: granit_parser::Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// Of `text` in the file.
    offset: usize,
    anchors: HashMap<usize, Rc<Node<'a>>>,
    aliased: &'count mut Size,
    alias_limit: usize,
}

impl<'a, 'count> Builder<'a, 'count> {
    fn new(
        text: &'a str,
        offset: usize,
        options: granit_parser::Options,
        aliased: &'count mut Size,
        alias_limit: usize,
    ) -> Self {
        let events = granit_parser::Parser::new_from_str_with_options(text, options);
        Self { events, text, offset, anchors: HashMap::new(), aliased, alias_limit }
    }

    fn event(&mut self) -> Result<Option<(Event<'a>, Range<usize>)>, Fault> {
        match self.events.next().transpose() {
            Ok(event) => Ok(event.map(|(event, span)| {
                let bytes = span.byte_range().unwrap_or_default();
                (event, self.offset + bytes.start..self.offset + bytes.end)
            })),
            Err(error) => {
                let at = self.text.floor_char_boundary(error.marker().byte_offset().unwrap_or_default());
                Err(Fault::syntax(error.kind(), self.text, at).shifted(self.offset))
            }
        }
    }

    fn root(&mut self) -> Result<Option<Node<'a>>, Fault> {
        while let Some((event, bytes)) = self.event()? {
            if event.is_node() {
                return self.node(event, bytes, 0).map(Some);
            }
        }
        Ok(None)
    }

    /// The next node of a collection, or at its end nothing. `end` follows the last byte so far.
    fn child(&mut self, depth: usize, end: &mut usize, flow: bool) -> Result<Option<Node<'a>>, Fault> {
        match self.event()? {
            Some((event, bytes)) if event.is_node() => {
                let node = self.node(event, bytes, depth + 1)?;
                *end = node.bytes.end.max(*end);
                return Ok(Some(node));
            }
            Some((_, closing)) if flow => *end = closing.end.max(*end),
            _ => {}
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, mut bytes: Range<usize>, depth: usize) -> Result<Node<'a>, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::too_deep(bytes.start));
        }
        let anchor = event.anchor_id();
        let tag = event.tag().map(|tag| standard(tag, &bytes)).transpose()?;
        let shape = match event {
            // The parser hands over a value that is left out as `~`.
            Event::Scalar { style: ScalarStyle::Plain { implicit: true, .. }, .. } => {
                Shape::Scalar { text: "".into(), plain: true, tag }
            }
            Event::Scalar { value, style, .. } => {
                Shape::Scalar { text: value, plain: matches!(style, ScalarStyle::Plain { .. }), tag }
            }
            Event::Alias { anchor_id, .. } => Shape::Shared(self.alias(anchor_id, &bytes)?),
            Event::SequenceStart { style, .. } => {
                let mut items = Vec::new();
                while let Some(item) = self.child(depth, &mut bytes.end, style == StructureStyle::Flow)? {
                    items.push(item);
                }
                Shape::List(items)
            }
            Event::MappingStart { style, .. } => {
                let (mut entries, flow) = (Vec::new(), style == StructureStyle::Flow);
                while let Some(key) = self.child(depth, &mut bytes.end, flow)? {
                    entries.extend(self.child(depth, &mut bytes.end, flow)?.map(|value| (key, value)));
                }
                Shape::Map { entries, flow }
            }
            _ => Shape::Scalar { text: "".into(), plain: true, tag: None },
        };
        let node = Node::new(bytes.clone(), shape);
        if depth + node.height > MAX_DEPTH {
            return Err(Fault::too_deep(bytes.start));
        }
        let Some(anchor) = anchor else { return Ok(node) };
        let shared = Rc::new(node);
        self.anchors.insert(anchor, shared.clone());
        Ok(Node::new(bytes, Shape::Shared(shared)))
    }

    fn alias(&mut self, anchor: usize, bytes: &Range<usize>) -> Result<Rc<Node<'a>>, Fault> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Fault::new(
                bytes.clone(),
                "an alias stands inside its own anchor",
                "write the value out",
            ));
        };
        *self.aliased = *self.aliased + node.size;
        if self.aliased.nodes > self.alias_limit {
            let cause = "aliases expand the document past the limit of a million nodes";
            return Err(Fault::new(bytes.clone(), cause, "use fewer aliases of aliases"));
        }
        Ok(node.clone())
    }
}

fn standard(tag: &Tag, bytes: &Range<usize>) -> Result<&'static str, Fault> {
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
    let known =
        ["str", "int", "float", "bool", "null", "binary", "timestamp", "map", "seq", "set", "omap", "merge"];
    known.into_iter().find(|known| name.as_deref() == Some(known)).ok_or_else(|| {
        Fault::new(bytes.clone(), "`!` starts a tag, which kubectl would drop from the value", QUOTE)
    })
}
