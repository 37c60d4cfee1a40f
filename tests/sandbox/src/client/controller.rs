//! A controller: watches wake a reconcile function, for one object at a time and with back-off.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

use super::mirror::{Key, key};
use super::{Change, Client, Json};

/// When to look at the object again, if nothing wakes it before.
pub type Next = Result<Option<Duration>>;

/// A running controller, which stops when this is dropped.
pub type Task = JoinSet<()>;

type Trigger = Box<dyn FnMut(&Change) -> Vec<Key> + Send>;
type Reconcile = Arc<dyn Fn(Arc<Value>) -> BoxFuture<'static, Next> + Send + Sync>;

const AT_ONCE: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub struct Controller {
    client: Client,
    kind: &'static str,
    triggers: Vec<(&'static str, Trigger)>,
}

impl Controller {
    /// Wakes on every change to an object of the kind.
    pub fn new(client: &Client, kind: &'static str) -> Self {
        Self {
            client: client.clone(),
            kind,
            triggers: vec![(kind, Box::new(|change| vec![key(&change.object)]))],
        }
    }

    /// Wakes on a new spec or a deletion, but not on metadata or status.
    pub fn of_spec(client: &Client, kind: &'static str) -> Self {
        let mut generations = HashMap::new();
        let trigger = move |Change { object, .. }: &Change| {
            let generation = object["metadata"]["generation"].count();
            let changed = generations.insert(object.uid().to_owned(), generation) != Some(generation);
            changed.then(|| key(object)).into_iter().collect()
        };
        Self { client: client.clone(), kind, triggers: vec![(kind, Box::new(trigger))] }
    }

    /// Also wakes the owner of a changed object of these kinds.
    pub fn owns(mut self, kinds: &[&'static str]) -> Self {
        let own = self.kind;
        let trigger = move |Change { object, .. }: &Change| {
            let owners = object["metadata"]["ownerReferences"].items().iter().filter(|o| o["kind"] == own);
            owners.map(|owner| (object.namespace().into(), owner["name"].text().into())).collect()
        };
        self.triggers.extend(kinds.iter().map(|&kind| (kind, Box::new(trigger) as Trigger)));
        self
    }

    /// Also wakes each object that `needs(object, other)` a changed other object in its namespace.
    pub fn watches(mut self, kind: &'static str, needs: fn(&Value, &Value) -> bool) -> Self {
        let (client, own) = (self.client.clone(), self.kind);
        let trigger = move |Change { object: other, .. }: &Change| {
            let neighbours = client.mirrored_in(own, other.namespace());
            neighbours.iter().filter(|object| needs(object, other)).map(|object| key(object)).collect()
        };
        self.triggers.push((kind, Box::new(trigger)));
        self
    }

    /// Returns once every watched kind is mirrored.
    pub async fn start<C, F>(self, context: C, reconcile: fn(C, Arc<Value>) -> F) -> Result<Task>
    where
        C: Clone + Send + Sync + 'static,
        F: Future<Output = Next> + Send + 'static,
    {
        self.spawn(Arc::new(move |object| reconcile(context.clone(), object).boxed())).await
    }

    async fn spawn(self, reconcile: Reconcile) -> Result<Task> {
        let Self { client, kind, triggers } = self;
        let mut sources = Vec::new();
        for (kind, mut trigger) in triggers {
            sources.push(client.follow(kind).await?.flat_map(move |change| stream::iter(trigger(&change))));
        }
        let mut keys = stream::select_all(sources);
        let mut task = Task::new();
        task.spawn(async move {
            let turns = Arc::new(Semaphore::new(AT_ONCE));
            let (mut bells, mut workers) = (HashMap::new(), Task::new());
            while let Some(key) = keys.next().await {
                let bell = bells.entry(key.clone()).or_insert_with(|| {
                    let bell = Arc::new(Notify::new());
                    workers.spawn(work(
                        client.clone(),
                        kind,
                        key,
                        bell.clone(),
                        turns.clone(),
                        reconcile.clone(),
                    ));
                    bell
                });
                bell.notify_one();
            }
        });
        Ok(task)
    }
}

async fn work(
    client: Client,
    kind: &str,
    (namespace, name): Key,
    bell: Arc<Notify>,
    turns: Arc<Semaphore>,
    reconcile: Reconcile,
) {
    let (mut again, mut retry) = (None, FIRST_RETRY);
    loop {
        let _ = tokio::time::timeout(again.take().unwrap_or(Duration::MAX), bell.notified()).await;
        let _turn = turns.acquire().await;
        let Some(object) = client.mirrored(kind, &namespace, &name) else { continue };
        (again, retry) = match reconcile(object).await {
            Ok(next) => (next, FIRST_RETRY),
            Err(error) => {
                let _ = writeln!(&*client.log, "{kind} {namespace}/{name}: {error:#}");
                (Some(retry), LONGEST_RETRY.min(retry * 2))
            }
        };
    }
}
