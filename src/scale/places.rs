//! Where a setting could be written, the best place first.

use serde_json::Value;

use super::{Setting, edit, overlay, pointer};
use crate::manifest::yaml::syntax::{self, Node};
use crate::manifest::{Object, Place, Step, Tree, Via, tree};

/// Each proposal is a file's path and its new text.
pub fn proposals(tree: &dyn Tree, object: &Object, setting: &Setting) -> Vec<(String, String)> {
    let origin = &object.origin;
    let own = Place { file: origin.file.clone(), bytes: origin.document.clone() };
    let Via::Kustomization(kustomization) = &origin.via else {
        return in_place(&own, setting, false);
    };
    let folder = tree::parent(kustomization);
    let mut proposals = Vec::new();
    if setting.restores || setting.value.is_null() {
        proposals.extend(overlay::without_patch(tree, kustomization, object, setting));
    }
    let patches = Vec::from_iter(origin.patches.iter().rev().filter(|patch| belongs(tree, folder, patch)));
    let has_field = |patch: &&&Place| {
        let sets = |root: &Node| root.at(&setting.field).is_some() || !root.items().is_empty();
        syntax::revisit(&patch.file.text, patch.bytes.clone(), sets) == Some(true)
    };
    proposals.extend(patches.iter().filter(has_field).flat_map(|patch| in_place(patch, setting, true)));
    if own.file.path != **kustomization && belongs(tree, folder, &own) {
        proposals.extend(in_place(&own, setting, false));
    }
    proposals.extend(
        patches.iter().filter(|patch| !has_field(patch)).flat_map(|patch| in_place(patch, setting, true)),
    );
    proposals.extend(overlay::with_patch(tree, kustomization, object, setting));
    proposals
}

/// The file that brings an object into the set.
pub fn home(object: &Object) -> &str {
    match &object.origin.via {
        Via::Kustomization(file) => file,
        _ => &object.origin.file.path,
    }
}

/// Whether a file is the overlay's own, as opposed to part of a base that others may share.
fn belongs(tree: &dyn Tree, overlay: &str, place: &Place) -> bool {
    let mut folders = tree::upwards(tree::parent(&place.file.path));
    let is_kustomization = |folder: &&str| {
        tree::KUSTOMIZATIONS.iter().any(|name| matches!(tree.kind(&tree::child(folder, name)), Ok(Some(_))))
    };
    // An edit would break an encrypted file's checksum.
    folders.find(is_kustomization) == Some(overlay) && !place.file.text.contains("ENC[AES256_GCM,")
}

fn in_place(place: &Place, setting: &Setting, is_patch: bool) -> Vec<(String, String)> {
    let (text, steps) = (&place.file.text, &setting.field.0[..]);
    let write = |root: &Node, steps: &[Step]| match setting.value {
        // In a patch, null takes away what the base has.
        Value::Null => {
            [edit::remove(text, root, steps), edit::set(text, root, steps, &Value::Null).filter(|_| is_patch)]
        }
        _ => [edit::set(text, root, steps, &setting.value), None],
    };
    let texts = syntax::revisit(text, place.bytes.clone(), |root| {
        let operations = root.items().iter().rev().filter_map(|operation| {
            let path = operation.get("path")?.text()?;
            let shared = (1..=steps.len()).find(|&length| pointer(&steps[..length]) == path)?;
            Some(write(operation, &[&[Step::Key("value".into())], &steps[shared..]].concat()))
        });
        Vec::from_iter(operations.chain([write(root, steps)]).flatten().flatten())
    });
    texts.into_iter().flatten().map(|text| (place.file.path.clone(), text)).collect()
}
