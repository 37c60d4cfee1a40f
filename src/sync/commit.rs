//! Joins a source and the renderer: a snapshot becomes a commit's objects. Every call blocks.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::memo::Memo;
use crate::check::{Finding, Schemas};
use crate::cluster::Cluster;
use crate::manifest::Kind;
use crate::render::{self, Capabilities, Rendered, Renderer};
use crate::source::{self, Snapshot, Source};

/// How far back the record can tell a stale checkout, or a commit that a newer one overtook.
const ANCESTORS_KEPT: usize = 100;

#[derive(Default)]
pub struct Commit {
    pub revision: String,
    pub subject: String,
    pub author: String,
    /// When it was committed.
    pub time: Option<Timestamp>,
    /// The source's identity.
    pub repository: String,
    pub path: String,
    /// For a folder that is read as it stands, the commit that it has checked out.
    pub checkout: Option<String>,
    pub ancestors: Vec<String>,
    /// Someone without a trusted key may have moved the branch to it.
    pub is_unsigned_choice: bool,
    pub rendered: Rendered,
    /// The CRDs among its objects.
    pub own_crds: Vec<Arc<Value>>,
}

impl Commit {
    /// Its own CRDs win over those that are installed, and those over the ones kept for checks without a cluster.
    pub fn schemas<'a>(
        &'a self,
        given: &'a [Arc<Value>],
        installed: impl IntoIterator<Item = &'a Arc<Value>>,
    ) -> Schemas {
        self.rendered.crds.iter().chain(given).chain(installed).chain(&self.own_crds).cloned().collect()
    }
}

pub struct Loader {
    pub source: Arc<Source>,
    options: render::Options,
    renderer: Renderer,
    own_crds: Memo<Arc<Value>>,
}

impl Loader {
    pub fn new(source: impl Into<Arc<Source>>, options: render::Options) -> Self {
        Self { source: source.into(), options, renderer: Renderer::default(), own_crds: Memo::default() }
    }

    /// Another loader of the same source, which can work while this one does.
    pub fn twin(&self) -> Self {
        Self::new(self.source.clone(), self.options.clone())
    }

    /// For pull requests: it then fetches and decrypts nothing, and runs no plugin.
    pub fn distrusting(mut self, is_untrusted: bool) -> Self {
        self.options.untrusted = is_untrusted;
        self
    }

    /// Lets charts see the cluster's version and kinds. The loader must then run outside the async runtime.
    pub fn for_cluster(mut self, cluster: &Cluster, decrypt: bool) -> Self {
        let (cluster, runtime) = (cluster.clone(), tokio::runtime::Handle::current());
        (self.options.decrypt, self.options.fills_namespace) = (decrypt, true);
        self.options.capabilities = Some(Arc::new(move || {
            if cluster.discovery().is_empty() {
                runtime.block_on(cluster.discover()).map_err(|error| error.to_string())?;
            }
            let kube_version = runtime.block_on(cluster.version()).map_err(|error| error.to_string())?;
            Ok(Capabilities { kube_version, api_versions: cluster.discovery().api_versions() })
        }));
        self
    }

    /// The source as it is now.
    pub fn load(&mut self) -> Result<Commit> {
        Ok(self.render(&self.source.snapshot()?))
    }

    /// For the agent, to which a commit without the path is a bad commit and no reason to stop.
    /// None if the source is still at `known`.
    pub fn load_newer(&mut self, known: Option<&str>) -> Result<Option<Commit>> {
        match self.source.snapshot() {
            Ok(snapshot) if known == Some(&snapshot.revision) => Ok(None),
            Err(source::Error::BadCommit { commit, .. }) if known == Some(&commit.id) => Ok(None),
            snapshot => self.render_or_refuse(snapshot).map(Some),
        }
    }

    pub(super) fn render_or_refuse(&mut self, snapshot: Result<Snapshot, source::Error>) -> Result<Commit> {
        match snapshot {
            Ok(snapshot) => Ok(self.render(&snapshot)),
            Err(source::Error::BadCommit { commit, finding }) => {
                Ok(self.describe(&commit.id, Some(&commit), refused(*finding)))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// An earlier commit. One that lacks the path has no objects.
    pub fn load_base(&mut self, revision: &str) -> Result<Commit> {
        match self.source.at(revision) {
            Err(source::Error::BadCommit { commit, .. }) => {
                Ok(self.describe(&commit.id, Some(&commit), Rendered::default()))
            }
            snapshot => Ok(self.render(&snapshot?)),
        }
    }

    pub fn load_at(&mut self, revision: &str) -> Result<Commit> {
        Ok(self.render(&self.source.at(revision)?))
    }

    pub fn render(&mut self, snapshot: &Snapshot) -> Commit {
        // What no trusted key signed is not even rendered, so it gets nothing decrypted or fetched.
        let rendered = match self.source.verify(snapshot) {
            Ok(()) => self.renderer.render(&*snapshot.tree, self.source.path(), &self.options),
            Err(finding) => refused(finding),
        };
        self.describe(&snapshot.revision, snapshot.commit.as_ref(), rendered)
    }

    fn describe(&mut self, revision: &str, commit: Option<&source::Commit>, rendered: Rendered) -> Commit {
        let exact = commit.filter(|commit| commit.id == revision);
        let crds = rendered.objects.iter().filter(|object| object.id.kind == Kind::CRD);
        self.own_crds.update(&Vec::from_iter(crds.cloned()), |crd| Schemas::lean(crd.json.clone()));
        let ancestors =
            commit.map(|commit| self.source.ancestors(&commit.id, ANCESTORS_KEPT)).unwrap_or_default();
        Commit {
            revision: revision.to_owned(),
            subject: exact.map_or("files as they stand, not a commit", |commit| &commit.subject).to_owned(),
            author: exact.map(|commit| commit.author.clone()).unwrap_or_default(),
            time: exact.map(|commit| commit.time),
            repository: self.source.repository().to_owned(),
            path: self.source.repository_path().to_owned(),
            checkout: self.source.local_folder().and(commit).map(|commit| commit.id.clone()),
            ancestors: ancestors.into_iter().map(|id| id[..12].to_owned()).collect(),
            is_unsigned_choice: self.source.is_unsigned_choice(revision),
            own_crds: self.own_crds.results().cloned().collect(),
            rendered,
        }
    }
}

fn refused(finding: Finding) -> Rendered {
    Rendered { findings: vec![finding], ..Rendered::default() }
}
