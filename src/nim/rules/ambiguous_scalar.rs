use serde_json::Value;

use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::yaml::scalar::Scalar;
use crate::manifest::{FieldPath, Json};
use crate::nim::{Model, Operator};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "ambiguous-scalar",
        summary: "The operator would turn a string into a boolean or a number.",
        text: "The operator fills a YAML template, and leaves some values unquoted. A string such as \
               `\"true\"`, `\"on\"` or `\"8\"` then stops being one, however it is quoted in Git, and the \
               model fails with `unrecognized type: string`.\n\n\
               This strikes `nodeSelector` values, `subPath`, and the names of volumes and pull secrets in \
               every release; toleration values up to 2.0.0; and labels and annotations in 1.0.0. The usual \
               case is the selector `nvidia.com/gpu.present: \"true\"`. From 3.0.2, `affinity` can say the \
               same; before that, select on another label, such as `nvidia.com/gpu.product`.",
    },
    check: Check::Model(check),
};

fn check(subject: &Subject, model: &Model) -> Vec<Finding> {
    let Model { spec, path, .. } = model;
    let mut findings = Vec::new();
    let mut look = |value: &Value, path: &dyn Fn() -> FieldPath, fix: &str| {
        if let Some(other) = reads_as(value.text()) {
            let message = format!("the operator reads {value} as {other}, and fails to make the pods");
            findings.push(RULE.error_if(subject.is_familiar(), subject.object, path(), message).fix(fix));
        }
    };
    let fix = match subject.operator_that(Operator::has_affinity) {
        Some(_) => "say the same with `affinity.nodeAffinity`, or select on another label",
        None => "select on another label, such as nvidia.com/gpu.product",
    };
    for (key, value) in spec["nodeSelector"].entries() {
        look(value, &|| path.key("nodeSelector").key(key), fix);
    }
    for field in ["name", "subPath"].into_iter().filter(|_| model.cache().is_none()) {
        look(&spec["storage"]["pvc"][field], &|| path.join("storage.pvc").key(field), "choose another name");
    }
    for (index, name) in spec["image"]["pullSecrets"].items().iter().enumerate() {
        look(name, &|| path.join("image.pullSecrets").index(index), "give the Secret another name");
    }
    if subject.operator_that(Operator::leaves_tolerations_unquoted).is_some() {
        for (index, toleration) in spec["tolerations"].items().iter().enumerate() {
            let path = || path.key("tolerations").index(index).key("value");
            look(&toleration["value"], &path, "use `operator: Exists` with no value");
        }
    }
    if subject.operator_that(Operator::leaves_labels_unquoted).is_some() {
        for field in ["labels", "annotations"] {
            for (key, value) in spec[field].entries() {
                look(
                    value,
                    &|| path.key(field).key(key),
                    "choose another value, or upgrade the operator to 1.0.1",
                );
            }
        }
    }
    findings
}

/// What YAML makes of the text without quotes, if that is a boolean or a number.
fn reads_as(text: &str) -> Option<&'static str> {
    match Scalar::plain(text) {
        Scalar::Bool(_) => Some("a boolean"),
        Scalar::Integer(_) | Scalar::Huge | Scalar::Float(_) => Some("a number"),
        Scalar::Null | Scalar::Text(_) => None,
    }
}
