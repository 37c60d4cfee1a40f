//! A set's record and reports, as ConfigMaps in the state namespace.

use anyhow::{Context, Result, anyhow, bail};
use futures::Stream;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::packing::{pack, unpack};
use super::{Cluster, Memento, Mode, Query, Update};
use crate::manifest::{Json, Kind, redact};
use crate::plan::{Record, Set};
use crate::report::Report;

const REPORTS_KEPT: usize = 50;
const REPORT_LABEL: &str = "nimsync.dev/report-of";
/// On a record that was deleted and written again, the UID of the first.
const FIRST_UID: &str = "nimsync.dev/first-uid";
const ATTEMPTS: usize = 8;

pub struct Store {
    cluster: Cluster,
    pub set: Set,
    pub record: Record,
    /// The record as last read or written; null until the set exists.
    config_map: Value,
    /// Reports that are off the record's list, and are still to be deleted.
    evicted: Vec<String>,
    /// The identity of the last record that was deleted under us.
    former_identity: Option<String>,
    /// That took the reports along, and they have not been stored again.
    pub was_deleted: bool,
}

impl Store {
    pub async fn open(cluster: Cluster, set: Set) -> Result<Self> {
        let mut store = Self {
            cluster,
            set,
            record: Record::default(),
            config_map: Value::Null,
            evicted: Vec::new(),
            former_identity: None,
            was_deleted: false,
        };
        store.refresh().await?;
        Ok(store)
    }

    /// Opens an existing set, which needs no name if it is the only one.
    pub async fn find(cluster: Cluster, name: Option<&str>, namespace: &str) -> Result<Self> {
        let query = Query::new(cluster.resource(&Kind::CONFIG_MAP)?, namespace).labelled(Record::LABEL);
        let records = cluster.list(query).await?;
        let name_of = |record: &Value| record.label(Record::LABEL).unwrap_or_default().to_owned();
        let names = records.iter().map(name_of).collect::<Vec<_>>().join(", ");
        let mut named = records.iter().filter(|record| name.is_none_or(|name| name == name_of(record)));
        let config_map = match (named.next(), named.next(), name) {
            (Some(record), None, _) => record.clone(),
            (Some(_), Some(_), _) => bail!("this cluster has several sets; pass --name with one of: {names}"),
            _ if records.is_empty() => bail!(
                "nothing has been synced to this cluster yet: the namespace {namespace} holds no set (see --state-namespace)"
            ),
            (None, _, name) => {
                bail!("this cluster has no set named {}; it has: {names}", name.unwrap_or_default())
            }
        };
        let set = Set::new(&name_of(&config_map), namespace);
        Ok(Self {
            cluster,
            set,
            record: Record::read(&config_map).map_err(|why| anyhow!(why))?,
            config_map,
            evicted: Vec::new(),
            former_identity: None,
            was_deleted: false,
        })
    }

    /// Tells this cluster's set from a namesake in another. Empty until the set exists.
    pub fn identity(&self) -> &str {
        let former = self.former_identity.as_deref().filter(|_| self.config_map.is_null());
        former.or(self.config_map.annotation(FIRST_UID)).unwrap_or(self.uid())
    }

    /// Empty while there is no record.
    pub fn uid(&self) -> &str {
        self.config_map.uid()
    }

    pub async fn refresh(&mut self) -> Result<()> {
        let found = self.cluster.find(&self.set.record()).await?;
        self.adopt(found.unwrap_or_default())
    }

    pub fn watch(&self) -> Result<impl Stream<Item = Update> + Send + use<>> {
        let query = Query::new(self.cluster.resource(&Kind::CONFIG_MAP)?, &self.set.namespace);
        Ok(self.cluster.watch(query.named(&self.set.record().name), std::sync::Arc::new(Some)))
    }

    /// Takes in what [`Store::watch`] said, and says whether that was someone else's write.
    pub fn take(&mut self, update: Update) -> Result<bool> {
        let config_map = match update {
            Update::Changed(config_map) => config_map,
            Update::Listed(mut all) if !all.is_empty() => all.remove(0),
            Update::Deleted(config_map) if config_map.uid() == self.uid() => Value::Null,
            // A list can be older than our own first write, and then the next write finds the record again.
            Update::Listed(_) => Value::Null,
            _ => return Ok(false),
        };
        let is_ours = config_map.is_older_than(&self.config_map)
            || config_map.resource_version() == self.config_map.resource_version();
        if is_ours { Ok(false) } else { self.adopt(config_map).map(|()| true) }
    }

    fn adopt(&mut self, config_map: Value) -> Result<()> {
        // A record that was deleted is written again from memory, so that its members are not lost.
        if !config_map.is_null() {
            self.record = Record::read(&config_map).map_err(|why| anyhow!(why))?;
        } else if !self.config_map.is_null() {
            (self.former_identity, self.was_deleted) = (Some(self.identity().to_owned()), true);
        }
        self.config_map = config_map;
        Ok(())
    }

    /// Edits the record with compare-and-swap, so `edit` may run again on a newer one.
    pub async fn update(&mut self, edit: impl Fn(&mut Record) -> Result<()>) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let mut record = self.record.clone();
            edit(&mut record)?;
            // Noted before the write, whose answer may be lost.
            self.evicted.extend(evict(&mut record));
            if record == self.record && !self.config_map.is_null() {
                return Ok(());
            }
            let mut config_map = self.config_map.clone();
            record.write(&self.set, &mut config_map);
            if self.identity() != self.uid() {
                config_map["metadata"]["annotations"][FIRST_UID] = self.identity().into();
            }
            let written = match self.config_map {
                Value::Null => self.cluster.create(&config_map, Mode::Write).await,
                _ => self.cluster.replace(&config_map, Mode::Write).await,
            };
            match written {
                Ok(config_map) => {
                    (self.record, self.config_map) = (record, config_map);
                    return Ok(());
                }
                Err(error) if error.is_not_found() && self.config_map.is_null() => {
                    Self::create_namespace(&self.cluster, &self.set).await?
                }
                Err(error) if error.is_conflict() || error.is_not_found() => self.refresh().await?,
                Err(error) => return Err(error).context("cannot write the set's record"),
            }
        }
        bail!("cannot write the set's record: others keep changing it")
    }

    /// Changes the record in no way that matters, so that the agent that watches it looks at Git.
    pub async fn nudge(cluster: &Cluster, set: &Set) -> Result<()> {
        let patch =
            json!({"metadata": {"annotations": {"nimsync.dev/nudged": Timestamp::now().to_string()}}});
        Ok(cluster
            .patch(&cluster.resource(&Kind::CONFIG_MAP)?, &set.record(), None, &patch)
            .await
            .map(drop)?)
    }

    pub async fn create_namespace(cluster: &Cluster, set: &Set) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": set.namespace}});
        match cluster.create(&namespace, Mode::Write).await {
            Err(error) if !error.is_conflict() => {
                Err(error).with_context(|| format!("cannot create the state namespace {}", set.namespace))
            }
            _ => Ok(()),
        }
    }

    /// Deletes the record. Kubernetes then collects the reports, which it owns.
    pub async fn delete(self) -> Result<()> {
        Ok(self.cluster.delete(&self.config_map).await?)
    }

    pub async fn save(&mut self, report: &Report) -> Result<()> {
        let commit = &report.commit;
        self.update(|record| {
            record.enlist(commit);
            Ok(())
        })
        .await?;
        let mut config_map = self.report_shell(commit);
        config_map["metadata"]["labels"] = json!({REPORT_LABEL: self.set.name});
        config_map["metadata"]["ownerReferences"] = json!([self.reference()]);
        config_map["binaryData"] = pack(report)?;
        self.cluster.apply(&config_map, Mode::Write).await.context("cannot store the report")?;
        Ok(())
    }

    /// Apart from [`Store::save`], so that a failure here does not keep a stored verdict from being told.
    pub async fn delete_evicted(&mut self) -> Result<()> {
        self.evicted.retain(|revision| !self.record.reports.contains(revision));
        while let Some(revision) = self.evicted.last() {
            self.cluster.delete(&self.report_shell(revision)).await.context("cannot delete an old report")?;
            self.evicted.pop();
        }
        Ok(())
    }

    pub async fn report(&self, revision: &str) -> Result<Option<Report>> {
        self.cluster.find(&self.set.report(revision)).await?.as_ref().map(unpack).transpose()
    }

    /// Newest first.
    pub async fn reports(&self) -> Result<Vec<Report>> {
        self.unpack_listed(&self.list_reports().await?)
    }

    /// Like `reports`, and deletes those that a killed process took off the record's list but left behind.
    pub async fn sweep_reports(&self) -> Result<Vec<Report>> {
        let stored = self.list_reports().await?;
        let listed: Vec<_> =
            self.record.reports.iter().map(|revision| self.set.report(revision).name).collect();
        for stray in stored.iter().filter(|it| !listed.iter().any(|name| name == it.name())) {
            if stray.is_older_than(&self.config_map) {
                self.cluster.delete(stray).await?;
            }
        }
        self.unpack_listed(&stored)
    }

    async fn list_reports(&self) -> Result<Vec<Value>> {
        let query = Query::new(self.cluster.resource(&Kind::CONFIG_MAP)?, &self.set.namespace);
        Ok(self.cluster.list(query.labelled(&self.report_selector())).await?)
    }

    fn unpack_listed(&self, stored: &[Value]) -> Result<Vec<Report>> {
        let of = |revision: &String| stored.iter().find(|it| it.name() == self.set.report(revision).name);
        self.record.reports.iter().rev().filter_map(of).map(unpack).collect()
    }

    pub fn memento(&self, name: &str) -> Memento {
        Memento::new(self.cluster.clone(), &self.set, name)
    }

    pub fn report_selector(&self) -> String {
        format!("{REPORT_LABEL}={}", self.set.name)
    }

    /// Posts a Kubernetes Event on the record. Events are a courtesy, so a failure is only logged.
    pub async fn announce(&self, is_warning: bool, reason: &str, message: &str) {
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"namespace": self.set.namespace, "generateName": format!("{}-", self.set.record().name)},
            "involvedObject": {"namespace": self.set.namespace, "apiVersion": "v1", "kind": "ConfigMap",
                "name": self.set.record().name, "uid": self.uid()},
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": redact::line(message).chars().take(1000).collect::<String>(),
            "source": {"component": "nimsync"},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        if let Err(error) = self.cluster.create(&event, Mode::Write).await {
            tracing::debug!(%error, "could not post an Event");
        }
    }

    fn reference(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": self.set.record().name, "uid": self.uid()})
    }

    fn report_shell(&self, revision: &str) -> Value {
        let id = self.set.report(revision);
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": id.namespace, "name": id.name}})
    }
}

/// Takes the oldest reports off the list, but never that of the commit in force.
fn evict(record: &mut Record) -> Vec<String> {
    let excess = record.reports.len().saturating_sub(REPORTS_KEPT);
    record
        .reports
        .extract_if(.., |revision| Some(&*revision) != record.applied.as_ref())
        .take(excess)
        .collect()
}
