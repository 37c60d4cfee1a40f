use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use tokio::net::TcpListener;

use super::args::{Common, Powers, SourceArgs};
use super::publishing::{Publishing, Reviewing};
use crate::agent::Agent;
use crate::cluster::{Cluster, Connections};
use crate::report::{Diff, short, text};
use crate::source::Source;
use crate::sync::Options;

/// Keep the cluster in sync with a source
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  nimsync agent https://git.example.com/ml/models.git --path clusters/prod --listen :8080"
)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How often to look for new commits
    #[arg(long, env = "NIMSYNC_INTERVAL", default_value = "15s", value_parser = humantime::parse_duration)]
    interval: Duration,
    /// Serve /webhook, /healthz, /readyz and /metrics here; `:8080` means every interface
    #[arg(long, env = "NIMSYNC_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    /// Show what each commit would change, and write nothing
    #[arg(long, env = "NIMSYNC_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    powers: Powers,
    #[command(flatten, next_help_heading = "Publishing")]
    publishing: Publishing,
    #[command(flatten, next_help_heading = "Publishing")]
    reviewing: Reviewing,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        common.output.without_markdown()?;
        ensure!(!self.interval.is_zero(), "--interval must be more than zero");
        let source = Source::open(self.source.spec(self.powers.trust()))?;
        // It may be down just now; the agent keeps trying.
        let cluster =
            Cluster::new(common.kubeconfig.as_deref(), common.context.as_deref(), Connections::Separate)
                .await?;
        let listener = match &self.listen {
            Some(address) => Some(listen(address).await?),
            None => None,
        };
        let format = common.output;
        let show = move |revision: &str, diff: &Diff| {
            let _nobody_to_tell =
                format.show(diff, || format!("Commit {}: {}\n", short(revision), text::diff(diff)));
        };
        let options = self.powers.grant(Options { is_agent: true, ..common.options()? });
        let loader = common.loader(source).for_cluster(&cluster, true);
        let destinations = self.publishing.destinations(&loader.source)?;
        let agent = Agent {
            set: common.set_of(&loader.source),
            reviewer: self.reviewing.reviewer(
                &common,
                &self.source,
                &destinations,
                &cluster,
                &options,
                self.interval,
            )?,
            options,
            interval: self.interval,
            destinations,
            dry_run: self.dry_run.then(|| Box::new(show) as _),
            cluster: cluster.clone(),
        };
        // It runs for months, so what a large pass has freed goes back to the system at once.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        agent.run(loader, listener).await.map(|()| true)
    }
}

async fn listen(address: &str) -> Result<TcpListener> {
    let listener = match address.strip_prefix(':').filter(|port| !port.contains(':')) {
        Some(port) => {
            TcpListener::bind(&[format!("[::]:{port}").parse()?, format!("0.0.0.0:{port}").parse()?][..])
                .await
        }
        None => TcpListener::bind(address).await,
    };
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(listener)
}
