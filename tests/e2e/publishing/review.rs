//! `nimsync review`, from a checkout.

use std::path::Path;
use std::process::Command;

use sandbox::Repo;
use serde_json::json;

use super::gitea::{GITEA, Hosted};
use super::{BROKEN, settings};
use crate::support::manifests::{config_map, service};
use crate::support::{NEW, Project, Run, nimsync};

/// The example repository, on a branch off `main`.
pub fn example() -> Repo {
    let repo = Repo::new();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("example-repo/.");
    sandbox::run(Command::new("cp").arg("-R").arg(example).arg(repo.path()));
    repo.publish("Add the models");
    repo.git(&["switch", "--create", "topic"]);
    repo
}

pub fn edit(repo: &Repo, path: &str, from: &str, to: &str) {
    let text = std::fs::read_to_string(repo.path().join(path)).unwrap();
    assert!(text.contains(from), "{path} has no {from:?}");
    repo.write(path, text.replacen(from, to, 1));
}

pub fn swap(repo: &Repo) -> String {
    let replicas = "clusters/prod/replicas.yaml";
    edit(repo, replicas, "llama-70b\nspec:\n  replicas: 1", "llama-70b\nspec:\n  replicas: 0");
    edit(repo, replicas, "mixtral\nspec:\n  replicas: 0", "mixtral\nspec:\n  replicas: 1");
    repo.publish("Swap llama-70b for mixtral")
}

fn run(repo: &Repo, arguments: &[&str]) -> Run {
    Run::of(nimsync().args(arguments).current_dir(repo.path()))
}

#[test]
fn a_swap_is_reviewed_from_the_merge_base_as_the_manual_shows() {
    let repo = example();
    swap(&repo);
    repo.git(&["switch", "main"]);
    edit(&repo, "clusters/prod/replicas.yaml", "replicas: 2", "replicas: 3");
    repo.commit("Move on meanwhile");
    repo.git(&["switch", "topic"]);

    let page = run(&repo, &["review", "--base", "main", "--path", "clusters/prod", "--operator", "3.1.2"])
        .exits(0)
        .out;
    let (page, _ids) = page.rsplit_once("Compared ").unwrap();
    let manual =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/review.md")).unwrap();
    assert!(manual.contains(page), "docs/review.md should show:\n{page}");
}

#[test]
fn a_change_to_a_shared_base_shows_in_every_overlay() {
    let repo = example();
    edit(
        &repo,
        "base/models/llama-8b.yaml",
        "  authSecret: ngc-api-secret\n  storage",
        "  authSecret: other\n  storage",
    );
    let arguments = ["review", "--base", "main", "--path", "clusters/prod", "--path", "clusters/staging"];
    run(&repo, &arguments)
        .exits(0)
        .says("### `clusters/staging`")
        .says("| **restarts** |")
        .says("offline meanwhile");
    let review = run(&repo, &[&arguments[..], &["-o", "json"]].concat()).json();
    let effect = |set: usize| {
        review["sets"][set]["models"].as_array().unwrap().iter().find(|it| it["name"] == "llama-8b").unwrap()
            ["effect"]
            .clone()
    };
    assert_eq!([effect(0), effect(1)], ["restarts", "goes-offline"]);
    assert_eq!(review["changes"].as_array().unwrap().len(), 2);
}

#[test]
fn errors_fail_a_review_and_mark_their_lines_and_a_repair_passes() {
    let repo = Repo::new();
    repo.write("a.yaml", settings("1")).commit("Start");
    repo.git(&["switch", "--create", "topic"]);
    repo.write("b.yaml", BROKEN);
    let mut command = nimsync();
    command.args(["review", "--base", "main"]).current_dir(repo.path()).env("GITHUB_ACTIONS", "true");
    let failed = Run::of(&mut command).exits(1).says("- `b.yaml:4` ");
    assert!(failed.err.contains("::error file=b.yaml,line=4,title=invalid-name::"), "{failed}");
    run(&repo, &["check", "-o", "markdown"]).exits(1).says("**Errors**\n\n- `b.yaml:4` ");

    repo.write("a.yaml", "apiVersion: v1\nkind: [").commit("Break the syntax");
    run(&repo, &["review", "--base", "main"]).exits(1).says("Nothing can be applied").hides("Deletes");
    repo.write("a.yaml", settings("2")).remove("b.yaml");
    run(&repo, &["review", "--base", "HEAD"]).exits(0).says("broken-base");
    run(&repo, &["diff", "--base", "main", "-o", "markdown"]).exits(1).says("```diff\n@@");
    run(&repo, &["review"]).exits(2).says("pass --base");
}

#[test]
fn a_cluster_adds_its_dry_run_capacity_and_drift() {
    let project = Project::new(&NEW);
    let (llama, other) = (service("llama", json!({})), config_map("other", json!({"a": "1"})));
    project.publish(&[&llama, &other]);
    project.run(&["sync", "-o", "markdown"]).exits(0).says(": ready\n").says("/llama` | ready |");
    project.edit("ConfigMap", "other", json!({"data": {"a": "edited-by-hand"}}));
    let huge = service("huge", json!({"resources": {"limits": {"nvidia.com/gpu": 999}}}));
    project.repo.write(
        "objects.yaml",
        [llama, other, huge, config_map("bad", json!({"no spaces": ""}))].join("---\n"),
    );
    let writes = project.writes().len();
    for trust in [&[][..], &["--untrusted"]] {
        let review = project.run(&[&["review", "--base", "main", "--cluster"], trust].concat()).exits(1);
        let review = review.says("GPUs 1 → 1000 of ").says("they do not fit").says("(`refused`)");
        review.says("/other` differs in `data.a`").hides("edited-by-hand");
    }
    assert_eq!(project.writes().len(), writes);
}

#[test]
fn a_cluster_counts_gpus_from_the_commit_in_force_when_main_has_moved() {
    let project = Project::new(&NEW);
    project.publish(&[&settings("1")]);
    project.repo.git(&["branch", "topic"]);
    project.publish(&[&settings("1"), &service("llama", json!({}))]);
    project.run(&["sync"]).exits(0);
    project.repo.git(&["switch", "topic"]);
    project.repo.write("more.yaml", service("mixtral", json!({}))).commit("Add mixtral");
    for trust in [&[][..], &["--untrusted"]] {
        project.run(&[&["review", "--base", "main", "--cluster"], trust].concat()).says("GPUs 1 → 2 of ");
    }
}

#[test]
fn posting_keeps_one_comment_and_a_status_that_follows_the_head() {
    let hosted = Hosted::new();
    hosted.project.publish(&[&settings("1")]);
    let (number, first) = hosted.propose("topic", &[&settings("@team #1 </details>\n```\n/close"), BROKEN]);
    let post = |source: &str| hosted.run(&["review", source, "--post", "--pr", &number.to_string()]);
    post(".").exits(1);
    assert!(hosted.only_comment(number).contains("1 error"));
    assert!(hosted.statuses(&first)[0]["description"].as_str().unwrap().starts_with("objects.yaml:"));

    let second = hosted.project.publish(&[&settings("@team #1 </details>\n```\n/close")]);
    sandbox::wait_until("Gitea's ref", || {
        hosted.project.repo.git(&["ls-remote", "origin", "refs/pull/*/head"]).contains(&second)
    });
    post(".").exits(0);
    post(&hosted.url()).exits(0);
    assert_eq!(
        (hosted.states(&first), hosted.states(&second)),
        (vec![json!("failure")], vec![json!("success")])
    );
    assert_eq!(hosted.statuses(&second)[0]["target_url"], hosted.comments(number)[0]["html_url"]);
    let comment = hosted.only_comment(number);
    assert!(comment.contains("1 to update") && !comment.contains("error"), "{comment}");

    hosted.project.repo.git(&["switch", "--detach", &first]);
    let stray = hosted.project.repo.write("objects.yaml", settings("stray")).commit("Go astray");
    post(".").exits(2).says("nothing was posted").says(&stray[..7]);
    assert_eq!(hosted.only_comment(number), comment);
    hosted.project.repo.write("objects.yaml", settings("uncommitted"));
    post(".").exits(2).says("not committed").hides(&GITEA.token);
}

#[test]
fn an_untrusted_ref_brings_in_no_other_repository() {
    let (repo, private) = (Repo::new(), Repo::new());
    private.write("a.yaml", config_map("private", json!({"a": "opal"}))).publish("Start");
    repo.write("a.yaml", settings("1")).publish("Start");
    repo.git(&["switch", "--create", "topic"]);
    repo.git(&["submodule", "add", &private.url(), "vendor"]);
    repo.publish("Add a submodule");
    let review = ["review", &repo.url(), "--base", "main", "--ref", "topic"];
    run(&repo, &review).exits(0).says("opal");
    run(&repo, &[&review[..], &["--untrusted"]].concat()).says("new submodule is not fetched").hides("opal");
}
