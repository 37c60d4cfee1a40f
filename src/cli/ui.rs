use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::args::Common;
use super::output;
use crate::sync::{Monitor, Syncer};
use crate::ui::{self, View};

/// Serve a read-only status page on this machine
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync ui\n  nimsync ui --name prod --listen 127.0.0.1:0")]
pub struct Args {
    /// A loopback address; port 0 takes any that is free
    #[arg(long, default_value = "127.0.0.1:8484", value_name = "ADDR")]
    listen: SocketAddr,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        ensure!(
            self.listen.ip().is_loopback(),
            "the page has no login, so it listens only on loopback; reach it from elsewhere with `ssh -L`"
        );
        let listener = TcpListener::bind(self.listen)
            .await
            .with_context(|| format!("cannot listen on {}; choose another --listen", self.listen))?;
        let (cluster, store) = common.find_set().await?;
        let mut monitor = Monitor::new(Syncer::reader(store, cluster, common.options()?))?;
        let status = monitor.status().await?;
        let (sender, views) = watch::channel(View { status, reports: monitor.reports.clone(), fault: None });
        output::print(&format!("http://{}/\n", listener.local_addr()?))?;
        output::note("Open that in a browser. Ctrl-C ends it.\n");
        tokio::spawn(ui::serve(listener, views));
        loop {
            let status = async { monitor.changed().await.and(monitor.status().await) }.await;
            sender.send_modify(|view| match status {
                Ok(status) => *view = View { status, reports: monitor.reports.clone(), fault: None },
                Err(error) => view.fault = Some(format!("{error:#}")),
            });
        }
    }
}
