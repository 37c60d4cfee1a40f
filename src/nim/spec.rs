//! Specs by meaning. A live spec differs from the one that was applied: the API server fills in
//! defaults, and the operator's first update adds empty structs and respells quantities.

use serde_json::{Map, Value};

use crate::manifest::{FieldPath, Json, Quantity, Step};

/// Fields whose mere presence says something.
const MEANINGFUL_EMPTY: [&str; 4] = ["emptyDir", "ray", "labelSelector", "namespaceSelector"];

/// Whether two specs, or two parts of specs, say the same.
pub fn same(a: &Value, b: &Value) -> bool {
    a == b || normal(a) == normal(b)
}

/// One spelling for all specs that say the same.
pub fn normal(spec: &Value) -> Value {
    meaning("", "", spec)
}

/// Whether one field of two objects says the same.
pub fn same_at(path: &FieldPath, a: &Value, b: &Value) -> bool {
    let key = if let Some(Step::Key(key)) = path.0.last() { key.as_str() } else { "" };
    let [a, b] = [a, b].map(|object| path.get(object).unwrap_or_default());
    a == b || meaning("", key, a) == meaning("", key, b)
}

/// The value of `parent.key` with all that is empty or the default left out; null if nothing is left.
fn meaning(parent: &str, key: &str, value: &Value) -> Value {
    let is_users_key = matches!(parent, "labels" | "annotations" | "nodeSelector" | "matchLabels");
    let is_quantity = matches!(parent, "limits" | "requests" | "resources" | "target")
        || matches!(key, "size" | "sizeLimit" | "sharedMemorySizeLimit" | "divisor" | "tolerance");
    match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name.clone(), meaning(key, name, value)));
            let kept: Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
            if kept.is_empty() && !MEANINGFUL_EMPTY.contains(&key) { Value::Null } else { kept.into() }
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| meaning(parent, key, item)).collect();
            if key == "env" {
                // Some operators write variables in random order.
                items.sort_by(|a, b| a["name"].text().cmp(b["name"].text()));
            }
            items.into()
        }
        _ if is_users_key => value.clone(),
        _ if is_default(parent, key, value) => Value::Null,
        _ => Quantity::of(value)
            .filter(|_| is_quantity)
            .map_or_else(|| value.clone(), |amount| format!("{amount:?}").into()),
    }
}

/// The defaults of NVIDIA's CRDs, and the zero values of the operator's own types.
fn is_default(parent: &str, key: &str, value: &Value) -> bool {
    match (parent, key) {
        ("service", "port") => value == 8000 || value == 0,
        ("databaseConfig", "port") => value == 5432,
        ("service", "type") => value == "ClusterIP" || value == "",
        ("livenessProbe" | "readinessProbe" | "startupProbe", "enabled") => value == true,
        ("otel", "enabled") => false,
        ("probe", _) => value == 0,
        ("", "userID") => value == 1000,
        ("", "groupID") => value == 2000,
        ("resources", "cpu" | "memory") | (_, "divisor") => value == "0",
        (_, "replicas" | "minReplicas" | "count") => value == 1,
        (_, "maxReplicas") => value == 0,
        (_, "inferencePlatform") => value == "standalone",
        (_, "backendType") => value == "lws",
        (_, "mpiStartTimeout") => value == 300,
        (_, "rayPort") => value == 6379,
        (_, "deviceClassName" | "driverName") => value == "gpu.nvidia.com",
        (_, "op") => value == "Equal",
        (_, "protocol") => value == "TCP",
        (_, "httpRoutesEnabled" | "serveDirect") => value == true,
        (_, "passwordKey") => value == "password",
        (_, "logLevel") => value == "INFO",
        (_, "logsExporter" | "metricsExporter" | "tracesExporter") => value == "otlp",
        (_, "apiKeyKey") => value == "NIM_ENDPOINT_API_KEY" || value == "apiKey",
        (_, "encryptionKey") => value == "encryptionKey",
        (_, "entity") => value == "null",
        (_, "projectName") => value == "nvidia-nemo-customizer",
        (_, "runaiQueue") | ("dataStore", "namespace") => value == "default",
        ("scheduler", "type") => value == "volcano",
        ("workspacePVC", "mountPath") => value == "/pvc/workspace",
        ("modelDownloadJobs", "imagePullPolicy") => value == "IfNotPresent",
        ("hfSecret", "key") => value == "HF_TOKEN",
        ("ngcAPISecret", "key") => value == "NGC_API_KEY",
        _ => value == "" || value == false,
    }
}
