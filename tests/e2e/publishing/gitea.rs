//! A project whose repository is on the one Gitea that the tests share.

use std::process::Command;
use std::sync::LazyLock;

use sandbox::{Gitea, wait_until};
use serde_json::Value;

use crate::support::{Agent, NEW, Project, Run};

pub static GITEA: LazyLock<Gitea> = LazyLock::new(Gitea::start);

pub struct Hosted {
    pub project: Project<'static>,
    /// Of the repository and of the set.
    pub name: String,
}

impl Hosted {
    pub fn new() -> Self {
        let project = Project::new(&NEW);
        let name = project.namespace.clone();
        Self { project: Project { repo: GITEA.add_repo(&name), ..project }, name }
    }

    pub fn url(&self) -> String {
        GITEA.http_url(&self.name)
    }

    pub fn with_tokens(mut command: Command) -> Command {
        command.env("NIMSYNC_GIT_TOKEN", &GITEA.token).env("NIMSYNC_FORGE_TOKEN", &GITEA.token);
        command.env("NIMSYNC_FORGE", "gitea");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut Self::with_tokens(self.project.command(arguments)))
    }

    pub fn agent(&self, arguments: &[&str]) -> Agent {
        Agent::start(&mut Self::with_tokens(self.project.agent_command(&self.url(), arguments)))
    }

    /// Pushes these documents on a new branch off `main`, and opens its pull request.
    pub fn propose(&self, branch: &str, documents: &[&str]) -> (u64, String) {
        self.project.repo.git(&["switch", "--create", branch, "main"]);
        let head = self.project.publish(documents);
        (GITEA.open_pull_request(&self.name, branch), head)
    }

    pub fn path(&self, rest: &str) -> String {
        format!("repos/{}/{}/{rest}", Gitea::OWNER, self.name)
    }

    /// Oldest first.
    pub fn statuses(&self, commit: &str) -> Vec<Value> {
        let mut all = GITEA
            .get(&self.path(&format!("commits/{commit}/statuses")))
            .as_array()
            .cloned()
            .unwrap_or_default();
        all.sort_by_key(|status| status["id"].as_u64());
        all
    }

    pub fn states(&self, commit: &str) -> Vec<Value> {
        self.statuses(commit).into_iter().map(|mut status| status["status"].take()).collect()
    }

    #[track_caller]
    pub fn wait_for_status(&self, commit: &str, state: &str) -> Value {
        wait_until(&format!("the status {state} on {commit}"), || {
            self.states(commit).last().is_some_and(|it| it == state)
        });
        self.statuses(commit).pop().unwrap()
    }

    pub fn comments(&self, number: u64) -> Vec<Value> {
        GITEA.get(&self.path(&format!("issues/{number}/comments"))).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn only_comment(&self, number: u64) -> String {
        let comments = self.comments(number);
        assert_eq!(comments.len(), 1, "{comments:?}");
        comments[0]["body"].as_str().unwrap().to_owned()
    }
}
