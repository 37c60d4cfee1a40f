//! The flags that say where reports and reviews go.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;

use super::args::{Common, SourceArgs};
use crate::agent::Reviewer;
use crate::cluster::Cluster;
use crate::publish::{ChatFormat, Ci, Forge, ForgeKind, Hints};
use crate::source::Source;
use crate::sync::{Destinations, Options};

#[derive(clap::Args, Clone)]
pub struct ForgeArgs {
    /// The kind of forge; its token is in NIMSYNC_FORGE_TOKEN [default: from the remote or the CI job]
    #[arg(long, env = "NIMSYNC_FORGE")]
    forge: Option<ForgeKind>,
    /// The forge's address, or its API's [default: the remote's host]
    #[arg(long, env = "NIMSYNC_FORGE_URL", value_name = "URL", hide_env_values = true)]
    forge_url: Option<String>,
    /// The repository's name on the forge [default: the remote's path]
    #[arg(long, env = "NIMSYNC_FORGE_REPO", value_name = "OWNER/NAME")]
    forge_repo: Option<String>,
}

#[derive(clap::Args, Clone)]
pub struct Publishing {
    #[command(flatten)]
    forge: ForgeArgs,
    /// Push each report as a Git note, under refs/notes/nimsync/NAME
    #[arg(long, env = "NIMSYNC_NOTES", value_parser = BoolishValueParser::new())]
    notes: bool,
    /// What to send to the webhook in NIMSYNC_CHAT_WEBHOOK
    #[arg(long, env = "NIMSYNC_CHAT_FORMAT", default_value = "slack", value_name = "FORMAT")]
    chat_format: ChatFormat,
}

#[derive(clap::Args, Clone)]
pub struct Reviewing {
    /// Review the open pull requests against the branch
    #[arg(long, env = "NIMSYNC_REVIEW", value_parser = BoolishValueParser::new())]
    review: bool,
    /// Review those from forks too
    #[arg(long, env = "NIMSYNC_REVIEW_FORKS", value_parser = BoolishValueParser::new())]
    review_forks: bool,
}

impl ForgeArgs {
    pub fn open(&self, source: &Source) -> Result<Forge> {
        Forge::new(&Hints {
            kind: self.forge,
            url: self.forge_url.clone(),
            repository: self.forge_repo.clone(),
            remote: source.remote_url(),
            ci: Ci::detect(),
        })
    }

    /// A token alone is an offer, which a source without a forge may turn down.
    fn open_if_wanted(&self, source: &Source) -> Result<Option<Forge>> {
        if self.forge.is_some() || self.forge_url.is_some() || self.forge_repo.is_some() {
            return self.open(source).map(Some);
        }
        let forge = Forge::has_credentials()?.then(|| self.open(source));
        Ok(forge.and_then(|forge| {
            forge.inspect_err(|error| tracing::warn!("the forge gets no reports: {error}")).ok()
        }))
    }
}

impl Publishing {
    pub fn destinations(&self, source: &Arc<Source>) -> Result<Destinations> {
        Ok(Destinations {
            source: source.clone(),
            forge: self.forge.open_if_wanted(source)?.map(Arc::new),
            notes: self.notes.then(|| source.notes()).transpose().context("cannot write --notes")?,
            chat: ChatFormat::client()?.map(|client| (client, self.chat_format)),
        })
    }
}

impl Reviewing {
    pub fn reviewer(
        &self,
        common: &Common,
        source: &SourceArgs,
        destinations: &Destinations,
        cluster: &Cluster,
        options: &Options,
        interval: Duration,
    ) -> Result<Option<Arc<Reviewer>>> {
        if !self.review {
            return Ok(None);
        }
        // Opened anew, since a pull request needs no signature before it is merged.
        let source = source.open()?;
        ensure!(source.local_folder().is_none(), "--review needs a Git URL as its source, not a folder");
        Ok(Some(Arc::new(Reviewer {
            forge: destinations
                .forge
                .clone()
                .context("--review needs a forge: set NIMSYNC_FORGE_TOKEN, and pass --forge")?,
            cluster: cluster.clone(),
            set: common.set_of(&source),
            options: options.clone(),
            loader: common.loader(source).distrusting(true).for_cluster(cluster, false),
            interval,
            reviews_forks: self.review_forks,
        })))
    }
}
