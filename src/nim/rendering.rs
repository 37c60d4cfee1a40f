//! Whether the operator has acted on a spec. Its status does not say, so the workload must.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::needs::claim_name;
use super::shape::{covers, sure_shape};
use super::spec::normal;
use super::{Model, Operator, SERVICE, Workload};
use crate::manifest::annotation::{REPLACES, listed};
use crate::manifest::{Json, Live, Quantity};

/// A node label that no node has. It keeps the pod that the operator makes for a stopped model off the GPUs.
pub const GATE: &str = "nimsync.dev/stopped";

/// The operator's hash of a workload as it last wrote it.
pub const HASH: &str = "nvidia.com/last-applied-hash";
/// The operator writes an object again once this and [`HASH`] are gone from it.
pub const PARENT_HASH: &str = "nvidia.com/parent-spec-hash";

/// Variables for which the operator's value can win over the spec's.
const RESERVED_VARIABLES: [&str; 4] =
    ["NGC_API_KEY", "HF_TOKEN", "NIM_ENGINE_MODEL_PATH", "NIM_SDK_USE_NATIVE_TLS"];
const RESERVED_KEYS: [&str; 4] = ["app.kubernetes.io/", "openshift.io/", "nvidia.com/", "serving.kserve.io/"];

/// The part of the model's spec that its workload does not have yet. Replicas are left aside.
pub fn lag(model: &Model, workload: &Value, live: &Live, operator: Option<Operator>) -> Option<&'static str> {
    let is_replaced = || {
        let (hash, shape) = mark(model)?.split_once('=')?.1.split_once('/')?;
        (workload.annotation(HASH) == Some(hash) && shape != digest(model, operator)).then_some("spec")
    };
    mismatch(model, workload, live).or_else(is_replaced)
}

/// The entry of [`REPLACES`] that a model needs when it follows the live `old`.
pub fn next_mark(new: &Model, old: &Model, live: &Live, operator: Option<Operator>) -> Option<String> {
    let current = mark(old).map(str::to_owned);
    if new.spec == old.spec && new.dependencies == old.dependencies
        || sure_shape(new, operator) == sure_shape(old, operator)
    {
        return current;
    }
    let workload = old.live_workload(live)?;
    let prefix = format!("{}={}/", new.id.name, workload.annotation(HASH)?);
    if current.as_ref().is_some_and(|mark| mark.starts_with(&prefix)) {
        return current;
    }
    // An edit by hand may be undone before the operator has seen it, and then nothing is replaced.
    let mut managers = old.parent["metadata"]["managedFields"].items().iter();
    let by_hand =
        managers.any(|it| it["manager"].text().starts_with("kubectl-") && it["subresource"].is_null());
    let is_invisible = [old, new].iter().all(|model| mismatch(model, workload, live).is_none());
    (is_invisible && !by_hand).then(|| prefix + &digest(old, operator))
}

pub fn template<'a>(model: &Model, workload: &'a Value) -> &'a Value {
    match model.workload() {
        Workload::Deployment => &workload["spec"]["template"],
        Workload::MultiNode => &workload["spec"]["leaderWorkerTemplate"]["leaderTemplate"],
        Workload::KServe => &workload["spec"]["predictor"],
    }
}

pub fn pod_spec<'a>(model: &Model, workload: &'a Value) -> &'a Value {
    let template = template(model, workload);
    template.get("spec").unwrap_or(template)
}

/// The name of the claim that holds the model's weights.
fn claim(model: &Model, live: &Live) -> Option<String> {
    let Some(cache) = model.cache() else { return claim_name(&model.id.name, &model.spec["storage"]["pvc"]) };
    let name = live.get(&cache)?["status"]["pvc"].text();
    (!name.is_empty()).then(|| name.to_owned())
}

fn mark<'a>(model: &Model<'a>) -> Option<&'a str> {
    listed(model.parent, REPLACES).find(|entry| entry.split('=').next() == Some(&model.id.name))
}

fn digest(model: &Model, operator: Option<Operator>) -> String {
    hex::encode(&Sha256::digest(sure_shape(model, operator).to_string())[..4])
}

fn mismatch(model: &Model, workload: &Value, live: &Live) -> Option<&'static str> {
    let (spec, pod) = (&*model.full_spec(), pod_spec(model, workload));
    let containers = pod["containers"].items();
    let main = containers.iter().find(|container| container["name"] == *format!("{}-ctr", model.id.name));
    let container = main.or(containers.first()).unwrap_or(&Value::Null);
    let is_plain = model.id.kind == SERVICE && model.workload() == Workload::Deployment;

    let image = format!("{}:{}", spec["image"]["repository"].text(), spec["image"]["tag"].text());
    let holders = [workload, template(model, workload)].map(|holder| &holder["metadata"]);
    let port = &spec["expose"]["service"]["port"];
    let has_claim =
        |name: String| any(&pod["volumes"], |it| it["persistentVolumeClaim"]["claimName"] == *name);
    let checks = [
        ("image", container["image"] == *image),
        ("resources", has_resources(container, spec)),
        ("env", has_variables(container, spec)),
        ("nodeSelector", has_selector(pod, spec)),
        ("tolerations", has_tolerations(pod, spec)),
        ("labels", has_entries(holders.map(|it| &it["labels"]), &spec["labels"])),
        ("annotations", has_entries(holders.map(|it| &it["annotations"]), &spec["annotations"])),
        ("probes", !is_plain || has_probes(container, spec)),
        ("port", !is_plain || port.is_null() || any(&container["ports"], |it| it["containerPort"] == *port)),
        ("storage", !is_plain || claim(model, live).is_none_or(has_claim)),
    ];
    checks.into_iter().find(|(_, holds)| !holds).map(|(field, _)| field)
}

/// For lists that the operator fills by itself: where one is absent, there is nothing to compare.
fn any(list: &Value, test: impl Fn(&Value) -> bool) -> bool {
    list.is_null() || list.items().iter().any(test)
}

fn has_resources(container: &Value, spec: &Value) -> bool {
    ["limits", "requests"].iter().all(|side| {
        let has = |(name, amount)| Quantity::of(&container["resources"][side][name]) == Quantity::of(amount);
        spec["resources"][side].entries().all(has)
    })
}

fn has_variables(container: &Value, spec: &Value) -> bool {
    fn source(variable: &Value) -> [&str; 4] {
        let secret = &variable["valueFrom"]["secretKeyRef"];
        [&variable["name"], &variable["value"], &secret["name"], &secret["key"]].map(Json::text)
    }
    let is_reserved = |name: &str| {
        RESERVED_VARIABLES.contains(&name)
            || spec["proxy"].is_object() && name.to_lowercase().ends_with("_proxy")
    };
    // Of two with one name, the last counts.
    let wanted: std::collections::BTreeMap<_, _> =
        spec["env"].items().iter().map(|variable| (variable["name"].text(), source(variable))).collect();
    wanted
        .iter()
        .all(|(name, wanted)| is_reserved(name) || any(&container["env"], |it| source(it) == *wanted))
}

fn has_selector(pod: &Value, spec: &Value) -> bool {
    let (has, wanted) = (&pod["nodeSelector"], &spec["nodeSelector"]);
    // The operator pastes values into YAML, which takes off any quotes.
    let is_there = |(key, value): (_, &Value)| has[key].text() == value.text().trim_matches(['"', '\'']);
    has[GATE] == wanted[GATE] && wanted.entries().all(is_there)
}

fn has_tolerations(pod: &Value, spec: &Value) -> bool {
    spec["tolerations"].items().iter().all(|wanted| {
        let is_same =
            |it: &Value| ["key", "value", "effect"].iter().all(|key| it[key].text() == wanted[key].text());
        pod["tolerations"].items().iter().any(is_same)
    })
}

fn has_entries(maps: [&Value; 2], wanted: &Value) -> bool {
    wanted.entries().all(|(key, value)| {
        RESERVED_KEYS.iter().any(|prefix| key.starts_with(prefix))
            || maps.iter().any(|map| map[key] == *value)
    })
}

fn has_probes(container: &Value, spec: &Value) -> bool {
    ["livenessProbe", "readinessProbe", "startupProbe"].iter().all(|name| match &spec[name]["probe"] {
        _ if spec[name]["enabled"] == false => container[name].is_null(),
        Value::Null => true,
        probe => covers(&normal(&container[name]), &normal(probe)),
    })
}
