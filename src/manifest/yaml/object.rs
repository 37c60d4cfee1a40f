//! Documents as Kubernetes objects.

use serde_json::Value;

use super::error::QUOTE;
use super::{Document, Error, syntax};
use crate::manifest::{FieldPath, Json, Object, Origin};

/// Every document must be an object, or a list such as `kind: List`, which counts as its items.
pub fn objects(documents: Vec<Document>) -> Result<Vec<Object>, Error> {
    let mut objects = Vec::with_capacity(documents.len());
    for Document { json, origin, .. } in documents {
        flatten(json, origin, &mut objects)?;
    }
    Ok(objects)
}

fn flatten(mut json: Value, origin: Origin, objects: &mut Vec<Object>) -> Result<(), Error> {
    let is_list = json.get("items").is_some_and(|items| items.is_array() || items.is_null());
    let Some(kind) = json["kind"].text().strip_suffix("List").filter(|_| is_list).map(str::to_owned) else {
        validate(&json, &origin)?;
        objects.push(Object::new(json, origin));
        return Ok(());
    };
    let places = syntax::revisit(&origin.file.text, origin.document.clone(), |list| {
        list.get("items").map(|items| items.items().iter().map(|item| item.bytes.clone()).collect::<Vec<_>>())
    });
    let mut places = places.flatten().into_iter().flatten();
    let Value::Array(items) = json["items"].take() else { return Ok(()) };
    for mut item in items {
        // The API server's own lists leave the type out of their items.
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = kind.as_str().into();
            item["apiVersion"] = json["apiVersion"].clone();
        }
        let place = places.next().unwrap_or(origin.document.clone());
        flatten(item, Origin::new(origin.file.clone(), place), objects)?;
    }
    Ok(())
}

fn validate(json: &Value, origin: &Origin) -> Result<(), Error> {
    let fail =
        |field: &FieldPath, cause: String, fix: &str| Err(Error::new(origin.locate(field), cause, fix));
    if !json.is_object() {
        return Err(match json.is_array() {
            true => Error::new(
                origin.place(),
                "the document is a list, not an object",
                "put `---` between the objects, or use `kind: List`",
            ),
            false => Error::new(
                origin.place(),
                "the document is bare text, not an object",
                "remove it, or make it a comment",
            ),
        });
    }
    let metadata = FieldPath::from("metadata");
    if json.name().is_empty() && json["metadata"]["generateName"].is_string() {
        let cause = "metadata.generateName would make another object at every sync".to_owned();
        return fail(&metadata.key("generateName"), cause, "set metadata.name instead");
    }
    let required = [
        ("apiVersion", &json["apiVersion"]),
        ("kind", &json["kind"]),
        ("metadata.name", &json["metadata"]["name"]),
    ];
    for (field, value) in required {
        if value.is_null() || value == "" {
            let fix = format!(
                "add {field}, minding capitals and indentation; if this is no manifest, exclude the file in nimsync.yaml"
            );
            return fail(&field.into(), format!("the object has no {field}"), &fix);
        }
    }
    let not_text = |field: FieldPath, value: &Value| {
        fail(&field, format!("{field} must be a string, but YAML reads it as {}", type_of(value)), QUOTE)
    };
    let is_text = |value: &Value| value.is_string() || value.is_null();
    for (field, value) in required.into_iter().chain([("metadata.namespace", &json["metadata"]["namespace"])])
    {
        if !is_text(value) {
            return not_text(field.into(), value);
        }
    }
    for section in ["labels", "annotations"] {
        let values = &json["metadata"][section];
        if !values.is_object() && !values.is_null() {
            let cause =
                format!("metadata.{section} must be a mapping, but YAML reads it as {}", type_of(values));
            return fail(&metadata.key(section), cause, "write each as `key: value`");
        }
        if let Some((key, value)) = values.entries().find(|(_, value)| !is_text(value)) {
            return not_text(metadata.key(section).key(key), value);
        }
    }
    Ok(())
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    }
}
