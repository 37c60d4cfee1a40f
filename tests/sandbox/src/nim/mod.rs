//! A stand-in for NVIDIA's NIM Operator, minimal CRDs of our own, and stand-ins for two controllers it relies on.

mod crds;
mod kserve;
mod leader_worker_set;
mod operator;
mod schema;
mod version;

use anyhow::Result;
use serde_json::json;

use crate::client::{Client, Task};

pub use crds::{addon_crds, minimal_crds};
pub use operator::start as start_stand_in;
pub use version::Version;

/// Each NeMo kind, and the word for it in labels.
const NEMO: [(&str, &str); 5] = [
    ("NemoCustomizer", "customizer"),
    ("NemoDatastore", "datastore"),
    ("NemoEntitystore", "entitystore"),
    ("NemoEvaluator", "evaluator"),
    ("NemoGuardrail", "guardrail"),
];

pub async fn start_addons(client: &Client) -> Result<Vec<Task>> {
    Ok(vec![leader_worker_set::start(client).await?, kserve::start(client).await?])
}

/// The Deployment that the operator's Helm chart would make. Its pod is simulated like any other.
pub async fn install_deployment(client: &Client, version: Version) -> Result<()> {
    let (namespace, name) = ("nim-operator", "nim-operator-k8s-nim-operator");
    let selector = json!({
        "control-plane": "controller-manager",
        "app.kubernetes.io/name": "k8s-nim-operator", "app.kubernetes.io/instance": "nim-operator",
    });
    // As misleading as the chart's source, which says 3.0.0 for every 3.x.
    let chart = version.min(Version(3, 0, 0));
    let mut labels = selector.clone();
    labels["app.kubernetes.io/component"] = "manager".into();
    labels["app.kubernetes.io/created-by"] = "k8s-nim-operator".into();
    labels["app.kubernetes.io/part-of"] = "k8s-nim-operator".into();
    labels["app.kubernetes.io/managed-by"] = "Helm".into();
    labels["app.kubernetes.io/version"] = chart.to_string().into();
    labels["helm.sh/chart"] = format!("k8s-nim-operator-{chart}").into();
    let image = format!("nvcr.io/nvidia/cloud-native/k8s-nim-operator:v{version}");
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {"selector": {"matchLabels": selector}, "template": {
            "metadata": {"labels": selector},
            "spec": {
                "containers": [{"name": "manager", "image": image, "command": ["/manager"]}],
                "tolerations": [{"operator": "Exists"}],
            },
        }},
    });
    let helm = client.managed_by("helm");
    helm.ensure(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await?;
    helm.ensure(deployment.clone()).await?;
    helm.merge("Deployment", namespace, name, deployment).await.map(drop)
}
