//! A cluster's NIM resources as the files that someone would have written.

use serde_json::{Map, Value, json};

use super::rendering::{HASH, PARENT_HASH};
use super::{GROUP, Model, models, spec};
use crate::check::{Finding, Schemas};
use crate::manifest::annotation::{HELD, OUTLINE, PREFIX, RETIRED};
use crate::manifest::{Id, Json, Kind, Live, redact, yaml};

#[derive(Debug, Default)]
pub struct Import {
    /// Each with its path and text.
    pub resources: Vec<(String, String)>,
    pub crds: Vec<(String, String)>,
    pub findings: Vec<Finding>,
}

/// Labels and annotations, by prefix, that say who manages an object and not what it is.
const TRACKING: [&str; 13] = [
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "helm.toolkit.fluxcd.io/name",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kustomize.toolkit.fluxcd.io/name",
    "meta.helm.sh/",
    HELD,
    OUTLINE,
    RETIRED,
    HASH,
    PARENT_HASH,
];

/// The structs that the operator's first update writes out empty. Elsewhere `{}` means something.
const PADDING: &str = "configStore exporterConfig expose hpa ingress livenessProbe metrics model nimCache \
    nodeSelector parallelism pvc readinessProbe resources router scale service serviceMonitor spec startupProbe storage";

/// Kept at their defaults. Not every release has one for `replicas`, and the operator crashes without a port.
const ALWAYS_WRITTEN: [&str; 2] = ["replicas", "port"];

/// Of the resources in `live` and the CRDs in `schemas`, those that are NVIDIA's. `live` should hold their
/// workloads too. `is_decrypted` says whether a resource was applied with values that Git has encrypted.
pub fn import(live: &Live, schemas: &Schemas, is_decrypted: impl Fn(&Value) -> bool) -> Import {
    let mut import = Import::default();
    for (id, object) in live.iter().filter(|(id, _)| id.kind.group == GROUP) {
        if object.is_terminating() || object.owners().iter().any(|owner| owner["controller"] == true) {
            continue;
        }
        let text = yaml::write(&resource(object, live, schemas));
        if let Some((secret, fix)) = secret_in(&text, is_decrypted(object)) {
            let message = format!("{id} holds {secret}, so it was left out");
            import.findings.push(Finding::warning("not-imported", message).about(id).fix(fix));
            continue;
        }
        import.findings.extend(stale_members(id, object, live));
        for model in models(object).iter().filter(|model| is_stopped_by_hand(model, live)) {
            let message =
                format!("{} was scaled to zero by hand, so it is written with `replicas: 0`", model.id);
            let fix = format!("to start it, run `nimsync scale {}=1`", model.id.name);
            import.findings.push(Finding::warning("stuck-at-zero", message).about(id).fix(fix));
        }
        let path = format!("{}/{}s/{}.yaml", id.namespace, id.kind.name.to_lowercase(), id.name);
        import.resources.push((path, text));
    }
    for crd in schemas.crds().into_iter().filter(|crd| Kind::defined_by(crd).group == GROUP) {
        let crd = json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": {"name": crd.name()}, "spec": crd["spec"]});
        import.crds.push((format!(".nimsync/crds/{}.yaml", crd.name()), yaml::write(&crd)));
    }
    import
}

/// What must not reach Git in a resource's text, and what to do instead.
fn secret_in(text: &str, is_decrypted: bool) -> Option<(&'static str, &'static str)> {
    if is_decrypted {
        Some((
            "values that SOPS decrypted",
            "copy its encrypted file from the repository that it was synced from",
        ))
    } else if redact::tokens(text) != text {
        Some(("a token or password", "move that into a Secret, read it with `valueFrom`, and import again"))
    } else {
        None
    }
}

/// A sync would wake it.
fn is_stopped_by_hand(model: &Model, live: &Live) -> bool {
    !model.is_stopped() && model.live_workload(live).is_some_and(|it| it["spec"]["replicas"] == 0)
}

fn resource(live: &Value, cluster: &Live, schemas: &Schemas) -> Value {
    let mut object = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "spec": live["spec"]});
    object["metadata"] = json!({"name": live.name(), "namespace": live.namespace()});
    for field in ["labels", "annotations"] {
        let is_kept = |key: &str| !TRACKING.iter().any(|prefix| key.starts_with(prefix));
        let kept = live["metadata"][field].entries().filter(|(key, _)| is_kept(key));
        let kept: Map<_, _> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
        if !kept.is_empty() {
            object["metadata"][field] = kept.into();
        }
    }
    for model in models(live) {
        let Some(Value::Object(spec)) = model.path.get_mut(&mut object) else { continue };
        if model.is_held() || is_stopped_by_hand(&model, cluster) {
            spec.insert("replicas".into(), 0.into());
            // nimsync keeps a held model's pods off the nodes with a selector of its own.
            if let Some(Value::Object(selector)) = spec.get_mut("nodeSelector") {
                selector.retain(|key, _| !key.starts_with(PREFIX));
            }
        } else if model.is_autoscaled() && model.spec["replicas"] == 1 {
            // An old CRD's default, which newer ones refuse here.
            spec.remove("replicas");
        }
    }
    let schema = schemas.schema(live).unwrap_or_default();
    tidy(&schema["properties"]["spec"], &mut object["spec"]);
    object
}

/// Takes out what the API server and the operator put in.
fn tidy(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(&schema["items"], item)),
        Value::Object(fields) => fields.retain(|key, value| {
            let Some(child) = schema["properties"].get(key) else { return true };
            tidy(child, value);
            let is_padding = match key.as_str() {
                "hpa" => *value == json!({"maxReplicas": 0}),
                "cpu" | "memory" | "divisor" => value == "0",
                _ => *value == json!({}) && PADDING.split(' ').any(|padding| padding == key),
            };
            let is_added = is_padding || child.get("default") == Some(value);
            !is_added
                || ALWAYS_WRITTEN.contains(&key.as_str())
                || schema["required"].items().iter().any(|name| name == key)
        }),
        _ => {}
    }
}

/// Members that do not run as their pipeline says, since the operator lost an edit or someone patched the child.
fn stale_members(id: &Id, object: &Value, live: &Live) -> Vec<Finding> {
    let is_stale = |member: &Model| {
        live.get(&member.id).is_some_and(|child| {
            // Dependencies add variables to the child.
            let mut running = child["spec"].clone();
            let declared = member.spec["env"].items();
            if let Some(Value::Array(env)) = running.get_mut("env") {
                env.retain(|variable| declared.iter().any(|own| own["name"] == variable["name"]));
            }
            !spec::same(&running, member.spec)
        })
    };
    let members = models(object).into_iter().filter(|model| model.is_member() && model.enabled);
    members
        .filter(is_stale)
        .map(|member| {
            let message = format!(
                "{} differs from its entry in the pipeline, and a sync will make it match",
                member.id
            );
            Finding::warning("member-differs", message)
                .about(id)
                .fix("to keep what runs, copy its spec into the pipeline's file first")
        })
        .collect()
}
