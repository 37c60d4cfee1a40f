//! A schema's `x-kubernetes-validations`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::{self, Context, ExecutionError, Program};
use serde_json::Value;

use super::Schemas;
use crate::manifest::{Json, Quantity};

static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());

pub struct Rule(Program);

/// The messages of the rules that `value` breaks: with `old`, of those that compare with it, else of
/// the others. A rule that cannot be run here counts as met.
pub fn broken(schemas: &Schemas, schema: &Value, value: &Value, old: Option<&Value>) -> Vec<String> {
    let all = schema["x-kubernetes-validations"].items().iter();
    let rules: Vec<_> = all.filter(|rule| rule["rule"].text().contains("oldSelf") == old.is_some()).collect();
    if rules.is_empty() {
        return Vec::new();
    }
    let mut scope = FUNCTIONS.new_inner_scope();
    scope.add_variable_from_value("self", convert(schema, value));
    if let Some(old) = old {
        scope.add_variable_from_value("oldSelf", convert(schema, &as_written(old, value)));
    }
    let judge = |rule: &Value| {
        let text = rule["rule"].text();
        let compiled = schemas.rules.get(text, |text| Program::compile(text).ok().map(Rule))?;
        match compiled.0.execute(&scope) {
            Ok(cel::Value::Bool(false)) => Some(rule["message"].as_str().unwrap_or(text).to_owned()),
            Err(ExecutionError::NoSuchKey(key))
                if text.contains(&format!(".{key}")) && !text.contains('?') =>
            {
                Some(format!("the CRD has a rule that needs `{key}` to be set"))
            }
            _ => None,
        }
    };
    rules.into_iter().filter(|rule| rule["optionalOldSelf"] != true).filter_map(judge).collect()
}

/// A live value without what its controller's first update did to it: empty structs added, and
/// quantities respelt. Neither is an edit of the user's.
fn as_written(old: &Value, new: &Value) -> Value {
    fn is_hollow(value: &Value) -> bool {
        value.is_null() || value.as_object().is_some_and(|fields| fields.values().all(is_hollow))
    }
    match old {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, value)| new.get(key).is_some() || !is_hollow(value));
            kept.map(|(key, value)| (key.clone(), as_written(value, &new[key]))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| as_written(item, &new[index])).collect()
        }
        Value::String(_) if new.is_number() && Quantity::of(old) == Quantity::of(new) => new.clone(),
        _ => old.clone(),
    }
}

/// The value as a rule sees it: defaults filled in, empty fields gone, field names escaped.
fn convert(schema: &Value, value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64().filter(|_| schema["type"] != "number") {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            cel::Value::List(Arc::new(items.iter().map(|item| convert(&schema["items"], item)).collect()))
        }
        Value::Object(fields) => {
            let known = &schema["properties"];
            let defaults = known.entries().filter_map(|(key, child)| Some((key, child.get("default")?)));
            let mut map = HashMap::with_capacity(fields.len());
            for (key, value) in defaults.chain(fields).filter(|(_, value)| !value.is_null()) {
                let converted = convert(known.get(key).unwrap_or(&schema["additionalProperties"]), value);
                if let Some(escaped) = known.get(key).and_then(|_| escaped(key)) {
                    map.insert(escaped, converted.clone());
                }
                map.insert(key.clone(), converted);
            }
            map.into()
        }
    }
}

/// The name by which a rule reaches a field that is no CEL identifier.
fn escaped(key: &str) -> Option<String> {
    const RESERVED: [&str; 21] = [
        "true",
        "false",
        "null",
        "in",
        "as",
        "break",
        "const",
        "continue",
        "else",
        "for",
        "function",
        "if",
        "import",
        "let",
        "loop",
        "package",
        "namespace",
        "return",
        "var",
        "void",
        "while",
    ];
    if RESERVED.contains(&key) {
        return Some(format!("__{key}__"));
    }
    (key.contains(['.', '-', '/']) || key.contains("__")).then(|| {
        let key = key.replace("__", "__underscores__");
        key.replace('.', "__dot__").replace('-', "__dash__").replace('/', "__slash__")
    })
}
