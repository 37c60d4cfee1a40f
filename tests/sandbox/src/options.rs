//! What a cluster starts with.

use std::time::Duration;

use crate::Node;

#[derive(Clone, Debug)]
pub struct Options {
    pub nodes: Vec<Node>,
    /// The version of the operator that runs, if one does.
    pub operator: Option<String>,
    /// The version of the NIM CRDs, if there are any.
    pub crds: Option<String>,
    /// Use the sandbox's minimal CRDs even where `../shared` has NVIDIA's.
    pub minimal_crds: bool,
    /// How long a container takes to turn ready, complete or crash.
    pub start_time: Duration,
    /// How long a deleted pod keeps its GPUs.
    pub stop_time: Duration,
}

impl Options {
    /// Kubernetes alone, with two nodes of four GPUs.
    pub fn plain() -> Self {
        let (start_time, stop_time) = (Duration::from_millis(300), Duration::from_millis(200));
        Self { nodes: Vec::new(), operator: None, crds: None, minimal_crds: false, start_time, stop_time }
            .nodes(2, 4)
    }

    /// With the operator and the CRDs of a version, such as `3.0.1`.
    pub fn operator(version: &str) -> Self {
        Self { operator: Some(version.into()), ..Self::plain().crds(version) }
    }

    /// With CRDs of this version, whichever operator runs, if any.
    pub fn crds(self, version: &str) -> Self {
        Self { crds: Some(version.into()), ..self }
    }

    pub fn minimal_crds(self) -> Self {
        Self { minimal_crds: true, ..self }
    }

    /// With just these nodes, named from `gpu-0`.
    pub fn nodes(self, count: usize, gpus_each: u32) -> Self {
        Self {
            nodes: (0..count).map(|index| Node::new(&format!("gpu-{index}"), gpus_each)).collect(),
            ..self
        }
    }

    /// With one more node.
    pub fn node(mut self, node: Node) -> Self {
        self.nodes.push(node);
        self
    }

    pub fn pod_times(self, start_time: Duration, stop_time: Duration) -> Self {
        Self { start_time, stop_time, ..self }
    }
}
