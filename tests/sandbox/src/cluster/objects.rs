//! Reading and changing objects. A kind is its name or plural, and "" is the namespace of those that have none.

use std::io::{Seek, Write};

use anyhow::{Result, ensure};
use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};

use super::{Cluster, must};
use crate::Change;
use crate::client::Json;
use crate::wait::poll;

impl Cluster {
    /// Runs the real kubectl, and gives its standard output.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.kubectl_with(args, "")
    }

    #[track_caller]
    pub fn kubectl_with(&self, args: &[&str], stdin: &str) -> String {
        must(self.try_kubectl(args, stdin))
    }

    /// The error holds kubectl's standard error.
    pub fn try_kubectl(&self, args: &[&str], stdin: &str) -> Result<String> {
        let mut input = tempfile::tempfile()?;
        input.write_all(stdin.as_bytes())?;
        input.rewind()?;
        let output = self.plane.kubectl()?.args(args).stdin(input).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "kubectl {}: {}", args.join(" "), complaint.trim_end());
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// Applies YAML or JSON with kubectl, server-side and by force.
    #[track_caller]
    pub fn apply(&self, namespace: &str, manifests: &str) {
        must(self.try_apply(namespace, manifests));
    }

    pub fn try_apply(&self, namespace: &str, manifests: &str) -> Result<()> {
        let args = ["apply", "--server-side", "--force-conflicts", "--namespace", namespace, "-f", "-"];
        self.try_kubectl(&args, manifests).map(drop)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        must(self.runtime.block_on(async {
            // A kind that the cluster lacks has no objects.
            Ok(crate::client::unless(404, self.client.get(kind, namespace, name).await)?.flatten())
        }))
    }

    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str) -> Vec<Value> {
        must(self.runtime.block_on(self.client.list(kind, namespace)))
    }

    /// Sends a merge patch as `kubectl patch` would, without the cost of running it.
    #[track_caller]
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> Value {
        must(self.try_patch(kind, namespace, name, patch))
    }

    pub fn try_patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> Result<Value> {
        self.runtime.block_on(self.client.managed_by("kubectl-patch").merge(kind, namespace, name, patch))
    }

    /// Asks for the object's deletion, if it exists, and does not wait.
    #[track_caller]
    pub fn delete(&self, kind: &str, namespace: &str, name: &str) {
        if let Some(object) = self.get(kind, namespace, name) {
            must(self.runtime.block_on(self.client.delete(&object, None)));
        }
    }

    /// See [`crate::wait_until`].
    #[track_caller]
    pub fn wait_until(&self, what: &str, done: impl FnMut() -> bool) {
        crate::wait_until(what, done);
    }

    /// Waits until the object exists and `holds`. On giving up, shows it as it is.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, namespace: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        let waited = poll(&format!("{kind} {namespace}/{name}"), || {
            last = self.get(kind, namespace, name).unwrap_or_default();
            Ok(!last.is_null() && holds(&last))
        });
        must(
            waited
                .map_err(|error| error.context(format!("spec {}, status {}", last["spec"], last["status"]))),
        );
        last
    }

    /// Starts to record the changes to these kinds. Each call of the result gives those since the last.
    #[track_caller]
    pub fn record(&self, kinds: &[&str], namespace: &str) -> impl FnMut() -> Vec<Change> + use<> {
        let mut changes = stream::SelectAll::new();
        for kind in kinds {
            changes.push(must(self.runtime.block_on(self.client.follow(kind))));
        }
        let namespace = namespace.to_owned();
        let mut drain = move || {
            let arrived = std::iter::from_fn(|| changes.next().now_or_never().flatten());
            arrived.filter(|change| change.object.namespace() == namespace).collect()
        };
        drain();
        drain
    }

    /// Creates a namespace with a new name that starts with `prefix`.
    #[track_caller]
    pub fn namespace(&self, prefix: &str) -> String {
        let name = self.unique(prefix);
        self.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        self.wait_for("ServiceAccount", &name, "default", |_| true);
        name
    }

    /// A new namespace with what NVIDIA's samples expect: see [`Self::add_ngc_secrets`]. It also has a
    /// bound claim, `models`.
    #[track_caller]
    pub fn nim_namespace(&self, prefix: &str) -> String {
        let namespace = self.namespace(prefix);
        self.add_ngc_secrets(&namespace);
        self.create(json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "models", "namespace": namespace},
            "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "100Gi"}}},
        }));
        self.wait_for("PersistentVolumeClaim", &namespace, "models", |claim| {
            claim["status"]["phase"] == "Bound"
        });
        namespace
    }

    /// Creates the Secret `ngc-api-secret` and the pull secret `ngc-secret`, with made-up values.
    #[track_caller]
    pub fn add_ngc_secrets(&self, namespace: &str) {
        for (name, kind, data) in [
            ("ngc-api-secret", "Opaque", json!({"NGC_API_KEY": "sandbox-key"})),
            ("ngc-secret", "kubernetes.io/dockerconfigjson", json!({".dockerconfigjson": r#"{"auths":{}}"#})),
        ] {
            self.create(json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace},
                "type": kind, "stringData": data,
            }));
        }
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        must(self.runtime.block_on(self.client.create(object)))
    }
}
