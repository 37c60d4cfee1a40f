use std::ops::Range;
use std::sync::Arc;

use granit_parser::ErrorKind;

use crate::manifest::{File, Place};

/// Why a file cannot be read. It may name keys but never quotes a value, which could be a Secret's.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}:{}: {cause}; {fix}", place.file.path, place.line())]
pub struct Error {
    pub place: Place,
    pub cause: String,
    pub fix: String,
}

impl Error {
    pub fn new(place: Place, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { place, cause: cause.into(), fix: fix.into() }
    }
}

/// An [`Error`] that does not know its file yet.
#[derive(Debug)]
pub struct Fault {
    bytes: Range<usize>,
    cause: String,
    fix: &'static str,
}

pub const QUOTE: &str = "put the value in quotes";

impl Fault {
    pub fn new(bytes: Range<usize>, cause: impl Into<String>, fix: &'static str) -> Self {
        Self { bytes, cause: cause.into(), fix }
    }

    pub fn within(self, file: &Arc<File>) -> Error {
        Error::new(Place { file: file.clone(), bytes: self.bytes }, self.cause, self.fix)
    }

    pub fn shifted(self, by: usize) -> Self {
        Self { bytes: self.bytes.start + by..self.bytes.end + by, ..self }
    }

    pub fn too_deep(at: usize) -> Self {
        Self::new(at..at, "the nesting is deeper than the limit of 200 levels", "flatten the document")
    }

    pub fn template(at: usize) -> Self {
        let fix = "put the value in quotes; a Helm template belongs in a chart, beside a Chart.yaml";
        Self::new(at..at, "`{{ }}` is a template that nothing renders", fix)
    }

    pub fn odd_space(at: usize) -> Self {
        Self::new(at..at, "a non-breaking space stands where YAML needs a plain one", "retype the spaces")
    }

    /// Says in plain words why the parser stopped at `at` in a document's text.
    pub fn syntax(kind: &ErrorKind, text: &str, at: usize) -> Self {
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            if line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>") {
                return Self::new(start..start, "the file has Git conflict markers", "finish the merge");
            }
            start += line.len();
        }
        // After a colon it joins key and value, which shows only on a later line.
        if let Some(colon) = text[..at].rfind(":\u{a0}") {
            return Self::odd_space(colon + 1);
        }
        // The parser blames the value above the line with the tab.
        let next_line = |(end, _): (usize, &str)| {
            Some(at + end + 1).filter(|&next| text[next..].trim_start_matches(' ').starts_with('\t'))
        };
        let tabbed = (*kind == ErrorKind::TabInPlainScalar)
            .then(|| text[at..].match_indices('\n').find_map(next_line));
        let at = tabbed.flatten().unwrap_or(at);
        let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let starts_with =
            |mark: &str| text.trim_start().starts_with(mark) || line.trim_start().starts_with(mark);
        let (cause, fix) = match kind {
            ErrorKind::RecursionLimitExceeded => return Self::too_deep(at),
            _ if starts_with("```") => {
                ("a Markdown fence was copied along with the text", "remove the ``` lines")
            }
            _ if starts_with("//") => ("`//` starts no comment in JSON or YAML", "remove the comment"),
            _ if line.trim_start_matches(' ').starts_with('\t') => {
                ("the line is indented with a tab", "indent with spaces")
            }
            _ if line.contains('\u{a0}') => return Self::odd_space(at),
            _ if line.contains("{{") => return Self::template(at),
            kind => match explain(kind) {
                Some(explained) => explained,
                None => return Self::new(at..at, format!("this is not YAML: {kind}"), "correct the syntax"),
            },
        };
        Self::new(at..at, cause, fix)
    }
}

fn explain(kind: &ErrorKind) -> Option<(&'static str, &'static str)> {
    use ErrorKind::*;
    Some(match kind {
        MappingValueNotAllowed | InvalidColonPlacement => (
            "a colon and a space stand where no key can start",
            "put a value that holds `: ` in quotes; otherwise correct the indentation",
        ),
        ExpectedBlockMappingKey | ExpectedBlockSequenceEntry | InvalidIndentation => {
            ("the indentation matches none of the lines above", "line it up with its siblings")
        }
        SimpleKeyExpected | InvalidSimpleKey => {
            ("a key has no colon and space after it", "write `key: value`")
        }
        UnknownAnchor => (
            "an alias (`*`) has no anchor before it in the same document",
            "define the anchor in this document, or put the value in quotes",
        ),
        UnexpectedCharacter { .. } | UndeclaredTagHandle | MissingAnchorOrAliasName => {
            ("a value starts with a character that YAML reserves", QUOTE)
        }
        UnclosedQuotedScalar | DocumentIndicatorInQuotedScalar => ("a quote is never closed", "close it"),
        InvalidTrailingSingleQuotedScalar | InvalidTrailingDoubleQuotedScalar => {
            ("text follows a closing quote", "quote the whole value, or close the quote that is open above")
        }
        UnknownQuotedScalarEscape | InvalidQuotedScalarHexEscape => {
            ("a backslash in double quotes starts no known escape", "double it, or use single quotes")
        }
        UnclosedFlowCollection { .. } | MismatchedFlowCollectionEnd { .. } | MisplacedFlowCollectionEnd => {
            ("the brackets do not match", "close each bracket, or put the value in quotes")
        }
        ExpectedFlowMappingSeparator | ExpectedFlowSequenceSeparator => {
            ("a comma or a closing bracket is missing", "add it")
        }
        CommentNotSeparated => ("a comment has no space before it", "put a space before the `#`"),
        PlainScalarStartsWithDashFlowIndicator => ("a dash stands alone inside brackets", QUOTE),
        BomInsideDocument => ("a byte order mark stands inside a document", "remove it"),
        _ => return None,
    })
}
