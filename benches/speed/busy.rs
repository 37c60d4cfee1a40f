//! An operator that never stops writing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::api;
use crate::lab::Site;

const STATUSES_A_SECOND: u32 = 100;

/// Writes one model's status after another, until it is dropped.
pub struct BusyOperator {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl BusyOperator {
    pub fn start(site: &Site) -> Self {
        let status = |model| api::path(model, &site.namespace) + "/status";
        let paths: Vec<_> = site.fleet.models.iter().map(status).collect();
        let (api, stop) = (api::Api::new(&site.cluster.new_admin()), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            let start = Instant::now();
            for (count, path) in
                (1..).zip(paths.iter().cycle()).take_while(|_| !stopped.load(Ordering::Relaxed))
            {
                let condition = json!({
                    "type": "Ready", "status": "False", "reason": "NotReady",
                    "message": format!("Waiting for the rollout, look {count}"),
                    "lastTransitionTime": "2026-01-01T00:00:00Z",
                });
                api.send([api::merge(
                    path,
                    "manager",
                    &json!({"status": {"state": "NotReady", "conditions": [condition]}}),
                )]);
                sleep((Duration::from_secs(count) / STATUSES_A_SECOND).saturating_sub(start.elapsed()));
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for BusyOperator {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || thread::panicking(), "the statuses were not written");
    }
}
