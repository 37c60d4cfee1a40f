//! The chat hears of failure, recovery, hold and drift, once each.

use sandbox::wait_until;
use serde_json::json;

use super::stand_in::{HOOK, StandIn};
use super::{BROKEN, settings};
use crate::support::manifests::config_map;
use crate::support::{Agent, NEW, Project, Run};

#[test]
fn each_event_arrives_once_and_in_order_through_an_outage_and_restarts() {
    let (project, chat) = (Project::new(&NEW), StandIn::start("github"));
    let sync = || {
        Run::of(&mut chat.as_chat(project.command(&["sync", "--chat-format=json", "--publish-timeout=2s"])))
    };
    let agent = || {
        Agent::start(&mut chat.as_chat(project.agent_command(&project.repo.url(), &["--chat-format=json"])))
    };
    let events = || Vec::from_iter(chat.world().chat.iter().map(|message| message["event"].clone()));
    let stop = |mut agent: Agent| {
        agent.process.signal("TERM");
        agent.process.exit_code();
    };

    chat.world().is_down = true;
    project.publish(&[&settings("1"), BROKEN]);
    sync().exits(1).says("not delivered to the chat").hides(HOOK);
    let good = project.publish(&[&settings("1")]);
    let first = agent();
    project.wait_for_state(&good, "ready");
    project.edit("ConfigMap", "settings", json!({"data": {"a": "by-hand"}}));
    wait_until("the stored drift", || project.stored_report(&good)["drift"][0].is_object());
    stop(first);

    chat.world().is_down = false;
    let second = agent();
    project.publish(&[&config_map("another", json!({}))]);
    wait_until("four messages", || events().len() >= 4);
    let state = project.state_namespace();
    NEW.wait_for("ConfigMap", &state, &format!("nimsync-{}.chat", project.namespace), |it| {
        it.to_string().contains("held")
    });
    stop(second);
    sync().exits(1).hides("not delivered");
    assert_eq!(events(), ["failed", "recovered", "drift", "held"]);
    assert!(!json!(chat.world().chat).to_string().contains("by-hand"));
}

#[test]
fn publishing_a_ready_commit_everywhere_keeps_within_eight_requests_to_the_api_server() {
    let (project, hub) = (Project::new(&NEW), StandIn::start("github"));
    let _agent = Agent::start(
        &mut hub.as_chat(hub.as_forge(project.agent_command(&project.repo.url(), &["--notes", "--review"]))),
    );
    let publish = |value| {
        let commit = project.publish(&[&settings(value)]);
        wait_until("the status", || hub.states(&commit).contains(&json!("success")));
        NEW.requests(&project.user)
            .into_iter()
            .filter(|it| it.resource != "leases" && it.verb != "watch")
            .collect::<Vec<_>>()
    };
    publish("1");
    let (before, after) = (publish("2").len(), publish("3"));
    assert!(after.len() - before <= 8, "{:#?}", &after[before..]);
    assert!(hub.world().chat.is_empty());
}

#[test]
fn a_force_push_back_to_a_ready_commit_is_a_recovery() {
    let (project, chat) = (Project::new(&NEW), StandIn::start("github"));
    let good = project.publish(&[&settings("1")]);
    let _agent =
        Agent::start(&mut chat.as_chat(project.agent_command(&project.repo.url(), &["--chat-format=json"])));
    project.wait_for_state(&good, "ready");
    project.wait_for_state(&project.publish(&[&settings("1"), BROKEN]), "failed");
    project.repo.git(&["push", "--force", "origin", &format!("{good}:main")]);
    wait_until("two messages", || chat.world().chat.len() >= 2);
    let events = Vec::from_iter(chat.world().chat.iter().map(|message| message["event"].clone()));
    assert_eq!(events, ["failed", "recovered"]);
}
