//! What keeps a container from starting, in the words of a real kubelet.

use serde_json::Value;

use super::script::{Fate, Script, tag};
use crate::client::{Client, Json};

pub enum Obstacle {
    /// Shows in an Event only, while the container stays `ContainerCreating`.
    Mount(String),
    InvalidImage(String),
    Pull(String),
    Config(String),
}

pub fn find(client: &Client, pod: &Value, container: &Value) -> Option<Obstacle> {
    let neighbours = Neighbours { client, namespace: pod.namespace() };
    let mount = || pod["spec"]["volumes"].items().iter().find_map(|volume| neighbours.mount(volume));
    mount().or_else(|| neighbours.pull(pod, container)).or_else(|| neighbours.config(container))
}

struct Neighbours<'a> {
    client: &'a Client,
    namespace: &'a str,
}

impl Neighbours<'_> {
    fn mount(&self, volume: &Value) -> Option<Obstacle> {
        let (secret, map) = (&volume["secret"], &volume["configMap"]);
        let lack =
            self.lack("Secret", secret, "secretName").or_else(|| self.lack("ConfigMap", map, "name"))?;
        Some(Obstacle::Mount(format!("MountVolume.SetUp failed for volume {} : {lack}", volume["name"])))
    }

    fn pull(&self, pod: &Value, container: &Value) -> Option<Obstacle> {
        let image = container["image"].text();
        let repository = image.strip_suffix(tag(image)).unwrap_or(image);
        if repository.contains(char::is_uppercase) || image.contains(' ') || image.ends_with(':') {
            let message = format!("couldn't parse image name {image:?}: invalid reference format");
            return Some(Obstacle::InvalidImage(format!(
                "Failed to apply default image tag {image:?}: {message}"
            )));
        }
        let secrets = pod["spec"]["imagePullSecrets"].items();
        let cause = if !secrets.is_empty() && secrets.iter().all(|s| self.lack("Secret", s, "name").is_some())
        {
            "failed to authorize: 401 Unauthorized".to_owned()
        } else if Script::of(container).fate == Fate::Missing {
            format!("{image}: not found")
        } else {
            return None;
        };
        let message = format!("failed to resolve reference {image:?}: {cause}");
        Some(Obstacle::Pull(format!("failed to pull and unpack image {image:?}: {message}")))
    }

    fn config(&self, container: &Value) -> Option<Obstacle> {
        let whole =
            container["envFrom"].items().iter().map(|from| (&from["secretRef"], &from["configMapRef"]));
        let values = container["env"].items().iter().map(|variable| &variable["valueFrom"]);
        let mut sources = whole.chain(values.map(|from| (&from["secretKeyRef"], &from["configMapKeyRef"])));
        let lack = |(secret, map)| {
            self.lack("Secret", secret, "name").or_else(|| self.lack("ConfigMap", map, "name"))
        };
        sources.find_map(lack).map(Obstacle::Config)
    }

    /// What is missing, if the reference names an object or key that does not exist.
    fn lack(&self, kind: &str, reference: &Value, name_field: &str) -> Option<String> {
        let name = reference[name_field].as_str().filter(|_| reference["optional"] != true)?;
        let Some(object) = self.client.mirrored(kind, self.namespace, name) else {
            return Some(format!("{} {name:?} not found", kind.to_lowercase()));
        };
        let key = reference["key"].as_str().filter(|&key| object["data"][key].is_null())?;
        Some(format!("couldn't find key {key} in {kind} {}/{name}", self.namespace))
    }
}
