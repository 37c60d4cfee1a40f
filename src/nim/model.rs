//! One view of everything that serves: a NIMService, a pipeline's member or a NeMo service.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{INFERENCE_SERVICE, LEADER_WORKER_SET, Operator, PIPELINE, SERVICE, is_nemo};
use crate::manifest::annotation::{HELD, listed};
use crate::manifest::{FieldPath, Id, Json, Kind, Live};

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
    /// What a member's pipeline adds to its variables.
    pub dependencies: &'a [Value],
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
                dependencies: member["dependencies"].items(),
            })
            .collect()
    } else if kind == SERVICE || is_nemo(&kind) {
        let id = Id { kind, namespace, name };
        vec![Model {
            id,
            parent: object,
            spec: &object["spec"],
            path: spec,
            enabled: true,
            dependencies: &[],
        }]
    } else {
        Vec::new()
    }
}

/// Whether `owner` made this object, as opposed to another of the same name or an earlier one.
pub(super) fn is_owned_by(object: &Value, owner: &Value) -> bool {
    object.owners().iter().any(|reference| reference["uid"] == owner.uid())
}

impl<'a> Model<'a> {
    /// The live resource that runs it. `parent` must be live.
    pub fn resource(&self, live: &'a Live) -> Option<&'a Value> {
        match self.is_member() {
            true => live.get(&self.id).filter(|child| is_owned_by(child, self.parent)),
            false => Some(self.parent),
        }
    }

    /// What the operator made for the live resource.
    pub fn live_workload(&self, live: &'a Live) -> Option<&'a Value> {
        let resource = self.resource(live)?;
        live.get(&self.workload_id()).filter(|it| it.owners().is_empty() || is_owned_by(it, resource))
    }

    /// The spec of the resource that runs it: a member's has its dependencies' variables too.
    pub fn full_spec(&self) -> Cow<'a, Value> {
        let mut spec = Cow::Borrowed(self.spec);
        for dependency in self.dependencies {
            let (name, value) = (dependency["envName"].text(), dependency["envValue"].text());
            if !name.is_empty() && !value.is_empty() && spec.is_object() {
                let others = spec["env"].items().iter().filter(|variable| variable["name"] != name).cloned();
                let env = [json!({"name": name, "value": value})].into_iter().chain(others).collect();
                spec.to_mut()["env"] = env;
            }
        }
        spec
    }

    pub fn is_member(&self) -> bool {
        self.parent["kind"] == *PIPELINE.name
    }

    /// Where a member's entry lies in its pipeline.
    pub fn entry(&self) -> Option<FieldPath> {
        let (_spec, entry) = self.path.0.split_last()?;
        self.is_member().then(|| FieldPath(entry.to_vec()))
    }

    pub fn is_autoscaled(&self) -> bool {
        self.spec["scale"]["enabled"] == true
    }

    pub fn is_held(&self) -> bool {
        listed(self.parent, HELD).any(|name| name == self.id.name)
    }

    pub fn is_stopped(&self) -> bool {
        !self.enabled || self.spec["replicas"] == 0 || self.is_held()
    }

    pub fn is_stopped_but_running(&self, live: &Live) -> bool {
        self.is_stopped()
            && live.get(&self.workload_id()).is_some_and(|it| it["spec"]["replicas"].count() > 0)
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

    /// Whether the operator keeps `command` and `args` from its container.
    pub fn has_command_ignored(&self, operator: Option<Operator>) -> bool {
        self.id.kind == SERVICE
            && match self.workload() {
                Workload::Deployment => operator.is_some_and(Operator::ignores_command),
                Workload::MultiNode | Workload::KServe => operator.is_none_or(Operator::is_known),
            }
    }

    pub fn workload_id(&self) -> Id {
        self.id_of(self.workload())
    }

    /// What the operator calls its workload of this kind.
    pub fn id_of(&self, workload: Workload) -> Id {
        let Id { namespace, name, .. } = &self.id;
        match workload {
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
