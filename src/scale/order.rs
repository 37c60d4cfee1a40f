//! What `NAME=N` means for each shape of model.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail};
use serde_json::Value;

use super::{Setting, home};
use crate::manifest::{Id, Object, closest};
use crate::nim::{self, Model};

/// An unknown name is answered with at most this many known ones.
const MOST_NAMES: usize = 12;

#[derive(Debug, Clone, PartialEq)]
pub struct Order {
    /// With `namespace/` before it, if the name alone is ambiguous.
    pub name: String,
    pub count: Count,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Count {
    Exactly(u32),
    /// As before the model was stopped.
    On,
}

impl FromStr for Order {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let count = |count: &str| match count {
            "on" => Some(Count::On),
            "off" => Some(Count::Exactly(0)),
            // Kubernetes counts replicas in 32 signed bits.
            _ => count.parse::<i32>().ok()?.try_into().ok().map(Count::Exactly),
        };
        let order = text.split_once('=').filter(|(name, _)| !name.is_empty());
        let order = order.and_then(|(name, text)| Some(Self { name: name.to_owned(), count: count(text)? }));
        order.ok_or("write NAME=N with a whole number of replicas, or NAME=on")
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.count {
            Count::Exactly(count) => write!(f, "{}={count}", self.name),
            Count::On => write!(f, "{}=on", self.name),
        }
    }
}

impl Order {
    /// The model, and the position of the object that declares it. `default` is the set's namespace.
    pub fn find<'a>(&self, objects: &'a [Arc<Object>], default: &str) -> Result<(usize, Model<'a>)> {
        let name_of = |model: &Model| match self.name.contains('/') {
            true => full_name(model, default),
            false => model.id.name.to_string(),
        };
        let (mut found, mut others) = (Vec::new(), BTreeSet::new());
        for (at, object) in objects.iter().enumerate() {
            for model in nim::models(&object.json) {
                match name_of(&model) {
                    name if name == self.name => found.push((at, model)),
                    name => _ = others.insert(name),
                }
            }
        }
        if found.len() > 1 {
            let homes = found.iter().map(|(at, model)| (full_name(model, default), home(&objects[*at])));
            return Err(self.ambiguous(&Vec::from_iter(homes)));
        }
        found.pop().ok_or_else(|| self.unknown(&others))
    }

    /// `models` has the full name and the file of each.
    fn ambiguous(&self, models: &[(String, &str)]) -> Error {
        let listed = Vec::from_iter(models.iter().map(|(name, file)| format!("{name} in {file}"))).join(", ");
        let names: BTreeSet<_> = models.iter().map(|(name, _)| name).collect();
        let fix = if names.len() == models.len() { "write NAMESPACE/NAME, or choose" } else { "choose" };
        anyhow!("{} names several models: {listed}; {fix} one folder with --path", self.name)
    }

    fn unknown(&self, known: &BTreeSet<String>) -> Error {
        let (name, names) = (&self.name, known.iter().map(String::as_str));
        let longer: Vec<_> = names.clone().filter(|known| known.contains(name)).collect();
        let near = if let [only] = longer[..] { Some(only) } else { closest(name, names.clone()) };
        let listed = Vec::from_iter(names.take(MOST_NAMES)).join(", ");
        let more = if known.len() > MOST_NAMES { " and more" } else { "" };
        match near {
            Some(near) => anyhow!("there is no model {name}; did you mean `{near}`?"),
            None if known.is_empty() => {
                anyhow!("there are no models here; go to their folder, or name it with --path")
            }
            None => anyhow!("there is no model {name}; there are {listed}{more}"),
        }
    }

    /// Whether [`Order::settings`] needs to know how the model last ran.
    pub fn needs_history(&self, model: &Model) -> bool {
        self.count == Count::On && model.spec["replicas"] == 0 && !model.is_autoscaled()
    }

    /// The fields that must change. `earlier` is the model's spec from when it last ran.
    pub fn settings(&self, model: &Model, earlier: Option<&Value>) -> Result<Vec<Setting>> {
        let is_at_zero = model.spec["replicas"] == 0;
        let in_spec = match self.count {
            Count::Exactly(0) if !model.enabled => return Ok(Vec::new()),
            Count::Exactly(count) if count > 0 && model.is_autoscaled() => {
                let most = model.spec["scale"]["hpa"]["maxReplicas"].as_u64();
                if let Some(most) = most.filter(|&most| most < count.into()) {
                    bail!(
                        "{} is autoscaled up to {most} replicas; raise scale.hpa.maxReplicas first",
                        self.name
                    );
                }
                let start = is_at_zero.then_some(("replicas", Value::Null));
                start.into_iter().chain([("scale.hpa.minReplicas", count.into())]).collect()
            }
            Count::Exactly(count) => vec![("replicas", count.into())],
            Count::On if is_at_zero => as_it_ran(model, earlier),
            Count::On => Vec::new(),
        };
        let mut wanted: Vec<_> =
            in_spec.into_iter().map(|(keys, value)| (model.path.join(keys), value)).collect();
        wanted.extend(model.entry().map(|entry| (entry.key("enabled"), true.into())));
        wanted.retain(|(field, value)| field.get(model.parent).unwrap_or(&Value::Null) != value);
        let restores = self.count == Count::On;
        Ok(wanted.into_iter().map(|(field, value)| Setting { field, value, restores }).collect())
    }
}

/// An autoscaled model gets no count back, even if it had one: operators ignore or refuse that.
fn as_it_ran(model: &Model, earlier: Option<&Value>) -> Vec<(&'static str, Value)> {
    let was_autoscaled = earlier.is_some_and(|spec| spec["scale"]["enabled"] == true);
    if model.is_autoscaled() || was_autoscaled && model.spec["scale"]["hpa"].is_object() {
        return vec![("replicas", Value::Null), ("scale.enabled", true.into())];
    }
    let count = earlier.filter(|_| !was_autoscaled).map_or(1.into(), |spec| spec["replicas"].clone());
    vec![("replicas", count)]
}

fn full_name(model: &Model, default: &str) -> String {
    let Id { namespace, name, .. } = &model.id;
    format!("{}/{name}", if namespace.is_empty() { default } else { namespace })
}
