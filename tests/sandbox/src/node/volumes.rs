//! A default StorageClass, and a provisioner that serves the claims of every class that exists.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::{Client, Controller, Json, Next, Task};

const DRIVER: &str = "sandbox.nimsync.dev";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub async fn start(client: &Client) -> Result<Vec<Task>> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": DRIVER, "allowVolumeExpansion": true,
    });
    client.create(class).await?;
    client.follow("StorageClass").await?;
    Ok(vec![
        Controller::new(client, "PersistentVolume").start(client.clone(), reclaim).await?,
        Controller::new(client, "PersistentVolumeClaim").start(client.clone(), provision).await?,
    ])
}

async fn provision(client: Client, claim: Arc<Value>) -> Next {
    let (spec, annotations) = (&claim["spec"], &claim["metadata"]["annotations"]);
    // Kubernetes sets this once the class exists, no volume fits and any first consumer has a node.
    if annotations["volume.kubernetes.io/storage-provisioner"].is_null() || spec["volumeName"].is_string() {
        return Ok(None);
    }
    let Some(class) = client.mirrored("StorageClass", "", spec["storageClassName"].text()) else {
        return Ok(Some(Duration::from_secs(5)));
    };
    let name = format!("pvc-{}", claim.uid());
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: DRIVER}},
        "spec": {
            "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"], "csi": {"driver": DRIVER, "volumeHandle": name},
            "storageClassName": class.name(), "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": {"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()},
        },
    });
    client.ensure(volume).await?;
    Ok(None)
}

async fn reclaim(client: Client, volume: Arc<Value>) -> Next {
    if volume["metadata"]["annotations"][PROVISIONED_BY] == DRIVER
        && volume["status"]["phase"] == "Released"
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    {
        client.delete(&volume, None).await?;
    }
    Ok(None)
}
