//! The agent keeps a cluster in sync.

use serde_json::json;

use crate::support::manifests::service;
use crate::support::{Agent, NEW, Project};

#[test]
fn a_pushed_commit_is_applied_and_sigterm_ends_the_agent() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&service("llama", json!({}))]);
    let mut agent: Agent = project.agent(&[]);
    project.wait_for_state(&first, "ready");
    let second = project.publish(&[&service("llama", json!({"replicas": 0}))]);
    project.wait_for_state(&second, "ready");
    agent.wait_for_metric("nimsync_model_state", &["stopped"], 1);
    agent.wait_for_log("1 stopped");
    assert_eq!(agent.get("/readyz").0, 200);
    agent.process.signal("TERM");
    assert_eq!(agent.process.exit_code(), Some(0));
}
