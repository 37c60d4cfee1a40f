use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::Json;
use crate::nim::Operator;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "old-manifest-parser",
        summary: "Operator 1.0.0 cannot cache newer NIM images.",
        text: "Newer NIM images list their profiles in a format that operator 1.0.0 cannot read. The \
               NIMCache stays `NotReady` for ever, with `cannot unmarshal` and `NIMProfile` in its status. \
               `llama-3.1-8b-instruct:1.3.3` is known to fail, and `llama3-8b-instruct:1.0.3` to work.\n\n\
               Upgrade the operator to 1.0.1 or later. Or do without the cache: give the NIMService a plain \
               volume with `storage.pvc`, and the model downloads into it at its first start.",
    },
    check: Check::Object(check),
};

fn check(subject: &Subject) -> Vec<Finding> {
    let image = subject.object.json["spec"]["source"]["ngc"]["modelPuller"].text();
    let is_old_image = image.rsplit_once(':').is_some_and(|(_, tag)| tag.starts_with("1.0."));
    if image.is_empty()
        || is_old_image
        || subject.operator_that(Operator::misreads_new_model_manifests).is_none()
    {
        return Vec::new();
    }
    let message =
        "operator 1.0.0 cannot read the profiles of newer NIM images, so this cache may never be ready";
    let fix = "upgrade the operator to 1.0.1, or drop the cache and give the NIMService a plain volume with `storage.pvc`";
    vec![RULE.warning(subject.object, "spec.source.ngc.modelPuller", message).fix(fix)]
}
