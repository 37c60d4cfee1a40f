//! One view of everything that serves: a NIMService, a pipeline's member or a NeMo service.

use serde_json::Value;

use super::{INFERENCE_SERVICE, LEADER_WORKER_SET, PIPELINE, SERVICE, is_nemo};
use crate::manifest::{FieldPath, Id, Json, Kind};

/// Lists, with commas, the models of an object that nimsync holds at zero because the operator cannot.
pub const HELD: &str = "nimsync.dev/held-at-zero";

#[derive(Debug, Clone)]
pub struct Model<'a> {
    /// The resource that runs it: for a member, the NIMService that the pipeline makes.
    pub id: Id,
    /// The object that declares it.
    pub parent: &'a Value,
    pub spec: &'a Value,
    /// Where `spec` lies in `parent`.
    pub path: FieldPath,
    /// False for a member that the pipeline does not create.
    pub enabled: bool,
}

/// What the operator makes to run a model's pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Workload {
    Deployment,
    MultiNode,
    KServe,
}

/// The models that an object declares, whether it is as written, adapted or live.
pub fn models(object: &Value) -> Vec<Model<'_>> {
    let Id { kind, namespace, name } = Id::of(object);
    let spec = FieldPath::from("spec");
    if kind == PIPELINE {
        let members = object["spec"]["services"].items().iter().enumerate();
        members
            .map(|(index, member)| Model {
                id: SERVICE.id(&namespace, member["name"].text()),
                parent: object,
                spec: &member["spec"],
                path: spec.key("services").index(index).key("spec"),
                enabled: member["enabled"] == true,
            })
            .collect()
    } else if kind == SERVICE || is_nemo(&kind) {
        let id = Id { kind, namespace, name };
        vec![Model { id, parent: object, spec: &object["spec"], path: spec, enabled: true }]
    } else {
        Vec::new()
    }
}

impl Model<'_> {
    pub fn is_member(&self) -> bool {
        self.parent["kind"] == *PIPELINE.name
    }

    pub fn is_autoscaled(&self) -> bool {
        self.spec["scale"]["enabled"] == true
    }

    pub fn is_held(&self) -> bool {
        self.parent.annotation(HELD).is_some_and(|names| names.split(',').any(|name| name == self.id.name))
    }

    pub fn is_stopped(&self) -> bool {
        !self.enabled || self.spec["replicas"] == 0 || self.is_held()
    }

    /// The fewest replicas that are wanted.
    pub fn replicas(&self) -> u64 {
        match (self.is_stopped(), self.is_autoscaled()) {
            (true, _) => 0,
            (false, true) => self.spec["scale"]["hpa"]["minReplicas"].as_u64().unwrap_or(1),
            (false, false) => self.spec["replicas"].as_u64().unwrap_or(1),
        }
    }

    pub fn workload(&self) -> Workload {
        if self.spec["inferencePlatform"] == "kserve" {
            Workload::KServe
        } else if self.spec["multiNode"].is_object() {
            Workload::MultiNode
        } else {
            Workload::Deployment
        }
    }

    pub fn workload_id(&self) -> Id {
        let Id { namespace, name, .. } = &self.id;
        match self.workload() {
            Workload::Deployment => Kind::DEPLOYMENT.id(namespace, name),
            Workload::MultiNode => LEADER_WORKER_SET.id(namespace, &format!("{name}-lws")),
            Workload::KServe => INFERENCE_SERVICE.id(namespace, name),
        }
    }

    /// The NIMCache that holds its weights.
    pub fn cache(&self) -> Option<Id> {
        let name = self.spec["storage"]["nimCache"]["name"].text();
        (!name.is_empty()).then(|| super::CACHE.id(&self.id.namespace, name))
    }
}
