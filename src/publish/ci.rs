//! What a CI job's variables say of the forge and the pull request.

use serde_json::Value;

use super::ForgeKind;
use crate::secret::variable;

#[derive(Debug, Clone)]
pub struct Ci {
    pub kind: ForgeKind,
    /// The address of the forge's pages.
    pub server: Option<String>,
    pub api: Option<String>,
    pub repository: Option<String>,
    pub pull_request: Option<u64>,
    /// The pull request's own last commit. The job may have checked out a test merge instead.
    pub head: Option<String>,
    pub base: Option<String>,
}

impl Ci {
    pub fn detect() -> Option<Self> {
        if variable("GITLAB_CI").is_some() {
            return Some(Self {
                kind: ForgeKind::Gitlab,
                server: variable("CI_SERVER_URL"),
                api: variable("CI_API_V4_URL"),
                repository: variable("CI_MERGE_REQUEST_PROJECT_PATH").or_else(|| variable("CI_PROJECT_PATH")),
                pull_request: variable("CI_MERGE_REQUEST_IID").and_then(|number| number.parse().ok()),
                head: variable("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA").or_else(|| variable("CI_COMMIT_SHA")),
                base: variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
            });
        }
        // Gitea and Forgejo set GitHub's variables too.
        let gitea =
            variable("GITEA_ACTIONS").or_else(|| variable("FORGEJO_ACTIONS")).map(|_| ForgeKind::Gitea);
        let kind = gitea.or_else(|| variable("GITHUB_ACTIONS").map(|_| ForgeKind::Github))?;
        let event =
            variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        let event: Value = serde_json::from_slice(&event).unwrap_or_default();
        let in_ref = || variable("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok();
        Some(Self {
            kind,
            server: variable("GITHUB_SERVER_URL"),
            api: variable("GITHUB_API_URL"),
            repository: variable("GITHUB_REPOSITORY"),
            pull_request: event["pull_request"]["number"].as_u64().or_else(in_ref),
            head: event["pull_request"]["head"]["sha"].as_str().map(str::to_owned),
            base: variable("GITHUB_BASE_REF"),
        })
    }
}
