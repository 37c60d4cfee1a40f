//! One pass over an object, with its schema alongside.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{Schemas, cel, scalar};
use crate::check::Finding;
use crate::manifest::{FieldPath, Json, Object, Step, closest, did_you_mean};

/// Each finding costs a search for its line, and the first few say enough.
const MOST_FINDINGS: usize = 25;

#[derive(Clone, Copy)]
enum Turn<'a> {
    Key(&'a str),
    Index(usize),
}

pub struct Walk<'a> {
    schemas: &'a Schemas,
    object: &'a Object,
    path: Vec<Turn<'a>>,
    /// Inside `anyOf` and its kin, whose branches name only the fields that they constrain.
    in_branch: bool,
    faults: usize,
    pub findings: Vec<Finding>,
}

impl<'a> Walk<'a> {
    pub fn new(schemas: &'a Schemas, object: &'a Object) -> Self {
        Self { schemas, object, path: Vec::new(), in_branch: false, faults: 0, findings: Vec::new() }
    }

    pub fn value(&mut self, schema: &'a Value, value: &'a Value) {
        if let Some((problem, fix)) = scalar::mistyped(schema, value) {
            return self.report("schema-violation", &problem, fix);
        }
        let faults = self.faults;
        match value {
            Value::Null => return,
            Value::Object(fields) => self.fields(schema, fields),
            Value::Array(items) => self.items(schema, items),
            _ => {}
        }
        for (keyword, limit) in schema.entries() {
            if let Some(problem) = scalar::broken(self.schemas, schema, keyword, limit, value) {
                let options = if keyword == "enum" { limit.items() } else { &[] };
                let fix = did_you_mean(value.text(), options.iter().filter_map(Value::as_str), "");
                self.report("schema-violation", &problem, &fix);
            } else if !self.fits_branches(keyword, limit, value) {
                self.report("schema-violation", &format!("does not meet its schema's `{keyword}`"), "");
            }
        }
        // Rules take the types and required fields for granted.
        if self.faults == faults {
            for problem in cel::broken(self.schemas, schema, value, None) {
                self.report("crd-rule", &format!("is refused: {problem}"), "");
            }
        }
    }

    fn fields(&mut self, schema: &'a Value, fields: &'a Map<String, Value>) {
        let (known, others) = (&schema["properties"], &schema["additionalProperties"]);
        let is_resource = self.path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
        let is_open =
            self.in_branch || schema["x-kubernetes-preserve-unknown-fields"] == true || *others == true;
        let mut misspelt = Vec::new();
        // An empty field is applied as absent.
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            if is_resource && matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status") {
                continue;
            }
            self.path.push(Turn::Key(key));
            if let Some(child) = known.get(key).or(others.is_object().then_some(others)) {
                self.value(child, value);
            } else if !is_open && self.findings.len() < MOST_FINDINGS {
                let names = || known.entries().map(|(name, _)| name.as_str());
                misspelt.extend(closest(key, names()));
                let fix = did_you_mean(key, names(), &nested(known, key));
                self.report(
                    "unknown-field",
                    &format!("is not a field of {}", self.object.id.kind.name),
                    &fix,
                );
            }
            self.path.pop();
        }
        for name in schema["required"].items().iter().map(Json::text) {
            let is_set = fields.get(name).is_some_and(|value| !value.is_null());
            let is_optional = known[name].get("default").is_some() || known[name]["nullable"] == true;
            if !is_set && !is_optional && !misspelt.contains(&name) {
                self.report("schema-violation", &format!("lacks the required field `{name}`"), "");
            }
        }
    }

    fn items(&mut self, schema: &'a Value, items: &'a [Value]) {
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            self.path.push(Turn::Index(index));
            self.value(&schema["items"], item);
            if identity(schema, item).is_some_and(|identity| !seen.insert(identity)) {
                self.report("schema-violation", "repeats an earlier entry", "remove one of them");
            }
            self.path.pop();
        }
    }

    fn fits_branches(&self, keyword: &str, branches: &'a Value, value: &'a Value) -> bool {
        let fits = |branch: &'a Value| {
            // A path that is not empty, so that the branch is not taken for a whole resource.
            let mut walk =
                Self { in_branch: true, path: vec![Turn::Index(0)], ..Self::new(self.schemas, self.object) };
            walk.value(branch, value);
            walk.faults == 0
        };
        match keyword {
            "allOf" => branches.items().iter().all(fits),
            "anyOf" => branches.items().iter().any(fits),
            "oneOf" => branches.items().iter().filter(|branch| fits(branch)).count() == 1,
            "not" => !fits(branches),
            _ => true,
        }
    }

    /// Runs the rules that compare with `oldSelf`, wherever the two differ.
    pub fn change(&mut self, schema: &'a Value, new: &'a Value, old: &Value) {
        if new.is_null() || old.is_null() || new == old {
            return;
        }
        for problem in cel::broken(self.schemas, schema, new, Some(old)) {
            self.report(
                "immutable-field",
                &format!("cannot change this way: {problem}"),
                Schemas::IMMUTABLE_FIX,
            );
        }
        for (key, value) in new.entries() {
            self.path.push(Turn::Key(key));
            self.change(
                schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
                value,
                &old[key],
            );
            self.path.pop();
        }
        if schema["x-kubernetes-list-type"] == "map" {
            let olds: HashMap<_, _> = old.items().iter().map(|item| (identity(schema, item), item)).collect();
            for (index, item) in new.items().iter().enumerate() {
                self.path.push(Turn::Index(index));
                self.change(
                    &schema["items"],
                    item,
                    olds.get(&identity(schema, item)).unwrap_or(&&Value::Null),
                );
                self.path.pop();
            }
        }
    }

    fn report(&mut self, rule: &str, problem: &str, fix: &str) {
        self.faults += 1;
        if self.in_branch || self.findings.len() >= MOST_FINDINGS {
            return;
        }
        let steps = self.path.iter().map(|turn| match *turn {
            Turn::Key(key) => Step::Key(key.to_owned()),
            Turn::Index(index) => Step::Index(index),
        });
        let path = FieldPath(steps.collect());
        let subject = if path.0.is_empty() { "the object".to_owned() } else { format!("`{path}`") };
        let finding = Finding::error(rule, format!("{subject} {problem}")).on(self.object, path);
        self.findings.push(if fix.is_empty() { finding } else { finding.fix(fix) });
    }
}

/// What tells an entry of a set or a keyed list from the others.
fn identity(list: &Value, item: &Value) -> Option<String> {
    match list["x-kubernetes-list-type"].text() {
        "set" => Some(item.to_string()),
        "map" => {
            let keys = list["x-kubernetes-list-map-keys"].items().iter().map(Json::text);
            let values =
                keys.map(|key| item.get(key).unwrap_or(&list["items"]["properties"][key]["default"]));
            Some(values.map(|value| format!("{value},")).collect())
        }
        _ => None,
    }
}

/// The fix for a field that is no slip of the finger: it may be one level too far out.
fn nested(known: &Value, key: &str) -> String {
    let homes: Vec<_> = known.entries().filter(|(_, child)| child["properties"].get(key).is_some()).collect();
    match homes[..] {
        [(home, _)] => format!("it belongs under `{home}`"),
        _ => "remove it, or upgrade the CRD if a newer release has it".to_owned(),
    }
}
