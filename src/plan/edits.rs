//! Tells from a live member alone, without its manifest, that someone has overwritten what Git declares.

use serde_json::Value;

use super::fields::{FieldSet, Owner, descendants, resolve};
use super::{MANAGER, outline};
use crate::manifest::{FieldPath, FieldPattern, Json};

/// The first is the name of any controller built with Kubebuilder, NVIDIA's operator among them.
const CONTROLLERS: [&str; 3] = ["manager", "kube-controller-manager", "clusterrole-aggregation-controller"];

/// Who changed declared fields, and which. To change a field is to take it from its owner; a removal leaves no trace.
pub fn foreign_edit<'a>(live: &'a Value, ignored: &[FieldPattern]) -> Option<(&'a str, Vec<FieldPath>)> {
    let entries = live["metadata"]["managedFields"].items();
    // Controllers take fields by writing the same value in another spelling, and autoscalers by right.
    let is_controller = |entry: &Value| {
        let reports =
            |other: &Value| other["manager"] == entry["manager"] && other["subresource"] == "status";
        CONTROLLERS.contains(&entry["manager"].text())
            || entry["subresource"] == "scale"
            || entries.iter().any(reports)
    };
    let mut editors = entries.iter().filter(|entry| match entry["manager"].text() {
        manager if manager.starts_with(MANAGER) => false,
        manager => super::takeover::is_kubectl(manager) || !is_controller(entry),
    });
    editors.find_map(|entry| {
        let ours = entries.iter().filter(|entry| entry["manager"] == MANAGER);
        let ours: FieldSet = ours.flat_map(|entry| Owner::read(entry).fields).collect();
        let (theirs, declared) = (Owner::read(entry).fields, outline::read(live));
        let taken = theirs.difference(&ours).filter(|field| {
            let is_leaf = descendants(&theirs, field).chain(descendants(&ours, field)).next().is_none();
            is_leaf && resolve(field, &declared).is_some()
        });
        let ignored: Vec<_> = ignored.iter().flat_map(|pattern| pattern.expand(live)).collect();
        let mut paths: Vec<_> = taken.filter_map(|field| resolve(field, live)).collect();
        // An ignored field may lie in a list that is owned as a whole.
        paths.retain(|path| !ignored.iter().any(|it| path.0.starts_with(&it.0) || it.0.starts_with(&path.0)));
        (!paths.is_empty()).then(|| (entry["manager"].text(), paths))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edit(manager: &str, subresource: &str, field: &str) -> Option<String> {
        let live = json!({"spec": {"tag": "2", "replicas": 3, "extra": 1}, "metadata": {
            "annotations": {outline::OUTLINE: r#"{"spec":{"tag":0,"replicas":0}}"#},
            "managedFields": [
                {"manager": MANAGER, "fieldsV1": {"f:spec": {"f:tag": {}}}},
                {"manager": manager, "subresource": subresource, "fieldsV1": {"f:spec": {field: {}}}},
            ],
        }});
        foreign_edit(&live, &[]).map(|(manager, paths)| format!("{manager} {}", paths[0]))
    }

    #[test]
    fn only_a_declared_field_that_no_controller_took_is_an_edit() {
        assert_eq!(edit("k9s", "", "f:replicas").as_deref(), Some("k9s spec.replicas"));
        assert_eq!(edit("kubectl", "scale", "f:replicas").as_deref(), Some("kubectl spec.replicas"));
        assert_eq!(edit("keda", "scale", "f:replicas"), None);
        assert_eq!(edit("manager", "", "f:replicas"), None);
        assert_eq!(edit("kubectl", "", "f:tag"), None, "the same value has two owners");
        assert_eq!(edit("k9s", "", "f:extra"), None);
    }
}
