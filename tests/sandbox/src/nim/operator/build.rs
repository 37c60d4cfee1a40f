//! NIMBuild: a pod that holds a profile's GPUs while it compiles an engine.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Operator;
use super::cache::ACCOUNT;
use super::pod::{GPU, image, pull_secrets};
use crate::client::{Json, Next, condition};

const COMPLETED: &str = "ENGINE_BUILD_POD_COMPLETED";

/// The state, and a condition: the end of its type, whether it holds, its reason and its message.
type Outcome = (&'static str, &'static str, bool, &'static str, &'static str);

pub async fn reconcile(operator: Operator, build: Arc<Value>) -> Next {
    let Some(build) = operator.admit(build).await? else { return Ok(None) };
    let (state, kind, holds, reason, message) = operator.advance(&build).await?;
    let mut status = build["status"].with(&json!({"state": state}));
    condition(&mut status, &format!("NIM_BUILD_{kind}"), holds, reason, Some(message));
    operator.client.set_status(&build, status).await?;
    let pod = operator.client.mirrored("Pod", build.namespace(), &pod_name(&build));
    if let Some(pod) = pod.filter(|pod| state == "Ready" && !pod.is_terminating()) {
        operator.client.delete(&pod, None).await?;
    }
    Ok(None)
}

impl Operator {
    async fn advance(&self, build: &Value) -> Result<Outcome> {
        const BUILT: Outcome = ("Ready", COMPLETED, true, "PodReady", "The engine is built");
        let failed = |kind, reason, message| Ok(("Failed", kind, true, reason, message));
        let wanted = &build["spec"]["nimCache"];
        let cache = self.client.mirrored("NIMCache", build.namespace(), wanted["name"].text());
        // The real operator tries to report this, with a reason that its own CRD refuses, so no status shows.
        let cache =
            cache.filter(|cache| cache["status"]["state"] == "Ready").context("the cache is not ready")?;
        if build.condition(&format!("NIM_BUILD_{COMPLETED}"))["status"] == "True" {
            return Ok(BUILT);
        }

        let suits = |profile: &&Value| {
            profile["config"]["trtllm_buildable"] == "true"
                && (wanted["profile"].is_null() || wanted["profile"] == profile["name"])
        };
        let profile = match cache["status"]["profiles"].items().iter().filter(suits).collect::<Vec<_>>()[..] {
            [profile] => profile,
            [] => {
                return failed(
                    "NO_BUILDABLE_PROFILE_FOUND",
                    "NoBuildableProfilesFound",
                    "No buildable profiles found",
                );
            }
            _ => {
                let message = "Multiple buildable profiles found";
                return failed(
                    "MULTIPLE_BUILDABLE_PROFILES_FOUND",
                    "MultipleBuildableProfilesFound",
                    message,
                );
            }
        };
        self.client.ensure(pod(build, profile)).await?;
        Ok(match self.client.mirrored("Pod", build.namespace(), &pod_name(build)) {
            Some(pod) if pod.condition("Ready")["status"] == "True" => BUILT,
            Some(pod) if pod["status"]["phase"] == "Failed" => {
                ("Failed", COMPLETED, false, "PodFailed", "The pod to build engine has failed")
            }
            _ => ("InProgress", "ENGINE_BUILD_POD_PENDING", true, "PodRunning", "The engine is being built"),
        })
    }
}

fn pod_name(build: &Value) -> String {
    format!("{}-engine-build-pod", build.name())
}

fn pod(build: &Value, profile: &Value) -> Value {
    let spec = &build["spec"];
    let mut resources = spec["resources"].clone();
    resources["limits"][GPU] = resources["limits"][GPU].or(profile["config"]["tp"].clone());
    let labels =
        json!({"app.kubernetes.io/name": build.name(), "app.kubernetes.io/managed-by": "k8s-nim-operator"});
    let container = json!({
        "name": "nim-build-ctr", "image": image(spec), "env": spec["env"], "resources": resources,
        "readinessProbe": {"httpGet": {"path": "/v1/health/ready", "port": 8000}},
    });
    let body = json!({
        "metadata": {"labels": labels.with(&spec["labels"]), "annotations": spec["annotations"]},
        "spec": {
            "containers": [container], "restartPolicy": "Never", "serviceAccountName": ACCOUNT,
            "imagePullSecrets": pull_secrets(spec["image"]["pullSecrets"].items()),
            "nodeSelector": spec["nodeSelector"], "tolerations": spec["tolerations"],
        },
    });
    build.child("v1", "Pod", &pod_name(build), body)
}
