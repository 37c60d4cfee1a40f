//! libgit2's settings for the whole process.

use std::time::Duration;

use super::Error;
use super::access::variable;

/// How long a server may stay silent.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Call this first in `main`: libgit2's settings, and the environment that it edits, have no lock.
pub fn init() -> Result<(), Error> {
    let timeout =
        variable("NIMSYNC_GIT_TIMEOUT").map_or(Ok(TIMEOUT), |text| humantime::parse_duration(&text));
    let timeout = timeout.map_err(|error| Error::Unusable(format!("NIMSYNC_GIT_TIMEOUT: {error}")))?;
    let milliseconds = timeout.as_millis().try_into().unwrap_or(i32::MAX).max(1);
    // SAFETY: no other thread is running yet.
    unsafe {
        git2::opts::set_server_connect_timeout_in_milliseconds(milliseconds)?;
        git2::opts::set_server_timeout_in_milliseconds(milliseconds)?;
        if let Some(file) = variable("NIMSYNC_GIT_CA_FILE") {
            git2::opts::set_ssl_cert_file(&file).map_err(|_| {
                Error::Unusable(format!("NIMSYNC_GIT_CA_FILE: cannot read PEM certificates from {file}"))
            })?;
        }
        // Git's own settings serve too. One that is stale must not stop work on a folder.
        let configured = || git2::Config::open_default().ok()?.get_path("http.sslCAInfo").ok();
        if let Some(file) = variable("GIT_SSL_CAINFO").map(Into::into).or_else(configured) {
            let _ = git2::opts::set_ssl_cert_file(file);
        }
    }
    Ok(())
}
