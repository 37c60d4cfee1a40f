use super::{Check, Explanation, Rule, Subject};
use crate::check::Finding;
use crate::manifest::Json;
use crate::nim::CACHE;

pub const RULE: Rule = Rule {
    about: Explanation {
        name: "proxy-without-certificate",
        summary: "`proxy` has no `certConfigMap`, and adapting is off.",
        text: "From 2.0.0 to 3.0.1, and for caches in 3.1.0 too, the operator mounts the proxy's \
               certificate whether or not one is named. The resource is accepted, and its Deployment or Job \
               is then refused with `configMap.name: Required value`.\n\n\
               nimsync normally turns such a `proxy` into the variables that it stands for. Remove \
               `nimsync.dev/adapt: never` to let it, or name a ConfigMap.",
    },
    check: Check::Object(check),
};

fn check(subject: &Subject) -> Vec<Finding> {
    let Some(operator) = subject.operator else { return Vec::new() };
    let object = subject.object;
    let services = subject.models.iter().filter(|_| operator.service_proxy_needs_certificate());
    let cache = object.id.kind == CACHE && operator.cache_proxy_needs_certificate();
    services
        .map(|model| (&model.spec["proxy"], model.path.key("proxy")))
        .chain(cache.then(|| (&object.json["spec"]["proxy"], "spec.proxy".into())))
        .filter(|(proxy, _)| proxy.is_object() && proxy["certConfigMap"].text().is_empty())
        .map(|(_, path)| {
            let message =
                format!("operator {} makes no pod for a `proxy` without `certConfigMap`", operator.image);
            RULE.error(object, path, message)
                .fix("remove `nimsync.dev/adapt: never`, and nimsync sets the proxy variables instead")
        })
        .collect()
}
