//! `agent --review`, which must trust no pull request.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use sandbox::{Program, programs};
use serde_json::json;

use super::gitea::Hosted;
use super::settings;
use crate::support::manifests::{config_map, object, service};
use crate::support::{Agent, NEW, Run};

#[test]
fn a_pull_request_is_reviewed_at_each_push_and_never_applied() {
    let hosted = Hosted::new();
    let project = &hosted.project;
    let first = project.publish(&[&settings("1")]);
    let _agent = hosted.agent(&["--review"]);
    hosted.wait_for_status(&first, "success");

    let (number, head) =
        hosted.propose("topic", &[&settings("2"), &config_map("bad", json!({"no spaces": ""}))]);
    assert_eq!(
        hosted.wait_for_status(&head, "failure")["context"],
        format!("nimsync/review/{}", hosted.name)
    );
    assert!(hosted.only_comment(number).contains("the server refuses ConfigMap"));
    hosted.wait_for_status(&project.publish(&[&settings("2"), &service("llama", json!({}))]), "success");
    let comment = hosted.only_comment(number);
    assert!(comment.contains("1 model starts") && comment.contains("they fit"), "{comment}");
    assert_eq!(project.live("ConfigMap", "settings")["data"]["a"], "1");
    assert!(!project.has("NIMService", "llama"));

    // Two renewals of the Lease span many polls.
    let count = |is_lease| {
        NEW.requests(&project.user)
            .iter()
            .filter(|it| it.verb != "watch" && (it.resource == "leases") == is_lease)
            .count()
    };
    let (renewals, others) = (count(true), count(false));
    sandbox::wait_until("two renewals", || count(true) >= renewals + 2);
    assert_eq!(count(false), others);
}

#[test]
fn a_pull_request_learns_nothing_of_secrets_or_other_objects_and_fetches_nothing() {
    let hosted = Hosted::new();
    let project = &hosted.project;
    let frozen = |kind, name: &str, value| {
        let field = if kind == "Secret" { "stringData" } else { "data" };
        object("v1", kind, name, json!({"immutable": true, field: {"password": value}}))
    };
    let guesses =
        |value, name| [frozen("Secret", name, value), frozen("ConfigMap", name, value)].join("---\n");
    NEW.apply(&project.namespace, &guesses("opal-1", "outside"));
    project.repo.write("sealed.yaml", guesses("opal-1", "sealed"));
    let mut sops = Command::new(programs::path(Program::Sops));
    sops.args([
        "encrypt",
        "--in-place",
        "--encrypted-regex",
        "^(data|stringData)$",
        "--age",
        sandbox::AGE_RECIPIENT,
        "sealed.yaml",
    ]);
    Run::of(sops.env_clear().current_dir(project.repo.path())).exits(0);
    let first = project.publish(&[&settings("1")]);
    let key = project.home.path().join("key");
    std::fs::write(&key, sandbox::age_key()).unwrap();
    let mut agent = Hosted::with_tokens(project.agent_command(&hosted.url(), &["--review"]));
    let _agent = Agent::start(agent.env("SOPS_AGE_KEY_FILE", key));
    hosted.wait_for_status(&first, "success");

    let (number, head) = hosted.propose("topic", &[&settings("2")]);
    hosted.wait_for_status(&head, "success");
    let review_of = |guess, name| {
        project.repo.write("sealed.yaml", guesses(guess, "sealed"));
        hosted.wait_for_status(&project.publish(&[&settings("1"), &guesses(guess, name)]), "success");
        let comment = hosted.only_comment(number).replace(guess, "GUESS").replace(name, "NAME");
        comment.rsplit_once("Compared ").unwrap().0.to_owned()
    };
    let wrong = review_of("ruby-2", "outside");
    assert!(!wrong.contains("opal-1"), "{wrong}");
    assert_eq!(review_of("opal-1", "outside"), wrong);
    assert_eq!(review_of("ruby-2", "outsize"), wrong);

    let review_with_claim = |claim| {
        let model = service("llama", json!({"storage": {"pvc": {"name": claim}}}));
        hosted.wait_for_status(&project.publish(&[&settings("1"), &model]), "success");
        let comment = hosted.only_comment(number).replace(&format!("name: {claim}"), "name: CLAIM");
        // Other tests take and free GPUs meanwhile.
        let comment = regex::Regex::new(r" of \d+").unwrap().replace_all(&comment, "");
        comment.rsplit_once("Compared ").unwrap().0.to_owned()
    };
    assert_eq!(review_with_claim("models"), review_with_claim("absent"));

    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    server.set_nonblocking(true).unwrap();
    let remote = format!("resources:\n- http://{}/a.yaml\n", server.local_addr().unwrap());
    hosted
        .wait_for_status(&project.repo.write("kustomization.yaml", remote).publish("Name a URL"), "failure");
    assert!(hosted.only_comment(number).contains("untrusted-source") && server.accept().is_err());
}
