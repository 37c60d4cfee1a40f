//! YAML and JSON as kubectl reads them, except that what kubectl would silently lose is refused.
//!
//! Bytes become text (`decode`), the text is cut into documents (`split`), each is parsed into
//! nodes that know their place (`syntax`), and those become JSON (`value`) and objects (`object`).

mod error;
mod object;
pub(crate) mod scalar;
mod split;
pub(crate) mod syntax;
#[cfg(test)]
mod tests;
mod value;
mod write;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

pub use error::Error;
use error::Fault;
pub use object::objects;
pub use write::write;

use super::{File, Origin};

/// The most that one source may hold.
pub const MAX_OBJECTS: usize = 100_000;

/// One document of a file, which need not be a Kubernetes object.
#[derive(Debug, Clone)]
pub struct Document {
    pub json: Value,
    pub origin: Origin,
    /// About how many bytes its aliases stand for.
    pub expansion: usize,
}

/// Reads UTF-8, or UTF-16 that has a byte order mark.
pub fn decode(path: &str, bytes: &[u8]) -> Result<Arc<File>, Error> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let file = Arc::new(File::new(path, text));
    if !malformed {
        return Ok(file);
    }
    let at = file.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
    Err(Fault::new(at..at, "the file is not UTF-8", "save it as UTF-8").within(&file))
}

/// About how many bytes a file's aliases stand for, found without expanding them.
pub fn expansion(file: &File) -> u64 {
    if !may_have_aliases(&file.text) {
        return 0;
    }
    let mut parser = syntax::Parser::new(&file.text);
    let documents = split::documents(&file.text).unwrap_or_default().into_iter();
    documents.map_while(|bytes| parser.document(bytes).ok().map(|_| parser.expansion() as u64)).sum()
}

/// An alias starts as its anchor does. Both signs alone say little: a CRD has them in its rules and patterns.
fn may_have_aliases(text: &str) -> bool {
    let initials = |sign: char| -> HashSet<char> {
        let rests = text.split(sign).skip(1);
        rests.map(|rest| rest.chars().next().unwrap_or(sign)).filter(|c| !c.is_ascii_whitespace()).collect()
    };
    !initials('&').is_disjoint(&initials('*'))
}

/// The documents that are not empty.
pub fn documents(file: &Arc<File>) -> Result<Vec<Document>, Error> {
    let mut parser = syntax::Parser::new(&file.text);
    let mut documents = Vec::new();
    for bytes in split::documents(&file.text).map_err(|fault| fault.within(file))? {
        let Some(node) = parser.document(bytes.clone()).map_err(|fault| fault.within(file))? else {
            continue;
        };
        let json = value::of(&node).map_err(|fault| fault.within(file))?;
        if documents.len() == MAX_OBJECTS && !json.is_null() {
            let cause = "the file has more than the limit of 100,000 objects";
            return Err(Fault::new(node.bytes, cause, "split them into several sets").within(file));
        }
        if !json.is_null() {
            let origin = Origin::new(file.clone(), node.bytes.start..bytes.end);
            documents.push(Document { json, origin, expansion: parser.expansion() });
        }
    }
    Ok(documents)
}

/// The Kubernetes objects in a file's bytes.
pub fn read(path: &str, bytes: &[u8]) -> Result<Vec<super::Object>, Error> {
    objects(documents(&decode(path, bytes)?)?)
}
