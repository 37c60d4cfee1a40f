//! The kubelet's HTTPS port, from which the API server fetches pod logs.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use http::StatusCode;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::model;
use super::script::{Fate, Script};
use crate::client::{Client, Json, Task};

pub async fn serve(client: &Client, folder: &std::path::Path) -> Result<(u16, Task)> {
    let certificate = CertificateDer::from_pem_file(folder.join("server.crt"))?;
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key"))?;
    let tls = rustls::ServerConfig::builder_with_provider(crate::use_ring())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = tcp.local_addr()?.port();

    let route = "/containerLogs/{namespace}/{pod}/{container}";
    let router = axum::Router::new().route(route, axum::routing::get(log)).with_state(client.clone());
    let mut task = Task::new();
    task.spawn(async move { drop(axum::serve(TlsListener(tcp, Arc::new(tls).into()), router).await) });
    Ok((port, task))
}

async fn log(
    State(client): State<Client>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(query): Query<HashMap<String, String>>,
) -> Result<String, StatusCode> {
    let pod = client.mirrored("Pod", &namespace, &pod).ok_or(StatusCode::NOT_FOUND)?;
    let container = pod["spec"]["containers"].items().iter().find(|found| found["name"] == *container);
    let lines = lines(&pod, container.ok_or(StatusCode::NOT_FOUND)?);
    let tail = query.get("tailLines").and_then(|count| count.parse().ok()).unwrap_or(usize::MAX);
    Ok(lines[lines.len().saturating_sub(tail)..].join("\n") + "\n")
}

fn lines(pod: &Value, container: &Value) -> Vec<String> {
    if model::prints_manifest(pod) {
        return vec![model::manifest().to_string()];
    }
    let last = match Script::of(container).fate {
        Fate::Crashes => "RuntimeError: CUDA out of memory while loading the model",
        Fate::Works => "INFO done",
        _ => "INFO still loading",
    };
    vec![format!("INFO starting {}", container["image"].text()), "INFO loading the model".into(), last.into()]
}

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = axum::serve::Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
