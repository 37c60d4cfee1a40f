use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::nim::{CACHE, Operator};

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "deprecated-cert-config",
        summary: "A cache uses `certConfig`.",
        text: "From 2.0.0 the CRD still has `certConfig`, but the operator refuses to start the download of \
               a cache that sets it. Name the same ConfigMap in `proxy.certConfigMap`.",
    },
    check: Check::Object(check),
};

fn check(subject: &Subject) -> Vec<Finding> {
    let object = subject.object;
    match subject.operator_that(Operator::refuses_cert_config) {
        Some(operator) if object.id.kind == CACHE && object.json["spec"]["certConfig"].is_object() => {
            let message =
                format!("operator {} starts no download for a cache with `certConfig`", operator.image);
            vec![
                RULE.error(object, "spec.certConfig", message)
                    .fix("name the ConfigMap in `proxy.certConfigMap`"),
            ]
        }
        _ => Vec::new(),
    }
}
