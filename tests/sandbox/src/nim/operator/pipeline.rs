//! NIMPipeline: a NIMService for each enabled member.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Operator;
use super::children::RENDERED_HASH;
use super::pod::{merge_env, variable};
use crate::client::{Json, Next, digest, unless};
use crate::nim::crds::API_VERSION;

pub async fn reconcile(operator: Operator, pipeline: Arc<Value>) -> Next {
    let Some(pipeline) = operator.admit(pipeline).await? else { return Ok(None) };
    let members = pipeline["spec"]["services"].items();
    let enabled = || members.iter().filter(|member| member["enabled"] == true);
    for member in enabled() {
        // A member that the server refuses is skipped.
        unless(422, operator.sync_member(&pipeline, member).await)?;
    }

    let mut children = operator.client.mirrored_in("NIMService", pipeline.namespace());
    children.retain(|child| child.is_owned_by(&pipeline));
    for child in children.iter().filter(|child| !child.is_terminating()) {
        let member = members.iter().find(|member| member["name"] == child.name());
        if member.map_or(operator.since(3, 0, 0), |member| member["enabled"] != true) {
            operator.client.delete(child, None).await?;
        }
    }

    let state_of = |member: &Value| {
        let child = children.iter().find(|child| member["name"] == child.name());
        child.map_or("NotReady", |child| child["status"]["state"].text())
    };
    let state = if enabled().any(|member| state_of(member) == "Failed") {
        "Failed"
    } else if enabled().all(|member| state_of(member) == "Ready") {
        "Ready"
    } else {
        "NotReady"
    };
    let states: Value = enabled().map(|member| (member["name"].text(), state_of(member))).collect();
    let states = enabled().next().map(|_| states);
    operator.client.set_status(&pipeline, json!({"state": state, "states": states})).await?;
    Ok(None)
}

impl Operator {
    async fn sync_member(&self, pipeline: &Value, member: &Value) -> Result<()> {
        let mut spec = member["spec"].clone();
        for dependency in member["dependencies"].items() {
            if let (Some(name), Some(value)) =
                (dependency["envName"].as_str(), dependency["envValue"].as_str())
            {
                spec["env"] = merge_env(spec["env"].items().to_vec(), &[variable(name, value)]).into();
            }
        }
        let hash = digest(&spec);
        let body = json!({"metadata": {"annotations": {RENDERED_HASH: hash}}, "spec": spec});
        let mut wanted = pipeline.child(API_VERSION, "NIMService", member["name"].text(), body);

        let Some(live) = self.client.mirrored("NIMService", pipeline.namespace(), wanted.name()) else {
            return self.client.create(wanted).await.map(drop);
        };
        let foreign = self.since(3, 0, 0) && !live.is_owned_by(pipeline);
        // From 3.1.0 the update writes the live child back instead of the wanted one.
        let lost = self.since(3, 1, 0);
        if live["metadata"]["annotations"][RENDERED_HASH] != hash && !foreign && !lost {
            wanted["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            self.client.replace(wanted).await?;
        }
        Ok(())
    }
}
