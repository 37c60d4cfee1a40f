//! Leader election: at most one agent writes to a set.
//!
//! Every write of the Lease is a compare-and-swap, and each side measures time on its own monotonic
//! clock: a standby from the last change that it saw, the leader from the start of its last renewal.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Cluster, Error, Mode};
use crate::manifest::{Id, Json, Kind};

/// A standby takes a Lease that has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The leader stops this long after its last renewal, well before a standby may start.
const TENURE: Duration = Duration::from_secs(10);
const RENEWAL_PERIOD: Duration = Duration::from_secs(3);
const RETRY_PERIOD: Duration = Duration::from_millis(500);
/// A hung connection must leave time to try another.
const ATTEMPT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Lease {
    cluster: Cluster,
    id: Id,
    holder: String,
    /// As last read or written.
    object: Option<Value>,
    /// When `object` last changed, or for our own write when that began.
    changed_at: Instant,
    /// Its last known holder is another, who may still be writing even if the Lease has been deleted.
    is_anothers: bool,
    /// Until when this replica may write.
    tenure: watch::Sender<Instant>,
}

impl Lease {
    pub fn new(cluster: Cluster, id: Id, holder: String) -> Self {
        let now = Instant::now();
        let tenure = watch::Sender::new(now);
        Self { cluster, id, holder, object: None, changed_at: now, is_anothers: false, tenure }
    }

    /// The cluster, refusing to send a write unless the Lease is held at that moment.
    pub fn fenced(&self) -> Cluster {
        Cluster { tenure: Some(self.tenure.subscribe()), ..self.cluster.clone() }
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
            self.read().await?;
            if self.is_anothers && self.changed_at.elapsed() < DURATION {
                return Ok(false);
            }
            match self.write(self.holder.clone()).await {
                Err(error) if error.is_conflict() => Ok(false),
                written => written.map(|()| true),
            }
        };
        timeout(2 * ATTEMPT, attempt)
            .await
            .unwrap_or_else(|_| Err(self.cluster.unreachable("it does not answer")))
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn hold(&mut self) {
        let (mut pause, mut has_hung) = (RENEWAL_PERIOD, false);
        loop {
            let end = *self.tenure.borrow();
            let renewal = async {
                sleep(pause).await;
                timeout(ATTEMPT, self.renew()).await
            };
            pause = match timeout_at(end, renewal).await {
                Ok(Ok(Ok(true))) => {
                    // Renewals are all that an idle agent sends, so only they can tell that connections died in silence.
                    if std::mem::take(&mut has_hung) {
                        self.cluster.doubt_watches();
                    }
                    RENEWAL_PERIOD
                }
                Ok(answer @ (Ok(Err(_)) | Err(_))) => {
                    has_hung |= answer.is_err();
                    RETRY_PERIOD
                }
                Ok(Ok(Ok(false))) | Err(_) => return self.tenure.send_modify(|end| *end = Instant::now()),
            };
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) {
        let release = async {
            loop {
                self.read().await?;
                if !self.is_ours() {
                    return Ok(());
                }
                match self.write(String::new()).await {
                    // A renewal that was cut short may still be written.
                    Err(error) if error.is_conflict() => {}
                    written => return written,
                }
            }
        };
        if !matches!(timeout(ATTEMPT, release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the Lease; a standby takes over when it expires");
        }
    }

    /// False if another has taken it.
    async fn renew(&mut self) -> Result<bool, Error> {
        match self.write(self.holder.clone()).await {
            // An earlier try may have been written after all, or someone labelled or deleted the Lease.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.read().await?;
                if self.is_anothers {
                    Ok(false)
                } else {
                    self.write(self.holder.clone()).await.map(|()| true)
                }
            }
            written => written.map(|()| true),
        }
    }

    fn is_ours(&self) -> bool {
        self.object.as_ref().is_some_and(|lease| holder_of(lease) == self.holder)
    }

    async fn read(&mut self) -> Result<(), Error> {
        let found = self.cluster.find(&self.id).await?;
        if let Some(lease) = &found {
            self.is_anothers = !["", &self.holder].contains(&holder_of(lease));
        }
        if found != self.object {
            (self.object, self.changed_at) = (found, Instant::now());
        }
        Ok(())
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
        (self.changed_at, self.is_anothers) = (began, false);
        self.tenure.send_replace(if self.is_ours() { began + TENURE } else { began });
        Ok(())
    }
}

fn holder_of(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].text()
}
