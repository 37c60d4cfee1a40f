use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use serde_json::json;

use super::args::Common;
use crate::cluster::Query;
use crate::manifest::{Kind, Live, redact};
use crate::nim::{self, import::import};
use crate::plan::has_decrypted_values;
use crate::report::{plural, text};
use crate::sync::Platform;

/// Write the cluster's NIM resources as a clean repository
///
/// The files have no status, defaults or Secrets, and syncing them restarts no pod. The cluster's CRDs go
/// under .nimsync/crds, for checks without a cluster. With --namespace, only that namespace is read.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync import models\n  nimsync import models --namespace nim")]
pub struct Args {
    /// The folder to write to; no file in it is ever overwritten
    dir: PathBuf,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        common.output.without_markdown()?;
        let cluster = common.connect().await?;
        let discovery = cluster.discovery();
        let resources: Vec<_> =
            discovery.all().filter(|resource| resource.kind.group == nim::GROUP).collect();
        if resources.is_empty() {
            bail!("the cluster has none of the NIM Operator's CRDs, so there is nothing to import");
        }
        let namespace = common.namespace.as_deref().unwrap_or_default();
        let workloads = [Kind::DEPLOYMENT, nim::LEADER_WORKER_SET];
        let workloads = workloads.iter().filter_map(|kind| discovery.preferred(kind));
        let lists = try_join_all(
            resources
                .iter()
                .copied()
                .chain(workloads)
                .map(|resource| cluster.list(Query::new(resource.clone(), namespace))),
        );
        let kinds: BTreeSet<_> = resources.iter().map(|resource| &resource.kind).collect();
        let mut platform = Platform::default();
        let (lists, ()) = match tokio::try_join!(lists, platform.learn(&cluster, &kinds)) {
            Err(error) if error.is_denied() && namespace.is_empty() => {
                bail!("{error}\nto import one namespace, pass --namespace")
            }
            read => read?,
        };
        let imported = import(
            &lists.into_iter().flatten().collect::<Live>(),
            &platform.installed(),
            has_decrypted_values,
        );

        let files: Vec<_> = imported.resources.iter().chain(&imported.crds).collect();
        write_new(&self.dir, &files)?;
        let paths: Vec<_> = files.iter().map(|(path, _)| path).collect();
        common.output.show(&json!({"files": paths, "findings": imported.findings}), || {
            let (resources, crds) =
                (plural(imported.resources.len(), "resource"), plural(imported.crds.len(), "CRD"));
            let dir = redact::line(&self.dir.to_string_lossy());
            let summary = format!("Imported {resources} and {crds} into {dir}\nNext: nimsync diff {dir}");
            format!("{}\n{summary}\n", text::findings(&imported.findings)).trim_start().to_owned()
        })?;
        Ok(true)
    }
}

/// Writes the files that are not there yet, or none if one is there with other contents.
fn write_new(dir: &Path, files: &[&(String, String)]) -> Result<()> {
    let (mut new, mut differing) = (Vec::new(), Vec::new());
    for (name, text) in files {
        let path = dir.join(name);
        match fs::read(&path) {
            Ok(bytes) => differing.extend((bytes != text.as_bytes()).then_some(name.as_str())),
            Err(error) if error.kind() == ErrorKind::NotFound => new.push((path, text)),
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }
    if !differing.is_empty() {
        bail!(
            "nothing was written, since the cluster differs from these files in {}:\n  {}\nmove them away, or import into an empty folder",
            dir.display(),
            differing.join("\n  ")
        );
    }
    for (path, text) in new {
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(dir))?;
            std::io::Write::write_all(&mut fs::File::create_new(&path)?, text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
