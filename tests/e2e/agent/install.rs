//! The chart, installed in a project's state namespace. No container runs in the sandbox, so the test starts the binary.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use sandbox::{Program, Request, User, programs};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Agent, Project, nimsync};

pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

pub struct Install<'a> {
    project: &'a Project<'a>,
    /// The ServiceAccount.
    pub user: User,
    container: Value,
    /// Stands for the container's file system.
    root: TempDir,
}

pub fn template(release: &str, namespace: &str, values: &Value) -> String {
    sandbox::run(&mut helm(release, namespace, values))
}

pub fn helm(release: &str, namespace: &str, values: &Value) -> Command {
    let mut helm = Command::new(programs::path(Program::Helm));
    helm.args(["template", release, &format!("{DEPLOY}/chart"), "--namespace", namespace]);
    helm.arg("--set-json").arg(values.to_string()).env("KUBECONFIG", "/nonexistent");
    helm
}

impl<'a> Install<'a> {
    pub fn new(project: &'a Project, values: Value) -> Self {
        Self::named("nimsync", project, values)
    }

    pub fn named(release: &str, project: &'a Project, values: Value) -> Self {
        let (cluster, state) = (project.cluster, project.state_namespace());
        if cluster.get("Namespace", "", &state).is_none() {
            cluster.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": state}}));
        }
        let mut all = json!({
            "image": "nimsync", "replicas": 0, "source": project.repo.url(), "name": project.namespace,
            "clusterWide": values["namespaces"].is_null(),
            "env": {"NIMSYNC_NAMESPACE": project.namespace, "NIMSYNC_INTERVAL": "200ms"},
        });
        json_patch::merge(&mut all, &values);
        let apply = ["apply", "--server-side", "--validate=false", "--filename", "-"];
        cluster.kubectl_with(&apply, &template(release, &state, &all));
        let pod = &cluster.get("Deployment", &state, release).unwrap()["spec"]["template"]["spec"];
        let install = Self {
            project,
            user: cluster.service_account(&state, pod["serviceAccountName"].as_str().unwrap()),
            container: pod["containers"][0].clone(),
            root: TempDir::new().unwrap(),
        };
        install.mounts().for_each(|mount| fs::create_dir_all(install.path(mount)).unwrap());
        install
    }

    /// Where a path of the container is.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    /// The manifest's own arguments and variables, with the ServiceAccount's token.
    pub fn command(&self) -> Command {
        let mut command = nimsync();
        command.args(items(&self.container["args"]).map(|it| it.as_str().unwrap()));
        for variable in items(&self.container["env"]) {
            let name = variable["name"].as_str().unwrap();
            match variable["value"].as_str() {
                None => command.env(name, self.project.state_namespace()),
                Some(path) if self.is_mounted(path) && name != "NIMSYNC_SOURCE" => {
                    command.env(name, self.path(path))
                }
                Some(value) => command.env(name, value),
            };
        }
        command.env("KUBECONFIG", &self.user.kubeconfig);
        command
    }

    pub fn start(&self) -> Agent {
        Agent::start(&mut self.command())
    }

    /// All that its agents have asked for, but for the Lease.
    pub fn requests(&self) -> Vec<Request> {
        let mut requests = self.project.cluster.requests(&self.user);
        requests.retain(|request| request.resource != "leases");
        requests
    }

    /// Returns after two renewals of the Lease, by when the agent has done whatever it meant to.
    pub fn wait_out_a_quiet_spell(&self) {
        let (state, name) = (self.project.state_namespace(), format!("nimsync-{}", self.project.namespace));
        let mut last = self.project.cluster.wait_for("Lease", &state, &name, |_| true);
        for _ in 0..2 {
            last = self.project.cluster.wait_for("Lease", &state, &name, |lease| *lease != last);
        }
    }

    fn is_mounted(&self, path: &str) -> bool {
        path.len() > 1 && self.mounts().any(|mount| path.starts_with(mount) || mount.starts_with(path))
    }

    fn mounts(&self) -> impl Iterator<Item = &str> {
        items(&self.container["volumeMounts"]).map(|mount| mount["mountPath"].as_str().unwrap())
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
