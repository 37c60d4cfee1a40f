//! Signed commits, and secrets that must reach no output.

use std::fs;
use std::process::Command;

use sandbox::{Program, ssh_key};
use serde_json::json;

use crate::support::kinds::*;
use crate::support::manifests::{config_map, object};
use crate::support::{Agent, NEW, Project, Run};

#[test]
fn only_a_commit_that_an_allowed_key_signed_is_applied() {
    let project = Project::new(&NEW);
    let [key, other, signers] = ["key", "other", "signers"].map(|name| project.home.path().join(name));
    fs::write(&signers, format!("me@example.com {}\n", ssh_key(&key, "ed25519"))).unwrap();
    ssh_key(&other, "ed25519");
    let sync = || project.run(&["sync", &project.repo.url(), "--allowed-signers", signers.to_str().unwrap()]);
    let sign = |key: &std::path::Path| {
        let signature = format!("--gpg-sign={}", key.display());
        project.repo.git(&["-c", "gpg.format=ssh", "commit", "--amend", "--no-edit", &signature]);
        project.repo.push();
    };
    project.publish(&[&note("a")]);
    sync().exits(1).says("is not signed");
    sign(&other);
    sync().exits(1).says("is not in --allowed-signers");
    assert_eq!(project.writes(), []);
    sign(&key);
    sync().exits(0).says("1 created");
}

#[test]
fn a_step_back_to_an_older_signed_commit_is_held_until_it_is_approved_or_named() {
    let project = Project::new(&NEW);
    let [key, signers] = ["key", "signers"].map(|name| project.home.path().join(name));
    fs::write(&signers, format!("me@example.com {}\n", ssh_key(&key, "ed25519"))).unwrap();
    let signed = |value: &str, year: u32| {
        project.repo.write("a.yaml", config_map("settings", json!({"a": value}))).commit(value);
        let mut git = Command::new("git");
        git.args(["-c", "gpg.format=ssh", "-c", "user.name=Me", "-c", "user.email=me@example.com"]);
        git.args(["commit", "--amend", "--no-edit", &format!("--gpg-sign={}", key.display())]);
        sandbox::run(
            git.env("GIT_COMMITTER_DATE", format!("{year}-01-01T00:00:00Z")).current_dir(project.repo.path()),
        );
        project.repo.git(&["rev-parse", "HEAD"])
    };
    let sync = |commit: &str, flags: &[&str]| {
        project.repo.git(&["push", "--force", "origin", &format!("{commit}:refs/heads/main")]);
        project.run(
            &[&["sync", &project.repo.url(), "--allowed-signers", signers.to_str().unwrap()], flags].concat(),
        )
    };
    let (first, aside) = (signed("first", 2024), signed("aside", 2021));
    project.repo.git(&["reset", "--hard", &first]);
    // Its signer's clock is behind, which must not hold a step forward.
    let second = signed("second", 2022);
    sync(&first, &[]).exits(0);
    sync(&second, &[]).exits(0);
    for older in [&aside, &first] {
        sync(older, &["--allow-mass-delete"]).exits(1).says("held").says("older than the applied commit");
    }
    assert_eq!(project.live("ConfigMap", "settings")["data"]["a"], "second");

    project.run(&["approve", &first]).exits(0);
    sync(&first, &[]).exits(0);
    sync(&second, &[]).exits(0);
    sync(&first, &[]).exits(1).says("held");
    sync(&first, &["--ref", &first]).exits(0);

    sync(&second, &[]).exits(0);
    let flags = ["--allowed-signers", signers.to_str().unwrap()];
    let _agent = Agent::start(&mut project.agent_command(&project.repo.url(), &flags));
    project.repo.git(&["push", "--force", "origin", &format!("{first}:refs/heads/main")]);
    project.wait_for_state(&first, "held");
    assert_eq!(project.live("ConfigMap", "settings")["data"]["a"], "second");
    project.run(&["approve", &first]).exits(0);
    project.wait_for_state(&first, "ready");
    assert_eq!(project.live("ConfigMap", "settings")["data"]["a"], "first");
}

#[test]
fn a_decrypted_value_shows_in_no_diff_report_or_error_g17() {
    let project = Project::new(&NEW);
    let key = project.home.path().join("key");
    fs::write(&key, sandbox::age_key()).unwrap();
    let publish = |manifest: &str| {
        project.repo.write("sealed.yaml", manifest).write("plain.yaml", note("plain"));
        let mut sops = Command::new(sandbox::programs::path(Program::Sops));
        sops.args([
            "encrypt",
            "--in-place",
            "--encrypted-regex",
            "^(data|spec)$",
            "--age",
            sandbox::AGE_RECIPIENT,
        ]);
        Run::of(sops.arg("sealed.yaml").env_clear().current_dir(project.repo.path())).exits(0);
        project.repo.publish("Change a secret");
    };
    let run = |command: &str| {
        let mut command = project.command(&[command, "-o", "json"]);
        Run::of(command.env("SOPS_AGE_KEY_FILE", &key).env("NIMSYNC_LOG", "debug")).hides("opal")
    };
    for value in ["opal-1", "opal-2"] {
        publish(&config_map("login", json!({"password": value})));
        run("diff").exits(1).says("password: (hidden)");
        run("sync").exits(0);
        assert_eq!(project.live("ConfigMap", "login")["data"]["password"], value);
    }
    // The server quotes what it refuses, and the ConfigMap's deletion shows its last value.
    publish(&object("v1", "Service", "login", json!({"spec": {"type": "opal-3"}})));
    run("diff").exits(1).says("delete");
    run("sync").exits(1).says("Unsupported value");
    let sealed = fs::read_to_string(project.repo.path().join("sealed.yaml")).unwrap();
    project.repo.write("sealed.yaml", sealed.replace("name: login", "name: forged")).publish("Tamper");
    run("sync").exits(1).says("sealed.yaml");
    run("history").exits(0);
}

#[test]
fn a_password_in_the_sources_url_shows_nowhere_g18() {
    let project = Project::new(&NEW);
    // A server of this test's own, which hangs up on everyone.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://me:opal%2F1@{}/models.git", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    Run::of(project.command(&["sync", &url]).env("NIMSYNC_LOG", "debug")).exits(2).hides("opal");
}
