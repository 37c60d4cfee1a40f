//! The pod of a NIMService or a NeMo service, and the pieces that other pods share.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Operator;
use super::children::port;
use crate::client::Json;

pub const GPU: &str = "nvidia.com/gpu";
pub const MODEL_STORE: &str = "/model-store";

/// Where a model finds its weights.
#[derive(Default)]
pub struct Weights {
    /// A volume's source, or `null` for a service without a model.
    pub volume: Value,
    pub from_hugging_face: bool,
    /// The tags of the chosen profile, if the cache holds it.
    pub profile: Option<Value>,
}

impl Operator {
    pub(super) fn pod_spec(&self, service: &Value, weights: &Weights) -> Result<Value> {
        let spec = &service["spec"];
        self.check_unquoted(spec, weights)?;
        let since = |major, minor, patch, field: &str| self.since(major, minor, patch).then(|| &spec[field]);
        let mut container = json!({
            "name": format!("{}-ctr", service.name()), "image": image(spec),
            "imagePullPolicy": spec["image"]["pullPolicy"],
            "command": since(3, 0, 2, "command"), "args": since(3, 0, 2, "args"),
            "env": self.env(service, weights), "resources": resources(spec, weights), "ports": ports(service),
            "livenessProbe": probe(&spec["livenessProbe"], "live", 15, 3),
            "readinessProbe": probe(&spec["readinessProbe"], "ready", 15, 3),
            "startupProbe": probe(&spec["startupProbe"], "ready", 30, 120),
        });
        let storage = &spec["storage"];
        let shared_memory = json!({"medium": "Memory", "sizeLimit": storage["sharedMemorySizeLimit"]});
        let mut volumes = vec![json!({"name": "dshm", "emptyDir": shared_memory})];
        if !weights.volume.is_null() {
            volumes.push(weights.volume.with(&json!({"name": "model-store"})));
            container["volumeMounts"] = json!([
                {"name": "model-store", "mountPath": MODEL_STORE, "subPath": storage["pvc"]["subPath"]},
                {"name": "dshm", "mountPath": "/dev/shm"},
            ]);
        }
        let extra = |field: &str| {
            let extras = spec[field].items().iter();
            extras.map(|extra| extra.with(&json!({"image": image(extra)}))).collect::<Vec<_>>()
        };
        let untimed = |toleration: &Value| toleration.with(&json!({"tolerationSeconds": null}));
        let mut pod = json!({
            "containers": ([vec![container], extra("sidecarContainers")].concat()),
            "initContainers": extra("initContainers"), "volumes": volumes, "serviceAccountName": service.name(),
            "imagePullSecrets": pull_secrets(spec["image"]["pullSecrets"].items()),
            "nodeSelector": spec["nodeSelector"],
            "tolerations": spec["tolerations"].items().iter().map(untimed).collect::<Value>(),
            "runtimeClassName": since(1, 0, 1, "runtimeClassName"), "schedulerName": since(2, 0, 1, "schedulerName"),
            "affinity": since(3, 0, 2, "affinity"), "priorityClassName": since(3, 1, 2, "priorityClassName"),
            "securityContext": {
                "runAsUser": spec["userID"].or(1000), "runAsGroup": spec["groupID"].or(2000),
                "fsGroup": spec["groupID"].or(2000),
            },
        });
        if self.since(2, 0, 0) {
            trust_proxy(&mut pod, &spec["proxy"], !self.since(3, 0, 2));
        }
        Ok(pod)
    }

    fn env(&self, service: &Value, weights: &Weights) -> Value {
        let spec = &service["spec"];
        let secret = |name: &str, secret: &Value, key: Value, optional: Option<bool>| {
            let source = json!({"name": secret, "key": key, "optional": optional});
            json!({"name": name, "valueFrom": {"secretKeyRef": source}})
        };
        let mut env = Vec::new();
        if service["kind"] == "NIMService" {
            let port = port(service).to_string();
            env.extend([variable("NIM_CACHE_PATH", MODEL_STORE), variable("NIM_SERVER_PORT", &port)]);
            let names_hub =
                |v: &Value| v["name"] == "NIM_MODEL_NAME" && v["value"].text().starts_with("hf://");
            let hub = self.since(3, 0, 2)
                && (weights.from_hugging_face || spec["env"].items().iter().any(names_hub));
            env.push(secret("NGC_API_KEY", &spec["authSecret"], "NGC_API_KEY".into(), hub.then_some(true)));
            env.extend(hub.then(|| secret("HF_TOKEN", &spec["authSecret"], "HF_TOKEN".into(), None)));
            env.extend(
                spec["storage"]["nimCache"]["profile"]
                    .as_str()
                    .map(|name| variable("NIM_MODEL_PROFILE", name)),
            );
        } else if let login @ Value::Object(_) = &spec["databaseConfig"]["credentials"] {
            env.push(secret(
                "POSTGRES_PASSWORD",
                &login["secretName"],
                login["passwordKey"].or("password"),
                None,
            ));
        }
        let proxy = if self.since(2, 0, 0) { proxy_env(&spec["proxy"]) } else { Vec::new() };
        merge_env(merge_env(env, spec["env"].items()), &proxy).into()
    }

    /// The operator's templates leave some values bare, and YAML then reads `true` or `8` as no string.
    fn check_unquoted(&self, spec: &Value, weights: &Weights) -> Result<()> {
        let values = |field| spec[field].entries().map(|(_, value)| value);
        let mut bare: Vec<_> = values("nodeSelector").chain(spec["image"]["pullSecrets"].items()).collect();
        bare.extend([
            &spec["storage"]["pvc"]["subPath"],
            &weights.volume["persistentVolumeClaim"]["claimName"],
        ]);
        if !self.since(2, 0, 1) {
            bare.extend(spec["tolerations"].items().iter().map(|toleration| &toleration["value"]));
        }
        if !self.since(1, 0, 1) {
            bare.extend(values("labels").chain(values("annotations")));
        }
        let misread = |text: &str| {
            ["true", "false", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str())
                || text.parse::<f64>().is_ok_and(f64::is_finite)
        };
        ensure!(
            !bare.iter().any(|value| misread(value.text())),
            "error converting unstructured object to Deployment: unrecognized type: string"
        );
        Ok(())
    }
}

pub fn image(spec: &Value) -> String {
    format!("{}:{}", spec["image"]["repository"].text(), spec["image"]["tag"].text())
}

pub fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

/// The variables of `stronger`, then those of `weaker` that it does not name.
pub fn merge_env(mut weaker: Vec<Value>, stronger: &[Value]) -> Vec<Value> {
    weaker.retain(|weak| stronger.iter().all(|strong| strong["name"] != weak["name"]));
    [stronger, &weaker].concat()
}

pub fn pull_secrets(names: &[Value]) -> Value {
    names.iter().filter(|name| name.is_string()).map(|name| json!({"name": name})).collect()
}

pub fn proxy_env(proxy: &Value) -> Vec<Value> {
    let names = [("HTTPS_PROXY", "httpsProxy"), ("HTTP_PROXY", "httpProxy"), ("NO_PROXY", "noProxy")];
    let both_cases =
        |(name, field): (&str, &str)| [name, &name.to_lowercase()].map(|n| variable(n, proxy[field].text()));
    let env =
        [variable("NIM_SDK_USE_NATIVE_TLS", "1")].into_iter().chain(names.into_iter().flat_map(both_cases));
    env.filter(|_| proxy.is_object()).collect()
}

/// Mounts the proxy's certificate. A `careless` release does so even if there is none, and the server refuses that.
pub fn trust_proxy(pod: &mut Value, proxy: &Value, careless: bool) {
    if proxy.is_null() || (proxy["certConfigMap"].is_null() && !careless) {
        return;
    }
    let volumes = [
        json!({"name": "ca-cert-volume", "emptyDir": {}}),
        json!({"name": "custom-ca", "configMap": {"name": proxy["certConfigMap"]}}),
    ];
    let mounts = json!([
        {"name": "ca-cert-volume", "mountPath": "/ca-certs"},
        {"name": "custom-ca", "mountPath": "/custom"},
    ]);
    let image = &pod["containers"][0]["image"];
    let init = json!({"name": "update-ca-certificates", "image": image, "volumeMounts": mounts});
    pod["volumes"] = [pod["volumes"].items(), &volumes].concat().into();
    pod["initContainers"] = [&[init], pod["initContainers"].items()].concat().into();
}

fn takes_gpus_from_profile(spec: &Value, weights: &Weights) -> bool {
    let resources = &spec["resources"];
    let stated = [&resources["limits"][GPU], &resources["requests"][GPU], &spec["draResources"]];
    weights.profile.is_some() && stated.iter().all(|value| value.is_null())
}

/// Whether the operator would write the profile's GPUs into a map that is not there.
pub fn panics(spec: &Value, weights: &Weights) -> bool {
    let resources = &spec["resources"];
    let partial = resources.is_object() && (resources["limits"].is_null() || resources["requests"].is_null());
    partial && takes_gpus_from_profile(spec, weights)
}

fn resources(spec: &Value, weights: &Weights) -> Value {
    let mut resources = spec["resources"].clone();
    if let Some(tags) = weights.profile.as_ref().filter(|_| takes_gpus_from_profile(spec, weights)) {
        let gpus = spec["multiNode"]["parallelism"]["tensor"].or(tags["tp"].or("1"));
        resources["limits"][GPU] = gpus.clone();
        resources["requests"][GPU] = gpus;
    }
    resources
}

fn ports(service: &Value) -> Value {
    let exposed = &service["spec"]["expose"]["service"];
    let ports =
        [("api", &port(service)), ("grpc", &exposed["grpcPort"]), ("metrics", &exposed["metricsPort"])];
    let given = ports.iter().filter(|(_, port)| !port.is_null());
    given.map(|(name, port)| json!({"name": name, "containerPort": port, "protocol": "TCP"})).collect()
}

fn probe(wanted: &Value, endpoint: &str, delay: u32, failures: u32) -> Option<Value> {
    let standard = json!({
        "httpGet": {"path": format!("/v1/health/{endpoint}"), "port": "api"},
        "initialDelaySeconds": delay, "failureThreshold": failures,
    });
    (wanted["enabled"] != false).then(|| wanted["probe"].or(standard))
}
