//! Secrets and settings that the environment supplies.

use std::{env, fs, io};

/// Empty means unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variable `name`, or else the content of the file that `name` + `_FILE` names. Blank means unset.
///
/// Ask again for each use, so that a rotated file takes effect.
pub fn from_env(name: &str) -> io::Result<Option<String>> {
    let filled = |text: String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    if let Some(value) = env::var(name).ok().and_then(filled) {
        return Ok(Some(value));
    }
    let Some(file) = env::var(format!("{name}_FILE")).ok().and_then(filled) else { return Ok(None) };
    // The path is left out: it may be the secret, put into the wrong variable.
    let unreadable = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot read the file that {name}_FILE names: {error}"))
    };
    fs::read_to_string(file).map(filled).map_err(unreadable)
}

/// Whether a secret may be sent to this URL: over TLS, or to loopback.
pub fn may_travel_to(url: &url::Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_travel_only_over_tls_or_to_loopback() {
        let may = |url: &str| may_travel_to(&url.parse().unwrap());
        assert!(may("https://git.example") && may("http://127.0.0.1:3000") && may("http://[::1]/"));
        assert!(!may("http://git.example") && !may("http://localhost.example") && !may("http://10.0.0.1"));
    }
}
