//! Each commit hears on Gitea whether its models serve.

use serde_json::json;

use super::gitea::{GITEA, Hosted};
use super::{BROKEN, settings};
use crate::support::Run;
use crate::support::manifests::service;

#[test]
fn the_agent_tells_each_commit_and_the_merged_pull_request() {
    let hosted = Hosted::new();
    let project = &hosted.project;
    let first = project.publish(&[&service("llama", json!({}))]);
    let agent = hosted.agent(&[]);
    assert_eq!(hosted.wait_for_status(&first, "success")["context"], format!("nimsync/{}", hosted.name));
    assert_eq!(hosted.states(&first), ["pending", "success"]);

    let (number, _) = hosted.propose("stop", &[&service("llama", json!({"replicas": 0}))]);
    let merged = GITEA.merge(&hosted.name, number);
    let status = hosted.wait_for_status(&merged, "success");
    let comment = hosted.only_comment(number);
    for words in ["/llama` | stopped |", "(1 freed)", "ready after "] {
        assert!(comment.contains(words), "{comment}");
    }
    assert_eq!(status["target_url"], hosted.comments(number)[0]["html_url"]);

    project.repo.git(&["switch", "main"]);
    project.repo.git(&["pull", "origin", "main"]);
    let stuck = project.publish(&[&service("llama", json!({"image": {"tag": "1-never-ready"}}))]);
    hosted.wait_for_status(&stuck, "pending");
    let skipped = project.repo.commit("Pass by");
    let crashing = project.publish(&[&service("llama", json!({"image": {"tag": "1-crash"}}))]);
    let failure = hosted.wait_for_status(&crashing, "failure");
    assert!(failure["description"].as_str().unwrap().contains("llama"), "{failure}");
    assert_eq!(hosted.states(&stuck), ["pending", "error"]);
    assert_eq!(hosted.states(&skipped), ["error"]);
    assert_ne!(GITEA.get(&hosted.path(&format!("commits/{skipped}/status")))["state"], "success");
    assert!(!agent.log().contains(&GITEA.token));
}

#[test]
fn a_later_sync_delivers_what_an_earlier_one_could_not_and_repeats_nothing() {
    let hosted = Hosted::new();
    let project = &hosted.project;
    let sync_with_a_bad_token = || {
        let mut command = Hosted::with_tokens(project.command(&["sync"]));
        Run::of(command.env("NIMSYNC_FORGE_TOKEN", "expired-token"))
            .says("not delivered to the forge")
            .hides("expired-token")
    };
    let good = project.publish(&[&settings("1")]);
    sync_with_a_bad_token().exits(0);
    let bad = project.publish(&[&settings("2"), BROKEN]);
    sync_with_a_bad_token().exits(1);
    for _ in 0..2 {
        hosted.run(&["sync"]).exits(1).hides("not delivered");
        assert_eq!(
            (hosted.states(&good), hosted.states(&bad)),
            (vec![json!("success")], vec![json!("failure")])
        );
    }

    project.repo.write("objects.yaml", settings("not committed"));
    hosted.run(&["sync", "--notes"]).exits(0).hides("not delivered");
    assert_eq!(hosted.states(&bad), ["failure"]);
}

#[test]
fn another_clusters_verdict_under_the_same_name_stands() {
    let hosted = Hosted::new();
    let commit = hosted.project.publish(&[&settings("1")]);
    hosted.run(&["sync", "--notes"]).exits(0).hides("not delivered");
    let (statuses, note) = (hosted.statuses(&commit), hosted.run(&["status", "--notes"]).exits(0).out);

    // A record of its own makes it another cluster's, and without --adopt its verdict is a failure.
    let elsewhere = format!("{}-other", hosted.name);
    let other = hosted.run(&["sync", "--notes", "--state-namespace", &elsewhere]).exits(1);
    assert_eq!(other.err.matches("a distinct --name").count(), 2, "{other}");
    assert_eq!(hosted.statuses(&commit), statuses);
    assert_eq!(hosted.run(&["status", "--notes"]).out, note);
}
