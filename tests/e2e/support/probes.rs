//! What tests of apply and prune ask of a project.

use serde_json::{Value, json};

use super::{Project, Run};

/// Each change of a diff or report, as `create ConfigMap/a`, sorted.
pub fn changes(result: &Value) -> Vec<String> {
    let word = |change: &Value| {
        let [action, kind, name] = ["action", "kind", "name"].map(|key| change[key].as_str().unwrap());
        format!("{action} {kind}/{name}")
    };
    let mut changes: Vec<_> = result["changes"].as_array().unwrap().iter().map(word).collect();
    changes.sort();
    changes
}

impl Project<'_> {
    /// Publishes, and returns the changes that the diff then lists.
    #[track_caller]
    pub fn changes_of(&self, documents: &[&str]) -> Vec<String> {
        self.publish(documents);
        changes(&self.run(&["diff", "-o", "json"]).exits(1).json())
    }

    /// Publishes and syncs, whatever comes of it.
    pub fn try_sync(&self, documents: &[&str]) -> Run {
        self.publish(documents);
        self.run(&["sync"])
    }

    #[track_caller]
    pub fn live(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name).unwrap_or_else(|| panic!("{kind} {name} does not exist"))
    }

    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> Value {
        self.live(kind, name)["metadata"]["uid"].take()
    }

    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.get(kind, name).is_some()
    }

    /// An edit by `kubectl patch`.
    pub fn edit(&self, kind: &str, name: &str, patch: Value) {
        self.cluster.patch(kind, &self.namespace, name, patch);
    }

    /// A server-side apply by another program.
    #[track_caller]
    pub fn apply_as(&self, manager: &str, manifests: &str) {
        let arguments =
            ["apply", "--server-side", "--force-conflicts", "--field-manager", manager, "-f", "-"];
        self.cluster.kubectl_with(&[&arguments[..], &["-n", &self.namespace]].concat(), manifests);
    }

    /// An API group that is this project's alone.
    pub fn group(&self) -> String {
        format!("{}.example.com", self.namespace)
    }

    /// From now on its user reaches the cluster only through the proxy. That takes a token.
    pub fn go_through_a_proxy(&mut self) -> sandbox::FaultyProxy {
        let user = self.cluster.service_account(&self.namespace, "proxied");
        self.cluster.kubectl(&[
            "create",
            "clusterrolebinding",
            &self.namespace,
            "--clusterrole=cluster-admin",
            "--user",
            &user.name,
        ]);
        let question = ["auth", "can-i", "list", "nodes", "--as", &user.name];
        self.cluster.wait_until("the new rights", || self.cluster.try_kubectl(&question, "").is_ok());
        let proxy = self.cluster.faulty_proxy();
        self.user = proxy.reroute(&user);
        proxy
    }

    pub fn run_with_rights(&self, rules: Value, arguments: &[&str]) -> Run {
        Run::of(self.command(arguments).env("KUBECONFIG", &self.user_with_rights(rules).kubeconfig))
    }

    /// A new user, who has these RBAC rules in the project's two namespaces and no others.
    pub fn user_with_rights(&self, rules: Value) -> sandbox::User {
        let name = format!("{}-{}", self.namespace, fastrand::u32(..));
        for namespace in [self.namespace.clone(), self.state_namespace()] {
            let (api, metadata) =
                ("rbac.authorization.k8s.io/v1", json!({"name": name, "namespace": namespace}));
            self.cluster
                .create(json!({"apiVersion": api, "kind": "Role", "metadata": metadata, "rules": rules}));
            self.cluster.create(json!({
                "apiVersion": api, "kind": "RoleBinding", "metadata": metadata,
                "roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": name}],
            }));
        }
        let user = self.cluster.user(&name);
        let question = ["auth", "can-i", "get", "configmaps", "--as", &name, "-n", &self.state_namespace()];
        self.cluster.wait_until("the new rights", || self.cluster.try_kubectl(&question, "").is_ok());
        user
    }
}
