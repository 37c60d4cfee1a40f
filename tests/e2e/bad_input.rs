//! Bad input gets its file, line and cause, and nothing is applied or deleted.

use serde_json::json;

use crate::support::kinds::*;
use crate::support::manifests::service;
use crate::support::{NEW, Project, Run, nimsync};

#[test]
fn a_commit_with_a_bad_file_fails_whole() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &note("b")]);
    project.publish(&[&note("a"), &note("new")]);
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n";
    let typo = service("llama", json!({"replica": 1}));
    let typo_line = typo.lines().position(|line| line.contains("replica:")).unwrap() + 1;
    for (text, line, cause) in [
        (format!("{head}  name: c\n\tdata: {{}}\n"), 5, "tab"),
        (format!("{head}  name: a\n"), 1, "defined twice"),
        (format!("{head}  name: c\n  labels: {{on: true}}\n"), 5, "label"),
        (format!("{head}  name: Upper_Case\n"), 4, "name"),
        ("apiVersion: v1\nkind: ConfigMapp\nmetadata: {name: c}\n".into(), 2, "did you mean `ConfigMap`"),
        ("apiVersion: apps/v9\nkind: Deployment\nmetadata: {name: c}\n".into(), 1, "it serves apps/v1"),
        (typo, typo_line, "did you mean `replicas`"),
    ] {
        project.repo.write("zz.yaml", text).publish("Add a bad file");
        let place = format!("zz.yaml:{line}");
        project.run(&["sync"]).exits(1).says("nothing applied").says(&place).says(cause);
        let diff = project.run(&["diff"]).says(&place).says(cause);
        assert_ne!(diff.code, 0, "{diff}");
    }
    assert_eq!(project.writes().len(), 2);
}

#[test]
fn a_missing_ref_path_or_cluster_means_that_the_job_cannot_be_done() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a")]);
    let url = project.repo.url();
    project.run(&["sync", &url, "--ref", "absent"]).exits(2).says("absent");
    project.run(&["sync", &url, "--path", "absent"]).exits(2).says("absent");
    project.run(&["sync", "absent"]).exits(2).says("absent");
    project.run(&["sync", "--context", "absent"]).exits(2).says("absent");
    Run::of(project.command(&["sync"]).env("KUBECONFIG", "/nonexistent")).exits(2).says("--kubeconfig");

    // A server of this test's own, which hangs up on everyone.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let kubeconfig = std::fs::read_to_string(&project.user.kubeconfig).unwrap();
    let file = project.home.path().join("config");
    std::fs::write(&file, kubeconfig.replace(&format!(":{}", NEW.port()), &format!(":{port}"))).unwrap();
    Run::of(project.command(&["sync"]).env("KUBECONFIG", file)).exits(2).says("cannot reach the cluster");
    assert_eq!(project.writes().len(), 1);
}

#[test]
fn a_missing_permission_is_named_before_the_first_write() {
    let project = Project::new(&NEW);
    project.sync(&[&note("a"), &secret("old", json!({})), &secret("edited", json!({}))]);
    project.publish(&[
        &note("a"),
        &note("b"),
        &secret("new", json!({})),
        &secret("edited", json!({"a": "1"})),
    ]);
    let all = ["get", "list", "watch", "create", "patch", "delete"];
    let rights = |lacking: &str| {
        let verbs: Vec<_> = all.into_iter().filter(|verb| *verb != lacking).collect();
        json!([
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
            {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": verbs},
        ])
    };
    for verb in ["list", "create", "patch", "delete"] {
        let run = project.run_with_rights(rights(verb), &["sync"]).exits(2);
        run.says("missing permission").says(&format!("cannot {verb} resource \"secrets\""));
        assert!(!project.has("ConfigMap", "b"));
    }
    project.run_with_rights(rights("watch"), &["sync"]).exits(0);
}

#[test]
fn a_misspelt_field_of_a_built_in_kind_is_shown_at_its_line() {
    let project = Project::new(&NEW);
    let typo = patched(&deployment("web", "1"), json!({"spec": {"replica": 2}}));
    let place =
        format!("objects.yaml:{}", typo.lines().position(|line| line.contains("replica")).unwrap() + 1);
    project.publish(&[&typo, &patched(&note("a"), json!({"data": {"a": 1}}))]);
    project.run(&["diff"]).says("data.a: must be text, so put the value in quotes");
    for command in ["diff", "sync"] {
        project
            .run(&[command])
            .exits(1)
            .says(&place)
            .says(": spec.replica: field not declared")
            .hides("typed");
    }
    assert!(!project.has("Deployment", "web"));
}

#[test]
fn overlays_of_one_base_are_one_error_that_says_how_to_choose() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/example-repo");
    let run = Run::of(crate::support::nimsync().arg("check").current_dir(example)).exits(1);
    run.says("1 error").says("clusters/staging").says("--path").hides("defined twice");
}

#[test]
fn a_missing_kubeconfig_is_named_once() {
    let run = Run::of(crate::support::nimsync().arg("status")).exits(2).says("cannot read /nonexistent: ");
    assert_eq!(run.err.matches("No such file").count(), 1);
}

#[test]
fn scale_refuses_two_counts_for_one_model() {
    let repo = sandbox::Repo::new();
    repo.write("a.yaml", crate::support::manifests::service("a", serde_json::json!({}))).publish("Add a");
    let mut scale = crate::support::nimsync();
    Run::of(scale.args(["scale", "a=1", "a=2"]).current_dir(repo.path())).exits(2).says("named twice");
}

#[test]
fn the_log_level_is_only_a_level() {
    // As a filter, this would turn on the Kubernetes client's own lines, which quote Secrets.
    Run::of(nimsync().arg("explain").env("NIMSYNC_LOG", "info,trace")).exits(2).says("NIMSYNC_LOG must be");
}
