//! What `NAME=N` means for each shape of model.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;

use super::Setting;
use crate::check::closest;
use crate::manifest::{FieldPath, Object};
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
        let all = || {
            objects
                .iter()
                .enumerate()
                .flat_map(|(at, object)| nim::models(&object.json).into_iter().map(move |model| (at, model)))
        };
        let full_name = |model: &Model| {
            format!(
                "{}/{}",
                if model.id.namespace.is_empty() { default } else { &model.id.namespace },
                model.id.name
            )
        };
        let mut found = Vec::from_iter(
            all().filter(|(_, model)| model.id.name == self.name || full_name(model) == self.name),
        );
        if found.len() > 1 {
            let names = BTreeSet::from_iter(found.iter().map(|(_, model)| full_name(model)));
            let entries = found
                .iter()
                .map(|(at, model)| format!("{} in {}", full_name(model), super::places::home(&objects[*at])));
            let fix = if names.len() == found.len() { "write NAMESPACE/NAME, or choose" } else { "choose" };
            bail!(
                "{} names several models: {}; {fix} one folder with --path",
                self.name,
                Vec::from_iter(entries).join(", ")
            );
        }
        if let Some(found) = found.pop() {
            return Ok(found);
        }
        let name = |(_, model): (usize, Model)| {
            if self.name.contains('/') { full_name(&model) } else { model.id.name }
        };
        let names = BTreeSet::from_iter(all().map(name));
        let mut longer = names.iter().map(String::as_str).filter(|name| name.contains(&self.name));
        let only = longer.next().filter(|_| longer.next().is_none());
        let listed = Vec::from_iter(names.iter().map(String::as_str).take(MOST_NAMES)).join(", ");
        match only.or_else(|| closest(&self.name, names.iter().map(String::as_str))) {
            Some(near) => bail!("there is no model {}; did you mean `{near}`?", self.name),
            None if names.is_empty() => {
                bail!("there are no models here; go to their folder, or name it with --path")
            }
            None if names.len() > MOST_NAMES => {
                bail!("there is no model {}; there are {listed} and more", self.name)
            }
            None => bail!("there is no model {}; there are {listed}", self.name),
        }
    }

    /// Whether [`Order::settings`] needs to know how the model last ran.
    pub fn needs_history(&self, model: &Model) -> bool {
        self.count == Count::On && model.spec["replicas"] == 0
    }

    /// The fields that must change. `earlier` is the model's spec from when it last ran.
    pub fn settings(&self, model: &Model, earlier: Option<&Value>) -> Result<Vec<Setting>> {
        let field = |keys: &str| model.path.join(keys);
        let mut wanted = Vec::new();
        match self.count {
            Count::Exactly(0) if !model.enabled => {}
            Count::Exactly(count) if count > 0 && model.is_autoscaled() => {
                if let Some(most) =
                    model.spec["scale"]["hpa"]["maxReplicas"].as_u64().filter(|&most| most < count.into())
                {
                    bail!(
                        "{} is autoscaled up to {most} replicas; raise scale.hpa.maxReplicas first",
                        self.name
                    );
                }
                wanted.extend((model.spec["replicas"] == 0).then(|| (field("replicas"), Value::Null)));
                wanted.push((field("scale.hpa.minReplicas"), count.into()));
            }
            Count::Exactly(count) => wanted.push((field("replicas"), count.into())),
            Count::On if self.needs_history(model) => {
                let was_autoscaled = earlier.is_some_and(|spec| spec["scale"]["enabled"] == true);
                let is_autoscaled =
                    model.is_autoscaled() || was_autoscaled && model.spec["scale"]["hpa"].is_object();
                let replicas = match earlier.filter(|_| was_autoscaled == is_autoscaled) {
                    Some(spec) => spec["replicas"].clone(),
                    None if is_autoscaled => Value::Null,
                    None => 1.into(),
                };
                wanted.push((field("replicas"), replicas));
                wanted.extend(is_autoscaled.then(|| (field("scale.enabled"), true.into())));
            }
            Count::On => {}
        }
        if let Some((_, member)) =
            model.path.0.split_last().filter(|_| !model.enabled && self.count != Count::Exactly(0))
        {
            wanted.push((FieldPath(member.to_vec()).key("enabled"), true.into()));
        }
        wanted.retain(|(field, value)| field.get(model.parent).unwrap_or(&Value::Null) != value);
        Ok(wanted
            .into_iter()
            .map(|(field, value)| Setting { field, value, restores: self.count == Count::On })
            .collect())
    }
}
