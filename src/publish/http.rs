//! One request, and what its answer means for the next try.

use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Client, RequestBuilder, redirect};
use serde_json::Value;
use url::Url;

use super::{Error, Result};
use crate::manifest::redact;
use crate::secret;
use crate::secret::variable;

const DEADLINE: Duration = Duration::from_secs(20);
/// What GitHub asks for when it names no wait.
const SECONDARY_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: u64 = 3600;

pub struct Answer {
    pub body: Value,
    pub has_next_page: bool,
}

/// A client for one server. It follows no redirect, so a secret reaches no other.
pub fn client(url: &Url, what: &str) -> anyhow::Result<Client> {
    ensure!(secret::may_travel_to(url), "{what} travels only over TLS or to loopback; use an https:// URL");
    let mut client = Client::builder()
        .user_agent(concat!("nimsync/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(DEADLINE);
    if secret::is_loopback(url) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        // It then works on a machine without authorities.
        client = client.tls_certs_only([]);
    } else if let Some(file) = variable("NIMSYNC_GIT_CA_FILE") {
        let pem = std::fs::read(&file).with_context(|| format!("cannot read NIMSYNC_GIT_CA_FILE, {file}"))?;
        client = client.tls_certs_merge(Certificate::from_pem_bundle(&pem)?);
    }
    Ok(client.build()?)
}

/// `what` names the request in errors, which leave out the `secrets` if the server repeats them.
pub async fn send(request: RequestBuilder, what: &str, secrets: &[String]) -> Result<Answer> {
    let failed = |error: reqwest::Error| {
        Error::Passing(format!("{what}: {:#}", anyhow::Error::new(error.without_url())), None)
    };
    let response = request.send().await.map_err(failed)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let text = response.text().await.map_err(failed)?;
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    if status.is_success() {
        let has_next_page = header(&headers, "link").is_some_and(|link| link.contains(r#"rel="next""#))
            || header(&headers, "x-next-page").is_some_and(|page| !page.is_empty());
        return Ok(Answer { body, has_next_page });
    }

    let message = body["message"].as_str().filter(|_| body["errors"].is_null()).unwrap_or(&text);
    let message: String = redact::line(&redact::values(message, secrets)).chars().take(300).collect();
    let why = format!("{what}: {status}: {message}");
    Err(match (status.as_u16(), wait(&headers, &message, Timestamp::now())) {
        (403, wait @ Some(_)) | (408 | 409 | 429 | 500.., wait) => Error::Passing(why, wait),
        (300..=399, _) => {
            Error::Denied(format!("{what}: {status}: no redirect is followed; give the new address"))
        }
        (401 | 403, _) => Error::Denied(why),
        (code, _) => Error::Refused(code, why),
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn wait(headers: &HeaderMap, message: &str, now: Timestamp) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<u64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_reset = reset.map(|reset| reset.saturating_sub(now.as_second().unsigned_abs()));
    let seconds = number("retry-after").or(until_reset).map(|seconds| seconds.min(LONGEST_WAIT));
    seconds.map(Duration::from_secs).or(message.contains("secondary rate limit").then_some(SECONDARY_LIMIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_rate_limit_gives_its_wait() {
        let seconds = |headers: &[(&str, &str)], message| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            wait(&headers.collect(), message, Timestamp::from_second(1000).unwrap()).map(|it| it.as_secs())
        };
        let (spent, reset) = (("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1090"));
        assert_eq!(seconds(&[("retry-after", "7"), spent, reset], ""), Some(7));
        assert_eq!(seconds(&[spent, reset], ""), Some(90));
        assert_eq!(seconds(&[], "You have exceeded a secondary rate limit"), Some(60));
        assert_eq!(seconds(&[("x-ratelimit-remaining", "9"), reset], "Resource not accessible"), None);
    }

    #[test]
    fn no_client_is_made_for_plain_http_off_this_machine() {
        let refusal = client(&"http://forge.example".parse().unwrap(), "the token").unwrap_err();
        assert!(refusal.to_string().contains("only over TLS"));
    }
}
