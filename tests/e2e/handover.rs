//! Models and their volumes, when their owners stop, leave or change.

use serde_json::{Value, json};

use crate::support::manifests::{config_map, service};
use crate::support::nim::*;
use crate::support::{NEW, Project};

const CLAIM: &str = "PersistentVolumeClaim";

fn with_own_claim(name: &str, replicas: u8) -> String {
    service(name, json!({"replicas": replicas, "storage": {"pvc": own_claim()}}))
}

fn lets_data_go(manifest: &str) -> String {
    annotated(manifest, "nimsync.dev/prune", "always")
}

fn removed_at_zero(manifest: &str) -> String {
    annotated(manifest, "nimsync.dev/stop", "remove")
}

fn kept_volumes(project: &Project) -> Value {
    project.run(&["status", "-o", "json"]).json()["keptVolumes"].take()
}

#[test]
fn a_stop_deletes_no_volume_and_offers_none_for_deletion() {
    let project = Project::new(&NEW);
    let models = |replicas| {
        [with_own_claim("llama", replicas), pipeline("rag", &[&with_own_claim("embed", replicas)])]
            .map(|it| lets_data_go(&removed_at_zero(&it)))
    };
    project.sync_all(&models(1));
    project.sync_all(&models(0));
    assert!(!project.has("NIMService", "llama") && !project.has("NIMService", "embed"));
    for name in ["llama-pvc", "embed-pvc"] {
        assert_eq!(project.live(CLAIM, name)["metadata"]["deletionTimestamp"], Value::Null);
    }
    assert_eq!(kept_volumes(&project), json!([]));
}

#[test]
fn a_claim_that_a_stopped_model_names_outlives_its_cache() {
    let project = Project::new(&NEW);
    let settings = config_map("settings", json!({}));
    let weights = cache("weights", "nvcr.io/nim/meta/llama3-8b-instruct:1.0.3", json!({}));
    project.sync(&[&settings, &lets_data_go(&weights)]);
    let model = service("llama", json!({"replicas": 0, "storage": {"pvc": {"name": "weights-pvc"}}}));
    project.sync(&[&settings, &removed_at_zero(&model)]);
    assert!(!project.has("NIMCache", "weights"));
    assert_eq!(project.live(CLAIM, "weights-pvc")["metadata"]["deletionTimestamp"], Value::Null);
}

#[test]
fn a_model_moves_between_owners_in_one_sync_each_and_keeps_its_volume() {
    for cluster in [&*NEW, &*REFUSING] {
        let project = Project::new(cluster);
        let (settings, model) = (config_map("settings", json!({})), with_own_claim("e", 1));
        project.sync(&[&settings, &lets_data_go(&model)]);
        let claim = project.uid(CLAIM, "e-pvc");
        for (owner, manifest) in [
            (json!("p"), pipeline("p", &[&model])),
            (json!("q"), pipeline("q", &[&model])),
            (Value::Null, model.clone()),
        ] {
            project.publish(&[&settings, &manifest]);
            project.run(&["diff"]).exits(1).says("takes e over from").hides("adopt").hides("duplicate-model");
            project.run(&["sync"]).exits(0);
            assert_eq!(project.live("NIMService", "e")["metadata"]["ownerReferences"][0]["name"], owner);
            assert_eq!(project.uid(CLAIM, "e-pvc"), claim);
        }
        project.assert_in_sync();
        assert_eq!(cluster.downloads(&project.namespace), 1);
    }
}

#[test]
fn a_model_that_leaves_git_and_is_kept_is_not_said_to_stop() {
    let project = Project::new(&NEW);
    let settings = config_map("settings", json!({}));
    project.sync(&[&settings, &annotated(&service("llama", json!({})), "nimsync.dev/prune", "never")]);
    project.publish(&[&settings]);
    for arguments in [&["diff"][..], &["diff", "--base", "HEAD~1"], &["sync"]] {
        project.run(arguments).says("NIMService").hides("stops").hides("→");
    }
}

#[test]
fn workloads_that_were_scaled_by_hand_show_in_the_diff_the_report_and_an_import() {
    let project = Project::new(&REFUSING);
    let stopped = |name| service(name, json!({"replicas": 0}));
    project.sync(&[&service("llama", json!({})), &stopped("a"), &stopped("b")]);
    let diff = project.run(&["diff"]).exits(0).says("stopped model (a, b)").hides("-->");
    assert_eq!(diff.out.matches("log-noise-at-zero").count(), 1);

    project.edit("Deployment", "llama", json!({"spec": {"replicas": 0}}));
    project.edit("Deployment", "a", json!({"spec": {"replicas": 1}}));
    let folder = project.home.path().join("import");
    project.run(&["import", folder.to_str().unwrap()]).exits(0).says("scaled to zero by hand");
    let file = folder.join(&project.namespace).join("nimservices/llama.yaml");
    assert!(std::fs::read_to_string(file).unwrap().contains("replicas: 0"));

    for (command, code) in [("diff", 1), ("sync", 0)] {
        project
            .run(&[command])
            .exits(code)
            .says("from 0 to the 1")
            .says("scaled to 0")
            .hides("kubectl scale");
    }
    project.assert_in_sync();
}
