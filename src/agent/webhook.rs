//! How GitHub, GitLab and Gitea prove that a delivery is theirs.

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub enum Proof {
    /// The secret itself came along.
    Token,
    /// One of the claimed digests must be that of the body.
    Signature(Box<Hmac<Sha256>>, Vec<Vec<u8>>),
}

impl Proof {
    /// None if the headers alone show that the delivery is not to be believed.
    pub fn of(headers: &HeaderMap, secret: &str) -> Option<Self> {
        let header = |name: &str| headers.get(name)?.to_str().ok().filter(|value| !value.is_empty());
        let keyed = |key: &[u8]| Hmac::<Sha256>::new_from_slice(key).ok().map(Box::new);
        let github = || header("x-hub-signature-256")?.strip_prefix("sha256=");
        if let Some(digest) = header("x-gitea-signature").or(header("x-forgejo-signature")).or_else(github) {
            let digest = hex::decode(digest).ok().filter(|digest| digest.len() == 32)?;
            return Some(Self::Signature(keyed(secret.as_bytes())?, vec![digest]));
        }
        if let Some((signatures, key)) = header("webhook-signature").zip(secret.strip_prefix("whsec_")) {
            let mut mac = keyed(&BASE64_STANDARD.decode(key).ok()?)?;
            mac.update(format!("{}.{}.", header("webhook-id")?, header("webhook-timestamp")?).as_bytes());
            let digests =
                signatures.split(' ').filter_map(|it| BASE64_STANDARD.decode(it.strip_prefix("v1,")?).ok());
            return Some(Self::Signature(mac, digests.collect()));
        }
        // Hashing first hides the secret's length too.
        let token = Sha256::digest(header("x-gitlab-token")?);
        bool::from(token.as_slice().ct_eq(Sha256::digest(secret).as_slice())).then_some(Self::Token)
    }

    pub fn read(&mut self, chunk: &[u8]) {
        if let Self::Signature(mac, _) = self {
            mac.update(chunk);
        }
    }

    pub fn holds(self) -> bool {
        match self {
            Self::Token => true,
            Self::Signature(mac, digests) => {
                digests.iter().any(|digest| mac.clone().verify_slice(digest).is_ok())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second test case of RFC 4231.
    const BODY: &str = "what do ya want for nothing?";
    const DIGEST: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";

    fn is_believed(headers: &[(&str, &str)], secret: &str, body: &str) -> bool {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Proof::of(&headers, secret).is_some_and(|mut proof| {
            proof.read(body.as_bytes());
            proof.holds()
        })
    }

    #[test]
    fn each_forge_is_believed_with_the_secret_and_only_then() {
        let github = format!("sha256={DIGEST}");
        for header in
            [("x-hub-signature-256", &*github), ("x-gitea-signature", DIGEST), ("x-gitlab-token", "Jefe")]
        {
            assert!(is_believed(&[header], "Jefe", BODY), "{header:?}");
            assert!(!is_believed(&[header], "other", BODY), "{header:?}");
        }
        assert!(!is_believed(&[("x-gitea-signature", DIGEST)], "Jefe", "another body"));
        assert!(!is_believed(&[("x-gitea-signature", ""), ("x-hub-signature-256", "sha256=")], "Jefe", BODY));
        assert!(!is_believed(&[], "Jefe", BODY));
    }

    #[test]
    fn gitlabs_signature_covers_the_id_and_the_time() {
        let mut mac = Hmac::<Sha256>::new_from_slice(b"key").unwrap();
        mac.update(b"7.1700.body");
        let signature = format!("v1,AAAA v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let at =
            |time| [("webhook-signature", &*signature), ("webhook-id", "7"), ("webhook-timestamp", time)];
        assert!(is_believed(&at("1700"), "whsec_a2V5", "body"));
        assert!(!is_believed(&at("1701"), "whsec_a2V5", "body"));
    }
}
