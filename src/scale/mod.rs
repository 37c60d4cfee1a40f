//! `nimsync scale`: the smallest edit of the files that gives a model another count.
//!
//! An edit is never trusted. `places` proposes several, and the first whose rendering differs in
//! exactly the wanted field is kept.

mod edit;
mod edited;
mod order;
mod overlay;
mod places;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;

pub use edited::Edited;
pub use order::{Count, Order};
pub use places::home;

use crate::manifest::{FieldPath, Object, Step, Tree, Via};

/// One field of an object and what it is to be. Null takes it away.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    pub field: FieldPath,
    pub value: Value,
    /// Whether this goes back to an earlier state, so that a patch may have become needless.
    pub restores: bool,
}

/// The objects of a tree, or nothing if it has errors.
pub type Render<'a> = dyn FnMut(&dyn Tree) -> Option<Vec<Arc<Object>>> + 'a;

/// Edits `tree`, whose objects are `objects`, so that the one at `index` gets the setting.
pub fn apply(
    tree: &mut Edited,
    objects: &mut Vec<Arc<Object>>,
    index: usize,
    setting: &Setting,
    render: &mut Render,
) -> Result<()> {
    let object = objects[index].clone();
    let (id, field) = (&object.id, &setting.field);
    let place = object.origin.locate_in(&object.json, field);
    let written = format!("{}:{}", place.file.path, place.line());
    if object.origin.via == Via::Chart {
        bail!("{id} comes from a Helm template ({written}); change the chart's values instead");
    }
    if object.origin.via == Via::Nothing && object.is_encrypted() {
        bail!("{id} is in an encrypted file; set {field} with `sops edit {}`", place.file.path);
    }
    for (path, text) in places::proposals(tree, &object, setting) {
        let attempt = tree.with(&path, &text)?;
        if let Some(after) = render(&attempt).filter(|after| differs_only_in(objects, after, index, setting))
        {
            (*tree, *objects) = (attempt, after);
            return Ok(());
        }
    }
    bail!(
        "no edit changes {field} of {id} and nothing else, so edit {written} by hand; \
         it may be shared through a YAML anchor, or set by a kustomize replacement"
    )
}

fn differs_only_in(before: &[Arc<Object>], after: &[Arc<Object>], index: usize, setting: &Setting) -> bool {
    let rest = |object: &Object| {
        let mut json = object.json.clone();
        setting.field.remove(&mut json);
        json
    };
    let fits = |(at, (old, new)): (usize, (&Arc<Object>, &Arc<Object>))| match at == index {
        true => {
            *setting.field.get(&new.json).unwrap_or(&Value::Null) == setting.value && rest(old) == rest(new)
        }
        false => Arc::ptr_eq(old, new) || old.json == new.json,
    };
    before.len() == after.len() && before.iter().zip(after).enumerate().all(fits)
}

/// A field as a JSON patch names it. The fields that scaling sets need no escapes.
fn pointer(steps: &[Step]) -> String {
    let token = |step: &Step| match step {
        Step::Key(key) => format!("/{key}"),
        Step::Index(index) => format!("/{index}"),
    };
    steps.iter().map(token).collect()
}
