//! Prepared requests to the API server, and a watch that tells when each change arrived.

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt, stream};
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use nimsync::manifest::Object;
use nimsync::plan::{self, Comparison, Set, Terms};
use sandbox::User;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// As many as nimsync keeps in flight.
const CONCURRENCY: usize = 16;
/// For one change.
const PATIENCE: Duration = Duration::from_secs(120);

pub type Request = http::Request<Vec<u8>>;

pub struct Api {
    client: kube::Client,
    runtime: Runtime,
}

impl Api {
    pub fn new(user: &User) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(&user.kubeconfig).unwrap();
            let mut config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            (config.proxy_url, config.read_timeout, config.disable_compression) = (None, None, true);
            config.try_into().unwrap()
        });
        Self { client, runtime }
    }

    /// Sends them side by side. Each must succeed.
    pub fn send(&self, requests: impl IntoIterator<Item = Request>) {
        let send = async |request| _ = self.client.request_text(request).await.unwrap();
        self.runtime.block_on(stream::iter(requests).for_each_concurrent(CONCURRENCY, send));
    }

    pub fn watch(&self, collection: &str) -> Watch {
        let path = format!("{collection}?watch=true&resourceVersion=0&timeoutSeconds=3600");
        let (client, (sender, events)) = (self.client.clone(), channel());
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        let (opened, is_open) = channel();
        self.runtime.spawn(async move {
            let mut lines = Box::pin(client.request_stream(request).await.unwrap().lines());
            opened.send(()).unwrap();
            while let Some(Ok(line)) = lines.next().await
                && sender.send((Instant::now(), line)).is_ok()
            {}
        });
        is_open.recv().unwrap();
        Watch(events)
    }
}

/// Events stay text, so that following them takes little from what is measured.
pub struct Watch(Receiver<(Instant, String)>);

impl Watch {
    /// Skips to the next event that has this text, and tells when it arrived.
    pub fn next(&self, text: &str) -> Instant {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.0.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok((arrival, event)) if event.contains(text) => return arrival,
                Ok(_) => {}
                Err(error) => panic!("no change with {text} came: {error}"),
            }
        }
    }

    /// When the last of so many events of a type, such as `ADDED`, arrived.
    pub fn last_of(&self, count: usize, event_type: &str) -> Instant {
        let text = format!(r#"{{"type":"{event_type}""#);
        (0..count).map(|_| self.next(&text)).max().expect("the count is not zero")
    }
}

pub fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}/namespaces/{namespace}/{}s", kind.to_lowercase())
}

pub fn path(object: &Value, namespace: &str) -> String {
    let [api_version, kind, name] =
        [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap());
    format!("{}/{name}", collection(api_version, kind, namespace))
}

pub fn apply(object: &Value, namespace: &str) -> Request {
    let uri = path(object, namespace) + "?fieldManager=floor&fieldValidation=Strict&force=true";
    request(Method::PATCH, &uri, "application/apply-patch+yaml", &as_member(object, namespace))
}

/// With the label and the annotation that nimsync adds, which the server must parse and store too.
fn as_member(object: &Value, namespace: &str) -> Value {
    let mut object = Object::new(object.clone(), Default::default());
    object.set_namespace(namespace);
    let (set, config, autoscaled) =
        (&Set::new(namespace, "nimsync"), &Default::default(), &Default::default());
    match plan::compare(&object, None, Terms { set, config, autoscaled, adopt: false }) {
        Comparison::Differs(draft) => draft.body,
        _ => unreachable!("an object that is not there differs"),
    }
}

pub fn create(object: &Value, namespace: &str) -> Request {
    request(Method::POST, path(object, namespace).rsplit_once('/').unwrap().0, "application/json", object)
}

pub fn merge(path: &str, manager: &str, patch: &Value) -> Request {
    request(Method::PATCH, &format!("{path}?fieldManager={manager}"), "application/merge-patch+json", patch)
}

pub fn delete(path: &str) -> Request {
    http::Request::delete(path).body(Vec::new()).unwrap()
}

fn request(method: Method, uri: &str, media: &str, body: &Value) -> Request {
    let request = http::Request::builder().method(method).uri(uri).header("content-type", media);
    request.body(body.to_string().into_bytes()).unwrap()
}
