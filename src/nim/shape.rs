//! What of a spec reaches the pods.

use std::sync::LazyLock;

use serde_json::Value;

use super::rendering::GATE;
use super::spec::{normal, same};
use super::{Model, Operator, SERVICE, Workload};
use crate::manifest::{FieldPath, Json};

const REACH_NO_POD: &str = "replicas scale metrics podAffinity expose.ingress expose.router \
    expose.service.annotations expose.service.labels expose.service.name expose.service.type \
    storage.pvc.annotations storage.pvc.create storage.pvc.size storage.pvc.storageClass \
    storage.pvc.volumeAccessMode";
/// Of a NeMo service's other settings, some go only into a ConfigMap.
const REACH_NEMO_PODS: &str = "image authSecret env labels annotations nodeSelector tolerations affinity \
    resources runtimeClassName databaseConfig";
/// They have the main container's pull policy, unless they name their own.
const OTHER_CONTAINERS: [&str; 2] = ["initContainers", "sidecarContainers"];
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
pub fn restarts(before: &Model, after: &Model, operator: Option<Operator>) -> bool {
    if std::ptr::eq(before.spec, after.spec) {
        return false;
    }
    let moves = before.is_member() != after.is_member() || before.parent.name() != after.parent.name();
    let is_edited = before.full_spec() != after.full_spec();
    moves || is_edited && stored_shape(before, operator) != stored_shape(after, operator)
}

/// The [`shape`] with the pull policies that the API server fills into a Deployment. To spell one out
/// makes the operator write the workload, and replaces no pod.
fn stored_shape(model: &Model, operator: Option<Operator>) -> Value {
    let mut shape = shape(model, operator);
    if model.id.kind != SERVICE || model.workload() != Workload::Deployment {
        return shape;
    }
    let inherited = model.spec["image"]["pullPolicy"].as_str().filter(|policy| !policy.is_empty());
    let fill = |container: &mut Value| {
        let tag = container["image"]["tag"].text().split('@').next();
        let default = if tag == Some("latest") { "Always" } else { "IfNotPresent" };
        if let Some(Value::Object(image)) = container.get_mut("image") {
            image.entry("pullPolicy").or_insert(inherited.unwrap_or(default).into());
        }
    };
    for list in OTHER_CONTAINERS {
        shape.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(fill);
    }
    fill(&mut shape);
    shape
}

/// The part of [`shape`] whose change is sure to make the operator write the workload.
pub fn sure_shape(model: &Model, operator: Option<Operator>) -> Value {
    let mut shape = shape(model, operator);
    // The first release keeps it out of the pods.
    FieldPath::from("expose.service.port").remove(&mut shape);
    if let Some(fields) = shape.as_object_mut().filter(|_| model.id.kind != SERVICE) {
        fields.retain(|key, _| REACH_NEMO_PODS.split(' ').any(|field| field == key));
    }
    normal(&shape)
}

/// The part of a model's spec whose change may replace its pods.
pub fn shape(model: &Model, operator: Option<Operator>) -> Value {
    let mut spec = model.full_spec().into_owned();
    static NEVER_USED: LazyLock<Vec<FieldPath>> = LazyLock::new(|| {
        REACH_NO_POD
            .split(' ')
            .map(FieldPath::from)
            .chain([FieldPath::from("nodeSelector").key(GATE)])
            .collect()
    });
    let mut unused = Vec::new();
    if model.cache().is_some() {
        unused.push("storage.pvc");
    }
    if model.has_command_ignored(operator) {
        unused.extend(["command", "args"]);
    }
    if model.workload() == Workload::MultiNode {
        unused.push("affinity");
        // The leader and the workers get no pull policy.
        if !has_other_containers(model.spec) {
            unused.push("image.pullPolicy");
        }
    }
    for path in NEVER_USED.iter().chain(&Vec::from_iter(unused.into_iter().map(FieldPath::from))) {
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

/// A proxy's certificate brings an init container.
fn has_other_containers(spec: &Value) -> bool {
    spec["proxy"].is_object() || OTHER_CONTAINERS.iter().any(|list| !spec[list].items().is_empty())
}

/// Whether a pipeline has passed a member's spec on to its NIMService.
pub fn is_passed_on(member: &Model, child: &Value) -> bool {
    same(&child["spec"], &member.full_spec())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::nim::fixtures::{merged, operator, service};
    use crate::nim::{Version, models};

    fn shape_of(spec: Value) -> Value {
        let service = json!({"apiVersion": "apps.nvidia.com/v1alpha1", "kind": "NIMService", "spec": spec});
        shape(&models(&service)[0], Some(Version(3, 0, 1).into()))
    }

    fn edit_restarts(version: &str, spec: &Value, edit: &Value) -> bool {
        let (before, after) = (service(spec.clone()), service(merged(spec.clone(), edit.clone())));
        restarts(&models(&before)[0], &models(&after)[0], operator(version))
    }

    #[test]
    fn new_arguments_restart_a_model_only_where_they_reach_its_container() {
        let edit = json!({"args": ["--verbose"]});
        assert!(!edit_restarts("3.0.1", &json!({}), &edit));
        assert!(edit_restarts("3.0.2", &json!({}), &edit));
        for spec in
            [json!({"multiNode": {"parallelism": {"pipeline": 2}}}), json!({"inferencePlatform": "kserve"})]
        {
            assert!(!edit_restarts("3.1.2", &spec, &edit), "{spec}");
            assert!(edit_restarts("3.2.0", &spec, &edit), "{spec}");
        }
    }

    #[test]
    fn a_pull_policy_restarts_a_model_only_if_some_container_had_another() {
        let (latest, multi_node) =
            (json!({"image": {"tag": "latest"}}), json!({"parallelism": {"pipeline": 2}}));
        for (spec, policy, expected) in [
            (json!({}), "IfNotPresent", false),
            (json!({}), "Always", true),
            (latest.clone(), "Always", false),
            (latest.clone(), "IfNotPresent", true),
            (json!({"sidecarContainers": [{"image": {"tag": "2"}}]}), "IfNotPresent", false),
            (json!({"sidecarContainers": [latest]}), "IfNotPresent", true),
            (json!({"multiNode": multi_node}), "Always", false),
            (json!({"multiNode": multi_node, "initContainers": [latest]}), "Never", true),
        ] {
            let edit = json!({"image": {"pullPolicy": policy}});
            assert_eq!(edit_restarts("3.1.2", &spec, &edit), expected, "{policy} for {spec}");
        }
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
