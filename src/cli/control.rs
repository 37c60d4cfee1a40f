//! `suspend`, `resume` and `approve` edit the set's record, which the agent watches.

use anyhow::{Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::args::Common;
use super::status::{commit_id, revision};
use crate::cluster::Store;
use crate::manifest::{Id, redact};
use crate::plan::Suspension;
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
            Some(text) => Some(pick(text, &common, syncer.members().await?.iter().map(|member| &member.id))?),
            None => None,
        };
        let suspension =
            Suspension { reason: self.reason.as_deref().map(redact::line), since: Timestamp::now() };
        set_suspension(&mut syncer.store, id.as_ref(), Some(&suspension)).await?;
        announce(
            &common,
            &syncer.store,
            "Suspended",
            format!("{} is {suspension}", subject(&syncer.store, id.as_ref())),
        )
        .await
    }
}

impl Resume {
    pub async fn run(self, common: Common) -> Result<bool> {
        let (_, mut store) = common.find_set().await?;
        let suspended = store.record.suspended_objects.iter().map(|(id, _)| id);
        let id = self
            .object
            .as_ref()
            .map(|text| pick(text, &common, suspended).map_err(|why| anyhow!("{why} that is suspended")))
            .transpose()?;
        set_suspension(&mut store, id.as_ref(), None).await?;
        let reason = self.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let rest: String =
            store.record.suspended_objects.iter().map(|(id, _)| format!("; {id} stays suspended")).collect();
        announce(
            &common,
            &store,
            "Resumed",
            format!("{} is resumed{reason}{rest}", subject(&store, id.as_ref())),
        )
        .await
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
        announce(&common, &store, "Approved", message).await
    }
}

fn pick<'a>(text: &str, common: &Common, among: impl Iterator<Item = &'a Id>) -> Result<Id> {
    Id::pick(text, common.namespace.as_deref().unwrap_or_default(), among)
        .cloned()
        .map_err(|why| anyhow!(why))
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

async fn announce(common: &Common, store: &Store, event: &str, message: String) -> Result<bool> {
    store.announce(false, event, &message).await;
    let message = redact::line(&message);
    common
        .output
        .show(&json!({"name": store.set.name, "message": message}), || format!("{message}\n"))
        .map(|()| true)
}
