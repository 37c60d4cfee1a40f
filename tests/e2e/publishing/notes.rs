//! Reports as Git notes.

use std::thread;

use nimsync::source::{Source, Spec};
use sandbox::Repo;

use super::{BROKEN, settings};
use crate::support::{NEW, Project, Run, nimsync};

#[test]
fn notes_show_in_git_log_and_give_every_sets_state_without_a_cluster() {
    let project = Project::new(&NEW);
    let repo = &project.repo;
    let commit =
        repo.write("prod/a.yaml", settings("1")).write("edge/a.yaml", BROKEN).publish("Add two sets");
    let (url, _daemon) = repo.serve();
    project
        .run(&["sync", &url, "--path", "prod", "--name", "prod", "--notes"])
        .exits(0)
        .hides("not delivered");
    project.run(&["sync", "edge", "--name", "edge", "--notes"]).exits(1).hides("not delivered");

    repo.git(&["fetch", "origin", "refs/notes/*:refs/notes/*"]);
    assert!(repo.git(&["log", "--notes=nimsync/*"]).contains("ready: prod on "));
    let status = |arguments: &[&str]| {
        Run::of(nimsync().current_dir(repo.path()).env("HOME", project.home.path()).args(arguments))
    };
    let fleet = status(&["status", &commit[..8], "--notes", "-o", "json"]).exits(1).json();
    assert_eq!([&fleet["reports"][0]["state"], &fleet["reports"][1]["state"]], ["failed", "ready"]);
    status(&["status", &format!("--notes={url}"), "--name", "prod"])
        .exits(0)
        .says("ready  prod")
        .hides("edge");
    repo.commit("Not synced");
    status(&["status", "--notes"]).exits(2).says("has no note");
}

#[test]
fn concurrent_writers_lose_no_note() {
    let repo = Repo::new();
    let commits: Vec<_> = (0..8).map(|index| repo.publish(&format!("Commit {index}"))).collect();
    thread::scope(|scope| {
        for commit in &commits {
            let notes =
                Source::open(Spec { location: repo.url(), ..Spec::default() }).unwrap().notes().unwrap();
            // As the outbox does, after a refusal.
            let write =
                move || notes.write("refs/notes/nimsync/prod", commit, |_| Some(format!("on {commit}\n")));
            scope.spawn(move || sandbox::wait_until("the note", || write().is_ok()));
        }
    });
    repo.git(&["fetch", "origin", "refs/notes/*:refs/notes/*"]);
    for commit in &commits {
        assert_eq!(repo.git(&["notes", "--ref=nimsync/prod", "show", commit]), format!("on {commit}"));
    }
}

#[test]
fn a_note_joins_those_that_git_wrote_on_the_server_meanwhile() {
    let project = Project::new(&NEW);
    let repo = &project.repo;
    let (url, _daemon) = repo.serve();
    let (name, sync) = (format!("--ref=nimsync/{}", project.namespace), || {
        project.run(&["sync", &url, "--notes"]).exits(0).hides("not delivered")
    });
    let fetch = || repo.git(&["fetch", "origin", "+refs/notes/*:refs/notes/*"]);
    let (early, first) = (repo.commit("Start"), project.publish(&[&settings("1")]));
    sync();
    fetch();
    repo.git(&["notes", &name, "add", "--message", "by hand", &early]);
    repo.git(&["push", "origin", "refs/notes/*"]);
    let second = project.publish(&[&settings("2")]);
    sync();
    fetch();
    let note = |commit: &str| repo.git(&["notes", &name, "show", commit]);
    assert!(
        note(&early) == "by hand" && note(&first).starts_with("ready") && note(&second).starts_with("ready")
    );
}
