//! A stand-in for the LeaderWorkerSet controller. It owns its pods directly, without StatefulSets.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::{Client, Controller, Json, Next, Task, condition, digest};

pub const API_VERSION: &str = "leaderworkerset.x-k8s.io/v1";
const REVISION: &str = "leaderworkerset.sigs.k8s.io/template-revision-hash";

pub async fn start(client: &Client) -> Result<Task> {
    Controller::new(client, "LeaderWorkerSet").owns(&["Pod"]).start(client.managed_by("lws"), reconcile).await
}

async fn reconcile(client: Client, set: Arc<Value>) -> Next {
    if set.is_terminating() {
        return Ok(None);
    }
    let size = set["spec"]["leaderWorkerTemplate"]["size"].count().max(1);
    let groups: Vec<Vec<Value>> = (0..set["spec"]["replicas"].count())
        .map(|group| (0..size).map(|worker| pod(&set, group, worker)).collect())
        .collect();
    let same = |wanted: &Value, live: &Value| {
        wanted.name() == live.name()
            && wanted["metadata"]["labels"][REVISION] == live["metadata"]["labels"][REVISION]
    };
    let mut live = client.mirrored_in("Pod", set.namespace());
    live.retain(|pod| pod.is_owned_by(&set) && !pod.is_terminating());
    for pod in live.iter().filter(|pod| !groups.iter().flatten().any(|wanted| same(wanted, pod))) {
        client.delete(pod, None).await?;
    }
    for pod in groups.iter().flatten() {
        client.ensure(pod.clone()).await?;
    }

    let groups_that_are = |holds: fn(&Value) -> bool| {
        let has = |wanted| live.iter().any(|pod| same(wanted, pod) && holds(pod));
        groups.iter().filter(|group| group.iter().all(has)).count()
    };
    let ready = groups_that_are(|pod| pod.condition("Ready")["status"] == "True");
    let mut status = set["status"].with(&json!({
        "replicas": groups.len(), "readyReplicas": ready, "updatedReplicas": groups_that_are(|_| true),
    }));
    let available = ready == groups.len();
    condition(&mut status, "Progressing", !available, "GroupsProgressing", Some("Replicas are progressing"));
    condition(&mut status, "Available", available, "AllGroupsReady", Some("All replicas are ready"));
    client.set_status(&set, status).await?;
    Ok(None)
}

fn pod(set: &Value, group: i64, worker: i64) -> Value {
    let templates = &set["spec"]["leaderWorkerTemplate"];
    let (name, mut template) = match worker {
        0 => (
            format!("{}-{group}", set.name()),
            templates["leaderTemplate"].or(templates["workerTemplate"].clone()),
        ),
        _ => (format!("{}-{group}-{worker}", set.name()), templates["workerTemplate"].clone()),
    };
    template["metadata"]["labels"] = template["metadata"]["labels"].with(&json!({
        "leaderworkerset.sigs.k8s.io/name": set.name(),
        "leaderworkerset.sigs.k8s.io/group-index": group.to_string(),
        "leaderworkerset.sigs.k8s.io/worker-index": worker.to_string(),
        REVISION: digest(templates),
    }));
    set.child("v1", "Pod", &name, template)
}
