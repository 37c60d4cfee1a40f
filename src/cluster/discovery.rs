//! Which kinds the cluster serves, and where.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::client::Call;
use super::{Cluster, Error};
use crate::manifest::{Json, Kind, Object};

/// A kind in one version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub kind: Kind,
    pub api_version: String,
    pub plural: String,
    pub is_namespaced: bool,
    pub is_listable: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Discovery {
    /// The preferred version comes first.
    resources: BTreeMap<Kind, Vec<Resource>>,
    /// Groups whose own API server is down. Their kinds are unknown, not gone.
    stale: BTreeSet<String>,
}

impl Resource {
    /// The URL path of the collection, or with a name of one object.
    pub(super) fn path(&self, namespace: &str, name: &str) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
        let mut path =
            format!("/{}/{}", if self.kind.group.is_empty() { "api" } else { "apis" }, self.api_version);
        if !namespace.is_empty() {
            path += &format!("/namespaces/{}", utf8_percent_encode(namespace, ESCAPED));
        }
        path += &format!("/{}", self.plural);
        if !name.is_empty() {
            path += &format!("/{}", utf8_percent_encode(name, ESCAPED));
        }
        path
    }

    /// As RBAC and CRD names have it: `nimservices.apps.nvidia.com`.
    pub fn qualified(&self) -> String {
        Kind::new(&self.kind.group, &self.plural).to_string()
    }
}

impl Discovery {
    pub fn versions(&self, kind: &Kind) -> &[Resource] {
        self.resources.get(kind).map_or(&[], Vec::as_slice)
    }

    pub fn preferred(&self, kind: &Kind) -> Option<&Resource> {
        self.versions(kind).first()
    }

    /// The resource in the version that the object is written in.
    pub fn of(&self, object: &Value) -> Option<&Resource> {
        self.versions(&Kind::of(object)).iter().find(|resource| object["apiVersion"] == *resource.api_version)
    }

    pub fn serves(&self, object: &Object) -> bool {
        self.versions(&object.id.kind)
            .iter()
            .any(|resource| object.json["apiVersion"] == *resource.api_version)
    }

    /// Each kind, in its preferred version.
    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.resources.values().filter_map(|versions| versions.first())
    }

    pub fn is_empty(&self) -> bool {
        self.resources.is_empty()
    }

    /// As charts ask for them: both `apps/v1` and `apps/v1/Deployment`.
    pub fn api_versions(&self) -> Vec<String> {
        let names = self
            .resources
            .values()
            .flatten()
            .flat_map(|it| [it.api_version.clone(), format!("{}/{}", it.api_version, it.kind.name)]);
        BTreeSet::from_iter(names).into_iter().collect()
    }

    pub fn is_stale(&self, kind: &Kind) -> bool {
        self.stale.contains(&*kind.group)
    }

    fn add(&mut self, list: APIGroupDiscoveryList) {
        for item in list.items {
            let group = item.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for version in item.versions {
                if version.freshness.as_deref() == Some("Stale") {
                    self.stale.insert(group.clone());
                }
                let api_version = format!("{group}/{}", version.version.unwrap_or_default());
                for resource in version.resources {
                    let Some(name) = resource.response_kind.and_then(|response| response.kind) else {
                        continue;
                    };
                    let kind = Kind::new(&group, &name);
                    self.resources.entry(kind.clone()).or_default().push(Resource {
                        kind,
                        api_version: api_version.trim_start_matches('/').to_owned(),
                        plural: resource.resource.unwrap_or_default(),
                        is_namespaced: resource.scope.as_deref() == Some("Namespaced"),
                        is_listable: resource.verbs.iter().any(|verb| verb == "list"),
                    });
                }
            }
        }
    }
}

impl Cluster {
    /// The kinds as of the last [`Cluster::discover`].
    pub fn discovery(&self) -> Arc<Discovery> {
        self.discovery.read().expect("no panic holds this lock").clone()
    }

    pub async fn discover(&self) -> Result<(), Error> {
        self.ensure_started().await?;
        let get = |path| self.json(Call { media: ACCEPT_AGGREGATED_DISCOVERY_V2, ..Call::get(path) });
        let (core, groups) = tokio::try_join!(get("/api"), get("/apis"))?;
        let mut discovery = Discovery::default();
        discovery.add(core);
        discovery.add(groups);
        if discovery.preferred(&Kind::CONFIG_MAP).is_none() {
            return Err(self.unreachable("it lists no kinds; nimsync needs Kubernetes 1.27 or later"));
        }
        *self.discovery.write().expect("no panic holds this lock") = Arc::new(discovery);
        Ok(())
    }

    /// Such as `v1.34.3`.
    pub async fn version(&self) -> Result<String, Error> {
        Ok(self.json::<Value>(Call::get("/version")).await?["gitVersion"].text().to_owned())
    }

    /// Changes with any of the OpenAPI documents, whose hashes it holds.
    pub async fn published_index(&self) -> Result<Vec<u8>, Error> {
        self.send(Call::get("/openapi/v3")).await
    }

    /// A custom kind's CRD, rebuilt from the OpenAPI document, which every user may read.
    pub async fn published_definition(&self, resource: &Resource) -> Result<Value, Error> {
        let Resource { kind, api_version, is_namespaced, .. } = resource;
        let document: Value = self.json(Call::get(format!("/openapi/v3/apis/{api_version}"))).await?;
        let is_of_kind = |schema: &&Value| schema["x-kubernetes-group-version-kind"][0]["kind"] == *kind.name;
        let mut schemas = document["components"]["schemas"].entries().map(|(_, schema)| schema);
        let mut schema = schemas.find(is_of_kind).ok_or_else(|| unserved(&kind.to_string()))?.clone();
        schema["properties"]["metadata"] = json!({"type": "object"});
        let version = json!({"name": api_version.rsplit('/').next(), "served": true, "schema": {"openAPIV3Schema": schema}});
        Ok(json!({
            "apiVersion": format!("{}/v1", Kind::CRD.group), "kind": Kind::CRD.name,
            "metadata": {"name": resource.qualified()},
            "spec": {
                "group": kind.group, "names": {"kind": kind.name}, "versions": [version],
                "scope": if *is_namespaced { "Namespaced" } else { "Cluster" },
            },
        }))
    }

    pub fn resource(&self, kind: &Kind) -> Result<Resource, Error> {
        self.discovery().preferred(kind).cloned().ok_or_else(|| unserved(&kind.to_string()))
    }

    pub fn resource_of(&self, object: &Value) -> Result<Resource, Error> {
        let described = || format!("{} in {}", object["kind"].text(), object["apiVersion"].text());
        self.discovery().of(object).cloned().ok_or_else(|| unserved(&described()))
    }
}

fn unserved(kind: &str) -> Error {
    Error::Refused { code: 404, message: format!("the cluster does not serve {kind}") }
}
