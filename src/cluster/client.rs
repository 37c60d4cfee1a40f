//! One connection to a cluster, and requests with a deadline.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, RwLock};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::{Stream, StreamExt, stream};
use http::{Method, Request, StatusCode, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Connections, Discovery, Error, credentials, transport};
use crate::secret;

/// Requests in flight at once. The server gains nothing from more.
const CONCURRENCY: usize = 16;

/// For a request and its retries. Admission webhooks alone may take 30 seconds.
pub(super) const DEADLINE: Duration = Duration::from_secs(45);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// How long after a failed connection the server may still be starting.
const STARTUP: Duration = Duration::from_secs(60);
const STARTING: &str = "it is not ready";
const RETRIES_AFTER_FAULT: u32 = 2;

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: kube::Client,
    pub(super) discovery: Arc<RwLock<Arc<Discovery>>>,
    /// With this, no write is sent after that time.
    pub(super) tenure: Option<watch::Receiver<Instant>>,
    /// A change tells each watch to start over.
    pub(super) doubts: watch::Sender<()>,
    /// When a connection last failed, unless the server has been found ready since.
    pub(super) lost_at: Arc<Mutex<Option<Instant>>>,
    /// The server's URL.
    pub server: Arc<str>,
    /// For people: the kubeconfig's context, or else the server.
    pub name: Arc<str>,
}

/// A request that can be sent again.
pub(super) struct Call<'a> {
    pub method: Method,
    pub path: String,
    /// The content type of the body or, without one, the type to accept.
    pub media: &'a str,
    pub body: Option<&'a Value>,
}

impl<'a> Call<'a> {
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), media: "application/json", body: None }
    }

    pub fn with_body(method: Method, path: impl Into<String>, body: &'a Value) -> Self {
        Self { method, body: Some(body), ..Self::get(path) }
    }
}

/// Runs requests side by side, and gives their answers as they come.
pub fn concurrently<F: Future>(requests: impl IntoIterator<Item = F>) -> impl Stream<Item = F::Output> {
    stream::iter(requests).buffer_unordered(CONCURRENCY)
}

impl Cluster {
    /// Connects as kubectl would, and learns which kinds the cluster has.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let cluster = Self::new(kubeconfig, context, Connections::Shared).await?;
        cluster.discover().await?;
        Ok(cluster)
    }

    /// Sends no request yet, and so knows no kind.
    pub async fn new(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        connections: Connections,
    ) -> anyhow::Result<Self> {
        let (mut config, context) = configuration(kubeconfig, context)
            .await
            .context("no cluster to talk to; set KUBECONFIG, or pass --kubeconfig and --context")?;
        let server: Arc<str> = config.cluster_url.to_string().trim_end_matches('/').into();
        let url = url::Url::parse(&server).context("the kubeconfig's server is no URL")?;
        ensure!(
            secret::may_travel_to(&url),
            "{server} would carry credentials and Secrets unencrypted; use an https address"
        );
        credentials::trim_token_file(&mut config.auth_info);
        // kube's own retries go on for minutes, and on loopback compression only costs time.
        config.default_retry = false;
        config.disable_compression |= secret::is_loopback(&url);
        config.connect_timeout = Some(CONNECT_DEADLINE);
        config.headers.push((header::USER_AGENT, concat!("nimsync/", env!("CARGO_PKG_VERSION")).parse()?));
        let client = transport::client(config, connections)
            .map_err(|error| anyhow!("cannot use the kubeconfig: {}", credentials::cause(error)))?;
        Ok(Self {
            client,
            discovery: Arc::default(),
            tenure: None,
            lost_at: Arc::default(),
            doubts: watch::Sender::new(()),
            name: context.map_or(server.clone(), Arc::from),
            server,
        })
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Error> {
        let body = self.send(call).await?;
        // The parser's message could quote a Secret.
        serde_json::from_slice(&body).map_err(|_| self.unreachable("its answer is not the Kubernetes API's"))
    }

    /// Yields to a busy server until the deadline, and tries again after a fault that often passes.
    pub(super) async fn send(&self, call: Call<'_>) -> Result<Vec<u8>, Error> {
        let deadline = Instant::now() + DEADLINE;
        let mut faults = 0;
        loop {
            if call.method != Method::GET
                && self.tenure.as_ref().is_some_and(|end| *end.borrow() <= Instant::now())
            {
                return Err(self.unreachable("the Lease was not renewed in time"));
            }
            let answer = timeout_at(deadline, self.exchange(&call)).await;
            let (error, retry_after) = match answer.map_err(|_| self.timed_out())? {
                Ok((parts, body)) if parts.status.is_success() => return Ok(body),
                Ok((parts, body)) => {
                    let seconds =
                        parts.headers.get(header::RETRY_AFTER).and_then(|v| v.to_str().ok()?.parse().ok());
                    let is_busy = parts.status == StatusCode::TOO_MANY_REQUESTS;
                    (Error::from_body(parts.status.as_u16(), &body), is_busy.then(|| seconds.unwrap_or(1u32)))
                }
                Err(error) => (self.failure(error), None),
            };
            let error = self.unless_starting(error).await;
            let may_pass =
                matches!(error, Error::Unreachable { .. } | Error::Refused { code: 502..=504, .. });
            let pause = match retry_after {
                Some(seconds) => {
                    Duration::from_secs(seconds.into()) + Duration::from_millis(fastrand::u64(20..200))
                }
                None if may_pass && faults < RETRIES_AFTER_FAULT => {
                    faults += 1;
                    Duration::from_millis(100) * faults
                }
                None => return Err(error),
            };
            if Instant::now() + pause >= deadline {
                return Err(error);
            }
            sleep(pause).await;
        }
    }

    async fn exchange(&self, call: &Call<'_>) -> Result<(http::response::Parts, Vec<u8>), kube::Error> {
        let request = Request::builder().method(&call.method).uri(&call.path);
        let request = match call.body {
            Some(body) => {
                request.header(header::CONTENT_TYPE, call.media).body(body.to_string().into_bytes().into())
            }
            None => request.header(header::ACCEPT, call.media).body(Vec::new().into()),
        };
        let (parts, body) = self.client.send(request.map_err(kube::Error::HttpError)?).await?.into_parts();
        Ok((parts, body.collect_bytes().await?.into()))
    }

    pub(super) fn failure(&self, error: kube::Error) -> Error {
        match error {
            kube::Error::Api(status) => Error::from_status(status.code, &status.message),
            error => {
                self.suspect_restart();
                self.unreachable(&credentials::cause(error))
            }
        }
    }

    /// Until it has read its roles and CRDs, a restarted server denies all and knows no custom kind.
    pub fn suspect_restart(&self) {
        *self.lost_at() = Some(Instant::now());
    }

    pub(super) async fn ensure_started(&self) -> Result<(), Error> {
        if self.may_be_starting() {
            let answer = timeout(CONNECT_DEADLINE, self.exchange(&Call::get("/readyz"))).await;
            let (parts, _) =
                answer.map_err(|_| self.unreachable(STARTING))?.map_err(|error| self.failure(error))?;
            if parts.status.is_server_error() || parts.status == StatusCode::TOO_MANY_REQUESTS {
                return Err(self.unreachable(STARTING));
            }
            *self.lost_at() = None;
        }
        Ok(())
    }

    /// Even if the server is ready by now, the answer may be from before.
    pub(super) async fn unless_starting(&self, error: Error) -> Error {
        if !self.may_be_starting() || !(error.is_denied() || error.is_not_found()) {
            return error;
        }
        self.ensure_started().await.err().unwrap_or_else(|| self.unreachable(STARTING))
    }

    fn may_be_starting(&self) -> bool {
        self.lost_at().is_some_and(|time| time.elapsed() < STARTUP)
    }

    fn lost_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.lost_at.lock().expect("no panic holds this lock")
    }

    pub(super) fn timed_out(&self) -> Error {
        self.unreachable(&format!("no answer within {} seconds", DEADLINE.as_secs()))
    }

    pub(super) fn unreachable(&self, cause: &str) -> Error {
        Error::Unreachable { server: self.server.to_string(), cause: cause.to_owned() }
    }
}

/// With the name of the context, if it came from a kubeconfig.
async fn configuration(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<(kube::Config, Option<String>)> {
    // A named kubeconfig that is broken must not fall back to the cluster that this pod runs in.
    let is_named = kubeconfig.is_some() || context.is_some() || std::env::var_os("KUBECONFIG").is_some();
    let file = match kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
        Err(_) if !is_named && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            return Ok((kube::Config::incluster()?, None));
        }
        // The parser's message would quote the file, and with it a token.
        Err(kube::config::KubeconfigError::Parse(_)) => anyhow::bail!("the kubeconfig is malformed"),
        Err(kube::config::KubeconfigError::ReadConfig(cause, path)) => {
            anyhow::bail!("cannot read {}: {cause}", path.display())
        }
        file => file?,
    };
    let context = context.map(str::to_owned).or(file.current_context.clone());
    let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
    Ok((kube::Config::from_custom_kubeconfig(file, &options).await?, context))
}
