//! What of a spec reaches the pods.

use serde_json::Value;

use super::rendering::GATE;
use super::spec::{normal, same};
use super::{Model, Operator, Workload};
use crate::manifest::{FieldPath, Json};

const REACH_NO_POD: &str = "replicas scale metrics podAffinity expose.ingress expose.router \
    expose.service.annotations expose.service.labels expose.service.name expose.service.type \
    storage.pvc.annotations storage.pvc.create storage.pvc.size storage.pvc.storageClass \
    storage.pvc.volumeAccessMode";
/// Of a NeMo service's other settings, some go only into a ConfigMap.
const REACH_NEMO_PODS: &str = "image authSecret env labels annotations nodeSelector tolerations affinity \
    resources runtimeClassName databaseConfig";
/// Variables that the operator sets to the same unless the spec does.
const STANDARD_VARIABLES: [(&str, &str); 4] = [
    ("NIM_CACHE_PATH", "/model-store"),
    ("NIM_JSONL_LOGGING", "1"),
    ("NIM_LOG_LEVEL", "INFO"),
    ("OUTLINES_CACHE_DIR", "/tmp/outlines"),
];

/// Whether `whole` has all that `part` says. Lists are of one length.
pub fn covers(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(key, part)| covers(&whole[key], part)),
        Value::Array(items) => {
            let wholes = whole.items();
            wholes.len() == items.len() && wholes.iter().zip(items).all(|(whole, part)| covers(whole, part))
        }
        _ => whole == part,
    }
}

/// Whether going from one to the other replaces the model's pods.
pub fn restarts(before: &Model, after: &Model) -> bool {
    if std::ptr::eq(before.spec, after.spec) {
        return false;
    }
    let moves = before.is_member() != after.is_member() || before.parent.name() != after.parent.name();
    moves || before.full_spec() != after.full_spec() && shape(before, None) != shape(after, None)
}

/// The part of [`shape`] whose change is sure to make the operator write the workload.
pub fn sure_shape(model: &Model, operator: Option<Operator>) -> Value {
    let mut shape = shape(model, operator);
    // The first release keeps it out of the pods.
    FieldPath::from("expose.service.port").remove(&mut shape);
    if let Some(fields) = shape.as_object_mut().filter(|_| model.id.kind != super::SERVICE) {
        fields.retain(|key, _| REACH_NEMO_PODS.split(' ').any(|field| field == key));
    }
    normal(&shape)
}

/// The part of a model's spec whose change may replace its pods.
pub fn shape(model: &Model, operator: Option<Operator>) -> Value {
    let mut spec = model.full_spec().into_owned();
    let mut unused: Vec<_> = REACH_NO_POD.split(' ').collect();
    if model.cache().is_some() {
        unused.push("storage.pvc");
    }
    if model.id.kind == super::SERVICE && operator.is_some_and(Operator::ignores_command) {
        unused.extend(["command", "args"]);
    }
    if model.workload() == Workload::MultiNode {
        unused.push("affinity");
    }
    for path in unused.into_iter().map(FieldPath::from).chain([FieldPath::from("nodeSelector").key(GATE)]) {
        path.remove(&mut spec);
    }
    if let Some(Value::Array(variables)) = spec.get_mut("env") {
        variables.retain(|it| !STANDARD_VARIABLES.contains(&(it["name"].text(), it["value"].text())));
    }
    for toleration in spec.get_mut("tolerations").and_then(Value::as_array_mut).into_iter().flatten() {
        FieldPath::from("tolerationSeconds").remove(toleration);
    }
    normal(&spec)
}

/// Whether a pipeline has passed a member's spec on to its NIMService.
pub fn is_passed_on(member: &Model, child: &Value) -> bool {
    same(&child["spec"], &member.full_spec())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::nim::{Version, models};

    fn shape_of(spec: Value) -> Value {
        let service = json!({"apiVersion": "apps.nvidia.com/v1alpha1", "kind": "NIMService", "spec": spec});
        shape(&models(&service)[0], Some(Version(3, 0, 1).into()))
    }

    #[test]
    fn the_operators_rewrite_of_a_spec_means_the_same() {
        let written = json!({"resources": {"limits": {"nvidia.com/gpu": 2, "memory": "1024Mi"}},
            "env": [{"name": "B", "value": ""}, {"name": "A", "value": "1"}]});
        let rewritten = json!({"resources": {"limits": {"nvidia.com/gpu": "2", "memory": "1Gi"}},
            "env": [{"name": "A", "value": "1"}, {"name": "B"}], "inferencePlatform": "standalone",
            "expose": {"ingress": {"spec": {}}, "service": {"port": 8000}}, "startupProbe": {},
            "scale": {"hpa": {"maxReplicas": 0, "minReplicas": 1}}});
        assert_eq!(normal(&written), normal(&rewritten));
    }

    #[test]
    fn an_empty_value_that_means_something_is_kept() {
        for spec in [
            json!({"replicas": 0}),
            json!({"userID": 0}),
            json!({"startupProbe": {"enabled": false}}),
            json!({"storage": {"emptyDir": {}}}),
            json!({"nodeSelector": {"gpu": ""}}),
            json!({"resources": {"limits": {"nvidia.com/gpu": 0}}}),
        ] {
            assert_ne!(normal(&spec), Value::Null, "{spec}");
        }
    }

    #[test]
    fn edits_that_replace_no_pod_leave_the_shape_alone() {
        for spec in [
            json!({"replicas": 3, "metrics": {"enabled": true}, "scale": {"hpa": {"maxReplicas": 4}}}),
            json!({"storage": {"pvc": {"size": "1Ti"}}, "expose": {"service": {"type": "NodePort"}}}),
            json!({"command": ["sleep"], "userID": 1000, "startupProbe": {"enabled": true}}),
            json!({"env": [{"name": "NIM_LOG_LEVEL", "value": "INFO"}], "nodeSelector": {GATE: "x"}}),
        ] {
            assert_eq!(shape_of(spec), Value::Null);
        }
        assert_ne!(shape_of(json!({"env": [{"name": "NIM_LOG_LEVEL", "value": "DEBUG"}]})), Value::Null);
    }
}
