//! A GitHub App's tokens, which last an hour.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use reqwest::Method;
use rustls::SignatureScheme;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Forge;
use crate::manifest::Json;
use crate::publish::{Error, Result, secret};

pub const ID: &str = "NIMSYNC_GITHUB_APP_ID";
const KEY: &str = "NIMSYNC_GITHUB_APP_KEY";
const RENEWED_AFTER: Duration = Duration::from_secs(50 * 60);

pub struct App {
    id: String,
    token: Mutex<Option<(String, Instant)>>,
}

impl App {
    pub fn new(id: String) -> Self {
        Self { id, token: Mutex::default() }
    }

    pub async fn token(&self, forge: &Forge, is_revoked: bool) -> Result<String> {
        let mut kept = self.token.lock().await;
        if let Some((token, _)) =
            kept.as_ref().filter(|(_, made)| !is_revoked && made.elapsed() < RENEWED_AFTER)
        {
            return Ok(token.clone());
        }
        let path = format!("app/installations/{}/access_tokens", self.installation(forge).await?["id"]);
        let answer = forge.call_with(self.proof()?, Method::POST, &path, Some(&json!({}))).await?;
        Ok(kept.insert((answer.body["token"].text().to_owned(), Instant::now())).0.clone())
    }

    pub async fn login(&self, forge: &Forge) -> Result<Option<String>> {
        Ok(self.installation(forge).await?["app_slug"].as_str().map(|slug| format!("{slug}[bot]")))
    }

    async fn installation(&self, forge: &Forge) -> Result<Value> {
        match forge.call_with(self.proof()?, Method::GET, &forge.path("installation"), None).await {
            Err(Error::Refused(_, why)) => {
                Err(Error::Denied(format!("{why}; install the App on the repository")))
            }
            answer => Ok(answer?.body),
        }
    }

    /// A JSON Web Token. It starts in the past and ends early, since clocks differ.
    fn proof(&self) -> Result<String> {
        let now = Timestamp::now().as_second();
        let parts = [
            json!({"alg": "RS256", "typ": "JWT"}),
            json!({"iss": self.id, "iat": now - 60, "exp": now + 480}),
        ];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let sign = |pem: String| {
            let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
            let key = CryptoProvider::get_default()?.key_provider.load_private_key(key).ok()?;
            key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])?.sign(signed.as_bytes()).ok()
        };
        let unusable =
            || Error::Denied(format!("{KEY} or {KEY}_FILE must give the App's private RSA key, as PEM"));
        let signature = secret(KEY)?.and_then(sign).ok_or_else(unusable)?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
