//! Charts that render differently each time, by `randAlphaNum`, `genCA` or `now`.

use std::collections::HashMap;

use serde_json::Value;

use super::{Output, fault};
use crate::check::Finding;
use crate::manifest::yaml::Document;
use crate::manifest::{FieldPath, Id, Ignore, Step};

/// Reports the fields in which two renderings differ, and has them ignored: otherwise every sync
/// would replace a password or restart a model.
pub fn compare(first: &[Document], second: &[Document], output: &mut Output) {
    let second: HashMap<_, _> =
        second.iter().map(|document| (Id::of(&document.json), &document.json)).collect();
    for Document { json, origin, .. } in first {
        let id = Id::of(json);
        let Some(other) = second.get(&id) else {
            let message = format!(
                "this {} gets another name each time it is rendered, so every sync would replace it",
                id.kind.name
            );
            output.findings.push(*fault::error(
                fault::UNSTABLE,
                origin.place(),
                message,
                "give it a fixed name",
            ));
            continue;
        };
        let mut fields = Vec::new();
        if json != *other {
            differences(json, other, FieldPath::default(), &mut fields);
        }
        let Some(field) = fields.first() else { continue };
        let list = Vec::from_iter(fields.iter().map(FieldPath::to_string)).join(", ");
        let message = format!(
            "{id} renders differently each time, in {list}; nimsync sets that once and then leaves it alone"
        );
        let finding = Finding::warning(fault::UNSTABLE, message)
            .fix("give the chart a fixed value, encrypted with SOPS if it is secret");
        output.findings.push(finding.about(&id).at(origin.locate(field)));

        let stored = Vec::from_iter(fields.iter().filter_map(as_stored));
        let fields = fields.into_iter().chain(stored).map(Into::into).collect();
        let namespace = Some(id.namespace.to_string()).filter(|namespace| !namespace.is_empty());
        output.unstable.push(Ignore { kind: id.kind, name: Some(id.name.into()), namespace, fields });
    }
}

/// The cluster keeps a Secret's `stringData` under `data`.
fn as_stored(field: &FieldPath) -> Option<FieldPath> {
    match &field.0[..] {
        [Step::Key(section), Step::Key(key)] if section == "stringData" => {
            Some(FieldPath::from("data").key(key))
        }
        _ => None,
    }
}

fn differences(first: &Value, second: &Value, path: FieldPath, found: &mut Vec<FieldPath>) {
    match (first, second) {
        (Value::Object(map), Value::Object(_)) => {
            map.iter().for_each(|(key, value)| differences(value, &second[key], path.key(key), found));
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| differences(item, &others[index], path.index(index), found));
        }
        _ if first != second => found.push(path),
        _ => {}
    }
}
