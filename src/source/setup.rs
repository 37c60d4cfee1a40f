//! libgit2's settings for the whole process.

use std::collections::BTreeSet;
use std::env;
use std::sync::Once;
use std::time::Duration;

use super::Error;
use crate::secret::variable;

/// How long a server may stay silent.
const TIMEOUT: Duration = Duration::from_secs(30);
const BUNDLE: &str = "SSL_CERT_FILE";

/// Call this first in `main`: libgit2's settings, and the environment that it edits, have no lock.
pub fn init() -> Result<(), Error> {
    let timeout =
        variable("NIMSYNC_GIT_TIMEOUT").map_or(Ok(TIMEOUT), |text| humantime::parse_duration(&text));
    let timeout = timeout.map_err(|error| Error::Unusable(format!("NIMSYNC_GIT_TIMEOUT: {error}")))?;
    let milliseconds = timeout.as_millis().try_into().unwrap_or(i32::MAX).max(1);
    // SAFETY: no other thread is running yet.
    unsafe {
        // The first call starts libgit2, which would parse every authority of the system: most of a small
        // `render`'s time. See `trust_system_authorities`.
        let bundle = env::var_os(BUNDLE);
        env::set_var(BUNDLE, "/dev/null");
        let started = git2::opts::set_server_connect_timeout_in_milliseconds(milliseconds);
        match bundle {
            Some(bundle) => env::set_var(BUNDLE, bundle),
            None => env::remove_var(BUNDLE),
        }
        started?;
        git2::opts::set_server_timeout_in_milliseconds(milliseconds)?;
        if let Some(file) = variable("NIMSYNC_GIT_CA_FILE") {
            git2::opts::set_ssl_cert_file(&file).map_err(|_| {
                Error::Unusable(format!("NIMSYNC_GIT_CA_FILE: cannot read PEM certificates from {file}"))
            })?;
        }
    }
    Ok(())
}

/// Loads what [`init`] put off. Call it before any use of TLS.
pub fn trust_system_authorities() {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        // Git's own settings serve too. One that is stale must not stop the work.
        let configured = || git2::Config::open_default().ok()?.get_path("http.sslCAInfo").ok();
        let of_git = variable("GIT_SSL_CAINFO").map(Into::into).or_else(configured);
        for bundle in BTreeSet::from_iter(openssl_probe::probe().cert_file.into_iter().chain(of_git)) {
            // SAFETY: only TLS connections read the store, and each waits for this.
            let _ = unsafe { git2::opts::set_ssl_cert_file(bundle) };
        }
    });
}
