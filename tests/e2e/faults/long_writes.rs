//! What happens in the cluster while a sync is still writing.

use std::thread;
use std::time::Duration;

use nimsync::manifest::PART_OF;
use sandbox::{Fault, Proxy, wait_until};
use serde_json::json;

use crate::support::kinds::{annotated, note, notes, weights};
use crate::support::manifests::service;
use crate::support::nim::{REFUSING, assert_entry};
use crate::support::{NEW, Project};

/// Publishes the document with enough others that the writes take over a second through the proxy.
fn publish_from_afar(project: &mut Project, port: u16, document: &str) -> Proxy {
    project.publish(&[document, &notes(150)]);
    let far = Proxy::start(port, Duration::from_millis(200));
    project.user = far.reroute(&project.user);
    far
}

#[test]
fn the_cluster_is_watched_meanwhile() {
    let mut project = Project::new(&NEW);
    let _far = publish_from_afar(&mut project, NEW.port(), &note("a"));
    project.run(&["sync"]).exits(0);
    let requests = NEW.requests(&project.user);
    let verbs = requests.iter().filter(|it| it.namespace == project.namespace).map(|it| &*it.verb);
    assert!(verbs.skip_while(|verb| *verb != "watch").any(|verb| verb == "patch"));
}

#[test]
fn a_cache_that_is_taken_out_of_the_set_meanwhile_stays_with_its_weights() {
    let mut project = Project::new(&NEW);
    project.sync(&[&note("a"), &annotated(&weights("llama"), "nimsync.dev/prune", "always")]);
    let _far = publish_from_afar(&mut project, NEW.port(), &note("a"));
    thread::scope(|scope| {
        scope.spawn(|| project.run(&["sync"]).exits(0));
        wait_until("the first write", || project.has("ConfigMap", "note-0"));
        project.edit("NIMCache", "llama", json!({"metadata": {"labels": {PART_OF: null}}}));
    });
    for (kind, name) in [("NIMCache", "llama"), ("PersistentVolumeClaim", "llama-pvc")] {
        assert_eq!(project.get(kind, name).expect(kind)["metadata"]["deletionTimestamp"], json!(null));
    }
}

#[test]
fn a_commit_is_progressing_meanwhile_and_its_report_tells_if_the_sync_was_killed() {
    let mut project = Project::new(&NEW);
    let near = project.user.clone();
    let _far = publish_from_afar(&mut project, NEW.port(), &note("a"));
    let mut sync = project.command(&["sync"]).spawn().unwrap();
    wait_until("the first write", || project.has("ConfigMap", "note-0"));
    sync.kill().and_then(|()| sync.wait()).unwrap();

    project.user = near;
    project.run(&["status", "HEAD"]).exits(1).says("it is being applied, or its sync was cut short");
    project.run(&["sync"]).exits(0);
    project.run(&["status", "HEAD"]).exits(0).says("the changes that it made are not listed");
}

#[test]
fn a_watch_that_fails_meanwhile_does_not_keep_a_model_from_being_held() {
    let mut project = Project::new(&REFUSING);
    let faulty = project.go_through_a_proxy();
    faulty.set(Fault::RefuseWatches);
    let _far = publish_from_afar(&mut project, faulty.port(), &service("llama", json!({"replicas": 0})));
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_entry(&project.run(&["sync", "-o", "json"]).exits(0).json(), "llama", "stopped", &[])
        });
        wait_until("the last write", || project.has("NIMService", "llama"));
        // Until its answer has surely arrived.
        thread::sleep(Duration::from_secs(1));
        faulty.set(Fault::None);
    });
}
