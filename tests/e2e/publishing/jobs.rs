//! The jobs in `deploy/ci`: their commands run here, with the variables that each CI sets.

use std::path::{Path, PathBuf};
use std::process::Command;

use sandbox::{Program, Repo, programs};
use serde_json::json;

use super::gitea::GITEA;
use super::review::{example, swap};
use super::stand_in::{StandIn, TOKEN};
use crate::support::Run;

fn job(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/ci").join(name)
}

/// The job's one command, which ends its file.
fn script(name: &str) -> String {
    std::fs::read_to_string(job(name)).unwrap().rsplit_once(">-\n").unwrap().1.replace('\n', " ")
}

fn run(script: &str, repo: &Repo, variables: &[(&str, &str)]) -> Run {
    let binary = Path::new(env!("CARGO_BIN_EXE_nimsync")).parent().unwrap();
    let path = format!("{}:{}", binary.display(), programs::renderers().display());
    Run::of(
        Command::new("sh")
            .args(["-c", script])
            .env_clear()
            .env("PATH", path)
            .envs(variables.iter().copied())
            .current_dir(repo.path()),
    )
    .exits(0)
}

#[test]
fn actionlint_accepts_the_workflows() {
    let mut actionlint = Command::new(programs::path(Program::Actionlint));
    Run::of(actionlint.args(["github-actions.yaml", "gitea-actions.yaml"].map(job))).exits(0);
}

#[test]
fn the_github_job_reviews_the_test_merge_and_sets_the_status_of_the_head() {
    let (repo, forge) = (example(), StandIn::start("github"));
    let head = swap(&repo);
    repo.git(&["switch", "--detach", "main"]);
    repo.git(&["merge", "--no-ff", "--no-edit", "topic"]);
    repo.git(&["push", "origin", "HEAD:refs/pull/7/merge"]);
    forge.set_pull(&head, 1, None);
    repo.write("event.json", json!({"pull_request": {"number": 7, "head": {"sha": head}}}).to_string());
    // The server's address and the repository's name add up to the origin's URL.
    let server = repo.origin().with_file_name("team");
    std::os::unix::fs::symlink(".", &server).unwrap();
    for _ in 0..2 {
        run(
            &script("github-actions.yaml"),
            &repo,
            &[
                ("GITHUB_ACTIONS", "true"),
                ("GITHUB_SERVER_URL", &format!("file://{}", server.parent().unwrap().display())),
                ("GITHUB_API_URL", &format!("{}/api/v3", forge.url)),
                ("GITHUB_REPOSITORY", "team/models"),
                ("GITHUB_REF", "refs/pull/7/merge"),
                ("GITHUB_BASE_REF", "main"),
                ("GITHUB_EVENT_PATH", "event.json"),
                ("GITHUB_STEP_SUMMARY", "summary.md"),
                ("NIMSYNC_FORGE_TOKEN", "actions-token"),
                ("POST", "yes"),
            ],
        );
    }
    assert_eq!((forge.states(&head), forge.world().comments.len()), (vec![json!("success")], 1));
    assert!(std::fs::read_to_string(repo.path().join("summary.md")).unwrap().contains("1 model starts"));
}

#[test]
fn no_job_trusts_the_pull_request_or_holds_a_stored_secret() {
    for name in ["github-actions.yaml", "gitea-actions.yaml", "gitlab-ci.yaml"] {
        let text = std::fs::read_to_string(job(name)).unwrap();
        assert!(script(name).contains("--untrusted") && !script(name).contains("--cluster"), "{name}");
        let mut tokens = text.lines().filter(|line| line.contains("_TOKEN"));
        assert!(tokens.all(|line| line.ends_with("${{ github.token }}")), "{name}");
    }
}

#[test]
fn the_gitlab_job_needs_no_token_and_with_one_finds_its_merge_request() {
    let (repo, forge) = (example(), StandIn::start("gitlab"));
    let head = swap(&repo);
    repo.git(&["push", "origin", "HEAD:refs/merge-requests/7/head"]);
    forge.set_pull(&head, 1, None);
    let variables = [
        ("GITLAB_CI", "true"),
        ("CI_SERVER_URL", &forge.url),
        ("CI_API_V4_URL", &format!("{}/api/v4", forge.url)),
        ("CI_REPOSITORY_URL", &repo.url()),
        ("CI_MERGE_REQUEST_PROJECT_PATH", "team/models"),
        ("CI_MERGE_REQUEST_IID", "7"),
        ("CI_MERGE_REQUEST_DIFF_BASE_SHA", &repo.git(&["rev-parse", "main"])),
        ("CI_COMMIT_SHA", &head),
    ];
    let script = script("gitlab-ci.yaml");
    run(&script, &repo, &variables).says("1 model starts");
    run(&format!("NIMSYNC_FORGE_TOKEN={TOKEN} {script} --post"), &repo, &variables);
    assert_eq!(
        forge.world().statuses[0]["target_url"],
        format!("{}/team/models/-/merge_requests/7#note_0", forge.url)
    );
}

#[test]
fn the_gitea_job_is_not_taken_for_githubs() {
    let repo = example();
    let head = swap(&repo);
    let hosted = GITEA.add_repo("jobs");
    hosted.git(&["fetch", "--update-head-ok", &repo.url(), "refs/heads/*:refs/heads/*"]);
    hosted.git(&["push", "origin", "main", "topic"]);
    let number = GITEA.open_pull_request("jobs", "topic");
    run(
        &script("gitea-actions.yaml"),
        &repo,
        &[
            ("GITEA_ACTIONS", "true"),
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_SERVER_URL", &format!("{}/", GITEA.url)),
            ("GITHUB_API_URL", &format!("{}/api/v1", GITEA.url)),
            ("GITHUB_REPOSITORY", "team/jobs"),
            ("GITHUB_REF", &format!("refs/pull/{number}/head")),
            ("POST", "yes"),
            ("NIMSYNC_CACHE_DIR", "cache"),
            ("NIMSYNC_GIT_TOKEN", &GITEA.token),
            ("NIMSYNC_FORGE_TOKEN", &GITEA.token),
        ],
    );
    assert_eq!(GITEA.get(&format!("repos/team/jobs/commits/{head}/status"))["state"], "success");
}
