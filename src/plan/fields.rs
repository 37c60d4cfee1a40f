//! Who owns which field: the sets in `metadata.managedFields`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::manifest::{FieldPath, Json, Step};

/// Steps such as `f:spec`, `k:{"name":"a"}` and `v:"text"`.
pub type Field = Vec<String>;
pub type FieldSet = BTreeSet<Field>;

/// One manager's entry.
pub struct Owner<'a> {
    pub entry: &'a Value,
    pub fields: FieldSet,
}

/// Turns each set into text. As a tree it takes more memory than the rest of the object, and is seldom read.
pub fn pack_field_sets(object: &mut Value) {
    let Some(Value::Array(entries)) = object.pointer_mut("/metadata/managedFields") else { return };
    for fields in entries.iter_mut().filter_map(|entry| entry.get_mut("fieldsV1")).filter(|it| it.is_object())
    {
        // Without the spare room that it grew with.
        *fields = fields.to_string().as_str().into();
    }
}

pub fn owners(object: &Value) -> Vec<Owner<'_>> {
    object["metadata"]["managedFields"].items().iter().map(Owner::read).collect()
}

impl<'a> Owner<'a> {
    pub fn read(entry: &'a Value) -> Self {
        let mut fields = FieldSet::new();
        match &entry["fieldsV1"] {
            Value::String(packed) => {
                flatten(&serde_json::from_str(packed).unwrap_or_default(), &mut vec![], &mut fields)
            }
            tree => flatten(tree, &mut vec![], &mut fields),
        }
        Self { entry, fields }
    }

    pub fn manager(&self) -> &str {
        self.entry["manager"].text()
    }

    pub fn subresource(&self) -> &str {
        self.entry["subresource"].text()
    }

    /// Whether it owns this field of `object`, or anything in it.
    pub fn owns(&self, path: &FieldPath, object: &Value) -> bool {
        self.fields
            .iter()
            .any(|field| resolve(field, object).is_some_and(|owned| owned.0.starts_with(&path.0)))
    }

    /// Whether it owns the field, or a list or map that holds it and has one owner as a whole.
    pub fn touches(&self, path: &FieldPath, object: &Value) -> bool {
        let mut leaves = self.fields.iter().filter(|field| descendants(&self.fields, field).next().is_none());
        self.owns(path, object)
            || leaves.any(|field| resolve(field, object).is_some_and(|at| path.0.starts_with(&at.0)))
    }

    /// The entry as the API server takes it.
    pub fn to_json(&self) -> Value {
        let mut tree = json!({});
        for field in &self.fields {
            let node = field.iter().fold(&mut tree, |node, step| &mut node[step]);
            *node =
                if descendants(&self.fields, field).next().is_some() { json!({".": {}}) } else { json!({}) };
        }
        let mut entry = self.entry.clone();
        entry["fieldsV1"] = tree;
        entry
    }
}

fn flatten(tree: &Value, field: &mut Field, fields: &mut FieldSet) {
    if !field.is_empty() && (tree.get(".").is_some() || tree.entries().next().is_none()) {
        fields.insert(field.clone());
    }
    for (step, subtree) in tree.entries().filter(|(step, _)| *step != ".") {
        field.push(step.clone());
        flatten(subtree, field, fields);
        field.pop();
    }
}

pub fn descendants<'a>(fields: &'a FieldSet, of: &'a Field) -> impl Iterator<Item = &'a Field> {
    fields.range(of.clone()..).take_while(|field| field.starts_with(of)).filter(move |field| *field != of)
}

pub fn is_list_item(field: &Field) -> bool {
    field.last().is_some_and(|step| !step.starts_with("f:"))
}

/// Where a field is in an object, if it is there.
pub fn resolve(field: &[String], object: &Value) -> Option<FieldPath> {
    let (mut value, mut steps) = (object, Vec::new());
    for step in field {
        let (kind, text) = step.split_once(':')?;
        if kind == "f" {
            value = value.get(text)?;
            steps.push(Step::Key(text.to_owned()));
            continue;
        }
        let wanted: Value = serde_json::from_str(text).ok()?;
        let index = match kind {
            "k" => value.items().iter().position(|item| has_key(item, &wanted))?,
            "v" => value.items().iter().position(|item| *item == wanted)?,
            _ => wanted.as_u64()?.try_into().ok()?,
        };
        value = value.get(index)?;
        steps.push(Step::Index(index));
    }
    Some(FieldPath(steps))
}

/// A manifest may leave out a part of the key that has a default.
fn has_key(item: &Value, key: &Value) -> bool {
    key.entries().any(|(name, value)| item[name] == *value)
        && key.entries().all(|(name, value)| match &item[name] {
            Value::Null => name != "protocol" || value == "TCP",
            written => written == value,
        })
}

/// Takes fields out of an object as an apply does when their only owner drops them.
pub fn remove(fields: &FieldSet, object: &mut Value) {
    let located = fields.iter().filter_map(|field| Some((resolve(field, object)?, field)));
    let mut located: Vec<_> = located.collect();
    // Last first, so that no removal moves what is still to come.
    located.sort_by(|a, b| b.cmp(a));
    for (path, field) in located {
        let is_container = !is_list_item(field) && descendants(fields, field).next().is_some();
        if !is_container || path.get(object).is_some_and(|rest| *rest == json!({}) || *rest == json!([])) {
            path.remove(object);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service() -> Value {
        json!({
            "metadata": {"annotations": {"mine": "1", "theirs": "2"}, "managedFields": [{"manager": "m", "fieldsV1": {
                "f:metadata": {"f:annotations": {".": {}, "f:mine": {}}},
                "f:ports": {"k:{\"port\":53,\"protocol\":\"UDP\"}": {".": {}, "f:port": {}}},
            }}]},
            "ports": [{"port": 53}, {"port": 53, "protocol": "UDP", "name": "dns"}],
        })
    }

    #[test]
    fn a_packed_set_is_written_back_unchanged() {
        let mut packed = service();
        pack_field_sets(&mut packed);
        assert_eq!(owners(&packed)[0].to_json(), service()["metadata"]["managedFields"][0]);
    }

    #[test]
    fn removal_takes_whole_items_and_leaves_what_others_put_in_a_map() {
        let mut object = service();
        remove(&owners(&service())[0].fields, &mut object);
        assert_eq!(object["ports"], json!([{"port": 53}]));
        assert_eq!(object["metadata"]["annotations"], json!({"theirs": "2"}));
    }
}
