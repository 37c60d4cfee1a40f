//! The flags that several commands share, and what they open.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::builder::BoolishValueParser;
use serde_json::Value;

use super::logging::LogFormat;
use super::output::Format;
use crate::check::Schemas;
use crate::check::metadata::is_dns_label;
use crate::cluster::{Cluster, Connections, Store};
use crate::manifest::Kind;
use crate::nim::Version;
use crate::plan::Set;
use crate::render;
use crate::source::{Source, Spec, Trust};
use crate::sync::{Assumptions, Commit, Loader, Options, Syncer};

#[derive(clap::Args, Clone)]
pub struct Common {
    /// The kubeconfig file [default: as for kubectl]
    #[arg(long, global = true, env = "NIMSYNC_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, env = "NIMSYNC_CONTEXT")]
    pub context: Option<String>,
    /// The set's name [default: the path's last folder, or the repository's name]
    #[arg(long, global = true, env = "NIMSYNC_NAME", value_parser = dns_label)]
    pub name: Option<String>,
    /// The namespace of objects that name none [default: from nimsync.yaml, else "default"]
    #[arg(long, short, global = true, env = "NIMSYNC_NAMESPACE", value_parser = dns_label)]
    pub namespace: Option<String>,
    /// Where sets keep their records and reports
    #[arg(long, global = true, env = "NIMSYNC_STATE_NAMESPACE", default_value = "nimsync", value_parser = dns_label, value_name = "NAMESPACE")]
    pub state_namespace: String,
    /// The NIM Operator's version [default: read from the cluster or the CRDs]
    #[arg(long, global = true, env = "NIMSYNC_OPERATOR", value_name = "VERSION")]
    pub operator: Option<Version>,
    /// A folder of CRDs to check against, beside .nimsync/crds
    #[arg(long, global = true, env = "NIMSYNC_CRDS", value_name = "DIR")]
    pub crds: Option<String>,
    /// The format of the result
    #[arg(long, short, global = true, env = "NIMSYNC_OUTPUT", default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    /// The format of logs, whose level NIMSYNC_LOG sets
    #[arg(long, global = true, env = "NIMSYNC_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
}

#[derive(clap::Args, Clone)]
pub struct SourceArgs {
    /// A Git URL, a folder or a file
    #[arg(default_value = ".", env = "NIMSYNC_SOURCE", hide_env_values = true)]
    pub source: String,
    /// A branch, tag or commit [default: a folder as it stands; a URL's default branch]
    #[arg(long = "ref", env = "NIMSYNC_REF", value_name = "REF")]
    pub reference: Option<String>,
    /// A folder inside the source
    #[arg(long, env = "NIMSYNC_PATH", value_name = "DIR")]
    pub path: Option<String>,
}

/// What limits a commit's power. These are flags, so that no commit can lift them.
#[derive(clap::Args, Clone)]
pub struct Powers {
    /// Take over objects that another set, Argo CD, Flux or Helm manages
    #[arg(long, env = "NIMSYNC_ADOPT", value_parser = BoolishValueParser::new())]
    pub adopt: bool,
    /// Apply a commit that deletes all of the set, or five objects and more than half of it
    #[arg(long, env = "NIMSYNC_ALLOW_MASS_DELETE", value_parser = BoolishValueParser::new())]
    pub allow_mass_delete: bool,
    /// Confine the set to this namespace; repeat it for more
    #[arg(long, env = "NIMSYNC_ALLOW_NAMESPACE", value_delimiter = ',', value_parser = dns_label, value_name = "NAMESPACE")]
    pub allow_namespace: Vec<String>,
    /// Let the set follow this source instead of the one that it remembers
    #[arg(long, env = "NIMSYNC_CHANGE_SOURCE", value_parser = BoolishValueParser::new())]
    pub change_source: bool,
    /// Apply only commits signed by an SSH key in this allowed_signers file
    #[arg(long, env = "NIMSYNC_ALLOWED_SIGNERS", value_name = "FILE")]
    pub allowed_signers: Option<PathBuf>,
    /// Apply only commits signed by an OpenPGP key in this file
    #[arg(long, env = "NIMSYNC_GPG_KEYS", value_name = "FILE")]
    pub gpg_keys: Option<PathBuf>,
}

fn dns_label(text: &str) -> Result<String, String> {
    if is_dns_label(text) {
        return Ok(text.to_owned());
    }
    Err("use up to 63 lower-case letters and digits, with `-` between them".into())
}

impl SourceArgs {
    pub fn spec(&self, trust: Trust) -> Spec {
        Spec {
            location: self.source.clone(),
            reference: self.reference.clone(),
            path: self.path.clone(),
            trust,
        }
    }

    pub fn open(&self) -> Result<Source> {
        Ok(Source::open(self.spec(Trust::default()))?)
    }
}

impl Powers {
    pub fn trust(&self) -> Trust {
        Trust { allowed_signers: self.allowed_signers.clone(), gpg_keys: self.gpg_keys.clone() }
    }

    pub fn grant(&self, options: Options) -> Options {
        Options {
            adopt: self.adopt,
            allow_mass_delete: self.allow_mass_delete,
            change_source: self.change_source,
            allowed_namespaces: self.allow_namespace.iter().cloned().collect(),
            ..options
        }
    }
}

impl Common {
    pub async fn connect(&self) -> Result<Cluster> {
        Cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// The set that `--name` names, or the cluster's only one.
    pub async fn find_set(&self) -> Result<(Cluster, Store)> {
        let cluster = self.connect().await?;
        let store = Store::find(cluster.clone(), self.name.as_deref(), &self.state_namespace).await?;
        Ok((cluster, store))
    }

    pub fn set_of(&self, source: &Source) -> Set {
        Set::new(&self.name.clone().unwrap_or_else(|| source.default_name()), &self.state_namespace)
    }

    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            namespace: self.namespace.clone(),
            operator: self.operator,
            crds: self.read_crds()?,
            ..Options::default()
        })
    }

    pub fn assumptions<'a>(&self, options: &'a Options) -> Assumptions<'a> {
        Assumptions {
            namespace: options.namespace.as_deref(),
            operator: options.operator,
            crds: &options.crds,
        }
    }

    /// A loader that needs no cluster and decrypts nothing.
    pub fn loader(&self, source: Source) -> Loader {
        Loader::new(source, render::Options { namespace: self.namespace.clone(), ..Default::default() })
    }

    /// Connects, renders the source and reads the set's record.
    pub async fn open(
        &self,
        source: Source,
        options: Options,
        decrypt: bool,
    ) -> Result<(Syncer, Commit, Loader)> {
        let cluster =
            Cluster::new(self.kubeconfig.as_deref(), self.context.as_deref(), Connections::Shared).await?;
        let set = self.set_of(&source);
        let mut loader = self.loader(source).for_cluster(&cluster, decrypt);
        let loading = tokio::task::spawn_blocking(move || loader.load().map(|commit| (commit, loader)));
        cluster.discover().await?;
        let mut syncer = Syncer::open(cluster, set, options).await;
        syncer.iter_mut().for_each(Syncer::look_ahead);
        let (commit, loader) = loading.await??;
        Ok((syncer?, commit, loader))
    }

    fn read_crds(&self) -> Result<Vec<Arc<Value>>> {
        let Some(folder) = &self.crds else { return Ok(Vec::new()) };
        let source = Source::open(Spec { location: folder.clone(), ..Spec::default() })
            .context("cannot read --crds")?;
        let rendered = self.loader(source).load().context("cannot read --crds")?.rendered;
        let crds = rendered.objects.iter().filter(|object| object.id.kind == Kind::CRD);
        let crds: Vec<_> = crds.map(|object| Schemas::lean(object.json.clone())).collect();
        match rendered.findings.iter().find(|finding| finding.is_error()) {
            Some(error) => bail!("cannot read --crds {folder}: {}", error.brief()),
            None if crds.is_empty() => bail!("--crds {folder} holds no CustomResourceDefinition"),
            None => Ok(crds),
        }
    }
}
