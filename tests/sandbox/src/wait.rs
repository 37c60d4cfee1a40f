//! Bounded waiting.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Generous, since tests share a few cores with several control planes.
const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `done` holds. Panics, naming `what`, after 90 seconds.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    if let Err(error) = poll(what, || Ok(done())) {
        panic!("{error}");
    }
}

pub(crate) fn poll(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        ensure!(start.elapsed() < PATIENCE, "gave up after {PATIENCE:?} of waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(250)),
        );
    }
    Ok(())
}
