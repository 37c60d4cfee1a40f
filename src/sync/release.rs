//! Moving out: a set is dissolved, and its objects run on.

use anyhow::{Result, bail};
use futures::TryStreamExt;
use serde_json::Value;

use super::Syncer;
use crate::cluster::{Cluster, Error, Lease, concurrently};
use crate::manifest::Id;
use crate::plan;

const ATTEMPTS: usize = 5;

impl Syncer {
    /// Returns the former members. If it fails half way, running it again finishes the job.
    pub async fn let_go(mut self) -> Result<Vec<Id>> {
        let set = self.store.set.clone();
        if let Some(agent) = Lease::current_holder(&self.cluster, &set.lease()).await? {
            bail!(
                "the agent {agent} holds the set {}, and would take its objects back; stop it first",
                set.name
            );
        }
        self.members().await?;
        if let Some((kind, error)) = self.mirror.gaps().next() {
            bail!("cannot list the set's {kind} objects: {error}");
        }
        let members: Vec<_> = self.mirror.live.iter().filter(|(_, object)| set.owns(object)).collect();
        concurrently(members.iter().map(|(id, object)| release(&self.cluster, id, object)))
            .try_collect::<()>()
            .await?;
        if let Some(lease) = self.cluster.find(&set.lease()).await? {
            self.cluster.delete(&lease).await?;
        }
        let ids = members.into_iter().map(|(id, _)| id.clone()).collect();
        self.store.delete().await?;
        Ok(ids)
    }
}

async fn release(cluster: &Cluster, id: &Id, listed: &Value) -> Result<(), Error> {
    let (resource, mut object) = (cluster.resource(&id.kind)?, Some(listed.clone()));
    for attempt in 1.. {
        let Some(live) = &object else { break };
        match cluster.patch(&resource, id, None, &plan::release(live)).await {
            Err(error) if error.is_conflict() && attempt < ATTEMPTS => object = cluster.find(id).await?,
            answer => return answer.map(drop),
        }
    }
    Ok(())
}
