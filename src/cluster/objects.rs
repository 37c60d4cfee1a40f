//! Reads and writes of single objects.

use http::Method;
use serde_json::{Value, json};

use super::client::Call;
use super::{Cluster, Error, Resource};
use crate::manifest::{Id, Json, Kind};
use crate::plan::{MANAGER, PATCH_MANAGER};

const LOG_LINES: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Write,
    DryRun,
}

impl Mode {
    fn query(self, manager: &str) -> String {
        let dry_run = if self == Self::DryRun { "&dryRun=All" } else { "" };
        format!("?fieldManager={manager}&fieldValidation=Strict{dry_run}")
    }
}

impl Cluster {
    pub async fn get(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        found(self.json(Call::get(resource.path(namespace, name))).await)
    }

    /// Reads an object in its kind's preferred version.
    pub async fn find(&self, id: &Id) -> Result<Option<Value>, Error> {
        self.get(&self.resource(&id.kind)?, &id.namespace, &id.name).await
    }

    /// Server-side apply. It takes each field that it names from whoever owned it.
    pub async fn apply(&self, object: &Value, mode: Mode) -> Result<Value, Error> {
        let path = format!("{}{}&force=true", self.path_of(object)?, mode.query(MANAGER));
        self.json(Call {
            media: "application/apply-patch+yaml",
            ..Call::with_body(Method::PATCH, path, object)
        })
        .await
    }

    pub async fn create(&self, object: &Value, mode: Mode) -> Result<Value, Error> {
        let path = self.resource_of(object)?.path(object.namespace(), "") + &mode.query(PATCH_MANAGER);
        self.json(Call::with_body(Method::POST, path, object)).await
    }

    /// Fails with a conflict if the object has changed since its `resourceVersion`.
    pub async fn replace(&self, object: &Value, mode: Mode) -> Result<Value, Error> {
        self.json(Call::with_body(Method::PUT, self.path_of(object)? + &mode.query(PATCH_MANAGER), object))
            .await
    }

    /// A JSON merge patch.
    pub async fn patch(
        &self,
        resource: &Resource,
        id: &Id,
        subresource: Option<&str>,
        patch: &Value,
    ) -> Result<Value, Error> {
        let subresource = subresource.map(|name| format!("/{name}")).unwrap_or_default();
        let path = resource.path(&id.namespace, &id.name) + &subresource + &Mode::Write.query(PATCH_MANAGER);
        self.json(Call {
            media: "application/merge-patch+json",
            ..Call::with_body(Method::PATCH, path, patch)
        })
        .await
    }

    /// Deletes exactly the object that was read: if it has changed since, the answer is a conflict.
    pub async fn delete(&self, object: &Value) -> Result<(), Error> {
        let mut preconditions = json!({"uid": object.uid(), "resourceVersion": object.resource_version()});
        preconditions.as_object_mut().into_iter().for_each(|map| map.retain(|_, value| value != ""));
        // Jobs would otherwise leave their pods running.
        let options = json!({"preconditions": preconditions, "propagationPolicy": "Background"});
        found(self.send(Call::with_body(Method::DELETE, self.path_of(object)?, &options)).await).map(drop)
    }

    /// Fails as the request itself would if RBAC does not allow the verb. A name narrows the question.
    pub async fn authorize(
        &self,
        verb: &str,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<(), Error> {
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": resource.kind.group, "resource": resource.plural,
            "namespace": namespace, "name": name,
        }}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        if self.json::<Value>(Call::with_body(Method::POST, path, &review)).await?["status"]["allowed"]
            == true
        {
            return Ok(());
        }
        let scope =
            if namespace.is_empty() { "the cluster".into() } else { format!("the namespace {namespace:?}") };
        Err(Error::Denied(format!("this user cannot {verb} resource {:?} in {scope}", resource.qualified())))
    }

    /// The last lines that a container wrote before it crashed.
    pub async fn last_logs(&self, pod: &Id, container: &str) -> Result<String, Error> {
        let path = self.resource(&Kind::POD)?.path(&pod.namespace, &pod.name);
        let path = format!("{path}/log?container={container}&tailLines={LOG_LINES}&limitBytes=16384");
        let logs = match self.send(Call::get(format!("{path}&previous=true"))).await {
            // A container that was never restarted has no previous run.
            Err(error) if error.code() == Some(400) => self.send(Call::get(path)).await,
            logs => logs,
        };
        Ok(String::from_utf8_lossy(&logs?).into_owned())
    }

    fn path_of(&self, object: &Value) -> Result<String, Error> {
        Ok(self.resource_of(object)?.path(object.namespace(), object.name()))
    }
}

fn found<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}
