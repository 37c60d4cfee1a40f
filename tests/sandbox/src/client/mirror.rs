//! One watch for each kind, shared by all who read or follow it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::api::{Api, ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use tokio::sync::watch;

use super::{Client, DEADLINE, Json};

/// Namespace and name.
pub type Key = (String, String);

pub fn key(object: &Value) -> Key {
    (object.namespace().into(), object.name().into())
}

/// An object as it was added, changed or deleted.
#[derive(Clone, Debug)]
pub struct Change {
    pub object: Arc<Value>,
    pub deleted: bool,
}

#[derive(Default)]
pub struct Mirrors(Mutex<HashMap<String, Mirror>>);

#[derive(Default)]
struct Mirror {
    objects: BTreeMap<Key, Arc<Value>>,
    /// The newest revision that the watch has brought.
    revision: u64,
    followers: Vec<UnboundedSender<Change>>,
    listed: watch::Sender<bool>,
}

impl Client {
    /// Mirrors a kind from now on. Gives each present object, and then each change.
    pub async fn follow(&self, kind: &str) -> Result<UnboundedReceiver<Change>> {
        let resource = self.resource(kind).await?;
        let (follower, changes) = unbounded();
        let mut listed = {
            let mut mirrors = self.mirrors.0.lock().unwrap();
            let mirror = mirrors.entry(resource.kind.clone()).or_insert_with(|| {
                tokio::spawn(self.clone().keep_mirror(resource));
                Mirror::default()
            });
            for object in mirror.objects.values() {
                follower.unbounded_send(Change { object: object.clone(), deleted: false })?;
            }
            mirror.followers.push(follower);
            mirror.listed.subscribe()
        };
        tokio::time::timeout(DEADLINE, listed.wait_for(|&listed| listed)).await??;
        Ok(changes)
    }

    /// An object of a followed kind, without a request.
    pub fn mirrored(&self, kind: &str, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.mirrors.0.lock().unwrap().get(kind)?.objects.get(&(namespace.into(), name.into())).cloned()
    }

    pub fn mirrored_in(&self, kind: &str, namespace: &str) -> Vec<Arc<Value>> {
        let mirrors = self.mirrors.0.lock().unwrap();
        let onward =
            mirrors.get(kind).into_iter().flat_map(|m| m.objects.range((namespace.into(), "".into())..));
        onward.take_while(|(key, _)| key.0 == namespace).map(|(_, object)| object.clone()).collect()
    }

    async fn keep_mirror(self, resource: ApiResource) {
        let api = Api::<DynamicObject>::all_with(self.kube.clone(), &resource);
        let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
        let plain = |object: DynamicObject| {
            let mut object = serde_json::to_value(object).expect("it came from JSON");
            object["apiVersion"] = resource.api_version.as_str().into();
            object["kind"] = resource.kind.as_str().into();
            Arc::new(object)
        };
        let mut listing = BTreeMap::new();
        while let Some(event) = events.next().await {
            let Ok(event) = event else {
                tokio::time::sleep(Duration::from_millis(500)).await;
                continue;
            };
            let mut mirrors = self.mirrors.0.lock().unwrap();
            let mirror = mirrors.get_mut(&resource.kind).expect("a mirror is never removed");
            match event {
                Event::Apply(object) => mirror.saw(Change { object: plain(object), deleted: false }),
                Event::Delete(object) => mirror.saw(Change { object: plain(object), deleted: true }),
                Event::Init => listing.clear(),
                Event::InitApply(object) => {
                    let object = plain(object);
                    listing.insert(key(&object), object);
                }
                Event::InitDone => mirror.relisted(std::mem::take(&mut listing)),
            }
        }
    }
}

impl Mirrors {
    /// Lets a writer read its own write before the watch brings it.
    pub fn wrote(&self, object: &Value) {
        let mut mirrors = self.0.lock().unwrap();
        // The write that lifts the last finalizer returns an object that is gone.
        if let Some(mirror) = mirrors.get_mut(object["kind"].text())
            && revision(object) > mirror.revision
            && !object.is_terminating()
            && !mirror.has_newer_than(object)
        {
            mirror.objects.insert(key(object), Arc::new(object.clone()));
        }
    }
}

impl Mirror {
    fn saw(&mut self, change: Change) {
        self.revision = self.revision.max(revision(&change.object));
        if !self.has_newer_than(&change.object) {
            match change.deleted {
                true => self.objects.remove(&key(&change.object)),
                false => self.objects.insert(key(&change.object), change.object.clone()),
            };
        }
        self.followers.retain(|follower| follower.unbounded_send(change.clone()).is_ok());
    }

    fn relisted(&mut self, objects: BTreeMap<Key, Arc<Value>>) {
        let gone = self.objects.iter().filter(|(key, _)| !objects.contains_key(*key));
        for object in gone.map(|(_, object)| object.clone()).collect::<Vec<_>>() {
            self.saw(Change { object, deleted: true });
        }
        for object in objects.into_values() {
            self.saw(Change { object, deleted: false });
        }
        self.listed.send_replace(true);
    }

    fn has_newer_than(&self, object: &Value) -> bool {
        self.objects.get(&key(object)).is_some_and(|held| revision(held) > revision(object))
    }
}

fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or_default()
}
