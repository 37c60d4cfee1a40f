//! `/webhook`, `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{any, get};
use futures::StreamExt;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::board::Board;
use super::metrics;
use super::webhook::Proof;

const LARGEST_WEBHOOK: usize = 25 << 20;
/// The forges give up after ten seconds themselves.
const BODY_DEADLINE: Duration = Duration::from_secs(10);
const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, board: Board, trigger: Arc<Notify>) {
    let probe = |outcome: Result<(), String>| {
        outcome.map(|()| "ok\n").map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why + "\n"))
    };
    let routes = Router::new()
        .route("/healthz", get(async move |State(board): State<Board>| probe(board.health())))
        .route("/readyz", get(async move |State(board): State<Board>| probe(board.readiness())))
        .route(
            "/metrics",
            get(async |State(board): State<Board>| {
                ([(header::CONTENT_TYPE, METRICS_TYPE)], metrics::render(&board.facts()))
            }),
        )
        .with_state(board)
        .route("/webhook", any(webhook))
        .with_state(trigger);
    crate::web::serve(listener, |_| routes.clone()).await;
}

/// A delivery is only a hint to fetch, so its body is checked as it streams by, and never parsed.
async fn webhook(State(trigger): State<Arc<Notify>>, headers: HeaderMap, body: Body) -> impl IntoResponse {
    const UNSIGNED: (StatusCode, &str) =
        (StatusCode::UNAUTHORIZED, "the webhook is not signed with this agent's secret\n");
    const TOO_LARGE: (StatusCode, &str) =
        (StatusCode::PAYLOAD_TOO_LARGE, "a webhook may have 25 MiB at most\n");
    let secret =
        crate::secret::from_env("NIMSYNC_WEBHOOK_SECRET").inspect_err(|error| tracing::error!("{error}"));
    let Some(mut proof) = secret.ok().flatten().and_then(|secret| Proof::of(&headers, &secret)) else {
        return UNSIGNED;
    };
    let length =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if length.is_some_and(|length| length > LARGEST_WEBHOOK) {
        return TOO_LARGE;
    }

    let read = async {
        let (mut chunks, mut size) = (body.into_data_stream(), 0);
        while let Some(Ok(chunk)) = chunks.next().await {
            size += chunk.len();
            if size > LARGEST_WEBHOOK {
                return TOO_LARGE;
            }
            proof.read(&chunk);
        }
        if !proof.holds() {
            return UNSIGNED;
        }
        trigger.notify_one();
        (StatusCode::OK, "ok\n")
    };
    timeout(BODY_DEADLINE, read)
        .await
        .unwrap_or((StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n"))
}
