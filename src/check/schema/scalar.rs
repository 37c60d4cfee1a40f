//! The keywords that judge one value without looking inside it. No message repeats the value.

use regex::Regex;
use serde_json::Value;

use super::Schemas;
use crate::manifest::Json;

/// What is wrong with the value's type, and the fix.
pub fn mistyped(schema: &Value, value: &Value) -> Option<(String, &'static str)> {
    let whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, wanted) = match schema["type"].text() {
        "string" => (value.is_string(), "a string"),
        "object" => (value.is_object(), "a mapping"),
        "array" => (value.is_array(), "a list"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (whole, "a whole number"),
        "number" => (value.is_number(), "a number"),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (whole || value.is_string(), "a whole number or a string")
        }
        _ => return None,
    };
    if fits || (value.is_null() && schema["nullable"] == true) {
        return None;
    }
    let found = match value {
        Value::Null => "empty",
        Value::Bool(_) => "a boolean",
        Value::Number(_) if whole || schema["type"] == "string" => "a number",
        Value::Number(_) => "a fraction",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    };
    let fix = match value {
        Value::Bool(_) | Value::Number(_) if wanted.ends_with("string") => "put the value in quotes",
        Value::String(text) if text.parse::<f64>().is_ok() && wanted.ends_with("number") => {
            "remove the quotes"
        }
        Value::String(text) if text.parse::<bool>().is_ok() && schema["type"] == "boolean" => {
            "remove the quotes"
        }
        _ if wanted == "a list" => "start each entry with `- `",
        _ => "",
    };
    Some((format!("must be {wanted}, but is {found}"), fix))
}

/// How the value breaks one keyword of its schema.
pub fn broken(
    schemas: &Schemas,
    schema: &Value,
    keyword: &str,
    limit: &Value,
    value: &Value,
) -> Option<String> {
    let size = || match value {
        Value::String(text) if keyword.ends_with("Length") => Some((text.chars().count(), "characters")),
        Value::Array(items) if keyword.ends_with("Items") => Some((items.len(), "entries")),
        Value::Object(map) if keyword.ends_with("Properties") => Some((map.len(), "fields")),
        _ => None,
    };
    let numbers = || value.as_f64().zip(limit.as_f64());
    match keyword {
        "enum" if !limit.items().contains(value) => {
            let allowed: Vec<_> = limit.items().iter().map(Value::to_string).collect();
            Some(format!("must be one of {}", allowed.join(", ")))
        }
        "minimum" if schema["exclusiveMinimum"] == true => {
            numbers().filter(|(n, least)| n <= least).map(|_| format!("must be more than {limit}"))
        }
        "maximum" if schema["exclusiveMaximum"] == true => {
            numbers().filter(|(n, most)| n >= most).map(|_| format!("must be less than {limit}"))
        }
        "minimum" => numbers().filter(|(n, least)| n < least).map(|_| format!("must be at least {limit}")),
        "maximum" => numbers().filter(|(n, most)| n > most).map(|_| format!("must be at most {limit}")),
        "multipleOf" => (value.as_i64()?.checked_rem(limit.as_i64()?)? != 0)
            .then(|| format!("must be a multiple of {limit}")),
        "minLength" | "minItems" | "minProperties" => {
            let (size, unit) = size()?;
            ((size as u64) < limit.as_u64()?).then(|| format!("must have {limit} or more {unit}"))
        }
        "maxLength" | "maxItems" | "maxProperties" => {
            let (size, unit) = size()?;
            (size as u64 > limit.as_u64()?).then(|| format!("must have {limit} or fewer {unit}"))
        }
        // Some servers let this through, and then the controller cannot read the object.
        "format" if limit == "int32" => {
            i32::try_from(value.as_i64()?).err().map(|_| "does not fit in 32 bits".to_owned())
        }
        "pattern" => {
            let text = value.as_str()?;
            let pattern = schemas.patterns.get(limit.text(), |pattern| Regex::new(pattern).ok())?;
            (!pattern.is_match(text)).then(|| match limit.text().contains("[KMGTPE]i") {
                true => "must be a quantity, such as 2, 500m or 80Gi".to_owned(),
                false => format!("must match {}", limit.text()),
            })
        }
        _ => None,
    }
}
