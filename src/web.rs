//! Serves HTTP with the limits that axum's own server lacks.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// So that clients which only connect cannot use up the file descriptors that syncing needs.
const MOST_CONNECTIONS: usize = 256;
const HEADER_DEADLINE: Duration = Duration::from_secs(5);

pub async fn serve(mut listener: TcpListener, routes_for: impl Fn(&TcpStream) -> Router) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let service = TowerToHyperService::new(routes_for(&stream));
        tokio::spawn(async move {
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE);
            let _client_left = server.serve_connection(TokioIo::new(stream), service).await;
            drop(slot);
        });
    }
}
