//! The status page. It is rendered here; a short script asks for it again and patches what differs.

mod pages;
mod peer;
mod picture;

use std::net::IpAddr;
use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::watch::Receiver;

use crate::report::Report;
use crate::report::status::Status;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
    img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// All that the pages show.
pub struct View {
    pub status: Status,
    /// Newest first.
    pub reports: Vec<Arc<Report>>,
    /// Why the rest is out of date, if it is.
    pub fault: Option<String>,
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
}

/// The pages show what this user's kubeconfig may read, so they are not for the machine's other users.
pub async fn serve(listener: TcpListener, views: Receiver<View>) {
    let routes = routes(views);
    let refusal = (StatusCode::FORBIDDEN, "This page is only for the user who runs `nimsync ui`.\n");
    let refusal = Router::new().fallback(async move || refusal);
    crate::web::serve(listener, |stream| if peer::is_welcome(stream) { &routes } else { &refusal }.clone())
        .await;
}

fn routes(views: Receiver<View>) -> Router {
    let asset = |media, text| get(async move || ([(header::CONTENT_TYPE, media)], text));
    Router::new()
        .route("/", get(overview))
        .route("/commit/{revision}", get(commit))
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .route("/live.js", asset("text/javascript", include_str!("live.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .with_state(views)
        .layer(from_fn(guard))
}

async fn overview(State(views): State<Receiver<View>>, Query(search): Query<Search>) -> Response {
    html(pages::Overview::new(&views.borrow(), &search.q))
}

async fn commit(State(views): State<Receiver<View>>, Path(revision): Path<String>) -> Response {
    let view = views.borrow();
    match view.reports.iter().find(|report| report.commit == revision) {
        Some(report) => html(pages::Commit { view: &view, report }),
        None => (StatusCode::NOT_FOUND, "The cluster keeps no report of that commit.\n").into_response(),
    }
}

fn html(page: impl Template) -> Response {
    page.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// Another site can point its own name at 127.0.0.1, but the browser then sends that name as the host.
async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let mut response = match host.is_some_and(is_loopback) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "This page answers only at localhost.\n").into_response(),
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// At any port, so that a tunnel works.
fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_are_ours() {
        for host in ["localhost", "localhost:9000", "127.0.0.1:8484", "[::1]:8484"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:8484", "0.0.0.0"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
