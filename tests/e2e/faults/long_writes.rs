//! What happens in the cluster while a sync is still writing.

use std::thread;
use std::time::Duration;

use nimsync::manifest::PART_OF;
use sandbox::{Fault, Proxy, wait_until};
use serde_json::json;

use crate::support::kinds::{annotated, note, notes, weights};
use crate::support::manifests::service;
use crate::support::nim::pipeline;
use crate::support::{NEW, Project};

/// Publishes the document with enough others that the writes take over three seconds through the proxy.
fn publish_from_afar(project: &mut Project, port: u16, document: &str) -> Proxy {
    project.publish(&[document, &notes(190)]);
    let far = Proxy::start(port, Duration::from_millis(300));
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
    // Its wave would have it deleted after its volume.
    let cache = annotated(&weights("llama"), "argocd.argoproj.io/sync-wave", "-1");
    project.sync(&[&note("a"), &annotated(&cache, "nimsync.dev/prune", "always")]);
    let _far = publish_from_afar(&mut project, NEW.port(), &note("a"));
    thread::scope(|scope| {
        scope.spawn(|| project.run(&["sync"]).exits(0).says("2 kept").hides("deleted"));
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
    project
        .run(&["status", "HEAD"])
        .exits(1)
        .says("it is being applied, or its sync was cut short")
        .hides("nothing applied");
    project.run(&["sync"]).exits(0);
    project.run(&["status", "HEAD"]).exits(0).says("the changes that it made are not listed");
}

#[test]
fn a_watch_that_fails_meanwhile_keeps_no_repair_from_being_made() {
    let mut project = Project::new(&NEW);
    let models = |tag| pipeline("rag", &[&service("llama", json!({"image": {"tag": tag}}))]);
    project.sync(&[&models("1")]);
    let generation = project.live("NIMPipeline", "rag")["metadata"]["generation"].take();
    let faulty = project.go_through_a_proxy();
    faulty.set(Fault::RefuseWatches);
    let _far = publish_from_afar(&mut project, faulty.port(), &models("2"));
    thread::scope(|scope| {
        scope.spawn(|| project.run(&["sync", "--no-wait"]).exits(0));
        wait_until("the last write", || {
            project.live("NIMPipeline", "rag")["metadata"]["generation"] != generation
        });
        // Until its answer has surely arrived.
        thread::sleep(Duration::from_secs(1));
        faulty.set(Fault::None);
    });
    // This operator does not pass the edit on.
    assert_eq!(project.live("NIMService", "llama")["spec"]["image"]["tag"], "2");
}
