//! The cluster that all share, and a fresh place in it for each contender.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sandbox::{Cluster, Options, Scratch, User, programs};
use serde_json::Value;

use crate::api::{self, Api, Watch};
use crate::figure::Figure;
use crate::fleet::{API_VERSION, Fleet};
use crate::trial::Outcome;
use crate::{Args, Tool};

pub const OPERATOR: &str = "3.1.2";

pub struct Lab<'a> {
    pub args: &'a Args,
    /// The agent with a plain fleet, by size.
    pub baselines: HashMap<usize, Outcome>,
    cluster: Option<Cluster>,
    last_namespace: Option<String>,
}

impl<'a> Lab<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { args, baselines: HashMap::new(), cluster: None, last_namespace: None }
    }

    /// Measures a tool, unless the arguments leave it out.
    pub fn with<T>(&mut self, tool: Tool, measure: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.args.tools.contains(&tool).then(|| measure(self))
    }

    /// NVIDIA's CRDs and GPUs enough, but no operator.
    pub fn cluster(&mut self) -> &Cluster {
        if self.cluster.is_none() {
            self.cluster = Some(Cluster::start(Options::plain().crds(OPERATOR).nodes(16, 4096)));
            // The server prepares a kind on its first write, which no contender should pay for.
            let site = self.site(Fleet::plain(20));
            site.api.send(site.applies());
        }
        self.cluster.as_ref().unwrap()
    }

    /// For a group that leaves more behind than is worth deleting.
    pub fn close_cluster(&mut self) {
        (self.cluster, self.last_namespace) = (None, None);
    }

    /// The previous site's models are deleted first, so that they weigh on nobody.
    pub fn site(&mut self, fleet: Fleet) -> Site<'_> {
        self.cluster();
        let site = Site::new(self.cluster.as_ref().unwrap(), fleet);
        if let Some(last) = self.last_namespace.replace(site.namespace.clone()) {
            let kinds = ["NIMService", "NIMCache"];
            site.api.send(kinds.map(|kind| api::delete(&api::collection(API_VERSION, kind, &last))));
        }
        site
    }
}

/// A namespace and a user for one contender, and the fleet that it must put there.
pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub fleet: Fleet,
    pub namespace: String,
    pub user: User,
    pub home: Scratch,
    /// The benchmark's own connection.
    pub api: Api,
    /// Of the namespace's NIMServices.
    pub watch: Watch,
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a Cluster, fleet: Fleet) -> Self {
        let (namespace, api) = (cluster.nim_namespace("fleet"), Api::new(&cluster.new_admin()));
        let watch = api.watch(&api::collection(API_VERSION, "NIMService", &namespace));
        Self {
            cluster,
            fleet,
            namespace,
            user: cluster.new_admin(),
            home: Scratch::new().unwrap(),
            api,
            watch,
        }
    }

    pub fn nimsync(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(nimsync_binary(), arguments);
        command.envs(["NIMSYNC_NAME", "NIMSYNC_NAMESPACE"].map(|name| (name, &self.namespace)));
        command
    }

    pub fn command(&self, program: PathBuf, arguments: &[&str]) -> Command {
        let mut command = command(program, arguments, &self.fleet, &self.home);
        command.env("KUBECONFIG", &self.user.kubeconfig);
        command
    }

    pub fn applies(&self) -> Vec<api::Request> {
        self.fleet.objects().iter().map(|object| api::apply(object, &self.namespace)).collect()
    }

    /// The cluster has all that Git declares, and no other model.
    pub fn assert_in_sync(&self) {
        let name = |object: &Value| object["metadata"]["name"].to_string();
        let list = |kind: &str| {
            self.cluster.list(kind, &self.namespace).into_iter().map(|it| (name(&it), it)).collect()
        };
        let mut live: HashMap<String, BTreeMap<String, Value>> =
            [("NIMService".into(), list("NIMService"))].into();
        assert_eq!(live["NIMService"].len(), self.fleet.models.len(), "the number of models");
        for wanted in self.fleet.objects() {
            let kind = wanted["kind"].as_str().unwrap();
            let found = live.entry(kind.into()).or_insert_with(|| list(kind)).get(&name(&wanted));
            let holds = |found: &Value| {
                ["metadata", "spec", "data"].iter().all(|part| covers(&found[part], &wanted[part]))
            };
            assert!(found.is_some_and(holds), "Git has {wanted}, but the cluster has {found:?}");
        }
    }
}

fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, value)| covers(&live[key], value)),
        // The operator rewrites quantities as strings.
        Value::Number(number) if live.is_string() => *live == number.to_string(),
        _ => live == wanted,
    }
}

pub fn nimsync_binary() -> PathBuf {
    let chosen = std::env::var_os("NIMSYNC_BENCH_BINARY").unwrap_or(env!("CARGO_BIN_EXE_nimsync").into());
    std::path::absolute(chosen).unwrap()
}

/// A program in the fleet's work tree, with none of the settings or clusters of whoever runs the benchmark.
pub fn command(program: PathBuf, arguments: &[&str], fleet: &Fleet, home: &Scratch) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(fleet.repo.path()).stdin(Stdio::null()).env_clear();
    command.env("PATH", programs::renderers()).env("HOME", home.path()).env("KUBECONFIG", "/nonexistent");
    command
}

/// Times a command, which must exit with `code` and print `words` on either stream.
pub fn time(command: &mut Command, code: i32, words: &str) -> Duration {
    crate::machine::await_rest();
    let start = Instant::now();
    let output = command.output().unwrap();
    let elapsed = start.elapsed();
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let is_right = output.status.code() == Some(code) && text.contains(words);
    assert!(
        is_right,
        "expected code {code} and {words:?} from {:?}: {}\n{text:.3000}",
        command.get_args(),
        output.status
    );
    elapsed
}

pub fn times(runs: u16, mut command: Command, code: i32, words: &str) -> Figure {
    (0..runs).map(|_| time(&mut command, code, words)).collect()
}
