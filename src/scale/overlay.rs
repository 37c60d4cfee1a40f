//! Adds a patch to a kustomization, and takes it away again.
//!
//! It is a JSON patch, because a merge patch would replace all of a pipeline's members.

use serde_json::{Value, json};

use super::{Setting, edit, pointer};
use crate::manifest::yaml::syntax::{self, Node};
use crate::manifest::yaml::{self, Document};
use crate::manifest::{FieldPath, Json, Object, Step, Tree};

/// One proposal for each way in which the patch may have to name the object.
pub fn with_patch(tree: &dyn Tree, path: &str, object: &Object, setting: &Setting) -> Vec<(String, String)> {
    let Some(Document { json, origin, .. }) = read(tree, path) else { return Vec::new() };
    // Patches are applied before the overlay's own prefix, suffix and namespace.
    let name = &*object.id.name;
    let bare = name
        .strip_prefix(json["namePrefix"].text())
        .and_then(|name| name.strip_suffix(json["nameSuffix"].text()));
    let target = json!({"kind": object.id.kind.name, "name": bare.unwrap_or(name)});
    let mut narrow = target.clone();
    narrow["namespace"] =
        if object.id.namespace.is_empty() { "default" } else { &object.id.namespace }.into();
    let proposals = [target, narrow].into_iter().filter_map(|target| {
        let entry = json!({"target": target, "patch": operations(object, setting)});
        syntax::revisit(&origin.file.text, origin.document.clone(), |root| {
            append(&origin.file.text, root, entry)
        })?
    });
    proposals.map(|text| (path.to_owned(), text)).collect()
}

/// Takes away the object's last patch that does nothing but set this field.
pub fn without_patch(
    tree: &dyn Tree,
    path: &str,
    object: &Object,
    setting: &Setting,
) -> Option<(String, String)> {
    let Document { json, origin, .. } = read(tree, path)?;
    let (text, field) = (&origin.file.text, pointer(&setting.field.0));
    let only_sets_field = |index: usize| {
        let patch = yaml::decode("", json["patches"][index]["patch"].text().as_bytes())
            .and_then(|file| yaml::documents(&file));
        let is_needless = |operation: &Value| operation["op"] == "test" || operation["path"] == *field;
        matches!(patch.as_deref(), Ok([patch]) if patch.json.is_array() && patch.json.items().iter().all(is_needless))
    };
    let edited = syntax::revisit(text, origin.document.clone(), |root| {
        let (key, list) = root.entry("patches")?;
        let applies = |item: &Node| {
            object
                .origin
                .patches
                .iter()
                .any(|patch| patch.file.path == path && item.bytes.contains(&patch.bytes.start))
        };
        let (_, item) = list
            .items()
            .iter()
            .enumerate()
            .rfind(|(index, item)| applies(item) && only_sets_field(*index))?;
        let start = if list.items().len() == 1 { key.bytes.start } else { item.bytes.start };
        (!edit::is_flow(item)).then(|| edit::remove_lines(text, start..item.bytes.end))
    });
    Some((path.to_owned(), edited??))
}

fn read(tree: &dyn Tree, path: &str) -> Option<Document> {
    yaml::documents(&yaml::decode(path, &tree.read(path).ok()?).ok()?).ok()?.pop()
}

fn operations(object: &Object, setting: &Setting) -> String {
    let steps = &setting.field.0;
    // A member is patched by position. Should the base reorder them, the build fails instead of scaling another.
    let member = steps
        .iter()
        .position(|step| matches!(step, Step::Index(_)))
        .map(|at| FieldPath(steps[..=at].to_vec()).key("name"));
    let guard = member.and_then(|name| {
        Some(json!({"op": "test", "path": pointer(&name.0), "value": name.get(&object.json)?}))
    });
    let change = match &setting.value {
        Value::Null => json!({"op": "remove", "path": pointer(steps)}),
        value => json!({"op": "add", "path": pointer(steps), "value": value}),
    };
    yaml::write(&Value::from_iter(guard.into_iter().chain([change])))
}

fn append(text: &str, root: &Node, entry: Value) -> Option<String> {
    let part = |key: &str| yaml::write(&json!({key: entry[key]})).replace('\n', "\n  ");
    let lines = format!("- {}{}", part("target"), part("patch").trim_end());
    let margin = edit::column(text, root.entries().first()?.0.bytes.start);
    let Some((key, list)) = root.entry("patches") else {
        return match edit::is_flow(root) {
            true => edit::set(text, root, &[Step::Key("patches".into())], &json!([entry])),
            false => Some(edit::insert_lines(text, root.bytes.end, margin, &format!("patches:\n{lines}"))),
        };
    };
    let is_bracketed = text[list.bytes.clone()].starts_with('[');
    Some(match list.items().last() {
        Some(last) if is_bracketed => {
            edit::splice(text, last.bytes.end..last.bytes.end, &format!(", {entry}"))
        }
        None if is_bracketed => edit::splice(text, list.bytes.clone(), &format!("[{entry}]")),
        Some(last) => edit::insert_lines(
            text,
            last.bytes.end,
            edit::column(text, text[..last.bytes.start].rfind('-')?),
            &lines,
        ),
        None => edit::insert_lines(text, key.bytes.end, margin, &lines),
    })
}
