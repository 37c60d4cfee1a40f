//! A small text that is kept beside a set's record, and goes when the record does.

use serde_json::json;

use super::{Cluster, Error, Mode};
use crate::manifest::{Id, Json};
use crate::plan::Set;

const KEY: &str = "memento";

/// It has a ConfigMap of its own, so that writing it never conflicts with a pass.
pub struct Memento {
    cluster: Cluster,
    id: Id,
    record: Id,
}

impl Memento {
    pub(super) fn new(cluster: Cluster, set: &Set, name: &str) -> Self {
        Self { cluster, id: set.report(name), record: set.record() }
    }

    pub async fn read(&self) -> Result<Option<String>, Error> {
        Ok(self.cluster.find(&self.id).await?.map(|found| found["data"][KEY].text().to_owned()))
    }

    pub async fn write(&mut self, text: &str) -> Result<(), Error> {
        // Each time, since the record may have been deleted and written again.
        let record = self.cluster.find(&self.record).await?.unwrap_or_default();
        let owner =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": self.record.name, "uid": record.uid()});
        let metadata =
            json!({"namespace": self.id.namespace, "name": self.id.name, "ownerReferences": [owner]});
        let config_map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: text}});
        self.cluster.apply(&config_map, Mode::Write).await.map(drop)
    }
}
