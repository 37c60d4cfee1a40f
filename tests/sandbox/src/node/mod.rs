//! Simulated GPU nodes. The real scheduler places pods on them, and no container ever runs.

mod kubelet;
mod logs;
pub(crate) mod model;
mod obstacle;
mod script;
mod volumes;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::Options;
use crate::client::{Client, Task, condition};

pub(crate) use kubelet::Kubelet;

#[derive(Clone, Debug)]
pub struct Node {
    name: String,
    labels: BTreeMap<String, String>,
    capacity: BTreeMap<String, String>,
    taints: Vec<Value>,
}

impl Node {
    /// A node with H100s and the labels that NVIDIA's GPU operator would give it.
    pub fn new(name: &str, gpus: u32) -> Self {
        let node =
            Self { name: name.into(), labels: BTreeMap::new(), capacity: BTreeMap::new(), taints: vec![] }
                .label("kubernetes.io/hostname", name)
                .label("kubernetes.io/os", "linux")
                .label("kubernetes.io/arch", "amd64")
                .capacity("cpu", "1024")
                .capacity("memory", "16Ti")
                .capacity("ephemeral-storage", "100Ti")
                .capacity("pods", "2000");
        if gpus == 0 {
            return node;
        }
        node.capacity("nvidia.com/gpu", &gpus.to_string())
            .label("nvidia.com/gpu.count", &gpus.to_string())
            .label("nvidia.com/gpu.present", "true")
            .label("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3")
            .label("feature.node.kubernetes.io/pci-10de.present", "true")
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    pub fn capacity(mut self, resource: &str, quantity: &str) -> Self {
        self.capacity.insert(resource.into(), quantity.into());
        self
    }

    /// With a `NoSchedule` taint.
    pub fn taint(mut self, key: &str, value: &str) -> Self {
        self.taints.push(json!({"key": key, "value": value, "effect": "NoSchedule"}));
        self
    }

    fn manifest(&self, kubelet_port: u16) -> Value {
        let mut status = json!({
            "capacity": self.capacity, "allocatable": self.capacity,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        });
        condition(&mut status, "Ready", true, "KubeletReady", Some("simulated"));
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"taints": self.taints}, "status": status,
        })
    }
}

/// All that runs on the nodes' behalf.
pub(crate) struct Nodes {
    client: Client,
    kubelet_port: u16,
    pub kubelet: Kubelet,
    _tasks: Vec<Task>,
}

impl Nodes {
    /// `folder` holds the certificate that the kubelet's port shares with the API server.
    pub async fn start(client: &Client, folder: &Path, options: &Options) -> Result<Self> {
        let kubelet = Kubelet::new(client, options);
        let (kubelet_port, logs) = logs::serve(client, folder).await?;
        let mut tasks = volumes::start(client).await?;
        tasks.extend([logs, kubelet.start().await?]);
        let nodes = Self { client: client.clone(), kubelet_port, kubelet, _tasks: tasks };
        for node in &options.nodes {
            nodes.add(node).await?;
        }
        Ok(nodes)
    }

    pub async fn add(&self, node: &Node) -> Result<()> {
        self.client.create(node.manifest(self.kubelet_port)).await.map(drop)
    }
}
