//! Lists and watches of one kind.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::api::{Api, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event, watcher};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::client::DEADLINE;
use super::{Cluster, Error, Resource};
use crate::manifest::Json;

const LIST_ATTEMPTS: u32 = 3;
/// A watch that breaks after this long is no sign of a lasting fault.
const STEADY: Duration = Duration::from_secs(10);

/// Trims an object as it arrives, or drops it, so that memory follows the set and not the cluster.
pub type Keep = Arc<dyn Fn(Value) -> Option<Value> + Send + Sync>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub resource: Resource,
    /// Empty for all.
    pub namespace: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub form: Form,
}

/// How the objects are sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Form {
    Whole,
    /// A page is parsed before any of it is dropped, and 500 large pods would treble an agent's memory.
    SmallPages,
    Metadata,
}

#[derive(Debug)]
pub enum Update {
    /// All that there is. It comes first, and again after each break.
    Listed(Vec<Value>),
    Changed(Value),
    Deleted(Value),
    /// What was said so far may be out of date until the next `Listed`.
    Broken(Error),
}

impl Query {
    pub fn new(resource: Resource, namespace: &str) -> Self {
        Self { resource, namespace: namespace.to_owned(), labels: None, fields: None, form: Form::Whole }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { labels: Some(selector.to_owned()), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..self }
    }
}

impl Cluster {
    pub async fn list(&self, query: Query) -> Result<Vec<Value>, Error> {
        self.list_keeping(query, Arc::new(Some)).await
    }

    pub async fn list_keeping(&self, query: Query, keep: Keep) -> Result<Vec<Value>, Error> {
        pin!(self.watch(query, keep)).next().await.expect("a watch never ends").into_list()
    }

    /// Lists, then follows for as long as the stream is polled. It never ends.
    pub fn watch(&self, query: Query, keep: Keep) -> impl Stream<Item = Update> + Send + use<> {
        let watch = Watch {
            events: self.events(&query),
            cluster: self.clone(),
            doubts: self.doubts.subscribe(),
            query,
            keep,
            pause: Duration::ZERO,
            listed_at: None,
        };
        stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) })
    }

    /// Makes each watch list again, on a new connection.
    pub(super) fn doubt_watches(&self) {
        self.doubts.send_replace(());
    }

    fn events(&self, query: &Query) -> Events {
        if query.form == Form::Metadata {
            self.events_as::<true>(query)
        } else {
            self.events_as::<false>(query)
        }
    }

    fn events_as<const ONLY_METADATA: bool>(&self, query: &Query) -> Events {
        let api = Api::<Raw<ONLY_METADATA>>::all_with(self.client.clone(), query);
        let config = watcher::Config {
            label_selector: query.labels.clone(),
            field_selector: query.fields.clone(),
            page_size: Some(if query.form == Form::SmallPages { 100 } else { 500 }),
            ..Default::default()
        };
        let resource = query.resource.clone();
        // Metadata, and lists of built-in kinds, leave these out.
        let typed = move |Raw { mut json, .. }| {
            json["apiVersion"] = resource.api_version.as_str().into();
            json["kind"] = resource.kind.name.as_ref().into();
            json
        };
        let plain = move |event| match event {
            Event::Init => Event::Init,
            Event::InitApply(raw) => Event::InitApply(typed(raw)),
            Event::InitDone => Event::InitDone,
            Event::Apply(raw) => Event::Apply(typed(raw)),
            Event::Delete(raw) => Event::Delete(typed(raw)),
        };
        watcher(api, config).map_ok(plain).boxed()
    }
}

impl Update {
    /// Reads a watch's first update.
    pub(super) fn into_list(self) -> Result<Vec<Value>, Error> {
        match self {
            Self::Listed(objects) => Ok(objects),
            Self::Broken(error) => Err(error),
            Self::Changed(_) | Self::Deleted(_) => unreachable!("a watch starts with its list"),
        }
    }
}

type Events = stream::BoxStream<'static, watcher::Result<Event<Value>>>;

struct Watch {
    cluster: Cluster,
    query: Query,
    keep: Keep,
    events: Events,
    doubts: watch::Receiver<()>,
    /// Before the next list. It grows with each break in a row.
    pause: Duration,
    /// None until the first list, and after each break.
    listed_at: Option<Instant>,
}

impl Watch {
    async fn next(&mut self) -> Update {
        let mut attempts = 0;
        loop {
            if self.listed_at.is_none() && !self.pause.is_zero() {
                sleep(self.pause).await;
            }
            let began = Instant::now();
            let error = match self.read().await {
                Ok(update) => {
                    self.listed_at.get_or_insert_with(Instant::now);
                    return update;
                }
                Err(error) => self.cluster.unless_starting(error).await,
            };
            attempts += 1;
            let listed_at = self.listed_at.take();
            if listed_at.is_some_and(|time| time.elapsed() > STEADY) {
                self.pause = Duration::ZERO;
            }
            // One who may list but not watch gets a list every few seconds instead.
            let shortest = Duration::from_millis(if error.is_denied() { 2000 } else { 100 });
            let longest = Duration::from_secs(if error.is_denied() { 10 } else { 2 });
            self.pause = (2 * self.pause).clamp(shortest, longest);
            // kube would resume in silence, and nobody could tell when the objects are current again.
            self.events = self.cluster.events(&self.query);

            let is_busy = error.is_busy();
            let is_expired = error.code() == Some(410);
            // A server that sheds a shared connection cuts the lists on it short.
            let may_be_cut = matches!(error, Error::Unreachable { .. }) && began.elapsed() < STEADY;
            if attempts >= LIST_ATTEMPTS || !(is_expired || (is_busy || may_be_cut) && listed_at.is_none()) {
                // Another kind's own API server or webhook may be down for long, and all else must go on.
                let kind = &self.query.resource.kind;
                let is_served_here = !kind.is_custom() || kind.group == crate::nim::GROUP;
                let is_outage = is_expired || is_busy && is_served_here;
                return Update::Broken(if is_outage {
                    self.cluster.unreachable(&error.to_string())
                } else {
                    error
                });
            }
        }
    }

    async fn read(&mut self) -> Result<Update, Error> {
        let mut listing: Option<Vec<Value>> = None;
        loop {
            let event = match listing {
                Some(_) => {
                    timeout(DEADLINE, self.events.next()).await.map_err(|_| self.cluster.timed_out())?
                }
                None => tokio::select! {
                    event = self.events.next() => event,
                    _ = self.doubts.changed() => return Err(Error::from_status(410, "the connection may be dead")),
                },
            };
            match event.expect("kube's watcher never ends").map_err(|error| self.failure(error))? {
                Event::Init => {
                    self.doubts.mark_unchanged();
                    listing = Some(Vec::new());
                }
                Event::InitApply(object) => listing.get_or_insert_default().extend((self.keep)(object)),
                Event::InitDone => return Ok(Update::Listed(listing.unwrap_or_default())),
                Event::Delete(object) => return Ok(Update::Deleted(object)),
                Event::Apply(object) => {
                    if let Some(object) = (self.keep)(object) {
                        return Ok(Update::Changed(object));
                    }
                }
            }
        }
    }

    fn failure(&self, error: watcher::Error) -> Error {
        use watcher::Error::*;
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
                self.cluster.failure(error)
            }
            WatchError(status) => Error::from_status(status.code, &status.message),
            NoResourceVersion => Error::Refused { code: 405, message: error.to_string() },
        }
    }
}

/// Any object, in the shape that kube's watcher needs.
#[derive(Debug, Clone)]
struct Raw<const ONLY_METADATA: bool> {
    metadata: Box<ObjectMeta>,
    json: Value,
}

impl<'de, const ONLY_METADATA: bool> Deserialize<'de> for Raw<ONLY_METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Value::deserialize(deserializer)?;
        crate::plan::pack_field_sets(&mut json);
        let resource_version = Some(json.resource_version().to_owned());
        Ok(Self { metadata: Box::new(ObjectMeta { resource_version, ..Default::default() }), json })
    }
}

impl<const ONLY_METADATA: bool> kube::Resource for Raw<ONLY_METADATA> {
    type DynamicType = Query;
    type Scope = DynamicResourceScope;

    fn metadata_api() -> bool {
        ONLY_METADATA
    }

    fn kind(query: &Query) -> Cow<'_, str> {
        Cow::Borrowed(&query.resource.kind.name)
    }

    fn group(query: &Query) -> Cow<'_, str> {
        Cow::Borrowed(&query.resource.kind.group)
    }

    fn version(query: &Query) -> Cow<'_, str> {
        query.resource.api_version.rsplit('/').next().unwrap_or_default().into()
    }

    fn plural(query: &Query) -> Cow<'_, str> {
        Cow::Borrowed(&query.resource.plural)
    }

    fn url_path(query: &Query, _: Option<&str>) -> String {
        query.resource.path(&query.namespace, "")
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
