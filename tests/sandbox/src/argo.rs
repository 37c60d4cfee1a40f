//! The real Argo CD, with its fastest settings: repo server, controller and Redis.

use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use serde_json::{Value, json};

use crate::argo_network::is_isolated;
use crate::client::Json;
use crate::programs::{self, Program};
use crate::wait::poll;
use crate::{Cluster, Process, Scratch, User, free_port, shared};

const API_VERSION: &str = "argoproj.io/v1alpha1";

/// No limit on requests, no pause between waves, and no waiting to gather changes into batches.
const SETTINGS: [(&str, &str); 7] = [
    ("ARGOCD_FAKE_IN_CLUSTER", "true"),
    ("ARGOCD_GPG_ENABLED", "false"),
    ("ARGOCD_K8S_CLIENT_QPS", "5000"),
    ("ARGOCD_K8S_CLIENT_BURST", "10000"),
    ("ARGOCD_SYNC_WAVE_DELAY", "0"),
    ("ARGOCD_CLUSTER_CACHE_BATCH_EVENTS_PROCESSING", "false"),
    // `git daemon` drops some of a burst of connections, and the next try would be minutes later.
    ("ARGOCD_GIT_ATTEMPTS_COUNT", "10"),
];

const FOLDERS: [&str; 7] = [
    "HOME",
    "TMPDIR",
    "ARGOCD_TLS_DATA_PATH",
    "ARGOCD_SSH_DATA_PATH",
    "ARGOCD_GPG_DATA_PATH",
    "ARGOCD_GNUPGHOME",
    "ARGOCD_PLUGINSOCKFILEPATH",
];

/// Dropping it ends its processes, and leaves the cluster's objects as they are. Methods panic on failure.
pub struct ArgoCd<'a> {
    cluster: &'a Cluster,
    /// Where its Applications are.
    pub namespace: String,
    /// Whose name its requests bear.
    pub user: User,
    processes: Vec<Process>,
    scratch: Scratch,
}

impl<'a> ArgoCd<'a> {
    /// Call it within [`Self::isolate_test`], or after [`Self::isolate_process`].
    #[track_caller]
    pub fn start(cluster: &'a Cluster) -> Self {
        let mut argo = Self::install(cluster);
        argo.run();
        argo
    }

    /// Creates its CRDs and settings, and starts nothing yet.
    #[track_caller]
    pub fn install(cluster: &'a Cluster) -> Self {
        let namespace = cluster.namespace("argocd");
        match shared("peers/argocd-crds") {
            Some(folder) => _ = cluster.kubectl(&["apply", "--server-side", "-f", folder.to_str().unwrap()]),
            None => cluster.apply("default", &list([minimal_crd("Application"), minimal_crd("AppProject")])),
        }
        for name in ["applications.argoproj.io", "appprojects.argoproj.io"] {
            cluster.wait_for("CustomResourceDefinition", "", name, |crd| {
                crd.condition("Established")["status"] == "True"
            });
        }
        cluster.apply(&namespace, &settings());
        Self {
            cluster,
            namespace,
            user: cluster.new_admin(),
            processes: Vec::new(),
            scratch: Scratch::new().unwrap(),
        }
    }

    /// Starts its three processes.
    #[track_caller]
    pub fn run(&mut self) {
        assert!(is_isolated(), "Argo CD would listen on every interface: see ArgoCd::isolate_test");
        self.processes = self.spawn().unwrap();
    }

    /// Adds an Application that syncs, prunes and heals by itself: all plain manifests below `path` on `main`.
    #[track_caller]
    pub fn add(&self, name: &str, url: &str, path: &str, namespace: &str) {
        let annotations = json!({"argocd.argoproj.io/manifest-generate-paths": "."});
        self.cluster.create(json!({
            "apiVersion": API_VERSION, "kind": "Application",
            "metadata": {"name": name, "namespace": self.namespace, "annotations": annotations},
            "spec": {
                "project": "default",
                "source": {"repoURL": url, "path": path, "targetRevision": "main", "directory": {"recurse": true}},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
                "syncPolicy": {
                    "automated": {"prune": true, "selfHeal": true},
                    "syncOptions": ["ServerSideApply=true", "ApplyOutOfSyncOnly=true"],
                },
            },
        }));
    }

    /// What its webhook does for each Application that a push concerns.
    #[track_caller]
    pub fn refresh(&self, name: &str) {
        let patch = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        self.cluster.patch("Application", &self.namespace, name, patch);
    }

    /// Waits until the Application has that commit in the cluster and is at rest, and returns it.
    #[track_caller]
    pub fn wait_synced(&self, name: &str, commit: &str) -> Value {
        self.cluster.wait_for("Application", &self.namespace, name, |application| {
            Self::is_synced(application) && application["status"]["sync"]["revision"] == commit
        })
    }

    pub fn is_synced(application: &Value) -> bool {
        application["status"]["sync"]["status"] == "Synced"
            && application["operation"].is_null()
            && application["status"]["operationState"]["phase"] != "Running"
    }

    /// Those of Redis, the repo server and the controller.
    pub fn process_ids(&self) -> Vec<u32> {
        self.processes.iter().map(Process::id).collect()
    }

    fn spawn(&self) -> Result<Vec<Process>> {
        let [redis_port, repo_port, repo_metrics, metrics] = [(); 4].map(|()| free_port());
        let mut redis = Command::new(programs::path(Program::Redis));
        redis.env("LD_LIBRARY_PATH", programs::path(Program::OpenSsl).with_file_name("../lib"));
        redis.args(["--bind", "127.0.0.1", "--port", &redis_port.to_string(), "--save", ""]);
        let mut redis = self.scratch.spawn("redis", redis.current_dir(self.scratch.path()))?;

        let common = format!("--redis=127.0.0.1:{redis_port} --loglevel=warn");
        let mut repo_server = self.spawn_part(
            "argocd-repo-server",
            &format!(
                "{common} --address=127.0.0.1 --port={repo_port} --disable-tls
                 --metrics-address=127.0.0.1 --metrics-port={repo_metrics}"
            ),
        )?;
        await_port(&mut redis, redis_port)?;
        await_port(&mut repo_server, repo_port)?;
        let mut controller = self.spawn_part(
            "argocd-application-controller",
            &format!(
                "{common} --repo-server=127.0.0.1:{repo_port} --repo-server-plaintext --metrics-port={metrics}
                 --namespace={} --self-heal-backoff-timeout-seconds=0 --enable-k8s-event=none
                 --repo-server-timeout-seconds=600",
                self.namespace
            ),
        )?;
        await_port(&mut controller, metrics)?;
        Ok(vec![redis, repo_server, controller])
    }

    fn spawn_part(&self, name: &str, flags: &str) -> Result<Process> {
        let home = self.scratch.path().join(name);
        fs::create_dir_all(&home)?;
        let mut command = Command::new(programs::path(Program::ArgoCd));
        command
            .args(flags.split_whitespace())
            .env_clear()
            .envs(SETTINGS)
            .envs(FOLDERS.map(|name| (name, &home)));
        command.env("ARGOCD_BINARY_NAME", name).env("ARGOCD_ASK_PASS_SOCK", home.join("askpass"));
        command.env("KUBECONFIG", &self.user.kubeconfig).env("PATH", env::var_os("PATH").unwrap_or_default());
        self.scratch.spawn(name, &mut command)
    }
}

impl Drop for ArgoCd<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for name in ["argocd-repo-server", "argocd-application-controller"] {
                let log =
                    fs::read_to_string(self.scratch.path().join(format!("{name}.log"))).unwrap_or_default();
                let last: Vec<_> = log.lines().rev().take(10).collect();
                eprintln!("--- the log of {name}, newest first\n{}", last.join("\n"));
            }
        }
    }
}

fn await_port(server: &mut Process, port: u16) -> Result<()> {
    poll("Argo CD", || {
        server.ensure_running()?;
        Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
    })
}

fn settings() -> String {
    let metadata = |name| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let noisy = json!([{"apiGroups": ["*"], "kinds": ["Lease", "Endpoints", "EndpointSlice"]}]);
    let anything = json!({
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    });
    let objects = [
        ("v1", "ConfigMap", "argocd-cm", json!({"data": {"resource.exclusions": noisy.to_string()}})),
        ("v1", "Secret", "argocd-secret", json!({"stringData": {"server.secretkey": "sandbox"}})),
        (API_VERSION, "AppProject", "default", json!({"spec": anything})),
    ];
    list(objects.map(|(api_version, kind, name, rest)| {
        rest.with(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata(name)}))
    }))
}

/// Keeps every field. Like the real ones, it has no status subresource.
fn minimal_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

fn list(items: impl Into<Vec<Value>>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items.into()}).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, Repo};

    #[test]
    fn argo_cd_applies_a_commit_once_it_is_refreshed() {
        ArgoCd::isolate_test(|| {
            let (cluster, repo) = (Cluster::start(Options::plain()), Repo::new());
            let (argo, (url, _daemon)) = (ArgoCd::start(&cluster), repo.serve());
            let publish = |size: &str| {
                let map = format!(
                    "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{size: {size}}}}}"
                );
                repo.write("app/map.yaml", format!("---\n{map}")).publish(size)
            };
            let size = || cluster.get("ConfigMap", "default", "a").unwrap()["data"]["size"].clone();

            let first = publish("small");
            argo.add("app", &url, "app", "default");
            argo.wait_synced("app", &first);
            assert_eq!(size(), "small");

            let second = publish("large");
            argo.refresh("app");
            argo.wait_synced("app", &second);
            assert_eq!(size(), "large");
        });
    }
}
