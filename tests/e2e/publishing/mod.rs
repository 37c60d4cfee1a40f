//! Reviews and verdicts reach the people: on a real Gitea, and on stand-ins for GitHub, GitLab and a chat.

mod agent_review;
mod chat;
mod gitea;
mod hosted;
mod jobs;
mod notes;
mod review;
pub mod stand_in;
mod write_back;

use serde_json::json;

use crate::support::manifests::config_map;

fn settings(value: &str) -> String {
    config_map("settings", json!({"a": value}))
}

/// An object that fails its checks.
const BROKEN: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: Not_A_Name\n";
