//! What makes the agent look at its source.

use std::fs::{self, File};
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use sandbox::{Gitea, wait_until};
use serde_json::json;

use super::{Install, settings, wait_for};
use crate::support::manifests::{config_map, service};
use crate::support::{NEW, Project};

const SECRET: &str = "a webhook secret";
const SIGNED: [(&str, &str); 1] = [("x-gitlab-token", SECRET)];

/// An agent that polls too rarely to matter.
fn by_webhook<'a>(project: &'a Project, source: &str) -> Install<'a> {
    let keys = ["webhook-secret", "git-token"];
    let install = Install::new(
        project,
        json!({"source": source, "args": ["--interval=1h"], "credentials": {"keys": keys}}),
    );
    fs::write(install.path("/etc/nimsync/webhook-secret"), SECRET).unwrap();
    install
}

#[test]
fn a_webhook_from_gitea_brings_the_commit_and_no_credential_shows() {
    let gitea = Gitea::start();
    let project = Project { repo: gitea.add_repo("models"), ..Project::new(&NEW) };
    let first = project.publish(&[&settings("1")]);
    let install = by_webhook(&project, &gitea.http_url("models"));
    let token = install.path("/etc/nimsync/git-token");
    fs::write(&token, "an-expired-token").unwrap();
    let agent = install.start();
    wait_until("a refused fetch", || agent.metric("nimsync_errors_total", &["source"]) > Some(0));
    fs::write(&token, &gitea.token).unwrap();
    project.wait_for_state(&first, "ready");

    gitea.add_webhook("models", &format!("http://127.0.0.1:{}/webhook", agent.port), SECRET);
    project.wait_for_state(&project.publish(&[&settings("2")]), "ready");
    for secret in ["an-expired-token", &gitea.token, SECRET] {
        assert!(!agent.log().contains(secret));
    }
}

#[test]
fn an_unsigned_webhook_gets_401_before_any_other_check_and_a_burst_is_one_commit() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("0")]);
    let install = by_webhook(&project, &project.repo.url());
    let agent = install.start();
    project.wait_for_state(&first, "ready");
    let burst = ["1", "2", "3"].map(|value| project.publish(&[&settings(value)]));

    let (huge, wrong) = (("content-length", "99999999"), "0".repeat(64));
    let status = |method, headers: &[_], body| agent.call(method, "/webhook", headers, body).0;
    assert_eq!(status("POST", &[], "{}"), 401);
    assert_eq!(status("GET", &[], ""), 401);
    assert_eq!(status("POST", &[huge], ""), 401);
    assert_eq!(status("POST", &[("x-gitea-signature", &wrong)], "not JSON"), 401);
    assert_eq!(status("POST", &[SIGNED[0], huge], ""), 413);
    assert_eq!(project.get("ConfigMap", "settings").unwrap()["data"]["a"], "0");

    burst.iter().for_each(|_| assert_eq!(status("POST", &SIGNED, "{}"), 200));
    project.wait_for_state(&burst[2], "ready");
    assert!(burst[..2].iter().all(|commit| project.stored_report(commit).is_null()));

    fs::write(install.path("/etc/nimsync/webhook-secret"), "").unwrap();
    assert_eq!(status("POST", &SIGNED, "{}"), 401);
    assert_eq!(status("POST", &[("x-gitlab-token", "")], "{}"), 401);
}

#[test]
fn a_webhook_that_reaches_the_standby_wakes_the_leader() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("1")]);
    let install = by_webhook(&project, &project.repo.url());
    let _leader = install.start();
    project.wait_for_state(&first, "ready");
    let standby = install.start();
    standby.wait_for_log("standing by");
    let second = project.publish(&[&settings("2")]);
    assert_eq!(standby.call("POST", "/webhook", &SIGNED, "{}").0, 200);
    project.wait_for_state(&second, "ready");
}

#[test]
fn a_new_commit_does_not_wait_for_an_earlier_ones_model() {
    let project = Project::new(&NEW);
    let stuck = service("llama", json!({"image": {"tag": "1-never-ready"}}));
    let first = project.publish(&[&stuck, &settings("1")]);
    let _agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&first, "progressing");
    let second = project.publish(&[&stuck, &settings("2")]);
    wait_for(&project, "ConfigMap", "settings", |it| it["data"]["a"] == "2");
    project.wait_for_state(&first, "superseded");
    project.wait_for_state(&second, "progressing");
}

#[test]
fn a_folder_is_synced_when_it_changes_but_never_half_saved() {
    let project = Project::new(&NEW);
    let (other, file) = (config_map("other", json!({})), project.repo.path().join("objects.yaml"));
    project.repo.write("objects.yaml", format!("{}\n---\n{other}", settings("1")));
    let install = Install::new(&project, json!({"source": project.repo.path(), "args": ["--interval=1h"]}));
    let _agent = install.start();
    let uid = wait_for(&project, "ConfigMap", "other", |_| true)["metadata"]["uid"].clone();

    let mut slow_save = File::create(&file).unwrap();
    write!(slow_save, "{}", settings("half")).unwrap();
    sleep(Duration::from_secs(3));
    assert_eq!(project.get("ConfigMap", "settings").unwrap()["data"]["a"], "1");
    write!(slow_save, "\n---\n{other}").unwrap();
    drop(slow_save);
    wait_for(&project, "ConfigMap", "settings", |it| it["data"]["a"] == "half");

    fs::remove_file(&file).unwrap();
    sleep(Duration::from_millis(500));
    project.repo.write("objects.yaml", format!("{}\n---\n{other}", settings("2")));
    wait_for(&project, "ConfigMap", "settings", |it| it["data"]["a"] == "2");
    assert_eq!(project.get("ConfigMap", "other").unwrap()["metadata"]["uid"], uid);
}

#[test]
fn a_folder_that_is_removed_and_made_again_is_watched_again() {
    let project = Project::new(&NEW);
    let scratch = sandbox::Scratch::new().unwrap();
    let folder = scratch.path().join("manifests");
    let save = |value| {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("objects.yaml"), settings(value)).unwrap();
    };
    let await_value =
        |value: &str| wait_for(&project, "ConfigMap", "settings", |it| it["data"]["a"] == value);
    save("1");
    let mut command = project.agent_command("manifests", &["--interval=1h"]);
    let agent = crate::support::Agent::start(command.current_dir(scratch.path()));
    await_value("1");
    fs::remove_dir_all(&folder).unwrap();
    agent.wait_for_log("No such file");
    for value in ["2", "3"] {
        save(value);
        await_value(value);
    }
}
