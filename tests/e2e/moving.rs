//! Moving in from other tools, and out again: the same objects, and no restart.

use std::process::Command;

use sandbox::{ArgoCd, Cluster, Options, Program};
use serde_json::{Value, json};

use crate::support::kinds::*;
use crate::support::manifests::{config_map, object, service};
use crate::support::probes::changes;
use crate::support::{NEW, Project, Run};

fn workloads() -> String {
    let port = object("v1", "Service", "web", json!({"spec": {"ports": [{"port": 80}]}}));
    let settings = config_map("settings", json!({"a": "1", "b": "2"}));
    [service("llama", json!({})), deployment("web", "1"), port, claim("data"), settings].join("---\n")
}

/// Waits for the pods of [`workloads`], and returns the uids of all that must survive a move.
fn identities(project: &Project) -> Vec<Value> {
    project
        .cluster
        .wait_for("NIMService", &project.namespace, "llama", |model| model["status"]["state"] == "Ready");
    project
        .cluster
        .wait_for("Deployment", &project.namespace, "web", |web| web["status"]["readyReplicas"] == 1);
    let kinds = ["NIMService", "Deployment", "ReplicaSet", "Pod", "Service", "PersistentVolumeClaim"];
    let objects = kinds.into_iter().flat_map(|kind| project.cluster.list(kind, &project.namespace));
    objects.map(|object| json!([object["metadata"]["name"], object["metadata"]["uid"]])).collect()
}

/// Adopts the published [`workloads`], of which the diff shows no field of a spec.
#[track_caller]
fn move_in(project: &Project, flags: &[&str]) {
    let before = identities(project);
    let diff = project.run(&[&["diff", "-o", "json"], flags].concat()).exits(1).json();
    assert!(changes(&diff).iter().all(|change| change.starts_with("adopt ")), "{diff}");
    project.run(&[&["diff"], flags].concat()).says("5 to adopt").hides("\n+").hides("restart");
    project.run(&[&["sync"], flags].concat()).exits(0).says("5 adopted");
    project.assert_in_sync();
    assert_eq!(identities(project), before);
}

/// The former manager's claim on a field must not keep it in the cluster.
#[track_caller]
fn assert_that_git_wins(project: &Project) {
    project.sync(&[&workloads().replace("  b: \"2\"\n", "")]);
    assert_eq!(project.live("ConfigMap", "settings")["data"], json!({"a": "1"}));
}

#[test]
fn objects_from_kubectl_are_adopted_and_the_diff_says_so_g10() {
    for verb in [&["apply"][..], &["apply", "--server-side"], &["create"]] {
        let project = Project::new(&NEW);
        NEW.kubectl_with(&[verb, &["-n", &project.namespace, "-f", "-"]].concat(), &workloads());
        project.publish(&[&workloads()]);
        move_in(&project, &[]);
        assert_that_git_wins(&project);
    }
}

#[test]
fn a_field_that_only_kubectl_declared_leaves_at_adoption_and_the_diff_shows_it() {
    let project = Project::new(&NEW);
    NEW.kubectl_with(
        &["apply", "-n", &project.namespace, "-f", "-"],
        &config_map("a", json!({"a": "1", "old": "2"})),
    );
    project.publish(&[&note("a")]);
    project.run(&["diff"]).exits(1).says("-  old: \"2\"");
    project.run(&["sync"]).exits(0);
    assert_eq!(project.live("ConfigMap", "a")["data"], json!({"a": "1"}));
}

#[test]
fn an_object_without_managers_is_adopted_as_it_is() {
    let project = Project::new(&NEW);
    project.apply_as("old", &workloads());
    identities(&project);
    for (kind, name) in [
        ("PersistentVolumeClaim", "data"),
        ("Service", "web"),
        ("Deployment", "web"),
        ("ConfigMap", "settings"),
    ] {
        project.edit(kind, name, json!({"metadata": {"managedFields": [{}]}}));
    }
    project.publish(&[&workloads()]);
    move_in(&project, &[]);
    assert_that_git_wins(&project);
}

#[test]
fn objects_from_flux_need_leave_and_lose_its_marks() {
    let project = Project::new(&NEW);
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    let marked = |manifest| patched(manifest, json!({"metadata": {"labels": labels}}));
    project.apply_as(
        "kustomize-controller",
        &Vec::from_iter(workloads().split("---\n").map(marked)).join("---\n"),
    );
    project.try_sync(&[&workloads()]).exits(1).says("is managed by Flux").says("--adopt");
    assert_eq!(project.writes(), []);
    move_in(&project, &["--adopt"]);
    assert!(!project.live("NIMService", "llama").to_string().contains("kustomize"));
    assert_that_git_wins(&project);
}

#[test]
fn a_helm_release_is_adopted_and_its_uninstall_deletes_only_the_rest() {
    let project = Project::new(&NEW);
    let helm = |arguments: &[&str]| {
        let mut helm = Command::new(sandbox::programs::path(Program::Helm));
        helm.env_clear().env("HOME", project.home.path()).env("KUBECONFIG", NEW.kubeconfig());
        Run::of(helm.current_dir(project.repo.path()).args(arguments).args(["-n", &project.namespace]))
    };
    project
        .repo
        .write("Chart.yaml", "apiVersion: v2\nname: llm\nversion: 1.0.0\n")
        .write(".helmignore", ".git\n");
    project.repo.write("templates/all.yaml", workloads()).write("templates/left.yaml", note("left"));
    helm(&["install", "llm", "."]).exits(0);
    helm(&["upgrade", "llm", ".", "--force-conflicts"]).exits(0);
    project.repo.remove("templates/left.yaml").publish("Add a chart");
    project.run(&["sync"]).exits(1).says("is managed by Helm");
    move_in(&project, &["--adopt"]);

    let before = identities(&project);
    helm(&["upgrade", "llm", "."]).exits(1).says("invalid ownership metadata");
    helm(&["rollback", "llm", "1"]).exits(0);
    helm(&["uninstall", "llm"]).exits(0);
    assert!(!project.has("ConfigMap", "left"));
    project.assert_in_sync();
    assert_eq!(identities(&project), before);
}

#[test]
fn objects_from_argo_cd_are_adopted_and_outlive_their_application() {
    ArgoCd::isolate_test(|| {
        let cluster = Cluster::start(Options::operator("3.1.2"));
        let (argo, project) = (ArgoCd::start(&cluster), Project::new(&cluster));
        let ((url, _server), commit) = (project.repo.serve(), project.publish(&[&workloads()]));
        argo.add("models", &url, ".", &project.namespace);
        argo.wait_synced("models", &commit);
        project.run(&["sync"]).exits(1).says("is managed by Argo CD");

        let by_hand = json!({
            "metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]},
            "spec": {"syncPolicy": {"automated": null}},
        });
        cluster.patch("Application", &argo.namespace, "models", by_hand);
        move_in(&project, &["--adopt"]);
        let before = identities(&project);
        cluster.delete("Application", &argo.namespace, "models");
        cluster
            .wait_until("the Application to go", || cluster.list("Application", &argo.namespace).is_empty());
        assert_eq!(identities(&project), before);
        assert_that_git_wins(&project);
    });
}

#[test]
fn an_object_passes_from_one_set_to_another_g5() {
    let project = Project::new(&NEW);
    project.repo.write("old/moved.yaml", note("moved")).write("old/a.yaml", note("a")).publish("Add a set");
    project.run(&["sync", "old", "--name", "old"]).exits(0);
    let uid = project.uid("ConfigMap", "moved");
    project.repo.remove("old/moved.yaml").write("new/moved.yaml", note("moved")).publish("Move it");
    project.run(&["sync", "new"]).exits(1).says("is managed by another nimsync set");
    project.run(&["sync", "new", "--adopt"]).exits(0).says("1 adopted");
    project.run(&["sync", "old", "--name", "old"]).exits(0).says("no changes");
    assert_eq!(project.uid("ConfigMap", "moved"), uid);
}

#[test]
fn other_tools_opt_outs_keep_an_object() {
    let project = Project::new(&NEW);
    project.sync(&[
        &note("a"),
        &annotated(&note("argo"), "argocd.argoproj.io/sync-options", "Validate=false,Prune=false"),
        &annotated(&note("flux"), "kustomize.toolkit.fluxcd.io/prune", "disabled"),
        &annotated(&note("helm"), "helm.sh/resource-policy", "keep"),
    ]);
    project.try_sync(&[&note("a")]).exits(0).says("3 kept");
}

#[test]
fn a_released_set_runs_on_and_kubectl_takes_it_over() {
    let project = Project::new(&NEW);
    project.sync(&[&workloads()]);
    let before = identities(&project);
    project.run(&["release"]).exits(0).says("Released 5 objects");
    project.run(&["history"]).exits(2).says("nothing has been synced");
    let settings = project.live("ConfigMap", "settings").to_string();
    assert!(!settings.contains("applyset") && !settings.contains("nimsync.dev"), "{settings}");
    NEW.kubectl_with(&["apply", "-n", &project.namespace, "-f", "-"], &workloads());
    assert_eq!(identities(&project), before);
    move_in(&project, &[]);
}
