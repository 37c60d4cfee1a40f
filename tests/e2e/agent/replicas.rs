//! Replicas share a Lease.

use serde_json::json;

use super::{Install, assert_enforces, edit, settings};
use crate::support::{Agent, NEW, Project};

#[test]
fn a_standby_takes_over_after_sigterm_and_from_a_frozen_leader_which_then_writes_nothing() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("1")]);
    // Two accounts, so that the audit log tells them apart.
    let [a, b] = ["a", "b"].map(|release| Install::named(release, &project, json!({})));
    let writes = |install: &Install| {
        install.requests().iter().filter(|it| it.is_write() && it.namespace == project.namespace).count()
    };
    let mut leader = a.start();
    project.wait_for_state(&first, "ready");
    let standby = b.start();
    standby.wait_for_log("standing by");
    project.wait_for_state(&project.publish(&[&settings("2")]), "ready");
    assert_enforces(&project, "2");
    assert_eq!((writes(&b), standby.metric("nimsync_leader", &[])), (0, Some(0)));
    assert_eq!(standby.get("/readyz").0, 200);

    let holder = || NEW.list("Lease", &project.state_namespace())[0]["spec"]["holderIdentity"].clone();
    let ended = holder();
    leader.process.signal("TERM");
    assert_eq!(leader.process.exit_code(), Some(0));
    assert_ne!(holder(), ended, "the Lease is released, and not left to expire");
    project.wait_for_state(&project.publish(&[&settings("3")]), "ready");

    let (frozen, _successor) = (standby, a.start());
    frozen.process.signal("STOP");
    let before = writes(&b);
    edit(&project, "ConfigMap", "settings", json!({"data": {"a": "by hand"}}));
    project.wait_for_state(&project.publish(&[&settings("4")]), "ready");
    frozen.process.signal("CONT");
    frozen.wait_for_log("lost the Lease");
    assert_enforces(&project, "4");
    assert_eq!(writes(&b), before);
}

#[test]
fn an_agent_whose_lease_is_taken_stands_by_and_returns_when_it_is_free() {
    let project = Project::new(&NEW);
    let first = project.publish(&[&settings("1")]);
    let agent = Install::new(&project, json!({})).start();
    project.wait_for_state(&first, "ready");
    let (state, lease) = (project.state_namespace(), format!("nimsync-{}", project.namespace));
    NEW.patch("Lease", &state, &lease, json!({"spec": {"holderIdentity": "another"}}));
    agent.wait_for_metric("nimsync_leader", &[], 0);
    let second = project.publish(&[&settings("2")]);
    NEW.patch("Lease", &state, &lease, json!({"spec": {"holderIdentity": ""}}));
    project.wait_for_state(&second, "ready");

    NEW.delete("Lease", &state, &lease);
    NEW.delete("ConfigMap", &state, &lease);
    NEW.wait_for("Lease", &state, &lease, |_| true);
    NEW.wait_for("ConfigMap", &state, &lease, |it| it["data"].to_string().contains(&second));
    assert_enforces(&project, "2");
}

#[test]
fn a_standby_that_has_not_seen_the_applied_commit_does_not_roll_it_back() {
    let project = Project::new(&NEW);
    let start = |interval| {
        Agent::start(project.agent_command(&project.repo.url(), &[]).env("NIMSYNC_INTERVAL", interval))
    };
    let first = project.publish(&[&settings("1")]);
    let mut leader = start("100ms");
    project.wait_for_state(&first, "ready");
    let standby = start("1h");
    NEW.wait_until("the standby's first fetch", || {
        standby.metric("nimsync_last_fetch_timestamp_seconds", &[]).is_some()
    });
    project.wait_for_state(&project.publish(&[&settings("2")]), "ready");

    let version = || project.get("ConfigMap", "settings").unwrap()["metadata"]["resourceVersion"].clone();
    let before = version();
    leader.process.signal("TERM");
    assert_eq!(leader.process.exit_code(), Some(0));
    standby.wait_for_metric("nimsync_commit_state", &["state=\"ready\""], 1);
    assert_eq!(version(), before);
}
