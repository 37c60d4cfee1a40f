//! What of a spec reaches the pods.

use serde_json::{Map, Value};

use super::rendering::GATE;
use super::spec::{normal, same};
use super::{Model, Operator, Workload};
use crate::manifest::{FieldPath, Json};

/// The fields that the operator writes into a pod template.
const POD_FIELDS: [&str; 28] = [
    "image",
    "authSecret",
    "env",
    "labels",
    "annotations",
    "nodeSelector",
    "tolerations",
    "affinity",
    "resources.limits",
    "resources.requests",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "userID",
    "groupID",
    "runtimeClassName",
    "schedulerName",
    "priorityClassName",
    "command",
    "args",
    "proxy",
    "initContainers",
    "sidecarContainers",
    "multiNode",
    "databaseConfig",
    "storage",
    "expose.service.grpcPort",
    "expose.service.metricsPort",
];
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

/// The part of a model's spec whose change replaces its pods.
pub fn shape(model: &Model, operator: Option<Operator>) -> Value {
    let mut spec = normal(&model.full_spec());
    let is_service = model.id.kind == super::SERVICE;
    let mut unused = vec!["storage.pvc.create", "storage.pvc.size", "storage.pvc.storageClass"];
    unused.extend(["storage.pvc.volumeAccessMode", "storage.pvc.annotations"]);
    if model.cache().is_some() {
        unused.push("storage.pvc");
    }
    if !is_service || operator.is_none_or(Operator::ignores_command) {
        unused.extend(["command", "args"]);
    }
    if model.workload() == Workload::MultiNode {
        unused.push("affinity");
    }
    if !is_service {
        unused.extend(["userID", "groupID"]);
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
    // Again, for what the removals have left empty.
    let spec = normal(&spec);
    let fields =
        POD_FIELDS.iter().filter_map(|&path| Some((path.into(), FieldPath::from(path).get(&spec)?.clone())));
    fields.collect::<Map<_, _>>().into()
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
            assert_eq!(shape_of(spec), json!({}));
        }
        assert_ne!(shape_of(json!({"env": [{"name": "NIM_LOG_LEVEL", "value": "DEBUG"}]})), json!({}));
    }
}
