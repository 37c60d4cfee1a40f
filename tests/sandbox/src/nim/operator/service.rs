//! NIMService, and the NeMo services, which work the same way without weights.

use std::sync::Arc;

use anyhow::{Error, anyhow};
use serde_json::{Value, json};

use super::children::{claim_name, port, supporting};
use super::pod::{self, Weights};
use super::{Operator, workload};
use crate::client::{Json, Next, condition, status_code};

/// Why a pass ends before it can judge the workload.
enum Halt {
    /// A state with its reason and message, which stands until something changes.
    Blocked(&'static str, &'static str, String),
    /// An error that is retried, and the kind of child that caused it, if one did.
    Failed(Option<&'static str>, Error),
    /// The real operator panics here, and reports nothing.
    Silent,
}

pub async fn reconcile(operator: Operator, service: Arc<Value>) -> Next {
    let Some(service) = operator.admit(service).await? else { return Ok(None) };
    let report = async |state: &str, reason: &str, message: &str| {
        let live = operator.client.mirrored(service["kind"].text(), service.namespace(), service.name());
        let live = live.as_deref().unwrap_or(&service);
        operator.client.set_status(live, operator.service_status(live, state, reason, message)).await
    };
    match operator.converge(&service).await {
        Ok(workload) => match operator.readiness(&service, &workload) {
            (false, message) => report("NotReady", "NotReady", &message).await?,
            // It asks the model for its name first, and with no pod to answer the status stays as it was.
            (true, _) if operator.queries_model(&service) && workload["spec"]["replicas"] == 0 => {}
            (true, message) => report("Ready", "Ready", &message).await?,
        },
        Err(Halt::Blocked(state, reason, message)) => report(state, reason, &message).await?,
        Err(Halt::Failed(_, error)) if status_code(&error) == Some(409) => return Err(error),
        Err(Halt::Failed(kind, error)) => {
            let message = error.to_string();
            if let Some(kind) = kind {
                report(
                    "Failed",
                    &format!("{}Failed", kind.replace("HorizontalPodAutoscaler", "HPA")),
                    &message,
                )
                .await?;
            }
            report("Failed", "Failed", &message).await?;
            let event = format!("{} {} failed, msg: {message}", service["kind"].text(), service.name());
            operator.client.warn(&service, "ReconcileFailed", &event).await?;
            return Err(error);
        }
        Err(Halt::Silent) => {}
    }
    Ok(None)
}

impl Operator {
    async fn converge(&self, service: &Value) -> Result<Value, Halt> {
        for (kind, child) in supporting(service) {
            let done = match child {
                Some(child) => self.sync(service, child, false).await,
                None => self.remove(kind, service).await,
            };
            done.map_err(|error| Halt::Failed(Some(kind), error))?;
        }
        let weights =
            if service["kind"] == "NIMService" { self.weights(service).await? } else { Weights::default() };
        if pod::panics(&service["spec"], &weights) {
            return Err(Halt::Silent);
        }
        let workload = self.sync_workload(service, &weights).await;
        workload.map_err(|error| Halt::Failed(Some(workload::kind(service)), error))
    }

    async fn weights(&self, service: &Value) -> Result<Weights, Halt> {
        let storage = &service["spec"]["storage"];
        let claim = |name: &str| json!({"persistentVolumeClaim": {"claimName": name, "readOnly": storage["readOnly"]}});
        if let Some(name) = storage["nimCache"]["name"].as_str() {
            let cache = self.ready_cache(service.namespace(), name)?;
            let profile = cache["status"]["profiles"]
                .items()
                .iter()
                .find(|p| p["name"] == storage["nimCache"]["profile"]);
            return Ok(Weights {
                volume: claim(cache["status"]["pvc"].text()),
                from_hugging_face: cache["spec"]["source"]["hf"].is_object(),
                profile: profile.map(|profile| profile["config"].clone()),
            });
        }
        if storage["pvc"]["create"] == true {
            self.ensure_claim(service).await.map_err(|error| Halt::Failed(None, error))?;
        }
        let volume = if storage["pvc"]["create"] == true || storage["pvc"]["name"].is_string() {
            claim(&claim_name(service))
        } else if self.since(3, 0, 2) && storage["emptyDir"].is_object() {
            json!({"emptyDir": storage["emptyDir"]})
        } else if self.since(3, 0, 2) && storage["hostPath"].is_string() {
            json!({"hostPath": {"path": storage["hostPath"]}})
        } else {
            let choices = match self.since(3, 0, 2) {
                true => "name, NIMCache volume, empty dir or local host path should be",
                false => "name or NIMCache volume is",
            };
            return Err(Halt::Failed(None, anyhow!("neither external PVC {choices} provided")));
        };
        Ok(Weights { volume, ..Weights::default() })
    }

    fn ready_cache(&self, namespace: &str, name: &str) -> Result<Arc<Value>, Halt> {
        let cache = self.client.mirrored("NIMCache", namespace, name);
        let (state, reason, message) = match cache {
            Some(cache) if cache["status"]["state"] == "Ready" => return Ok(cache),
            Some(cache) if cache["status"]["state"] == "Failed" => {
                ("Failed", "NIMCacheFailed", String::new())
            }
            Some(_) => ("NotReady", "NIMCacheNotReady", format!("NIMCache {name} not ready")),
            None => ("Failed", "NIMCacheNotFound", format!("NIMCache {name} not found")),
        };
        Err(match self.since(2, 0, 1) {
            true => Halt::Blocked(state, reason, message),
            false if reason == "NIMCacheNotFound" => {
                Halt::Failed(None, anyhow!("NIMCache.apps.nvidia.com {name:?} not found"))
            }
            false => Halt::Failed(None, anyhow!("nimcache {name} is not ready")),
        })
    }

    fn queries_model(&self, service: &Value) -> bool {
        self.since(2, 0, 0) && service["kind"] == "NIMService"
    }

    fn service_status(&self, service: &Value, state: &str, reason: &str, message: &str) -> Value {
        let mut status = service["status"].with(&json!({"state": state}));
        let (failed, ready) = (state == "Failed", state == "Ready");
        let (of_ready, of_failed) = match state {
            "Failed" => (("Failed", ""), (reason, message)),
            "Ready" => ((reason, message), ("Ready", "")),
            _ => ((reason, message), ("Ready", message)),
        };
        condition(&mut status, "Ready", ready, of_ready.0, Some(of_ready.1));
        condition(&mut status, "Failed", failed, of_failed.0, Some(of_failed.1));
        if ready && self.queries_model(service) {
            let front = self.client.mirrored("Service", service.namespace(), service.name());
            let host = front.as_ref().map_or(service.name(), |front| front["spec"]["clusterIP"].text());
            let endpoint = format!("{host}:{}", port(service));
            status["model"] =
                json!({"name": service.name(), "clusterEndpoint": endpoint, "externalEndpoint": ""});
        }
        status
    }
}
