use std::ops::Range;

use serde::de::IgnoredAny;

use super::Fault;

/// The bytes of each document. Like kubectl, this cuts before it parses.
pub fn documents(text: &str) -> Result<Vec<Range<usize>>, Fault> {
    json_objects(text).map_or_else(|| yaml_documents(text), Ok)
}

/// JSON objects may follow one another with nothing between them. Each of them is YAML too.
fn json_objects(text: &str) -> Option<Vec<Range<usize>>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut objects = Vec::new();
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_ascii_start().len();
        match stream.next() {
            Some(Ok(_)) => objects.push(start..stream.byte_offset()),
            Some(Err(_)) => return None,
            None => return Some(objects),
        }
    }
}

fn yaml_documents(text: &str) -> Result<Vec<Range<usize>>, Fault> {
    if let Some(at) = text.find(|c: char| c.is_control() && !matches!(c, '\n' | '\r' | '\t')) {
        let fix = "remove it, or write it as an escape in double quotes; save the file as UTF-8";
        return Err(Fault::new(at..at, "the file holds a control character", fix));
    }
    let (mut documents, mut start, mut at) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if let Some(rest) = line.trim_start_matches('\u{feff}').strip_prefix("---").map(str::trim) {
            if rest.contains('\r') || !(rest.is_empty() || rest.starts_with('#')) {
                let fix = "write exactly `---` on a line of its own";
                return Err(Fault::new(at..at, "this is not a document separator", fix));
            }
            documents.push(start..at);
            start = at + line.len();
        }
        at += line.len();
    }
    documents.push(start..text.len());
    Ok(documents)
}
