//! Leader election: at most one agent writes to a set.
//!
//! Every write of the Lease is a compare-and-swap, and each side measures time on its own monotonic
//! clock: a standby from the last change that it saw, the leader from the start of its last renewal.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Cluster, Error, Mode};
use crate::manifest::{Id, Json, Kind};

/// A standby takes a Lease that has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The leader stops this long after its last renewal, well before a standby may start.
const TENURE: Duration = Duration::from_secs(10);
const RENEWAL_PERIOD: Duration = Duration::from_secs(3);
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// A hung connection must leave time to try another.
const ATTEMPT: Duration = Duration::from_secs(3);

pub struct Lease {
    cluster: Cluster,
    id: Id,
    holder: String,
    /// As last read or written.
    object: Option<Value>,
    /// When `object` last changed, or for our own write when that began.
    changed_at: Instant,
}

impl Lease {
    pub fn new(cluster: Cluster, id: Id, holder: String) -> Self {
        Self { cluster, id, holder, object: None, changed_at: Instant::now() }
    }

    /// Who holds the Lease now, going by its timestamps. Good enough to warn a person, not to elect.
    pub async fn current_holder(cluster: &Cluster, id: &Id) -> Result<Option<String>, Error> {
        let Some(lease) = cluster.find(id).await? else { return Ok(None) };
        let is_fresh =
            lease["spec"]["renewTime"].time().is_some_and(|time| time + DURATION > Timestamp::now());
        Ok(Some(holder_of(&lease).to_owned()).filter(|holder| is_fresh && !holder.is_empty()))
    }

    /// One try. It is false while another replica holds the Lease.
    pub async fn try_acquire(&mut self) -> Result<bool, Error> {
        let attempt = async {
            let found = self.cluster.find(&self.id).await?;
            if found != self.object {
                self.changed_at = Instant::now();
                // Its holder may be alive, and takes a renewal to notice the deletion.
                let was_deleted = found.is_none();
                self.object = found;
                if was_deleted {
                    sleep(RENEWAL_PERIOD).await;
                }
            }
            let is_free =
                self.object.as_ref().map(holder_of).is_none_or(|it| it.is_empty() || it == self.holder);
            if !is_free && self.changed_at.elapsed() < DURATION {
                return Ok(false);
            }
            match self.write(self.holder.clone()).await {
                Err(error) if error.is_conflict() => Ok(false),
                written => written.map(|()| true),
            }
        };
        timeout(ATTEMPT + RENEWAL_PERIOD, attempt).await.unwrap_or_else(|_| Err(self.cluster.timed_out()))
    }

    /// Renews the Lease, and returns when it is lost. All writing must stop then.
    pub async fn hold(&mut self) {
        let mut pause = RENEWAL_PERIOD;
        loop {
            let end = self.changed_at + TENURE;
            let renewal = async {
                sleep(pause).await;
                timeout(ATTEMPT, self.write(self.holder.clone())).await
            };
            pause = match timeout_at(end, renewal).await {
                Ok(Ok(Ok(()))) => RENEWAL_PERIOD,
                Ok(Ok(Err(error))) if error.is_conflict() || error.is_not_found() => return,
                Ok(_) if Instant::now() < end => RETRY_PERIOD,
                _ => return,
            };
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) {
        let release = async {
            // A renewal that was cut short may still have been written.
            self.object = self.cluster.find(&self.id).await?;
            match &self.object {
                Some(lease) if holder_of(lease) == self.holder => self.write(String::new()).await,
                _ => Ok(()),
            }
        };
        if !matches!(timeout(ATTEMPT, release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the Lease; a standby takes over when it expires");
        }
    }

    async fn write(&mut self, holder: String) -> Result<(), Error> {
        let began = Instant::now();
        let now = format!("{:.6}", Timestamp::now());
        let mut lease = self.object.clone().unwrap_or_else(|| {
            json!({
                "apiVersion": format!("{}/v1", Kind::LEASE.group), "kind": Kind::LEASE.name,
                "metadata": {"namespace": self.id.namespace, "name": self.id.name},
            })
        });
        if holder_of(&lease) != holder {
            lease["spec"]["acquireTime"] = now.as_str().into();
        }
        lease["spec"]["holderIdentity"] = holder.into();
        lease["spec"]["renewTime"] = now.into();
        lease["spec"]["leaseDurationSeconds"] = DURATION.as_secs().into();
        self.object = Some(match self.object {
            Some(_) => self.cluster.replace(&lease, Mode::Write).await?,
            None => self.cluster.create(&lease, Mode::Write).await?,
        });
        self.changed_at = began;
        Ok(())
    }
}

fn holder_of(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].text()
}
