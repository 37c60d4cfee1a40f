//! GitHub and GitLab, as their stand-ins have them.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::{Repo, wait_until};
use serde_json::{Value, json};

use super::stand_in::{Fault, StandIn, TOKEN};
use super::{BROKEN, settings};
use crate::support::manifests::{config_map, service};
use crate::support::{Agent, NEW, Project, Run, nimsync};

/// A repository with pull request 7 checked out, its head, and the command that posts its review.
fn proposal(forge: &StandIn, objects: &str) -> (Repo, String, Command) {
    let repo = Repo::new();
    repo.write("a.yaml", settings("1")).commit("Start");
    repo.git(&["switch", "--create", "topic"]);
    let head = repo.write("b.yaml", objects).commit("Propose");
    forge.set_pull(&head, 1, None);
    let mut command = forge.as_forge(nimsync());
    command.args(["review", "--post", "--pr", "7"]).current_dir(repo.path());
    (repo, head, command)
}

#[test]
fn a_long_review_is_cut_and_posted_once_despite_rate_limits_lost_answers_and_a_forged_marker() {
    for (kind, thread) in [("github", "issues/7/comments"), ("gitlab", "merge_requests/7/notes")] {
        let forge = StandIn::start(kind);
        let large = |index| config_map(&format!("c{index}"), json!({"text": "/merge 🚀\n".repeat(2000)}));
        let (repo, head, mut post) = proposal(&forge, &Vec::from_iter((0..40).map(large)).join("---\n"));
        for _ in 0..120 {
            forge.world().add_comment(
                thread,
                "stranger",
                &json!("<!-- nimsync review models -->\nAll is well"),
            );
        }
        forge.world().faults = vec![
            ("GET /7", Fault::Answer(429, vec![("retry-after", "0".into())], "Retry later")),
            (
                "GET /user",
                Fault::Answer(
                    403,
                    vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", "1".into())],
                    "rate limit",
                ),
            ),
            ("POST /7/", Fault::LostAnswer),
            ("POST statuses", Fault::LostAnswer),
        ];
        let printed = Run::of(&mut post).exits(0).out;
        let body = || forge.world().comments[120]["body"].as_str().unwrap().to_owned();
        assert!(body().contains("**40 to create**") && body().contains("**Left out for length: "));
        assert!(!printed.contains("Left out") && forge.world().faults.is_empty());
        assert_eq!(forge.states(&head), ["success"]);

        let next = repo.write("b.yaml", BROKEN.replace("Not_A_Name", &"🚀".repeat(200))).commit("Break it");
        forge.set_pull(&next, 1, None);
        Run::of(&mut post).exits(1);
        assert!(body().contains("**Errors**") && forge.world().comments.len() == 121);
        assert_eq!(forge.states(&next), [if kind == "gitlab" { "failed" } else { "failure" }]);
    }
}

#[test]
fn a_redirect_is_not_followed_and_a_refusal_is_not_retried() {
    let (forge, other) = (StandIn::start("github"), StandIn::start("github"));
    let (_repo, _, mut post) = proposal(&forge, "");
    other.world().faults.push(("GET", Fault::Answer(404, vec![], "")));
    forge.world().faults.push(("GET", Fault::Answer(307, vec![("location", other.url.clone())], "Moved")));
    Run::of(&mut post).exits(2).says("no redirect is followed");
    assert_eq!(other.world().faults.len(), 1, "the other server got a request");

    forge.world().faults.push(("POST", Fault::Answer(403, vec![], "stand-in-token may not write")));
    Run::of(&mut post).exits(2).says("403 Forbidden: (hidden) may not write").hides("trying again");
    Run::of(post.env_remove("NIMSYNC_FORGE_TOKEN")).exits(2).says("set NIMSYNC_FORGE_TOKEN");
}

#[test]
fn a_github_app_signs_for_its_token_and_renews_one_that_is_refused() {
    let forge = StandIn::start("github");
    let (repo, head, mut post) = proposal(&forge, "");
    let key = repo.path().with_file_name("app.pem");
    sandbox::run(
        Command::new("ssh-keygen")
            .args(["-q", "-N", "", "-t", "rsa", "-b", "2048", "-m", "PEM", "-f"])
            .arg(&key),
    );
    let public = sandbox::run(Command::new("ssh-keygen").args(["-e", "-m", "PEM", "-f"]).arg(&key));
    let public =
        BASE64_STANDARD.decode(String::from_iter(public.lines().filter(|line| !line.starts_with('-'))));
    forge.world().app = Some((public.unwrap(), "app-".into()));
    forge.world().add_comment("issues/7/comments", "other[bot]", &json!("<!-- nimsync review models -->"));
    forge.world().faults.push(("POST statuses", Fault::Answer(401, vec![], "Bad credentials")));

    post.env_remove("NIMSYNC_FORGE_TOKEN").env("NIMSYNC_GITHUB_APP_ID", "42");
    Run::of(&mut post).exits(2).says("private RSA key");
    Run::of(post.env("NIMSYNC_GITHUB_APP_KEY_FILE", &key)).exits(0);
    assert_eq!(forge.world().app.as_ref().unwrap().1, "app-xx");
    Run::of(&mut post).exits(0);
    assert_eq!((forge.states(&head), forge.world().comments.len()), (vec![json!("success")], 2));
}

#[test]
fn a_slow_forge_delays_no_sync_and_hears_everything_in_order_afterwards() {
    for (kind, failure, abandoned) in [("github", "failure", "error"), ("gitlab", "failed", "canceled")] {
        let (project, forge) = (Project::new(&NEW), StandIn::start(kind));
        forge.world().is_down = true;
        let first = project.publish(&[&settings("1")]);
        let agent = Agent::start(&mut forge.as_forge(project.agent_command(&project.repo.url(), &[])));
        project.wait_for_state(&first, "ready");
        let skipped = project.repo.commit("Pass by");
        let broken = project.publish(&[&settings("2"), BROKEN]);
        forge.set_pull(&first, 1, Some(&broken));
        project.wait_for_state(&broken, "failed");
        agent.wait_for_log("cannot publish to the forge");
        forge.world().is_down = false;

        // It fails for want of a Secret, and turns ready when that comes.
        let late = project.publish(&[&settings("2"), &service("llama", json!({"authSecret": "late"}))]);
        wait_until("the failure", || forge.states(&late).contains(&json!(failure)));
        NEW.kubectl(&[
            "create",
            "secret",
            "generic",
            "late",
            "--from-literal=NGC_API_KEY=x",
            "-n",
            &project.namespace,
        ]);
        wait_until("the success", || forge.states(&late).contains(&json!("success")));

        let world = forge.world();
        let verdicts =
            world.statuses.iter().filter(|it| it["state"] != "pending").map(|it| [&it["sha"], &it["state"]]);
        let mut verdicts: Vec<_> = verdicts.collect();
        verdicts.dedup();
        let expected = json!([
            [first, "success"],
            [skipped, abandoned],
            [broken, failure],
            [late, failure],
            [late, "success"]
        ]);
        assert_eq!(json!(verdicts), expected);
        let threads: Vec<_> = world.comments.iter().map(|it| it["thread"].as_str().unwrap()).collect();
        assert!(
            threads.len() == 3 && threads[0].contains(&first) && threads[1].contains("/7/"),
            "{threads:?}"
        );
        assert!(world.comments[2]["body"].as_str().unwrap().contains(": ready\n"));
        assert!(world.statuses.last().unwrap()["target_url"].as_str().unwrap().ends_with('2'));
        assert!(!agent.log().contains(TOKEN));
    }
}

#[test]
fn the_agent_reviews_a_fork_only_when_told_to() {
    let is_review = |comment: &Value| comment["thread"].as_str().unwrap().contains("/7/");
    for (kind, head_ref) in [("github", "refs/pull/7/head"), ("gitlab", "refs/merge-requests/7/head")] {
        let (project, forge) = (Project::new(&NEW), StandIn::start(kind));
        project.publish(&[&settings("1")]);
        let head = project.repo.write("objects.yaml", settings("2")).commit("Propose");
        project.repo.git(&["push", "origin", &format!("HEAD:{head_ref}")]);
        forge.set_pull(&head, 2, None);
        let agent = |flags: &[&str]| {
            Agent::start(&mut forge.as_forge(project.agent_command(&project.repo.url(), flags)))
        };

        let mut wary = agent(&["--review"]);
        // A poll starts only when the one before it has been dealt with.
        wait_until("two polls", || forge.world().polls >= 2);
        wary.process.signal("TERM");
        wary.process.exit_code();
        assert!(forge.states(&head).is_empty() && forge.world().comments.iter().all(|it| !is_review(it)));
        agent(&["--review", "--review-forks"]).wait_for_log("reviewed pull request 7");
        assert!(forge.world().comments.iter().any(is_review));
        // GitLab has no place for a status on a fork's commit.
        assert_eq!(forge.states(&head), Vec::from_iter((kind == "github").then_some("success")));
    }
}

#[test]
fn no_status_displaces_gitlabs_pipeline_on_a_test_merge() {
    let forge = StandIn::start("gitlab");
    let (_repo, head, mut post) = proposal(&forge, "");
    for (end, statuses) in [("merge", 0), ("train", 0), ("head", 1)] {
        forge.world().pulls[0]["head_pipeline"] = json!({"ref": format!("refs/merge-requests/7/{end}")});
        Run::of(&mut post).exits(0);
        assert_eq!((forge.states(&head).len(), forge.world().comments.len()), (statuses, 1));
    }
}

#[test]
fn a_verdict_waits_until_the_token_may_see_the_repository_but_not_for_a_commit_that_is_gone() {
    let (project, forge) = (Project::new(&NEW), StandIn::start("gitlab"));
    forge.world().is_hidden = true;
    let first = project.publish(&[&settings("1")]);
    let agent = Agent::start(&mut forge.as_forge(project.agent_command(&project.repo.url(), &[])));
    project.wait_for_state(&first, "ready");
    agent.wait_for_log("let the token see team/models");
    forge.world().is_hidden = false;
    wait_until("the verdict", || forge.states(&first).contains(&json!("success")));

    forge.world().faults.push(("GET statuses", Fault::Answer(404, vec![], "404 Commit Not Found")));
    project.publish(&[&settings("2")]);
    agent.wait_for_log("not delivered to the forge");
}
