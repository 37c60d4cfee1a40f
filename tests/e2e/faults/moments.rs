//! Faults at moments that the random steps seldom hit.

use std::time::Duration;

use nimsync::report::State;
use nimsync::sync::Notice;
use sandbox::{Fault, wait_until};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::publishing::stand_in::StandIn;
use crate::support::kinds::annotated;
use crate::support::manifests::{config_map, service};
use crate::support::{NEW, Project, Run};

#[test]
fn an_object_that_returns_before_a_watch_tells_of_its_deletion_is_not_called_ready() {
    let (project, runtime) = (Project::new(&NEW), Runtime::new().unwrap());
    let (stays, returns) = (config_map("stays", json!({})), config_map("returns", json!({})));
    // It never waits, so no watch is opened.
    let (mut syncer, mut loader) = runtime.block_on(project.syncer(""));
    let states = [&[&*stays, &returns][..], &[&stays], &[&stays, &returns]].map(|documents| {
        project.publish(documents);
        runtime.block_on(syncer.pass(&loader.load().unwrap())).unwrap().state
    });
    assert_eq!(states[0], State::Ready);
    assert_eq!(states[2] == State::Ready, project.get("ConfigMap", "returns").is_some());
}

#[test]
fn a_verdict_is_told_even_if_an_old_report_cannot_be_deleted() {
    let (mut project, runtime) = (Project::new(&NEW), Runtime::new().unwrap());
    let name = project.namespace.clone();
    NEW.kubectl(&["create", "namespace", &project.state_namespace()]);
    NEW.kubectl(&[
        "create",
        "clusterrole",
        &name,
        "--resource=configmaps",
        "--verb=get,list,create,update,patch",
    ]);
    NEW.kubectl(&["create", "clusterrolebinding", &name, "--clusterrole", &name, "--user", &name]);
    project.user = NEW.user(&name);
    project.publish(&[&config_map("settings", json!({}))]);
    wait_until("the role to count", || project.run(&["sync"]).code == 0);

    let (mut syncer, mut loader) = runtime.block_on(project.syncer(""));
    let (listener, mut notices) = tokio::sync::mpsc::unbounded_channel();
    syncer.listen(listener);
    let mut commit = loader.load().unwrap();
    for number in 1..=50 {
        commit.revision = format!("{number:040}");
        assert_eq!(runtime.block_on(syncer.pass(&commit)).is_err(), number == 50);
        assert!(matches!(notices.try_recv(), Ok(Notice::Report(report)) if report.commit == commit.revision));
    }
}

#[test]
fn a_report_that_a_killed_agent_took_off_the_list_is_deleted_by_the_next() {
    let project = Project::new(&NEW);
    let reports = ["1", "2", "3"].map(|a| project.sync(&[&config_map("settings", json!({"a": a}))]));
    let commits = reports.each_ref().map(|report| report["commit"].as_str().unwrap());
    let (namespace, name) = (project.state_namespace(), format!("nimsync-{}", project.namespace));
    let stored = NEW.get("ConfigMap", &namespace, &name).unwrap();
    let mut record: serde_json::Value = stored["data"]["record.json"].as_str().unwrap().parse().unwrap();
    record["reports"] = json!(commits[1..]);
    NEW.patch("ConfigMap", &namespace, &name, json!({"data": {"record.json": record.to_string()}}));

    let _agent = project.agent(&[]);
    wait_until("the report to go", || project.stored_report(commits[0]).is_null());
    assert_eq!(project.stored_report(commits[1])["state"], "ready");
}

#[test]
fn a_model_that_a_broken_commit_leaves_out_is_still_seen_to_run() {
    let project = Project::new(&NEW);
    let (kept, dropped) = (service("kept", json!({})), service("dropped", json!({})));
    project.sync(&[&kept, &dropped]);
    project.publish(&[&service("kept", json!({"replicas": "many"}))]);
    let agent = project.agent(&[]);
    agent.wait_for_metric("nimsync_model_state", &[r#"model="dropped""#, "ready"], 1);
}

#[test]
fn a_model_that_runs_already_is_ready_once_a_running_agent_adopts_it() {
    let project = Project::new(&NEW);
    let (first, later) = (service("first", json!({})), service("later", json!({})));
    NEW.apply(&project.namespace, &later);
    NEW.wait_for("NIMService", &project.namespace, "later", |it| it["status"]["state"] == "Ready");
    let commit = project.publish(&[&first]);
    let _agent = project.agent(&[]);
    project.wait_for_state(&commit, "ready");
    project.wait_for_state(&project.publish(&[&first, &later]), "ready");
}

#[test]
fn a_verdict_that_a_kill_kept_from_the_forge_arrives_though_a_later_one_is_there() {
    let (project, forge) = (Project::new(&NEW), StandIn::start("github"));
    let (url, _daemon) = project.repo.serve();
    let sync = || Run::of(&mut forge.as_forge(project.command(&["sync", &url]))).exits(0);
    let commits = ["1", "2", "3"].map(|a| {
        let commit = project.publish(&[&config_map("settings", json!({"a": a}))]);
        sync();
        commit
    });
    forge.world().statuses.retain(|status| status["sha"] != commits[1]);
    sync();
    assert_eq!(commits.map(|commit| forge.states(&commit)), [["success"]; 3]);
}

#[test]
fn an_edit_that_comes_between_the_plan_and_the_write_is_undone_too() {
    let (project, runtime) = (Project::new(&NEW), Runtime::new().unwrap());
    let (mut syncer, mut loader) = runtime.block_on(project.syncer(""));
    // It never waits, so no watch tells it of the edit.
    for a in ["1", "2", "2"] {
        project.publish(&[&config_map("settings", json!({"a": a}))]);
        let commit = loader.load().unwrap();
        runtime.block_on(syncer.pass(&commit)).unwrap();
        if a == "1" {
            NEW.patch("ConfigMap", &project.namespace, "settings", json!({"data": {"b": "by hand"}}));
        }
    }
    assert_eq!(project.get("ConfigMap", "settings").unwrap()["data"], json!({"a": "2"}));
}

#[test]
fn a_field_that_was_taken_over_for_an_apply_that_failed_still_goes() {
    let project = Project::new(&NEW);
    project.sync(&[&config_map("settings", json!({"a": "1"}))]);
    let mut owners = project.get("ConfigMap", "settings").unwrap()["metadata"]["managedFields"].take();
    owners[0]["fieldsV1"]["f:data"]["f:b"] = json!({});
    NEW.patch("ConfigMap", &project.namespace, "settings", json!({"data": {"b": "by hand"}}));
    NEW.patch("ConfigMap", &project.namespace, "settings", json!({"metadata": {"managedFields": owners}}));

    project.run(&["diff"]).exits(1).says("by hand");
    project.run(&["sync"]).exits(0);
    assert_eq!(project.get("ConfigMap", "settings").unwrap()["data"], json!({"a": "1"}));
}

#[test]
fn a_verdict_that_was_stored_unawares_is_told_even_once_it_is_overtaken() {
    let mut project = Project::new(&NEW);
    let proxy = project.go_through_a_proxy();
    let model = |tag| service("llama", json!({"image": {"tag": tag}}));
    let first = project.publish(&[&model("1.0.0-slow-3")]);
    let runtime = Runtime::new().unwrap();
    let (mut syncer, mut loader) = runtime.block_on(project.syncer(""));
    let (listener, mut notices) = tokio::sync::mpsc::unbounded_channel();
    syncer.listen(listener);
    runtime.block_on(syncer.pass(&loader.load().unwrap())).unwrap();

    let until_ready = async {
        while syncer.state() != State::Ready {
            syncer.wait().await;
            // Only for a moment, so that the watches get through.
            proxy.set(Fault::LoseAnswer { one_in: 1 });
            drop(syncer.observe().await);
            proxy.set(Fault::None);
        }
    };
    runtime.block_on(async { timeout(Duration::from_secs(90), until_ready).await }).unwrap();
    project.publish(&[&model("2.0.0")]);
    // A watch that was refused may still be on its way back.
    let second = loader.load().unwrap();
    wait_until("the next pass", || runtime.block_on(syncer.pass(&second)).is_ok());

    let told = std::iter::from_fn(|| notices.try_recv().ok()).filter_map(|notice| match notice {
        Notice::Report(report) if report.commit == first => Some(report.state),
        _ => None,
    });
    assert_eq!(Vec::from_iter(told), [State::Progressing, State::Ready]);
}

#[test]
fn a_dependent_whose_write_failed_is_not_called_ready() {
    let (mut project, runtime) = (Project::new(&NEW), Runtime::new().unwrap());
    let (_proxy, user) = (project.go_through_a_proxy(), project.user.clone());
    let set = |value: u64| {
        let map = |name| config_map(name, json!({"a": value.to_string()}));
        [map("first"), annotated(&map("second"), "nimsync.dev/depends-on", "first")].join("\n---\n")
    };
    project.sync(&[&set(0)]);
    // Each new proxy counts from one, so the fault meets each request of a pass in turn.
    for one_in in 1..20 {
        let proxy = NEW.faulty_proxy();
        project.user = proxy.reroute(&user);
        project.publish(&[&set(one_in)]);
        let (mut syncer, mut loader) = runtime.block_on(project.syncer(""));
        let commit = loader.load().unwrap();
        runtime.block_on(syncer.plan(&commit)).unwrap();
        proxy.set(Fault::Refuse { status: 401, one_in });
        drop(runtime.block_on(syncer.pass(&commit)));
        proxy.set(Fault::None);
        drop(runtime.block_on(syncer.observe()));
        if syncer.enforced().is_some() && syncer.state() == State::Ready {
            assert_eq!(project.live("ConfigMap", "second")["data"]["a"], one_in.to_string());
        }
    }
    assert_eq!(project.live("ConfigMap", "second")["data"]["a"], "19");
}
