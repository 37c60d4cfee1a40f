//! Kubeconfigs for other users, and what each has asked of the server.

use http::Method;
use serde_json::json;

use super::{Cluster, must};
use crate::client::Json;
use crate::credentials::ADMINS;
use crate::{Request, User, audit};

impl Cluster {
    /// An administrator whom nobody else uses, so that a test can count its own requests.
    #[track_caller]
    pub fn new_admin(&self) -> User {
        must(self.plane.credentials.with_certificate(&self.unique("admin"), ADMINS))
    }

    /// A user who may do only what RBAC grants to that name.
    #[track_caller]
    pub fn user(&self, name: &str) -> User {
        must(self.plane.credentials.with_certificate(name, "users"))
    }

    /// The holder of a token for the ServiceAccount, which is created if it is missing.
    #[track_caller]
    pub fn service_account(&self, namespace: &str, name: &str) -> User {
        must(self.runtime.block_on(async {
            let metadata = json!({"name": name, "namespace": namespace});
            self.client
                .ensure(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
                .await?;
            let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
            let request = json!({"spec": {"expirationSeconds": 86_400}});
            let answer = self.client.write(Method::POST, &path, "application/json", request).await?;
            let user = format!("system:serviceaccount:{namespace}:{name}");
            self.plane.credentials.with_token(&user, answer["status"]["token"].text())
        }))
    }

    /// Every request of the user so far, in order of arrival. Those of this type's methods are nobody's.
    #[track_caller]
    pub fn requests(&self, user: &User) -> Vec<Request> {
        must(audit::requests(&self.folder().join("audit.log"), &user.name))
    }
}
