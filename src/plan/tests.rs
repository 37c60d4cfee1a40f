//! Properties of the planner, over arbitrary JSON.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Map, Value, json};

use super::*;
use crate::manifest::{Config, Json, Object};

const SECRET: &str = "opal-secret";

/// Few keys, so that two trees overlap, and those that the planner treats specially.
const KEYS: [&str; 12] = [
    "a",
    "b",
    "name",
    "port",
    "replicas",
    "limits",
    "data",
    "strategy",
    "type",
    "rollingUpdate",
    "template",
    ".",
];

fn tree() -> impl Strategy<Value = Value> {
    let leaves = json!([null, 0, 1, false, "", "1", "1000m", "x", "Recreate", SECRET]);
    select(leaves.items().to_vec()).prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            1 => vec(inner.clone(), 0..3).prop_map(Value::from),
            2 => vec((select(&KEYS[..]), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// A manifest as it is applied.
fn object() -> impl Strategy<Value = Arc<Object>> {
    let kinds =
        [("apps/v1", "Deployment"), ("apps.nvidia.com/v1alpha1", "NIMService"), ("example.com/v1", "Widget")];
    (select(kinds.to_vec()), tree()).prop_map(|((version, kind), spec)| {
        let json = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        normalize(&Arc::new(Object::new(json, Default::default())), Some("n")).unwrap()
    })
}

fn draft(object: &Object, live: Option<&Value>) -> Option<Draft> {
    let (set, config) = (Set::new("a", "b"), Config::default());
    let autoscaled = BTreeSet::from_iter((object.id.kind.name == "Widget").then(|| object.id.clone()));
    match compare(object, live, Terms { set: &set, config: &config, autoscaled: &autoscaled, adopt: true }) {
        Comparison::Differs(draft) => Some(draft),
        _ => None,
    }
}

/// The object as a server that has no defaults and only atomic lists would store it.
fn stored(object: &Object, manager: &str) -> Value {
    fn fields(value: &Value) -> Value {
        Map::from_iter(value.entries().map(|(key, value)| (format!("f:{key}"), fields(value)))).into()
    }
    let mut live = draft(object, None).unwrap().body;
    live["metadata"]["managedFields"] =
        json!([{"manager": manager, "operation": "Apply", "fieldsV1": fields(&live)}]);
    live
}

fn change(object: &Object, live: &Value) -> Option<Change> {
    let draft = draft(object, Some(live))?;
    let mut predicted = draft.overlay(live);
    draft.remove_stale(&mut predicted);
    draft.change(object, live, &predicted)
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn what_was_applied_shows_no_change(object in object()) {
        let live = stored(&object, MANAGER);
        let is_autoscaled = object.id.kind.name == "Widget";
        prop_assert!(is_autoscaled || draft(&object, Some(&live)).is_none());
        prop_assert_eq!(change(&object, &live), None);
        prop_assert_eq!(normalize(&object, Some("n")).unwrap().json.clone(), object.json.clone());
    }

    #[test]
    fn an_object_is_current_only_if_git_has_not_changed(old in object(), new in object()) {
        let new = Object::new(json!({"spec": new.json["spec"], "apiVersion": "v1", "kind": "K", "metadata": old.json["metadata"]}), Default::default());
        let old = Object::new(json!({"spec": old.json["spec"], "apiVersion": "v1", "kind": "K", "metadata": old.json["metadata"]}), Default::default());
        if draft(&new, Some(&stored(&old, MANAGER))).is_none() {
            prop_assert_eq!(Change::between(&old, &new), None);
        }
    }

    #[test]
    fn no_diff_shows_a_decrypted_value_old_or_new(
        old in object(),
        new in object(),
        manager in select(vec![MANAGER, "kubectl", "helm"]),
    ) {
        let sealed = |object: &Object, secret: &str| Object {
            json: serde_json::from_str(&object.json.to_string().replace(SECRET, secret)).unwrap(),
            decrypted: vec![secret.into()],
            ..object.clone()
        };
        let (old, new) = (sealed(&old, "opal-old"), sealed(&new, "opal-new"));
        let live = stored(&old, manager);
        let changes = [change(&new, &live), Change::between(&old, &new), Some(Change::create(&new.clone().into())), Some(Change::delete(&live))];
        for change in changes.into_iter().flatten() {
            prop_assert!(!change.diff.contains("opal"), "{:?}", change.diff);
        }
    }

    #[test]
    fn no_diff_shows_any_part_of_a_secret(old in tree(), new in tree(), key in select(vec!["data", "stringData", "typo"])) {
        let secret = |payload| {
            let json = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, key: payload});
            Object::new(json, Default::default())
        };
        let (old, new) = (secret(old), secret(new));
        let changes = [change(&new, &stored(&old, MANAGER)), Change::between(&old, &new), Some(Change::delete(&old.json))];
        for change in changes.into_iter().flatten() {
            prop_assert!(!change.diff.contains(SECRET), "{:?}", change.diff);
        }
    }

    #[test]
    fn a_damaged_outline_or_ownership_is_no_reason_to_panic(object in object(), outline in tree(), owned in tree(), spec in tree()) {
        let mut live = stored(&object, MANAGER);
        live["spec"] = spec;
        live["metadata"]["annotations"][outline::OUTLINE] = outline.to_string().into();
        let entries = live["metadata"]["managedFields"].as_array_mut().unwrap();
        entries.push(json!({"manager": "kubectl", "fieldsV1": {"f:spec": owned}}));
        let shown = change(&object, &live);
        prop_assert!(shown.is_none_or(|change| change.action == Action::Update));
        prop_assert_eq!(Change::delete(&live).id, object.id.clone());
        prop_assert!(release(&live)["metadata"]["managedFields"].items().iter().all(|it| it["manager"] != MANAGER));
    }
}
