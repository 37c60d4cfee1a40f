//! NIMCache: a claim, a brief pod that reads the model's manifest, and a Job that downloads.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::Operator;
use super::children::claim_name;
use super::pod::{MODEL_STORE, merge_env, proxy_env, pull_secrets, trust_proxy, variable};
use crate::client::{Json, Next, condition};
use crate::nim::Version;
use crate::node::model;

pub const ACCOUNT: &str = "nim-cache-sa";
const RECONCILE_FAILED: &str = "NIM_CACHE_RECONCILE_FAILED";

pub async fn reconcile(operator: Operator, cache: Arc<Value>) -> Next {
    if cache.is_terminating() {
        let job = format!("{}-job", cache.name());
        let pods = operator.client.mirrored_in("Pod", cache.namespace());
        for pod in pods.iter().filter(|pod| pod["metadata"]["labels"]["job-name"] == job) {
            operator.client.delete(pod, None).await?;
        }
    }
    let Some(cache) = operator.admit(cache).await? else { return Ok(None) };
    let mut status = cache["status"].or(json!({}));
    let outcome = operator.fill(&cache, &mut status).await;
    match &outcome {
        Ok(false) => return Ok(None),
        Ok(true) if cache.condition(RECONCILE_FAILED).is_null() => {}
        Ok(true) => condition(&mut status, RECONCILE_FAILED, false, "Reconciled", Some("")),
        Err(error) => {
            condition(&mut status, RECONCILE_FAILED, true, "ReconcileFailed", Some(&error.to_string()));
            status["state"] = "NotReady".into();
        }
    }
    operator.client.set_status(&cache, status).await?;
    outcome.map(|_| None)
}

impl Operator {
    /// Gives `false` while it waits for the manifest, with nothing to report.
    async fn fill(&self, cache: &Value, status: &mut Value) -> Result<bool> {
        let (spec, namespace) = (&cache["spec"], cache.namespace());
        let metadata = json!({"name": ACCOUNT, "namespace": namespace});
        self.client
            .ensure(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
            .await?;
        if self.ensure_claim(cache).await? {
            let message = "The PVC has been created for caching NIM model";
            condition(status, "NIM_CACHE_PVC_CREATED", true, "PVCCreated", Some(message));
        }
        if has_profiles(spec) && !self.read_manifest(cache).await? {
            return Ok(false);
        }
        match self.client.mirrored("Job", namespace, &format!("{}-job", cache.name())) {
            Some(job) => follow_job(cache, &job["status"], status),
            None if status["state"] == "Ready" => {}
            None => {
                self.client.create(self.job(cache)?).await?;
                enter(status, "Started", ("CREATED", true, "JobCreated", "has been created"));
            }
        }
        Ok(true)
    }

    async fn read_manifest(&self, cache: &Value) -> Result<bool> {
        let [map, pod] = ["manifest", "pod"].map(|suffix| format!("{}-{suffix}", cache.name()));
        if self.client.mirrored("ConfigMap", cache.namespace(), &map).is_some() {
            return Ok(true);
        }
        let Some(pod) = self.client.mirrored("Pod", cache.namespace(), &pod) else {
            self.client.create(cache.child("v1", "Pod", &pod, self.cache_pod(cache))).await?;
            // The real operator reads the new pod back before its own cache has it.
            bail!("Pod {pod:?} not found");
        };
        if pod["status"]["phase"] != "Running" {
            return Ok(false);
        }
        ensure!(
            self.since(1, 0, 1) || has_old_manifest(source(&cache["spec"])["modelPuller"].text()),
            "yaml: unmarshal errors:\n  line 1: cannot unmarshal !!str `2.0` into nimparser.NIMProfile"
        );
        let data = json!({"data": {"model_manifest.yaml": model::manifest().to_string()}});
        self.client.ensure(cache.child("v1", "ConfigMap", &map, data)).await?;
        self.client.delete(&pod, None).await?;
        Ok(true)
    }

    fn cache_pod(&self, cache: &Value) -> Value {
        let (spec, source) = (&cache["spec"], source(&cache["spec"]));
        let selector = &spec[if self.since(1, 0, 1) { "nodeSelector" } else { "gpuSelectors" }];
        let resources = json!({"limits": spec["resources"], "requests": spec["resources"]});
        json!({
            "metadata": {"labels": {
                "app": "k8s-nim-operator", "app.kubernetes.io/name": cache.name(),
                "app.kubernetes.io/managed-by": "k8s-nim-operator",
            }},
            "spec": {
                "containers": [{"name": "nim-cache-ctr", "image": source["modelPuller"], "resources": resources}],
                "imagePullSecrets": pull_secrets(std::slice::from_ref(&source["pullSecret"])),
                "nodeSelector": selector.or(json!({"feature.node.kubernetes.io/pci-10de.present": "true"})),
                "tolerations": spec["tolerations"], "runtimeClassName": spec["runtimeClassName"],
                "serviceAccountName": ACCOUNT,
            },
        })
    }

    fn job(&self, cache: &Value) -> Result<Value> {
        let spec = &cache["spec"];
        ensure!(
            spec["certConfig"].is_null() || !self.since(2, 0, 0),
            "Deprecated field 'CertConfig' is used. Please migrate to 'Proxy' field on NIMCache."
        );
        let mut template = self.cache_pod(cache);
        let pod = &mut template["spec"];
        let env = merge_env(vec![variable("NIM_CACHE_PATH", MODEL_STORE)], spec["env"].items());
        pod["containers"][0] = pod["containers"][0].with(&json!({
            "command": ["download-to-cache"], "env": merge_env(env, &proxy_env(&spec["proxy"])),
            "envFrom": [{"secretRef": {"name": source(spec)["authSecret"]}}],
            "volumeMounts": [{"name": "nim-cache-volume", "mountPath": MODEL_STORE}],
        }));
        pod["volumes"] =
            json!([{"name": "nim-cache-volume", "persistentVolumeClaim": {"claimName": claim_name(cache)}}]);
        pod["restartPolicy"] = "Never".into();
        trust_proxy(pod, &spec["proxy"], !self.since(3, 0, 2) || self.version == Version(3, 1, 0));
        let body = json!({"spec": {"template": template, "backoffLimit": 5, "ttlSecondsAfterFinished": 600}});
        Ok(cache.child("batch/v1", "Job", &format!("{}-job", cache.name()), body))
    }
}

/// Each arm is skipped in the state that it leads to, so the state flaps while a failed Job retries.
fn follow_job(cache: &Value, job: &Value, status: &mut Value) {
    const PENDING: JobCondition = ("PENDING", true, "JobPending", "is in pending state");
    let [succeeded, failed, active] = ["succeeded", "failed", "active"].map(|field| job[field].count() > 0);
    let state = status["state"].text().to_owned();
    if succeeded && state != "Ready" {
        enter(status, "Pending", PENDING);
        enter(status, "Ready", ("COMPLETED", true, "JobCompleted", "has successfully completed"));
        status["pvc"] = claim_name(cache).into();
        status["profiles"] = has_profiles(&cache["spec"]).then(|| profiles(&cache["spec"])).into();
    } else if failed && state != "Failed" {
        enter(status, "Failed", ("COMPLETED", false, "JobFailed", "has failed"));
    } else if active && state != "InProgress" {
        enter(status, "InProgress", ("PENDING", false, "JobRunning", "is in progress"));
    } else if !active && state != "Ready" && state != "Pending" {
        enter(status, "Pending", PENDING);
    }
}

/// The end of its type, whether it holds, its reason and the end of its message.
type JobCondition = (&'static str, bool, &'static str, &'static str);

fn enter(status: &mut Value, state: &str, (kind, holds, reason, news): JobCondition) {
    condition(
        status,
        &format!("NIM_CACHE_JOB_{kind}"),
        holds,
        reason,
        Some(&format!("The Job to cache NIM {news}")),
    );
    status["state"] = state.into();
}

fn source(spec: &Value) -> &Value {
    spec["source"].entries().next().map_or(&Value::Null, |(_, source)| source)
}

fn has_profiles(spec: &Value) -> bool {
    spec["source"]["ngc"].is_object() && spec["source"]["ngc"]["modelEndpoint"].is_null()
}

/// The profiles that the cache names, or else one that suits its wishes.
fn profiles(spec: &Value) -> Value {
    let wishes = &spec["source"]["ngc"]["model"];
    let buildable = if wishes["buildable"] == true { "-buildable" } else { "" };
    let suitable = format!("tp{}{buildable}", wishes["tensorParallelism"].or("1").text());
    let names = wishes["profiles"].or([suitable]);
    let listed = names.items().iter().filter(|&name| name != "all");
    listed.map(|name| json!({"name": name, "config": model::profile_tags(name.text())})).collect()
}

/// Images from 1.3.0 on have a manifest that the first operator cannot read.
fn has_old_manifest(image: &str) -> bool {
    let release = image.rsplit(':').next().and_then(|tag| tag.split('-').next()?.parse::<Version>().ok());
    release.is_some_and(|release| release < Version(1, 3, 0))
}
