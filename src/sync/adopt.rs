//! Moving in: what must change outside the adopted objects, so that their former tool lets go of them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::Syncer;
use super::preview::{Step, Way};
use crate::cluster::Query;
use crate::manifest::{Id, Kind};
use crate::plan::{Action, helm};

impl Syncer {
    /// Runs before the adoption, which removes the marks that name the release.
    pub(super) async fn take_from_helm(&self, steps: &[Step]) -> Result<()> {
        let mut releases = BTreeMap::<_, BTreeSet<Id>>::new();
        let writes = steps.iter().filter(|step| matches!(step.way, Way::Apply(_)));
        for change in writes.flat_map(|step| &step.change).filter(|change| change.action == Action::Adopt) {
            if let Some(release) = self.mirror.live.get(&change.id).and_then(helm::release_of) {
                releases.entry(release).or_default().insert(change.id.clone());
            }
        }
        for ((namespace, name), adopted) in
            releases.into_iter().filter(|((it, _), _)| self.allows_namespace(it))
        {
            self.strike_from_release(namespace, name, &adopted).await.with_context(|| {
                format!("cannot take objects off the Helm release {namespace}/{name}, whose uninstall would delete them")
            })?;
        }
        Ok(())
    }

    async fn strike_from_release(&self, namespace: &str, name: &str, adopted: &BTreeSet<Id>) -> Result<()> {
        let secrets = self.cluster.resource(&Kind::SECRET)?;
        let query = Query::new(secrets.clone(), namespace).labelled(&format!("owner=helm,name={name}"));
        for revision in self.cluster.list(query).await? {
            if let Some(patch) = helm::strike(&revision, adopted)? {
                let id = Id::of(&revision);
                self.cluster.patch(&secrets, &id, None, &patch).await?;
                tracing::info!(object = %id, "no longer lists the adopted objects");
            }
        }
        Ok(())
    }
}
