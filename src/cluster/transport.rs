//! The HTTP client under every request.

use std::time::Duration;

use anyhow::Result;
use http::Request;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

/// How long a shared connection may be silent before it is pinged, and then before it is given up.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether requests that are under way together share a connection. A watch always has its own, since a
/// connection carries only so many requests at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connections {
    /// Over HTTP/2, if the server offers it. Otherwise handshakes would be a third of a small command's work.
    Shared,
    /// For the agent, whose Lease cannot wait until a shared connection is found to be dead.
    Separate,
}

/// kube's own client leaves Nagle's algorithm on, which holds up a new connection's first request for 40 ms.
/// It serves only behind a proxy.
pub fn client(config: kube::Config, connections: Connections) -> Result<kube::Client> {
    if config.proxy_url.is_some() {
        return Ok(config.try_into()?);
    }
    let tls = config.rustls_client_config()?;
    let separate = pool(&config, tls.clone(), Connections::Separate)?;
    let chosen = pool(&config, tls, connections)?;
    let send = move |request: Request<Body>| {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        if is_watch { &separate } else { &chosen }.request(request)
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service_fn(send);
    Ok(kube::Client::new(service, config.default_namespace))
}

type Pool = Client<TimeoutConnector<hyper_rustls::HttpsConnector<HttpConnector>>, Body>;

fn pool(config: &kube::Config, tls: rustls::ClientConfig, connections: Connections) -> Result<Pool> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let mut connector = TimeoutConnector::new(match connections {
        Connections::Shared => https.enable_all_versions().wrap_connector(tcp),
        Connections::Separate => https.enable_http1().wrap_connector(tcp),
    });
    connector.set_connect_timeout(config.connect_timeout);
    Ok(Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(PATIENCE)
        .http2_keep_alive_timeout(PATIENCE)
        .build(connector))
}
