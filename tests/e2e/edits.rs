//! A long-running syncer applies plain edits without a dry run, and ends where a dry run would have led.

use nimsync::report::{Report, State};
use nimsync::sync::{Loader, Syncer};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::kinds::{annotated, deployment, job, patched};
use crate::support::manifests::{config_map, service};
use crate::support::{NEW, Project};

struct Running<'a> {
    project: &'a Project<'a>,
    syncer: Syncer,
    loader: Loader,
    runtime: Runtime,
}

impl<'a> Running<'a> {
    fn start(project: &'a Project<'a>, documents: &[&str]) -> Self {
        project.publish(documents);
        Self::resume(project)
    }

    fn resume(project: &'a Project<'a>) -> Self {
        let runtime = Runtime::new().unwrap();
        let (syncer, loader) = runtime.block_on(project.syncer(""));
        let mut running = Self { project, syncer, loader, runtime };
        running.try_pass().unwrap();
        running
    }

    fn try_pass(&mut self) -> anyhow::Result<Report> {
        let commit = self.loader.load().unwrap();
        self.runtime.block_on(self.syncer.pass(&commit))
    }

    /// Applies a commit, whose changes must be those that `diff` showed. Also tells whether it made a dry run.
    #[track_caller]
    fn commit(&mut self, documents: &[&str]) -> (Value, bool) {
        self.project.publish(documents);
        let expected = self.project.run(&["diff", "-o", "json"]).exits(1).json();
        let before = NEW.requests(&self.project.user).len();
        let report = json!(self.try_pass().unwrap());
        assert_eq!(report["changes"], expected["changes"]);
        (report, NEW.requests(&self.project.user)[before..].iter().any(|it| it.dry_run))
    }
}

#[test]
fn an_edit_is_not_tried_first_and_its_report_shows_what_the_server_made_of_it() {
    let project = Project::new(&NEW);
    let mut running = Running::start(&project, &[&deployment("web", "1")]);
    let container =
        json!({"name": "main", "image": "example.com/app:1", "resources": {"limits": {"cpu": "0.5"}}});
    let edit = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let (report, was_tried) = running.commit(&[&patched(&deployment("web", "1"), edit)]);
    assert!(!was_tried);
    assert!(report["changes"][0]["diff"].to_string().contains("cpu: 500m"), "{report:#}");
}

#[test]
fn an_edit_of_a_field_that_cannot_change_still_recreates_what_may_be_recreated() {
    let project = Project::new(&NEW);
    let job = |tag| annotated(&job("once", tag), "nimsync.dev/replace", "allow");
    let mut running = Running::start(&project, &[&job("1")]);
    let first = project.uid("Job", "once");
    let (report, _) = running.commit(&[&job("2")]);
    assert!(report["changes"][0]["reason"].to_string().contains("recreated"), "{report:#}");
    while project.get("Job", "once").is_none_or(|it| it["metadata"]["uid"] == first) {
        running.runtime.block_on(async {
            tokio::time::timeout(std::time::Duration::from_secs(60), running.syncer.wait()).await.unwrap();
            running.syncer.observe().await.unwrap();
        });
    }
    assert!(project.live("Job", "once")["spec"].to_string().contains("app:2"));
}

#[test]
fn a_swap_is_tried_first() {
    let project = Project::new(&NEW);
    let model = |name, replicas: u8| service(name, json!({"replicas": replicas}));
    let mut running = Running::start(&project, &[&model("a", 1), &model("b", 0)]);
    assert!(running.commit(&[&model("a", 0), &model("b", 1)]).1);
}

#[test]
fn several_edits_are_all_made_or_none_when_a_right_covers_only_some() {
    let mut project = Project::new(&NEW);
    let note = |name, value: &str| config_map(name, json!({"value": value}));
    let mut running = Running::start(&project, &[&note("a", "1"), &note("b", "1")]);
    assert!(!running.commit(&[&note("a", "2"), &note("b", "2")]).1);
    drop(running);

    let report = |commit: &str| format!("nimsync-{}.{commit}", project.namespace);
    let third = project.publish(&[&note("a", "3"), &note("b", "2")]);
    let names = ["a".to_owned(), report(&third), report(&project.repo.git(&["rev-parse", "HEAD~"]))];
    project.user = project.user_with_rights(json!([
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "create", "update"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"], "resourceNames": names},
    ]));
    let mut running = Running::resume(&project);
    project.publish(&[&note("a", "4"), &note("b", "4")]);
    let error = running.try_pass().unwrap_err().to_string();
    assert!(error.contains("cannot patch"), "{error}");
    assert_eq!(project.live("ConfigMap", "a")["data"]["value"], "3");
    assert_eq!(running.syncer.store.record.applied, Some(third));
}

#[test]
fn a_single_edit_without_the_right_fails_its_commit_until_the_right_is_back() {
    let mut project = Project::new(&NEW);
    let note = |value: &str| config_map("a", json!({"value": value}));
    let (role, user) = (project.namespace.clone(), format!("--user={}", project.namespace));
    let bind = |namespace: &str, rights: &str| {
        NEW.kubectl(&["create", "rolebinding", rights, "--clusterrole", rights, &user, "-n", namespace])
    };
    project.sync(&[&note("1")]);
    bind(&project.state_namespace(), "cluster-admin");
    bind(&project.namespace, "view");
    project.user = NEW.user(&role);
    sandbox::wait_until("the roles to count", || project.run(&["sync"]).code == 0);

    let mut running = Running::resume(&project);
    project.publish(&[&note("2")]);
    let report = running.try_pass().unwrap();
    assert_eq!(report.state, State::Failed);
    assert!(report.summary.contains("missing permission"), "{}", report.summary);
    assert!(running.syncer.needs_retry());

    bind(&project.namespace, "cluster-admin");
    sandbox::wait_until("the retry", || running.try_pass().is_ok_and(|it| it.state == State::Ready));
    assert_eq!(project.live("ConfigMap", "a")["data"]["value"], "2");
}
