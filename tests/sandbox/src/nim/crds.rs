//! Minimal CRDs of our own. They have each version's fields near the top, its limits and its main rules,
//! and accept anything deeper down.

use serde_json::{Value, json};

use super::schema::{Schema, boolean, integer, list, map, object, open, quantity, string};
use super::{NEMO, Version, kserve, leader_worker_set};

pub const API_VERSION: &str = "apps.nvidia.com/v1alpha1";

pub fn minimal_crds(version: Version) -> Vec<Value> {
    let member = object()
        .strings("name")
        .fields("enabled", boolean())
        .fields("dependencies", list(open()))
        .fields("spec", service(version, false));
    let mut crds = vec![
        service(version, true).crd(API_VERSION, "NIMService"),
        cache(version).crd(API_VERSION, "NIMCache"),
        object().fields("services", list(member)).crd(API_VERSION, "NIMPipeline"),
    ];
    if version >= Version(2, 0, 0) {
        let nemo = scalable(open(), version, 1).fields("image", image(version)).required("image");
        crds.extend(NEMO.map(|(kind, _)| nemo.clone().crd(API_VERSION, kind)));
    }
    if version >= Version(3, 0, 0) {
        crds.push(build(version).crd(API_VERSION, "NIMBuild"));
    }
    crds
}

pub fn addon_crds() -> Vec<Value> {
    let spec = open().fields("replicas", integer().set("default", 1));
    let mut sets = spec.crd(leader_worker_set::API_VERSION, "LeaderWorkerSet");
    sets["spec"]["names"]["shortNames"] = json!(["lws"]);
    sets["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    vec![sets, open().crd(kserve::API_VERSION, "InferenceService")]
}

/// A pipeline's members stand in a list, where no rule can refer to the old value.
fn service(version: Version, alone: bool) -> Schema {
    let since = |major, minor, patch| version >= Version(major, minor, patch);
    let storage = object()
        .strings("hostPath")
        .fields("readOnly", boolean())
        .fields("nimCache", object().strings("name profile"))
        .fields("pvc", claim(version))
        .when(since(2, 0, 1), |storage| storage.fields("sharedMemorySizeLimit", quantity()))
        .when(since(3, 0, 2), |storage| storage.fields("emptyDir", open()));
    let expose = object()
        .fields("service", open().fields("port", integer().set("default", 8000)))
        .fields("ingress", open().fields("enabled", boolean()).fields("spec", open()))
        .when(since(3, 1, 0), |expose| expose.fields("router", open()));
    let parallelism = object().fields("pipeline tensor", integer().set("minimum", 1));
    let multi_node = object()
        .fields("backendType", string().set("default", "lws"))
        .fields("mpi", open())
        .fields("parallelism", parallelism)
        .required("parallelism")
        .when(since(3, 1, 0), |multi_node| multi_node.fields("computeDomain", open()))
        .when(since(3, 1, 1), |multi_node| multi_node.fields("ray", open()));
    let platform = string().set("default", "standalone").set("enum", ["standalone", "kserve"]);

    scalable(placed(), version, if since(3, 1, 0) { 0 } else { 1 })
        .strings("authSecret")
        .fields("command args", list(string()))
        .fields("userID groupID", integer())
        .fields("livenessProbe readinessProbe startupProbe podAffinity", open())
        .fields("metrics", open().fields("serviceMonitor", open()))
        .fields("image", image(version))
        .fields("storage", storage)
        .fields("expose", expose)
        .required(if since(2, 0, 0) { "authSecret image" } else { "authSecret" })
        .when(since(1, 0, 1), |spec| spec.strings("runtimeClassName"))
        .when(since(2, 0, 0), |spec| spec.fields("proxy", proxy()))
        .when(since(2, 0, 1), |spec| spec.strings("schedulerName"))
        .when(since(3, 0, 0), |spec| {
            spec.fields("inferencePlatform", platform)
                .fields("draResources", list(open()))
                .fields("multiNode", multi_node)
                .rule(
                    "!has(self.multiNode) || !has(self.scale) || !has(self.scale.enabled) || !self.scale.enabled",
                    "autoScaling must be nil or disabled when multiNode is set",
                )
        })
        .when(since(3, 0, 0) && alone, |spec| {
            let same = "has(oldSelf.draResources) && self.draResources == oldSelf.draResources";
            let rule = format!("has(self.draResources) ? {same} : !has(oldSelf.draResources)");
            spec.rule(&rule, "spec.draResources is immutable")
        })
        .when(since(3, 0, 2), |spec| spec.fields("affinity", open()))
        .when(since(3, 1, 0), |spec| spec.fields("initContainers sidecarContainers", list(open())))
        .when(since(3, 1, 2), |spec| spec.strings("priorityClassName"))
}

fn scalable(spec: Schema, version: Version, fewest: u8) -> Schema {
    let exclusive = version >= Version(3, 0, 2);
    let floor = integer().when(exclusive, |floor| floor.set("default", 1).set("minimum", 1));
    let hpa = open().fields("minReplicas", floor).fields("maxReplicas", integer()).required("maxReplicas");
    let scale = object().fields("enabled", boolean()).fields("annotations", map(string())).fields("hpa", hpa);
    let replicas = integer().set("minimum", fewest).when(!exclusive, |replicas| replicas.set("default", 1));
    spec.fields("scale", scale).fields("replicas", replicas).when(exclusive, |spec| {
        spec.rule(
            "!has(self.replicas) || !has(self.scale) || !has(self.scale.enabled) || !self.scale.enabled",
            "spec.replicas cannot be set when spec.scale.enabled is true",
        )
    })
}

fn cache(version: Version) -> Schema {
    let since = |major, minor, patch| version >= Version(major, minor, patch);
    let puller = string().rule("self == oldSelf", "modelPuller is an immutable field");
    let source = object()
        .fields(
            "ngc",
            open().fields("modelPuller", puller).strings("authSecret").required("authSecret modelPuller"),
        )
        .fields("dataStore", open())
        .when(since(2, 0, 1), |source| {
            source.fields("hf", open()).rule(
                "[has(self.ngc), has(self.dataStore), has(self.hf)].exists_one(given, given)",
                "Exactly one of ngc, dataStore, or hf must be defined",
            )
        });
    object()
        .fields("source", source)
        .fields("storage", object().strings("hostPath").fields("pvc", claim(version)))
        .fields("resources", object().fields("cpu memory", quantity()))
        .fields("certConfig", object().strings("name mountPath"))
        .fields("userID groupID", integer())
        .fields("tolerations", list(open()))
        .fields(if since(1, 0, 1) { "nodeSelector" } else { "gpuSelectors" }, map(string()))
        .required("source storage")
        .when(since(1, 0, 1), |spec| spec.strings("runtimeClassName").fields("env", variables()))
        .when(since(2, 0, 0), |spec| spec.fields("proxy", proxy()))
        .when(since(3, 1, 0), |spec| spec.fields("initContainers", list(open())))
}

fn build(version: Version) -> Schema {
    placed()
        .strings("modelName")
        .fields("image", image(version))
        .fields("nimCache", object().strings("name profile").required("name"))
        .required("image nimCache")
        .rule("self == oldSelf", "spec is immutable")
}

/// The fields that shape any pod.
fn placed() -> Schema {
    object()
        .fields("labels annotations nodeSelector", map(string()))
        .fields("env", variables())
        .fields("tolerations", list(open()))
        .fields(
            "resources",
            object().fields("limits requests", map(quantity())).fields("claims", list(open())),
        )
}

fn variables() -> Schema {
    list(object().strings("name value").fields("valueFrom", open()).required("name"))
}

fn image(version: Version) -> Schema {
    let image = object().strings("repository tag pullPolicy").fields("pullSecrets", list(string()));
    image.when(version >= Version(2, 0, 0), |image| image.required("repository tag"))
}

fn proxy() -> Schema {
    object().strings("httpProxy httpsProxy noProxy certConfigMap")
}

fn claim(version: Version) -> Schema {
    let claim = object()
        .strings("name size storageClass subPath volumeAccessMode")
        .fields("create", boolean())
        .fields("annotations", map(string()));
    let checked = (Version(2, 0, 1)..Version(3, 0, 0)).contains(&version);
    ["size", "volumeAccessMode"].into_iter().filter(|_| checked).fold(claim, |claim, field| {
        let rule = format!("!has(self.create) || !self.create || has(self.{field}) && self.{field} != ''");
        claim.rule(&rule, &format!("{field} is required for pvc creation"))
    })
}
