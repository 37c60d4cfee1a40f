//! How the operator writes the objects that a resource owns, and the small ones among them.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::Operator;
use crate::client::{Json, digest};
use crate::nim::NEMO;

pub const RENDERED_HASH: &str = "nvidia.com/last-applied-hash";
const PARENT_HASH: &str = "nvidia.com/parent-spec-hash";

impl Operator {
    /// Writes the child only if what is rendered has changed, so an edit by hand usually stays.
    pub(super) async fn sync(&self, parent: &Value, mut child: Value, force: bool) -> Result<()> {
        child["metadata"]["labels"] = self.labels(parent);
        child["metadata"]["annotations"] = self.annotations(parent).with(&child["metadata"]["annotations"]);
        let (rendered, parent_hash) = (digest(&child), digest(&parent["spec"]));
        child["metadata"]["annotations"][RENDERED_HASH] = rendered.as_str().into();
        child["metadata"]["annotations"][PARENT_HASH] =
            self.since(2, 0, 0).then_some(parent_hash.as_str()).into();

        let Some(live) = self.client.mirrored(child["kind"].text(), child.namespace(), child.name()) else {
            return self.client.create(child).await.map(drop);
        };
        let marks = &live["metadata"]["annotations"];
        if force || (marks[RENDERED_HASH] != rendered && marks[PARENT_HASH] != parent_hash) {
            child["metadata"]["ownerReferences"] = live["metadata"]["ownerReferences"].clone();
            child["metadata"] = live["metadata"].with(&child["metadata"]);
            self.client.replace(child).await?;
        }
        Ok(())
    }

    pub(super) async fn remove(&self, kind: &str, parent: &Value) -> Result<()> {
        match self.client.mirrored(kind, parent.namespace(), parent.name()) {
            Some(child) => self.client.delete(&child, None).await,
            None => Ok(()),
        }
    }

    /// Makes the claim if it is missing and asked for, and says whether it did. An existing one is left alone.
    pub(super) async fn ensure_claim(&self, parent: &Value) -> Result<bool> {
        let (wanted, name) = (&parent["spec"]["storage"]["pvc"], claim_name(parent));
        if self.client.mirrored("PersistentVolumeClaim", parent.namespace(), &name).is_some() {
            return Ok(false);
        }
        if wanted["create"] != true {
            bail!("PersistentVolumeClaim {name:?} not found");
        }
        let grammar = "quantities must match the regular expression";
        ensure!(wanted["size"].is_string(), "failed to parse size for pvc creation {name}, err {grammar}");
        let body = json!({
            "metadata": {"annotations": wanted["annotations"]},
            "spec": {
                "accessModes": [wanted["volumeAccessMode"].text()], "storageClassName": wanted["storageClass"],
                "resources": {"requests": {"storage": wanted["size"]}},
            },
        });
        self.client.create(parent.child("v1", "PersistentVolumeClaim", &name, body)).await?;
        Ok(true)
    }

    pub(super) fn labels(&self, parent: &Value) -> Value {
        let nemo = NEMO.iter().find(|(kind, _)| parent["kind"] == *kind);
        let standard = json!({
            "app.kubernetes.io/name": parent.name(), "app.kubernetes.io/instance": parent.name(),
            "app.kubernetes.io/part-of": nemo.map_or("nim-service".into(), |(_, word)| format!("nemo-{word}-service")),
            "app.kubernetes.io/managed-by": "k8s-nim-operator", "app.kubernetes.io/operator-version": "",
        });
        standard.with(&parent["spec"]["labels"])
    }

    pub(super) fn annotations(&self, parent: &Value) -> Value {
        let constraint =
            if parent["spec"]["proxy"]["certConfigMap"].is_null() { "nonroot" } else { "anyuid" };
        json!({"openshift.io/required-scc": constraint}).with(&parent["spec"]["annotations"])
    }
}

pub fn claim_name(parent: &Value) -> String {
    parent["spec"]["storage"]["pvc"]["name"]
        .as_str()
        .map_or_else(|| format!("{}-pvc", parent.name()), Into::into)
}

pub fn port(parent: &Value) -> Value {
    parent["spec"]["expose"]["service"]["port"].or(8000)
}

/// Each kind of child beside the workload, and the object if the spec asks for one.
pub fn supporting(parent: &Value) -> [(&'static str, Option<Value>); 6] {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let (name, spec) = (parent.name(), &parent["spec"]);
    let child = |wanted: bool, api_version, kind, body| {
        (kind, wanted.then(|| parent.child(api_version, kind, name, body)))
    };
    let standalone = spec["inferencePlatform"] != "kserve";

    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": parent.namespace()}],
    });
    let selector = match spec["multiNode"].is_object() {
        true => json!({"app": format!("{name}-lws"), "nim-llm-role": "leader"}),
        false => json!({"app": name}),
    };
    let service = json!({"metadata": {"annotations": spec["expose"]["service"]["annotations"]}, "spec": {
        "type": spec["expose"]["service"]["type"], "selector": selector,
        "ports": [{"name": "api", "port": port(parent), "targetPort": "api"}],
    }});
    let target = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}});
    let scale = &spec["scale"];
    let autoscaler =
        json!({"metadata": {"annotations": scale["annotations"]}, "spec": scale["hpa"].with(&target)});
    let ingress = ingress(parent);
    [
        child(true, "v1", "ServiceAccount", json!({})),
        child(true, RBAC, "Role", json!({})),
        child(true, RBAC, "RoleBinding", binding),
        child(standalone, "v1", "Service", service),
        child(standalone && !ingress.is_null(), "networking.k8s.io/v1", "Ingress", ingress),
        child(
            standalone && scale["enabled"] == true,
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            autoscaler,
        ),
    ]
}

fn ingress(parent: &Value) -> Value {
    let (plain, router) = (&parent["spec"]["expose"]["ingress"], &parent["spec"]["expose"]["router"]);
    if plain["enabled"] == true {
        return json!({"metadata": {"annotations": plain["annotations"]}, "spec": plain["spec"]});
    }
    let Some(class) = router["ingress"]["ingressClass"].as_str() else { return Value::Null };
    let host = format!("{}.{}.{}", parent.name(), parent.namespace(), router["hostDomainName"].text());
    let backend = json!({"service": {"name": parent.name(), "port": {"number": port(parent)}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    json!({
        "metadata": {"annotations": router["annotations"]},
        "spec": {"ingressClassName": class, "rules": [{"host": host.trim_end_matches('.'), "http": {"paths": paths}}]},
    })
}
