//! A repository, two replicas behind a proxy, and what must hold of them.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use sandbox::{FaultyProxy, Process};
use serde_json::{Value, json};

use super::content::{ANCHOR, Content, Item, KINDS, NAMES, Snapshot};
use super::steps::Step;
use super::witness::{Witness, assert_no_secret, key};
use crate::agent::Install;
use crate::publishing::stand_in::StandIn;
use crate::support::{Agent, Project, unpack_report};

const WEBHOOK_SECRET: &str = "planted-secret-of-the-webhook";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct World<'a> {
    pub project: &'a Project<'a>,
    pub install: Install<'a>,
    pub proxy: FaultyProxy,
    pub forge: StandIn,
    pub replicas: Vec<Agent>,
    pub rng: Rng,
    pub commits: HashMap<String, Content>,
    /// The commits of the branch, newest last.
    pub branch: Vec<String>,
    pub witness: Witness,
    /// The objects that are to last, as they were at the start.
    bystanders: Vec<Value>,
    _git: Process,
}

impl<'a> World<'a> {
    pub fn new(project: &'a Project, seed: u64) -> Self {
        let (url, git) = project.repo.serve();
        project.repo.git(&["remote", "set-url", "origin", &url]);
        project.repo.git(&["remote", "set-url", "--push", "origin", &project.repo.url()]);
        let values =
            json!({"source": url, "args": ["--interval=2s"], "credentials": {"keys": ["webhook-secret"]}});
        let install = Install::new(project, values);
        fs::write(install.path("/etc/nimsync/webhook-secret"), WEBHOOK_SECRET).unwrap();
        let mut world = Self {
            project,
            install,
            proxy: project.cluster.faulty_proxy(),
            forge: StandIn::start("github"),
            replicas: Vec::new(),
            rng: Rng::with_seed(seed),
            commits: HashMap::new(),
            branch: Vec::new(),
            witness: Witness::new(project),
            bystanders: Vec::new(),
            _git: git,
        };
        world.publish(Content { items: [(ANCHOR, Item::ANCHOR)].into(), mistake: None });
        world.replicas = vec![world.replica(), world.replica()];
        world.settle();

        // One has the set's label, as when a controller copies it.
        let labels = &project.get("NIMService", ANCHOR).unwrap()["metadata"]["labels"];
        for (name, labels) in [("outsider", &json!({})), ("lookalike", labels)] {
            let metadata = json!({"namespace": project.namespace, "name": name, "labels": labels});
            world.bystanders.push(
                project
                    .cluster
                    .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})),
            );
        }
        world.bystanders.extend(world.list("Pod"));
        world
    }

    pub fn head(&self) -> &str {
        self.branch.last().unwrap()
    }

    pub fn cache(&self) -> PathBuf {
        self.install.path("/var/cache/nimsync")
    }

    pub fn publish(&mut self, content: Content) {
        let subject = format!("Step {}", self.commits.len());
        let commit = self.project.repo.write("objects.yaml", content.manifests()).commit(&subject);
        self.commits.insert(commit.clone(), content);
        self.branch.push(commit);
        self.push();
    }

    pub fn push(&mut self) {
        self.project.repo.push();
        if let Some(replica) = self.replicas.get(self.rng.usize(..2)) {
            assert_eq!(replica.call("POST", "/webhook", &[("x-gitlab-token", WEBHOOK_SECRET)], "").0, 200);
        }
    }

    /// Kills the leader, or now and then the standby, and starts another.
    pub fn kill(&mut self) {
        let (cluster, state, name) =
            (self.project.cluster, self.project.state_namespace(), self.record_name());
        let lease = cluster.get("Lease", &state, &name).unwrap();
        let leaders: Vec<_> =
            (0..2).filter(|&index| self.replicas[index].metric("nimsync_leader", &[]) == Some(1)).collect();
        let index = if self.rng.u8(..4) == 0 { 0 } else { leaders.first().copied().unwrap_or(1) };
        assert_no_secret(&self.replicas.remove(index).log());
        // The Lease would run out in 15 seconds, which other tests wait for.
        if leaders == [index] {
            let version = &lease["metadata"]["resourceVersion"];
            let release = json!({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": ""}});
            drop(cluster.try_patch("Lease", &state, &name, release));
        }
        self.replicas.push(self.replica());
    }

    /// Ends every fault, waits for the agent, and checks all that must hold.
    pub fn settle(&mut self) {
        self.take(Step::Heal);
        let start = Instant::now();
        while let Err(why) = self.check_at_rest() {
            let workloads = || {
                self.project.cluster.kubectl(&["get", "deploy,rs,pods,pvc", "-n", &self.project.namespace])
            };
            if start.elapsed() > PATIENCE / 4 {
                println!("still waiting after {:.0?}: {why}", start.elapsed());
                self.free_stalled_rollouts();
            }
            assert!(start.elapsed() < PATIENCE, "{why}\n{}", workloads());
            self.replicas.iter_mut().for_each(|replica| replica.process.ensure_running().unwrap());
            sleep(Duration::from_millis(250).max(start.elapsed() / 10));
        }
        self.witness.testify(&self.commits);
        for was in &self.bystanders {
            let now =
                self.project.get(was["kind"].as_str().unwrap(), was["metadata"]["name"].as_str().unwrap());
            let is_intact = |it: &Value| {
                it["metadata"]["uid"] == was["metadata"]["uid"]
                    && it["metadata"]["deletionTimestamp"].is_null()
            };
            assert!(
                now.as_ref().is_some_and(is_intact),
                "{} was deleted or restarted",
                was["metadata"]["name"]
            );
        }
        let forge = self.forge.world();
        forge.statuses.iter().chain(&forge.comments).for_each(|told| assert_no_secret(&told.to_string()));
        for replica in &self.replicas {
            assert_no_secret(&(replica.log() + &replica.get("/metrics").1));
            assert!(!replica.log().contains("panicked"));
        }
    }

    /// Kubernetes can stall a rollout for good if its count changes meanwhile; see `docs/readiness.md`.
    fn free_stalled_rollouts(&self) {
        const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
        for set in self.list("ReplicaSet") {
            let (name, count) = (set["metadata"]["name"].as_str().unwrap(), &set["spec"]["replicas"]);
            let deployment =
                self.project.get("Deployment", name.rsplit_once('-').unwrap().0).unwrap_or_default();
            let noted = set["metadata"]["annotations"][DESIRED].as_str();
            if *count != 0 && *count == deployment["spec"]["replicas"] && noted != Some(&count.to_string()) {
                println!("Kubernetes has stalled the rollout from {name}");
                self.project.edit(
                    "ReplicaSet",
                    name,
                    json!({"metadata": {"annotations": {DESIRED: count.to_string()}}}),
                );
            }
        }
    }

    fn check_at_rest(&mut self) -> Result<(), String> {
        let (project, head) = (self.project, self.head().to_owned());
        let mut stored = project.cluster.list("ConfigMap", &project.state_namespace());
        let record =
            stored.iter().find(|it| it["metadata"]["name"] == *self.record_name()).ok_or("no record")?;
        let record: Value = record["data"]["record.json"].as_str().unwrap().parse().unwrap();
        stored.retain(|it| !it["binaryData"].is_null());
        let reports: HashMap<_, _> = stored
            .iter()
            .map(unpack_report)
            .map(|it| (it["commit"].as_str().unwrap().to_owned(), it))
            .collect();
        let applied = record["applied"].as_str().ok_or("nothing is applied")?;
        let content = &self.commits[applied];
        assert!(content.mistake.is_none(), "{applied} is in force though it is broken");

        let newest = reports.get(&head).ok_or("the newest commit has no report")?;
        if newest["state"] == "held" && record["approved"] != *head {
            project.run(&["approve", &head]);
        }
        if self.commits[&head].mistake.is_some() {
            // With its cache gone, nothing could give the agent a commit that was force-pushed away.
            if !self.branch.iter().any(|commit| commit == applied) {
                self.publish(content.clone());
                return Err("the last good commit is off the branch".into());
            }
        } else if applied != head {
            return Err(format!(
                "{applied} is in force, and {head} is {}: {}",
                newest["state"], newest["summary"]
            ));
        }

        let mut live = Snapshot::new();
        for kind in KINDS.into_iter().chain(["Pod"]) {
            live.extend(self.list(kind).map(|object| (key(&object), object)));
        }
        for name in NAMES.into_iter().chain([ANCHOR]) {
            content.difference(name, &live).map_or(Ok(()), Err)?;
            let is_model = matches!(content.items.get(name), Some(Item::Model { .. }));
            match (project.get("Deployment", name), content.items.get(name)) {
                (Some(_), _) if !is_model => return Err(format!("the Deployment {name} is orphaned")),
                (Some(it), Some(Item::Model { replicas, .. })) if it["spec"]["replicas"] != *replicas => {
                    return Err(format!("the Deployment {name} has {} replicas", it["spec"]["replicas"]));
                }
                _ => {}
            }
        }

        let listed = record["reports"].as_array().unwrap();
        for commit in listed.iter().map(|it| it.as_str().unwrap()) {
            let report = reports.get(commit).ok_or(format!("{commit} has no report"))?;
            let is_final = match report["state"].as_str().unwrap() {
                "ready" => true,
                "failed" => commit != applied || !content.can_be_ready(),
                state => state == "superseded" && commit != applied && commit != head,
            };
            if !is_final {
                return Err(format!("{commit} is {}: {}", report["state"], report["objects"]));
            }
        }
        for (commit, report) in &reports {
            let (told, state) = (self.forge.states(commit).pop().unwrap_or_default(), &report["state"]);
            if told == "pending"
                || (told == "success") != (state == "ready")
                || state == "failed" && told != "failure"
            {
                return Err(format!("{commit} is {state}, and the forge has {told}"));
            }
        }
        if reports.len() != listed.len() {
            return Err("a report is orphaned".into());
        }

        let diff = project.run(&["diff", "--ref", applied]);
        assert_no_secret(&diff.to_string());
        if diff.code == 0 { Ok(()) } else { Err(format!("a cold diff is not empty: {diff}")) }
    }

    fn list(&self, kind: &'static str) -> impl Iterator<Item = Value> + use<> {
        let mut objects = self.project.cluster.list(kind, &self.project.namespace);
        objects.iter_mut().for_each(|object| object["kind"] = kind.into());
        objects.into_iter()
    }

    fn replica(&self) -> Agent {
        Agent::start(
            self.forge
                .as_forge(self.install.command())
                .env("KUBECONFIG", self.proxy.reroute(&self.install.user).kubeconfig),
        )
    }

    fn record_name(&self) -> String {
        format!("nimsync-{}", self.project.namespace)
    }
}
