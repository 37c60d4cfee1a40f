use anyhow::Result;
use serde_json::json;

use super::args::Common;
use crate::report::plural;
use crate::sync::Syncer;

/// Let go of a set, and delete none of its objects
///
/// Each object loses nimsync's label and annotations and keeps running as it is. The set's record and
/// reports are deleted. Stop the agent first.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nimsync release --name prod")]
pub struct Args {}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        let (cluster, store) = common.find_set().await?;
        let name = store.set.name.clone();
        let released = Syncer::new(store, cluster, common.options()?).let_go().await?;
        let text = || {
            format!(
                "Released {} of the set {name}. Nothing was deleted or restarted.\n",
                plural(released.len(), "object")
            )
        };
        common.output.show(&json!({"name": name, "objects": released}), text).map(|()| true)
    }
}
