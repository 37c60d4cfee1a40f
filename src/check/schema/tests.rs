use serde_json::json;

use super::*;
use crate::manifest::{Origin, yaml};

const CRD: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  names: {kind: Thing}
  scope: Cluster
  versions:
    - name: v1
      served: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [image, mode]
              x-kubernetes-validations:
                - {rule: "self.mode != 'fast' || self.count > 1", message: fast needs two}
                - {rule: "!has(self.labels) || !('a.b' in self.labels)", message: no a.b}
                - {rule: "unheardOf(self)"}
              properties:
                image: {type: object, properties: {tag: {type: string, minLength: 1}}}
                mode: {type: string, enum: [fast, slow], default: slow}
                count: {type: integer, format: int32, minimum: 1, default: 1}
                size: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: "^[0-9]+Gi$"}
                labels: {type: object, additionalProperties: {type: string}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                choice:
                  type: object
                  properties: {a: {type: string}, b: {type: string}}
                  oneOf: [{required: [a]}, {required: [b]}]
                frozen:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations: [{rule: self == oldSelf, message: it is immutable}]
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      port: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf, message: only upwards}]}
"#;

fn schemas() -> Schemas {
    yaml::read("crd.yaml", CRD.as_bytes()).unwrap().into_iter().map(|crd| crd.json).collect()
}

fn thing(mut spec: Value) -> Object {
    spec.as_object_mut().unwrap().entry("image").or_insert(json!({}));
    let json =
        json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec});
    Object::new(json, Origin::default())
}

fn said(findings: Vec<Finding>) -> String {
    let lines = findings
        .iter()
        .map(|found| format!("{}: {} | {}", found.rule, found.message, found.fix.as_deref().unwrap_or("")));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn what_the_server_accepts_gives_no_finding() {
    for spec in [
        json!({}),
        json!({"mode": "fast", "count": 2.0, "size": 3, "labels": {"x": "y"}}),
        json!({"size": "3Gi", "free": {"any": [1]}, "choice": {"a": "x"}}),
        json!({"count": null, "unknown": null, "ports": [{"name": "a"}, {"name": "b"}]}),
    ] {
        assert_eq!(said(schemas().check(&thing(spec))), "");
    }
}

#[test]
fn each_fault_is_named_once_with_its_fix() {
    let faults = [
        json!({"image": {"tag": 1.5}}),
        json!({"image": {"tag": ""}}),
        json!({"image": null}),
        json!({"image": null, "imgae": {}}),
        json!({"tag": "1"}),
        json!({"mode": "Fast"}),
        json!({"count": "2"}),
        json!({"count": 0}),
        json!({"count": 1u64 << 40}),
        json!({"size": "3GB"}),
        json!({"size": 0.5}),
        json!({"labels": {"x": true}}),
        json!({"choice": {"a": "x", "b": "y"}}),
        json!({"ports": {"name": "a"}}),
        json!({"ports": [{"name": "a"}, {"name": "a"}]}),
        json!({"mode": "fast"}),
        json!({"labels": {"a.b": "c"}}),
    ];
    insta::assert_snapshot!(faults.map(|spec| said(schemas().check(&thing(spec)))).join("\n"));
}

#[test]
fn only_a_real_edit_breaks_an_immutable_field() {
    let change = |new: Value, old: Value| said(schemas().check_change(&thing(new), &thing(old).json));
    assert!(
        change(json!({"frozen": {"gpus": 2}}), json!({"frozen": {"gpus": 1}})).contains("it is immutable")
    );
    assert_eq!(change(json!({"frozen": {"gpus": 2}}), json!({"frozen": {"gpus": "2", "added": {}}})), "");
    assert_eq!(change(json!({"frozen": {"gpus": 2}}), json!({})), "");

    let old = json!({"ports": [{"name": "a", "port": 1}, {"name": "b", "port": 5}]});
    assert_eq!(
        change(json!({"ports": [{"name": "b", "port": 5}, {"name": "a", "port": 2}]}), old.clone()),
        ""
    );
    assert!(change(json!({"ports": [{"name": "b", "port": 4}]}), old).contains("`spec.ports[0].port`"));
}

#[test]
fn an_unserved_version_is_refused() {
    let mut object = thing(json!({}));
    object.json["apiVersion"] = "example.com/v2".into();
    assert!(said(schemas().check(&object)).ends_with("use example.com/v1"));
}

#[test]
fn scope_is_known_for_built_in_kinds_and_those_with_a_crd() {
    let scope = |kind| schemas().scope(&Kind::parse(kind));
    assert_eq!(scope("Thing.example.com"), Some(Scope::Cluster));
    assert_eq!(scope("ClusterRole.rbac.authorization.k8s.io"), Some(Scope::Cluster));
    assert_eq!(scope("Deployment.apps"), Some(Scope::Namespaced));
    assert_eq!(scope("Gateway.gateway.networking.k8s.io"), None);
}

#[test]
fn only_the_patterns_that_objects_reach_are_compiled() {
    let schemas = schemas();
    let compiled = || schemas.patterns.0.lock().unwrap().len();
    schemas.check(&thing(json!({"size": 3})));
    assert_eq!(compiled(), 0);
    schemas.clone().check(&thing(json!({"size": "3Gi"})));
    assert_eq!(compiled(), 1);
}
