//! What the repository holds at one commit, and whether a cluster shows it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::manifests::{config_map, object, service};

/// Starts each value of a Secret.
pub const PLANTED: &str = "planted-secret-";
/// A model that no step changes.
pub const ANCHOR: &str = "anchor";
pub const NAMES: [&str; 8] = ["ash", "birch", "cedar", "elm", "fir", "hazel", "oak", "pine"];
pub const KINDS: [&str; 4] = ["ConfigMap", "Secret", "NIMService", "NIMCache"];

/// The objects of one namespace, by kind and name.
pub type Snapshot = BTreeMap<(String, String), Value>;

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Settings(u32),
    Secret(u32),
    Cache,
    Model { replicas: usize, tag: u32, has_own_volume: bool, has_bad_image: bool },
}

#[derive(Clone, Debug, Default)]
pub struct Content {
    pub items: BTreeMap<&'static str, Item>,
    /// A document that stops the whole commit.
    pub mistake: Option<String>,
}

impl Item {
    pub const ANCHOR: Self = Self::Model { replicas: 1, tag: 0, has_own_volume: true, has_bad_image: false };

    pub fn random(rng: &mut Rng) -> Self {
        match rng.u8(..8) {
            0 | 1 => Self::Settings(rng.u32(..)),
            2 => Self::Secret(rng.u32(..)),
            3 => Self::Cache,
            _ => Self::Model {
                replicas: rng.usize(..2),
                tag: 0,
                has_own_volume: rng.bool(),
                has_bad_image: false,
            },
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Settings(_) => "ConfigMap",
            Self::Secret(_) => "Secret",
            Self::Cache => "NIMCache",
            Self::Model { .. } => "NIMService",
        }
    }

    pub fn can_be_ready(&self) -> bool {
        !matches!(self, Self::Model { has_bad_image: true, replicas: 1.., .. })
    }

    fn manifest(&self, name: &str) -> String {
        let own_volume = json!({"pvc": {"name": null, "create": true, "size": "1Gi", "volumeAccessMode": "ReadWriteMany"}});
        match *self {
            Self::Settings(value) => config_map(name, json!({"a": value.to_string()})),
            Self::Secret(value) => {
                object("v1", "Secret", name, json!({"stringData": {"a": format!("{PLANTED}{value}")}}))
            }
            Self::Cache => {
                let ngc = json!({"modelPuller": "nvcr.io/nim/meta/llama:1.0.0", "pullSecret": "ngc-secret", "authSecret": "ngc-api-secret"});
                object(
                    "apps.nvidia.com/v1alpha1",
                    "NIMCache",
                    name,
                    json!({"spec": {"source": {"ngc": ngc}, "storage": own_volume}}),
                )
            }
            Self::Model { replicas, has_own_volume, .. } => {
                let image = self.image();
                let (repository, tag) = image.split_once(':').unwrap();
                let storage = if has_own_volume { own_volume } else { json!({}) };
                service(
                    name,
                    json!({"replicas": replicas, "image": {"repository": repository, "tag": tag}, "storage": storage}),
                )
            }
        }
    }

    fn image(&self) -> String {
        match self {
            Self::Model { tag, has_bad_image: true, .. } => format!("nvcr.io/Capitals:v{tag}"),
            Self::Model { tag, .. } => format!("nvcr.io/nim/meta/llama:v{tag}"),
            _ => String::new(),
        }
    }

    fn shows_in(&self, object: &Value, pods: &[&Value]) -> bool {
        let has_image = |pod: &&&Value| pod["spec"]["containers"][0]["image"] == *self.image();
        let serves = |pod: &&&Value| pod["status"]["containerStatuses"][0]["ready"] == true;
        match *self {
            Self::Settings(value) => object["data"] == json!({"a": value.to_string()}),
            Self::Secret(value) => {
                object["data"] == json!({"a": BASE64_STANDARD.encode(format!("{PLANTED}{value}"))})
            }
            Self::Cache => object["status"]["state"] == "Ready",
            Self::Model { replicas: 0, .. } => pods.is_empty(),
            Self::Model { has_bad_image: true, .. } => pods.iter().any(|pod| has_image(&pod)),
            Self::Model { replicas, .. } => pods.iter().filter(has_image).filter(serves).count() >= replicas,
        }
    }
}

impl Content {
    pub fn manifests(&self) -> String {
        let documents = self.items.iter().map(|(name, item)| item.manifest(name)).chain(self.mistake.clone());
        Vec::from_iter(documents).join("\n---\n")
    }

    pub fn can_be_ready(&self) -> bool {
        self.mistake.is_none() && self.items.values().all(Item::can_be_ready)
    }

    /// How the cluster differs under this name, if it does.
    pub fn difference(&self, name: &str, live: &Snapshot) -> Option<String> {
        let item = self.items.get(name);
        let is_its_pod = |it: &&Value| it["kind"] == "Pod" && it["metadata"]["labels"]["app"] == name;
        let pods: Vec<_> = live.values().filter(is_its_pod).collect();
        KINDS.iter().find_map(|&kind| {
            match (item.filter(|item| item.kind() == kind), live.get(&(kind.into(), name.into()))) {
                (None, None) => None,
                (None, Some(_)) => Some(format!("{kind} {name} is left over")),
                (Some(_), None) => Some(format!("{kind} {name} is missing")),
                (Some(item), Some(object)) => (!item.shows_in(object, &pods)).then(|| {
                    format!(
                        "{name} is not {item:?}: {} pods, {} {}",
                        pods.len(),
                        object["data"],
                        object["spec"]
                    )
                }),
            }
        })
    }
}
