//! A proxy on loopback in front of a cluster's API server, which fails on request.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use futures::stream;
use http::{StatusCode, header};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Cluster, must};
use crate::User;
use crate::client::Task;
use crate::{https, proxy};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Every so-manieth request gets this status, and never reaches the server.
    Refuse { status: u16, one_in: u64 },
    /// Every so-manieth request is carried out, and then answered with 502.
    LoseAnswer { one_in: u64 },
    /// Each new watch gets a 503.
    RefuseWatches,
    /// No request is answered while this lasts, and each open watch stays silent for good.
    Hang,
}

/// It forwards the caller's token, so a user with a certificate cannot go through it. Dropping it ends it.
pub struct FaultyProxy {
    port: u16,
    relay: Arc<Relay>,
    _task: Task,
}

struct Relay {
    server: String,
    client: reqwest::Client,
    fault: watch::Sender<Fault>,
    compactions: watch::Sender<()>,
    count: AtomicU64,
}

impl Cluster {
    #[track_caller]
    pub fn faulty_proxy(&self) -> FaultyProxy {
        must(self.runtime.block_on(async {
            let authority = reqwest::Certificate::from_pem(&fs::read(self.folder().join("ca.crt"))?)?;
            let relay = Arc::new(Relay {
                server: format!("https://127.0.0.1:{}", self.port()),
                client: reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build()?,
                fault: watch::Sender::default(),
                compactions: watch::Sender::default(),
                count: AtomicU64::new(1),
            });
            let routes = Router::new().route("/refuse", routing::post(refuse)).fallback(handle);
            let (port, task) = https::serve(self.folder(), routes.with_state(relay.clone())).await?;
            Ok(FaultyProxy { port, relay, _task: task })
        }))
    }
}

impl FaultyProxy {
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The same user, going through the proxy.
    pub fn reroute(&self, user: &User) -> User {
        proxy::reroute(user, self.port)
    }

    pub fn set(&self, fault: Fault) {
        self.relay.fault.send_replace(fault);
    }

    /// Ends each open watch as the server does when its place in the history is gone.
    pub fn compact(&self) {
        self.relay.compactions.send_replace(());
    }

    /// An admission webhook that refuses everything. The cluster's authority vouches for it.
    pub fn refusing_webhook(&self) -> String {
        format!("https://127.0.0.1:{}/refuse", self.port)
    }
}

async fn refuse(Json(review): Json<Value>) -> Json<Value> {
    let response =
        json!({"uid": review["request"]["uid"], "allowed": false, "status": {"message": "not today"}});
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

async fn handle(State(relay): State<Arc<Relay>>, request: Request) -> Response {
    let is_due = |one_in| relay.count.fetch_add(1, Ordering::Relaxed).is_multiple_of(one_in);
    let fault = *relay.fault.borrow();
    match fault {
        Fault::Refuse { status, one_in } if is_due(one_in) => return failure(status),
        Fault::LoseAnswer { one_in } if is_due(one_in) => {
            drop(forward(&relay, request).await);
            return failure(502);
        }
        Fault::RefuseWatches if request.uri().query().is_some_and(|it| it.contains("watch=true")) => {
            return failure(503);
        }
        Fault::Hang => {
            drop(relay.fault.subscribe().wait_for(|fault| *fault != Fault::Hang).await);
            return failure(504);
        }
        _ => {}
    }
    forward(&relay, request).await.unwrap_or_else(|_| broken_connection())
}

async fn forward(relay: &Relay, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::ACCEPT_ENCODING);
    let path = head.uri.path_and_query().map_or("", |it| it.as_str());
    let signals = (relay.fault.subscribe(), relay.compactions.subscribe());
    let request = relay.client.request(head.method, format!("{}{path}", relay.server)).headers(head.headers);
    let answer = request.body(axum::body::to_bytes(body, usize::MAX).await?).send().await?;
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    let body = match status.is_success() && path.contains("watch=true") {
        true => watch_body(answer, signals),
        false => answer.bytes().await?.into(),
    };
    Ok((status, headers, body).into_response())
}

fn watch_body(answer: reqwest::Response, signals: (watch::Receiver<Fault>, watch::Receiver<()>)) -> Body {
    Body::from_stream(stream::unfold(Some((answer, signals, true)), async |state| {
        let (mut answer, (mut fault, mut compactions), is_between_events) = state?;
        let chunk = tokio::select! {
            chunk = answer.chunk() => chunk.transpose()?,
            true = async { fault.wait_for(|fault| *fault == Fault::Hang).await.is_ok() } => std::future::pending().await,
            Ok(()) = compactions.changed(), if is_between_events => {
                let event = json!({"type": "ERROR", "object": status(410)});
                return Some((Ok(Bytes::from(format!("{event}\n"))), None));
            }
        };
        let rest = chunk.as_ref().ok().map(|chunk| (answer, (fault, compactions), chunk.ends_with(b"\n")));
        Some((chunk, rest))
    }))
}

fn status(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": format!("the proxy says {code}")})
}

fn failure(code: u16) -> Response {
    (StatusCode::from_u16(code).expect("a status code"), [(header::RETRY_AFTER, "0")], Json(status(code)))
        .into_response()
}

/// What the caller would meet without a proxy.
fn broken_connection() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(std::io::Error::other("the server is down"))]))
        .into_response()
}
