//! The operator stand-in. It behaves as a chosen release does, faults included.

mod build;
mod cache;
mod children;
mod pipeline;
mod pod;
mod rewrite;
mod service;
mod workload;

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::{NEMO, Version};
use crate::client::{Client, Controller, Json, Task};

#[derive(Clone)]
struct Operator {
    client: Client,
    version: Version,
}

pub async fn start(client: &Client, version: Version) -> Result<Vec<Task>> {
    let operator = Operator { client: client.managed_by("manager"), version };
    let of = |kind| Controller::of_spec(client, kind);
    let serving = [
        "Deployment",
        "Service",
        "HorizontalPodAutoscaler",
        "Ingress",
        "ServiceAccount",
        "Role",
        "RoleBinding",
    ];

    let services = of("NIMService")
        .owns(&serving)
        .owns(&["LeaderWorkerSet", "InferenceService"])
        .watches("NIMCache", |service, cache| service["spec"]["storage"]["nimCache"]["name"] == cache.name());
    let caches = of("NIMCache").owns(&["Pod", "Job", "PersistentVolumeClaim"]);
    let mut tasks = vec![
        services.start(operator.clone(), service::reconcile).await?,
        caches.start(operator.clone(), cache::reconcile).await?,
        of("NIMPipeline").owns(&["NIMService"]).start(operator.clone(), pipeline::reconcile).await?,
    ];
    if operator.since(2, 0, 0) && client.resource(NEMO[0].0).await.is_ok() {
        for (kind, _) in NEMO {
            tasks.push(of(kind).owns(&serving).start(operator.clone(), service::reconcile).await?);
        }
    }
    if operator.since(3, 0, 0) && client.resource("NIMBuild").await.is_ok() {
        let builds = of("NIMBuild").owns(&["Pod"]);
        let builds =
            builds.watches("NIMCache", |build, cache| build["spec"]["nimCache"]["name"] == cache.name());
        tasks.push(builds.start(operator, build::reconcile).await?);
    }
    Ok(tasks)
}

impl Operator {
    fn since(&self, major: u32, minor: u32, patch: u32) -> bool {
        self.version >= Version(major, minor, patch)
    }

    /// Adds the finalizer to a new resource, or lifts it from a deleted one and gives `None`.
    /// Either write sends the whole object back as the operator's Go types spell it.
    async fn admit(&self, resource: Arc<Value>) -> Result<Option<Value>> {
        let kind = resource["kind"].text();
        let finalizer = Value::from(format!("finalizer.{}.apps.nvidia.com", kind.to_lowercase()));
        let mut finalizers = resource["metadata"]["finalizers"].items().to_vec();
        let mut typed = (*resource).clone();
        typed["spec"] = rewrite::spec(kind, &resource["spec"], self.version);

        match (resource.is_terminating(), finalizers.contains(&finalizer)) {
            (false, true) => return Ok(Some(typed)),
            (true, false) => return Ok(None),
            (false, false) => finalizers.push(finalizer),
            (true, true) => finalizers.retain(|other| *other != finalizer),
        }
        typed["metadata"]["finalizers"] = finalizers.into();
        let written = self.client.replace(typed).await?;
        Ok(Some(written).filter(|_| !resource.is_terminating()))
    }
}
