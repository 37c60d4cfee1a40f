//! A terse way to write CRD schemas. Lists of field names are separated by spaces.

use serde_json::{Value, json};

use crate::client::Json;

#[derive(Clone)]
pub struct Schema(Value);

/// An object with only the fields that are added to it.
pub fn object() -> Schema {
    Schema(json!({"type": "object"}))
}

/// An object that also keeps fields that it does not know.
pub fn open() -> Schema {
    object().set("x-kubernetes-preserve-unknown-fields", true)
}

pub fn string() -> Schema {
    Schema(json!({"type": "string"}))
}

pub fn integer() -> Schema {
    Schema(json!({"type": "integer"}))
}

pub fn boolean() -> Schema {
    Schema(json!({"type": "boolean"}))
}

pub fn quantity() -> Schema {
    Schema(json!({"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]}))
}

pub fn list(items: Schema) -> Schema {
    Schema(json!({"type": "array", "items": items.0}))
}

pub fn map(values: Schema) -> Schema {
    object().set("additionalProperties", values.0)
}

impl Schema {
    pub fn set(mut self, keyword: &str, value: impl Into<Value>) -> Self {
        self.0[keyword] = value.into();
        self
    }

    pub fn fields(mut self, names: &str, schema: Self) -> Self {
        for name in names.split_whitespace() {
            self.0["properties"][name] = schema.0.clone();
        }
        self
    }

    pub fn strings(self, names: &str) -> Self {
        self.fields(names, string())
    }

    pub fn required(self, names: &str) -> Self {
        self.set("required", names.split_whitespace().collect::<Vec<_>>())
    }

    /// Adds a CEL rule.
    pub fn rule(self, rule: &str, message: &str) -> Self {
        let keyword = "x-kubernetes-validations";
        let rules = [self.0[keyword].items(), &[json!({"rule": rule, "message": message})]].concat();
        self.set(keyword, rules)
    }

    pub fn when(self, holds: bool, change: impl FnOnce(Self) -> Self) -> Self {
        if holds { change(self) } else { self }
    }

    /// A namespaced CRD with this as its `spec`.
    pub fn crd(self, api_version: &str, kind: &str) -> Value {
        let (group, version) = api_version.split_once('/').expect("a custom kind has a group");
        let plural = format!("{}s", kind.to_lowercase());
        let root = object().strings("apiVersion kind").fields("metadata", object());
        let root = root.fields("spec", self).fields("status", open());
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": root.0},
                    "additionalPrinterColumns": [{"name": "Status", "type": "string", "jsonPath": ".status.state"}],
                }],
            },
        })
    }
}
