use std::process::Command;

use nimsync::plan::Set;
use nimsync::source::{Source, Spec};
use nimsync::sync::{Loader, Options, Syncer};
use sandbox::{Cluster, Repo, Request, User};
use serde_json::Value;
use tempfile::TempDir;

use super::{Run, nimsync};

/// A repository, and a namespace, a state namespace and a user of its own in a cluster.
/// The set is named after the namespace. Commands run in the work tree.
pub struct Project<'a> {
    pub cluster: &'a Cluster,
    pub repo: Repo,
    pub namespace: String,
    pub user: User,
    pub home: TempDir,
}

impl<'a> Project<'a> {
    /// Its namespace has the NGC secrets and a claim, `models`.
    pub fn new(cluster: &'a Cluster) -> Self {
        let namespace = cluster.nim_namespace("test");
        Self {
            cluster,
            repo: Repo::new(),
            namespace,
            user: cluster.new_admin(),
            home: TempDir::new().unwrap(),
        }
    }

    pub fn state_namespace(&self) -> String {
        format!("{}-state", self.namespace)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = nimsync();
        command.args(arguments).current_dir(self.repo.path()).env("HOME", self.home.path());
        command
            .env("KUBECONFIG", &self.user.kubeconfig)
            .env("NIMSYNC_STATE_NAMESPACE", self.state_namespace());
        command
            .env("NIMSYNC_NAME", &self.namespace)
            .env("NIMSYNC_NAMESPACE", &self.namespace)
            .env("NIMSYNC_TIMEOUT", "90s");
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Makes these documents the content of one file, commits and pushes. Returns the commit's id.
    pub fn publish(&self, documents: &[&str]) -> String {
        self.repo.write("objects.yaml", documents.join("\n---\n")).publish("Change the objects")
    }

    /// Publishes, syncs, and returns the report of a commit that turned ready.
    #[track_caller]
    pub fn sync(&self, documents: &[&str]) -> Value {
        self.publish(documents);
        self.run(&["sync", "-o", "json"]).exits(0).json()
    }

    /// A syncer in this process, whose every step the test decides, and a loader of a folder of the origin.
    pub async fn syncer(&self, path: &str) -> (Syncer, Loader) {
        self.syncer_with(path, Options::default()).await
    }

    pub async fn syncer_with(&self, path: &str, options: Options) -> (Syncer, Loader) {
        nimsync::tls::init();
        let cluster = nimsync::cluster::Cluster::connect(Some(&self.user.kubeconfig), None).await.unwrap();
        let namespace = Some(self.namespace.clone());
        let spec = Spec { location: self.repo.url(), path: Some(path.into()), ..Spec::default() };
        let rendering = nimsync::render::Options { namespace: namespace.clone(), ..Default::default() };
        let loader = Loader::new(Source::open(spec).unwrap(), rendering).for_cluster(&cluster, true);
        let options = Options { namespace, allow_mass_delete: true, ..options };
        let set = Set::new(&self.namespace, &self.state_namespace());
        (Syncer::open(cluster, set, options).await.unwrap(), loader)
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.cluster.get(kind, &self.namespace, name)
    }

    /// What the project's user has written so far, nimsync's own state and its questions about rights aside.
    pub fn writes(&self) -> Vec<Request> {
        let is_state =
            |request: &Request| [&request.namespace, &request.name].contains(&&self.state_namespace());
        let mut requests = self.cluster.requests(&self.user);
        requests.retain(|it| it.is_write() && !is_state(it) && it.resource != "selfsubjectaccessreviews");
        requests
    }

    /// The diff is empty, and another sync writes nothing.
    #[track_caller]
    pub fn assert_in_sync(&self) {
        let before = self.writes().len();
        self.run(&["diff"]).exits(0).says("No changes");
        self.run(&["sync", "--no-wait"]).exits(0);
        let writes: Vec<_> = self.writes()[before..].iter().map(|request| request.uri.clone()).collect();
        assert!(writes.is_empty(), "a second sync wrote {writes:?}");
    }
}
