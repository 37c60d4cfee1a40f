//! A local copy of the part of a cluster that matters to one set: one list and one watch for each kind.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{BoxStream, StreamExt};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::{Cluster, Error, Form, Keep, Query, Resource, Update};
use crate::manifest::{Id, Json, Kind, Live};

/// For how long a list serves that no watch follows.
const FRESH: Duration = Duration::from_millis(500);

/// One kind to follow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Want {
    pub resource: Resource,
    /// Each is watched by itself if the whole cluster may not be. Empty for a cluster-scoped kind.
    pub namespaces: BTreeSet<String>,
    /// One watch of the whole cluster is tried first.
    pub everywhere: bool,
    pub labels: Option<String>,
}

pub struct Mirror {
    pub live: Live,
    cluster: Cluster,
    keep: Arc<RwLock<Keep>>,
    form: Form,
    followed: BTreeMap<Kind, Followed>,
    /// Lists that are under way, each on a task of its own, so that several are parsed at once.
    begun: BTreeMap<Kind, (Want, Task<Listing>)>,
    sender: mpsc::UnboundedSender<(Arc<Query>, Update)>,
    receiver: mpsc::UnboundedReceiver<(Arc<Query>, Update)>,
    /// Received, and next in line.
    postponed: Option<(Arc<Query>, Update)>,
    /// Watches start only once someone waits for a change or writes for long, so a quick command opens none.
    is_watching: watch::Sender<bool>,
    first_listed: Instant,
    changed: BTreeSet<Id>,
    /// Of workloads whose watch may not have told of them yet.
    scales: BTreeMap<Id, Value>,
}

struct Followed {
    want: Want,
    feeds: Vec<Feed>,
    /// Why some of the wanted objects could not be listed.
    gap: Option<Error>,
}

struct Feed {
    query: Arc<Query>,
    _task: Task<()>,
    broken: Option<Error>,
}

/// One kind's lists.
struct Listing {
    answers: Vec<Result<List, Error>>,
    ended: Instant,
}

struct List {
    query: Query,
    objects: Vec<Value>,
    updates: BoxStream<'static, Update>,
}

/// It ends when it is dropped.
struct Task<T>(JoinHandle<T>);

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Mirror {
    pub fn new(cluster: Cluster, form: Form) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            live: Live::default(),
            cluster,
            keep: Arc::new(RwLock::new(Arc::new(Some))),
            form,
            followed: BTreeMap::new(),
            begun: BTreeMap::new(),
            sender,
            receiver,
            postponed: None,
            is_watching: watch::Sender::new(false),
            first_listed: Instant::now(),
            changed: BTreeSet::new(),
            scales: BTreeMap::new(),
        }
    }

    /// Has a watch follow each list at once.
    pub fn watching(self) -> Self {
        self.start_watching();
        self
    }

    /// Sets what is kept of the objects that arrive from now on.
    pub fn keep(&mut self, keep: Keep) {
        *self.keep.write().expect("no panic holds this lock") = keep;
    }

    /// Starts the lists that `follow` will need for these kinds, and forgets all others.
    pub fn begin(&mut self, wants: &[Want]) {
        self.catch_up();
        let is_done_with =
            |it: &Followed| !wants.contains(&it.want) || it.gap.as_ref().is_some_and(|gap| !gap.is_denied());
        let unwanted = self.followed.iter().filter(|(_, followed)| is_done_with(followed));
        for kind in unwanted.map(|(kind, _)| kind.clone()).collect::<Vec<_>>() {
            self.unfollow(&kind);
        }
        self.begun.retain(|_, (want, _)| wants.contains(want));
        for want in wants {
            let kind = &want.resource.kind;
            if !self.followed.contains_key(kind) && !self.begun.contains_key(kind) {
                self.begun.insert(kind.clone(), (want.clone(), Task(tokio::spawn(self.list(want.clone())))));
            }
        }
    }

    /// Follows exactly these kinds, and returns once those that are new have been listed.
    pub async fn follow(&mut self, wants: Vec<Want>) {
        let called = Instant::now();
        if self.followed.is_empty() {
            self.first_listed = called;
        }
        self.begin(&wants);
        let listings = std::mem::take(&mut self.begun).into_values().map(async |(want, mut task)| {
            let listing = (&mut task.0).await.expect("a list does not panic");
            let is_fresh = listing.ended + FRESH > called;
            (want.clone(), if is_fresh { listing } else { self.list(want).await })
        });
        for (want, Listing { answers, .. }) in join_all(listings).await {
            let gap = answers.iter().find_map(|answer| answer.as_ref().err()).cloned();
            let feeds = answers.into_iter().flatten().map(|list| self.take_up(list)).collect();
            self.followed.insert(want.resource.kind.clone(), Followed { want, feeds, gap });
        }
    }

    /// Forgets a kind, so that the next `follow` lists it anew.
    pub fn unfollow(&mut self, kind: &Kind) {
        self.followed.remove(kind);
        self.begun.remove(kind);
        self.live.forget_kind(kind);
    }

    pub fn follows(&self, kind: &Kind) -> bool {
        self.followed.contains_key(kind)
    }

    /// The kinds of which some objects could not be listed.
    pub fn gaps(&self) -> impl Iterator<Item = (&Kind, &Error)> {
        self.followed.iter().filter_map(|(kind, followed)| Some((kind, followed.gap.as_ref()?)))
    }

    /// Why the copy may be out of date, if it may.
    pub fn outage(&self) -> Option<&Error> {
        self.breaks().find(|error| !error.is_refusal() && !error.is_denied())
    }

    /// What has ended each watch that is not back yet.
    pub fn breaks(&self) -> impl Iterator<Item = &Error> {
        self.followed.values().flat_map(|followed| &followed.feeds).filter_map(|feed| feed.broken.as_ref())
    }

    /// Stores the answer to a read or write, ahead of its watch event.
    pub fn insert(&mut self, mut object: Value) {
        crate::plan::pack_field_sets(&mut object);
        self.live.insert(object);
    }

    /// Until its watch tells of our deletion, an object must not pass for one that a later commit can keep.
    pub fn note_deletion(&mut self, id: &Id) {
        if let Some(mut object) = self.live.get(id).filter(|object| !object.is_terminating()).cloned() {
            object["metadata"]["deletionTimestamp"] = jiff::Timestamp::now().to_string().into();
            self.live.insert(object);
        }
    }

    /// Like `insert`, but not for anything that no watch follows.
    pub fn insert_if_known(&mut self, object: Value) {
        if self.live.get(&Id::of(&object)).is_some() {
            let keep = self.keep.read().expect("no panic holds this lock").clone();
            keep(object).into_iter().for_each(|object| self.insert(object));
        }
    }

    /// The answer to a write to a workload's `scale` tells no more of the workload than its version.
    pub fn note_scale(&mut self, workload: &Id, scale: Value) {
        self.scales.insert(workload.clone(), scale);
    }

    /// Whether we have scaled the object, and its watch has not told of that yet.
    pub fn is_behind(&self, id: &Id) -> bool {
        self.live.get(id).zip(self.scales.get(id)).is_some_and(|(object, scale)| object.is_older_than(scale))
    }

    /// Returns when there is something for `take_changed`, or a watch has broken or recovered. Safe to cancel.
    pub async fn wait(&mut self) {
        if self.changed.is_empty() {
            self.next_update().await;
        }
    }

    fn start_watching(&self) {
        self.is_watching.send_if_modified(|is_watching| !std::mem::replace(is_watching, true));
    }

    pub async fn next_update(&mut self) {
        self.start_watching();
        if self.postponed.is_none() {
            self.postponed = self.receiver.recv().await;
        }
        self.catch_up();
    }

    /// Takes in what the watches have said so far.
    pub fn catch_up(&mut self) {
        self.catch_up_while(|_| true);
    }

    /// For use amid many writes, whose events would double the memory if they had to queue. It stops short of
    /// anything that may take away an object that `is_written`, since an answer still to come would bring that back.
    pub fn keep_pace(&mut self, is_written: impl Fn(&Id) -> bool) {
        // Or the verdicts that follow the writes would be as old as the lists.
        if self.first_listed.elapsed() > FRESH {
            self.start_watching();
        }
        self.catch_up_while(|update| match update {
            Update::Changed(_) | Update::Broken(_) => true,
            Update::Deleted(object) => !is_written(&Id::of(object)),
            Update::Listed(_) => false,
        });
    }

    fn catch_up_while(&mut self, may_take: impl Fn(&Update) -> bool) {
        while let Some((query, update)) = self.postponed.take().or_else(|| self.receiver.try_recv().ok()) {
            if !may_take(&update) {
                self.postponed = Some((query, update));
                return;
            }
            self.take(&query, update);
        }
    }

    /// The objects that watches changed since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<Id> {
        self.scales.retain(|id, scale| self.live.get(id).is_some_and(|it| it.is_older_than(scale)));
        std::mem::take(&mut self.changed)
    }

    fn take(&mut self, query: &Arc<Query>, update: Update) {
        let mut feeds = self.followed.get_mut(&query.resource.kind).into_iter().flat_map(|it| &mut it.feeds);
        let Some(feed) = feeds.find(|feed| Arc::ptr_eq(&feed.query, query)) else { return };
        feed.broken = None;
        match update {
            Update::Broken(error) => feed.broken = Some(error),
            Update::Changed(object) => self.changed.extend([self.live.insert(object)]),
            Update::Deleted(object) => {
                self.changed
                    .extend(self.live.get(&Id::of(&object)).is_some().then(|| self.live.delete(&object)));
            }
            Update::Listed(objects) => {
                let changed = self.take_list(query, objects);
                self.changed.extend(changed);
            }
        }
    }

    /// Returns the objects that were or are in the list.
    fn take_list(&mut self, query: &Query, objects: Vec<Value>) -> HashSet<Id> {
        let kind = &query.resource.kind;
        let mut ids: HashSet<Id> = objects.into_iter().map(|object| self.live.insert(object)).collect();
        let known = self.live.of_kind(kind).map(Id::of);
        let gone: Vec<Id> = known
            .filter(|id| ["", &id.namespace].contains(&&*query.namespace) && !ids.contains(id))
            .collect();
        gone.iter().for_each(|id| self.live.forget(id));
        ids.extend(gone);
        if query.labels.is_none() {
            self.live.mark_listed(kind, &query.namespace);
        }
        ids
    }

    fn take_up(&mut self, List { query, objects, updates }: List) -> Feed {
        self.take_list(&query, objects);
        let query = Arc::new(query);
        let task =
            tokio::spawn(forward(query.clone(), updates, self.is_watching.subscribe(), self.sender.clone()));
        Feed { query, _task: Task(task), broken: None }
    }

    fn list(&self, want: Want) -> impl Future<Output = Listing> + Send + use<> {
        let (cluster, keep, form) = (self.cluster.clone(), self.keep.clone(), self.form);
        let keep: Keep = Arc::new(move |object| keep.read().expect("no panic holds this lock")(object));
        async move {
            let open = |namespace: &str| {
                let (resource, labels) = (want.resource.clone(), want.labels.clone());
                let query = Query { labels, form, ..Query::new(resource, namespace) };
                let mut updates = cluster.watch(query.clone(), keep.clone()).boxed();
                async move {
                    let objects = updates.next().await.expect("a watch never ends").into_list()?;
                    Ok(List { query, objects, updates })
                }
            };
            let mut answers = Vec::new();
            if want.everywhere || want.namespaces.is_empty() {
                answers.push(open("").await);
            }
            if !want.namespaces.is_empty() && matches!(answers[..], [] | [Err(Error::Denied(_))]) {
                answers = join_all(want.namespaces.iter().map(|namespace| open(namespace))).await;
            }
            Listing { answers, ended: Instant::now() }
        }
    }
}

async fn forward(
    query: Arc<Query>,
    mut updates: BoxStream<'static, Update>,
    mut is_watching: watch::Receiver<bool>,
    sender: mpsc::UnboundedSender<(Arc<Query>, Update)>,
) {
    if is_watching.wait_for(|&is_watching| is_watching).await.is_ok() {
        while updates.next().await.is_some_and(|update| sender.send((query.clone(), update)).is_ok()) {}
    }
}
