//! `suspend`, `resume` and `approve` edit the set's record, which the agent watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::args::Common;
use super::status::{commit_id, revision};
use crate::cluster::Store;
use crate::manifest::{Id, Object, redact};
use crate::nim;
use crate::plan::{Record, Suspension};
use crate::report::{State, short};
use crate::sync::Syncer;

/// Stop the agent's writes, to the whole set or to one object
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nimsync suspend --reason \"node upgrade\"\n  nimsync suspend NIMService/llama --reason \"incident 42\""
)]
pub struct Suspend {
    /// One object, as NAME, KIND/NAME or KIND/NAMESPACE/NAME [default: the whole set]
    object: Option<String>,
    /// Why; `status` shows it
    #[arg(long)]
    reason: Option<String>,
}

/// Let the agent write again
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync resume\n  nimsync resume NIMService/llama")]
pub struct Resume {
    /// One suspended object [default: the whole set]
    object: Option<String>,
    /// Why; it goes into the Kubernetes Event
    #[arg(long)]
    reason: Option<String>,
}

/// Release a commit that is held because it deletes so much
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nimsync approve 3f2a1bc")]
pub struct Approve {
    /// The held commit
    commit: String,
}

impl Suspend {
    pub async fn run(self, common: Common) -> Result<bool> {
        let (cluster, store) = common.find_set().await?;
        let mut syncer = Syncer::reader(store, cluster, common.options()?);
        let id = match &self.object {
            Some(text) => Some(pick_member(text, &common, &syncer.members().await?)?),
            None => None,
        };
        let store = &mut syncer.store;
        let suspension =
            Suspension { reason: self.reason.as_deref().map(redact::line), since: Timestamp::now() };
        set_suspension(store, id.as_ref(), Some(&suspension)).await?;
        let message = format!("{} is {suspension}", subject(store, id.as_ref()));
        announce(&common, store, "Suspended", &message).await
    }
}

impl Resume {
    pub async fn run(self, common: Common) -> Result<bool> {
        let (_, mut store) = common.find_set().await?;
        let id = self.object.map(|text| pick_suspended(&text, &common, &store.record)).transpose()?;
        let subject = subject(&store, id.as_ref());
        if id.is_none() && store.record.suspended.is_none() {
            return tell(
                &common,
                &store,
                &format!("{subject} is not suspended{}", what_stays(&store.record)),
            );
        }
        set_suspension(&mut store, id.as_ref(), None).await?;
        let reason = self.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let message = format!("{subject} is resumed{reason}{}", what_stays(&store.record));
        announce(&common, &store, "Resumed", &message).await
    }
}

impl Approve {
    pub async fn run(self, common: Common) -> Result<bool> {
        let (_, mut store) = common.find_set().await?;
        let Some(revision) = revision(&store.record, &commit_id(&self.commit))?.cloned() else {
            bail!(
                "the set {} has no report for {}; `nimsync history` lists those that it has",
                store.set.name,
                self.commit
            )
        };
        let state = store.report(&revision).await?.map(|report| report.state);
        ensure!(
            state == Some(State::Held),
            "{} is not held; `nimsync history` shows the one that is",
            short(&revision)
        );
        store
            .update(|record| {
                record.approved = Some(revision.clone());
                Ok(())
            })
            .await?;
        let message = format!("{} is approved; the agent, or the next sync, applies it", short(&revision));
        announce(&common, &store, "Approved", &message).await
    }
}

fn pick<'a>(text: &str, common: &Common, among: impl Iterator<Item = &'a Id>) -> Result<&'a Id> {
    Id::pick(text, common.namespace.as_deref().unwrap_or_default(), among).map_err(|why| anyhow!(why))
}

fn pick_member(text: &str, common: &Common, members: &[Arc<Object>]) -> Result<Id> {
    let mut declared_by = BTreeMap::new();
    for member in members {
        for model in nim::models(&member.json) {
            declared_by.entry(model.id).or_insert(&member.id);
        }
        declared_by.insert(member.id.clone(), &member.id);
    }
    let id = pick(text, common, declared_by.keys())?;
    let Id { kind, namespace, name } = declared_by[id];
    ensure!(
        declared_by[id] == id,
        "{id} is a member of the pipeline {name}; suspend that with `nimsync suspend {}/{namespace}/{name}`",
        kind.name
    );
    Ok(id.clone())
}

fn pick_suspended(text: &str, common: &Common, record: &Record) -> Result<Id> {
    let suspended = record.suspended_objects.iter().map(|(id, _)| id);
    let picked = pick(text, common, suspended).cloned();
    picked.map_err(|why| anyhow!("{why} among its suspended objects{}", what_stays(record)))
}

/// A clause for each suspension, to end a sentence with.
fn what_stays(record: &Record) -> String {
    let set = record.suspended.iter().map(|_| "the whole set".to_owned());
    let objects = record.suspended_objects.iter().map(|(id, _)| id.to_string());
    set.chain(objects).map(|subject| format!("; {subject} stays suspended")).collect()
}

fn subject(store: &Store, id: Option<&Id>) -> String {
    id.map_or_else(|| format!("The set {}", store.set.name), Id::to_string)
}

async fn set_suspension(store: &mut Store, id: Option<&Id>, suspension: Option<&Suspension>) -> Result<()> {
    store
        .update(|record| {
            match id {
                None => record.suspended = suspension.cloned(),
                Some(id) => {
                    record.suspended_objects.retain(|(other, _)| other != id);
                    record
                        .suspended_objects
                        .extend(suspension.map(|suspension| (id.clone(), suspension.clone())));
                }
            }
            Ok(())
        })
        .await
}

/// Tells of a change, in a Kubernetes Event too.
async fn announce(common: &Common, store: &Store, event: &str, message: &str) -> Result<bool> {
    store.announce(false, event, message).await;
    tell(common, store, message)
}

fn tell(common: &Common, store: &Store, message: &str) -> Result<bool> {
    let message = redact::line(message);
    common.output.show(&json!({"name": store.set.name, "message": message}), || format!("{message}\n"))?;
    Ok(true)
}
