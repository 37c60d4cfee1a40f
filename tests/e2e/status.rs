//! `status` tells how a set is doing now.

use sandbox::{Fault, Scratch, wait_until};
use serde_json::{Value, json};

use crate::support::manifests::{config_map, object, service};
use crate::support::{Agent, NEW, Project, Run};

#[track_caller]
fn status(project: &Project) -> Value {
    project.run(&["status", "-o", "json"]).exits(0).json()
}

#[test]
fn status_tells_each_models_state_and_what_keeps_newer_commits_out() {
    let project = Project::new(&NEW);
    let llama = service("llama", json!({"replicas": 2}));
    let first = project.sync(&[&llama, &service("mistral", json!({}))]);
    let second = project.sync(&[&llama, &service("mistral", json!({"replicas": 0}))]);
    let broken = project.publish(&[&llama, &service("mistral", json!({"replicaz": 1}))]);
    project.run(&["sync"]).exits(1);
    project.publish(&[&llama]);
    project.run(&["suspend", "--reason", "node upgrade"]).exits(0);

    let now = status(&project);
    assert_eq!((&now["commit"], &now["state"]), (&second["commit"], &json!("ready")));
    assert_eq!((&now["newer"]["commit"], &now["newer"]["state"]), (&json!(broken), &json!("failed")));
    assert_eq!((&now["behind"]["commits"], &now["gpus"]["after"]), (&json!(2), &json!(2)));
    let row = |index: usize| {
        let keys = ["name", "state", "ready", "wanted", "gpus", "endpoint", "changedBy"];
        Value::from_iter(keys.map(|key| now["models"][index][key].clone()))
    };
    let endpoint = format!("llama.{}.svc:8000", project.namespace);
    assert_eq!(row(0), json!(["llama", "ready", 2, 2, 2, endpoint, first["commit"]]));
    assert_eq!(row(1), json!(["mistral", "stopped", 0, 0, 0, null, second["commit"]]));
    project
        .run(&["status"])
        .exits(0)
        .says("2 commits behind")
        .says("replicaz")
        .says("node upgrade")
        .says("2/2");
    Run::of(project.command(&["status"]).current_dir(project.home.path())).says("at least 1 commit behind");
}

#[test]
fn a_crashed_containers_log_is_shown_without_secrets_and_never_stored() {
    let project = Project::new(&NEW);
    // The sandbox's containers log their image, so the tag stands in for a key that a model prints.
    let tag = "1.0-crash-hunter2";
    NEW.patch(
        "Secret",
        &project.namespace,
        "ngc-api-secret",
        json!({"stringData": {"NGC_API_KEY": "hunter2"}}),
    );
    let commit = project.publish(&[&service("llama", json!({"image": {"tag": tag}}))]);
    project.run(&["sync"]).exits(1).hides("CUDA out of memory");

    project.run(&["status"]).exits(0).says("failed").says("CUDA out of memory");
    let log = status(&project)["logs"][0]["lines"].to_string();
    assert!(log.contains("1.0-crash-(hidden)"), "{log}");
    project.run(&["status", &commit]).exits(1).says("CUDA out of memory");
    project.run(&["history", "-o", "json"]).exits(0).hides("CUDA out of memory");
}

#[test]
fn a_commit_is_not_ready_once_someone_edits_or_deletes_its_objects() {
    let project = Project::new(&NEW);
    project.repo.write("nimsync.yaml", "ignore:\n- kind: ConfigMap\n  fields: [data.free]\n");
    project.sync(&[&config_map("settings", json!({"a": "1", "free": "1"})), &service("llama", json!({}))]);
    let edit = |kind: &str, name: &str, patch: Value| {
        NEW.kubectl(&[
            "patch",
            "-n",
            &project.namespace,
            kind,
            name,
            "--type=merge",
            "-p",
            &patch.to_string(),
        ])
    };
    edit("configmap", "settings", json!({"data": {"free": "2"}}));
    assert_eq!(status(&project)["state"], "ready");

    edit("nimservice", "llama", json!({"spec": {"image": {"tag": "2.0.0"}}}));
    let now = status(&project);
    assert_eq!((&now["state"], &now["models"][0]["state"]), (&json!("failed"), &json!("failed")));
    project.run(&["status"]).exits(0).says("kubectl-patch changed spec.image.tag");
    project.run(&["sync"]).exits(0);
    assert_eq!(status(&project)["state"], "ready");

    NEW.delete("ConfigMap", &project.namespace, "settings");
    assert_eq!(status(&project)["state"], "failed");
    project.run(&["status"]).exits(0).says("settings  was deleted");
}

#[test]
fn a_loss_shows_even_where_the_report_only_counts_its_objects() {
    let project = Project::new(&NEW);
    let maps: Vec<_> = (0..210).map(|n| config_map(&format!("map-{n}"), json!({"a": "1"}))).collect();
    let maps: Vec<_> = maps.iter().map(String::as_str).collect();
    project.sync(&maps);
    project.sync(&maps[1..]);
    assert_eq!(status(&project)["state"], "ready");
    NEW.delete("ConfigMap", &project.namespace, "map-7");
    assert_eq!(status(&project)["state"], "failed");
    project.run(&["status"]).says("has lost 1 object");
}

#[test]
fn a_model_that_is_removed_while_stopped_is_stopped_and_one_that_was_deleted_is_not() {
    let project = Project::new(&NEW);
    let removed = |replicas: u64| {
        let annotated = "metadata:\n  annotations: {nimsync.dev/stop: remove}\n";
        service("llama", json!({"replicas": replicas})).replacen("metadata:\n", annotated, 1)
    };
    let mistral = service("mistral", json!({"replicas": 0}));
    project.sync(&[&removed(1), &mistral]);
    project.sync(&[&removed(0), &mistral]);
    assert_eq!(project.get("NIMService", "llama"), None);
    let states = || {
        let now = status(&project);
        Value::from_iter([0, 1].map(|row| json!([now["models"][row]["name"], now["models"][row]["state"]])))
    };
    assert_eq!(states(), json!([["llama", "stopped"], ["mistral", "stopped"]]));
    NEW.kubectl(&["delete", "nimservice", "mistral", "-n", &project.namespace]);
    assert_eq!(states(), json!([["mistral", "failed"], ["llama", "stopped"]]));
}

#[test]
fn kept_volumes_are_listed_with_the_command_that_frees_each() {
    let project = Project::new(&NEW);
    let settings = config_map("settings", json!({}));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "7Gi"}}});
    let claim = object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}));
    let own = json!({"name": null, "create": true, "size": "50Gi", "volumeAccessMode": "ReadWriteOnce"});
    project.sync(&[&settings, &claim, &service("llama", json!({"storage": {"pvc": own}}))]);
    assert_eq!(status(&project)["keptVolumes"], json!([]));

    project.sync(&[&settings]);
    let kept = status(&project)["keptVolumes"].clone();
    assert_eq!([&kept[0]["size"], &kept[1]["size"], &kept[1]["madeBy"]], ["7Gi", "50Gi", "NIMService/llama"]);
    let command = kept[1]["free"].as_str().unwrap();
    project.run(&["status"]).exits(0).says(command);
    NEW.kubectl(&command.split(' ').skip(1).collect::<Vec<_>>());
    project.run(&["status"]).exits(0).says("7Gi").hides("50Gi");
}

#[test]
fn a_user_who_may_only_read_the_sets_namespaces_gets_an_answer() {
    let project = Project::new(&NEW);
    let secret = object("v1", "Secret", "token", json!({"stringData": {"key": "value"}}));
    project.sync(&[&secret, &service("llama", json!({}))]);
    let name = format!("{}-reader", project.namespace);
    let grant = |namespace: &str, role: &str, resources: &str| {
        NEW.kubectl(&[
            "create",
            "role",
            role,
            "-n",
            namespace,
            "--verb=get,list,watch",
            "--resource",
            resources,
        ]);
        NEW.kubectl(&["create", "rolebinding", role, "-n", namespace, "--role", role, "--user", &name]);
    };
    let reader = NEW.user(&name);
    let run = || Run::of(project.command(&["status"]).env("KUBECONFIG", &reader.kubeconfig));
    grant(&project.state_namespace(), "state", "configmaps");
    wait_until("a refusal that names the models", || run().exits(2).err.contains("nimservices"));

    grant(&project.namespace, "models", "nimservices,nimcaches,deployments,pods,events,pvc");
    wait_until("the role to count", || run().code == 0);
    let answer = run().says("1/1").says("may not read").says("Secret").says("the nodes cannot be seen");
    assert!(answer.out.starts_with("ready"), "{answer}");
}

#[test]
fn status_names_the_agent_that_leads_and_the_drift_that_it_undid() {
    let project = Project::new(&NEW);
    project.sync(&[&config_map("settings", json!({"a": "1"}))]);
    assert_eq!(status(&project)["agent"], json!({"leader": null, "isKnown": true}));
    let _agent = Agent::start(&mut project.command(&["agent", &project.repo.url()]));
    let mut edits = 0;
    // An edit made before the agent's first pass is part of that pass, and no drift.
    wait_until("drift in the status", || {
        edits += 1;
        NEW.patch(
            "ConfigMap",
            &project.namespace,
            "settings",
            json!({"data": {"a": format!("edit {edits}")}}),
        );
        status(&project)["drift"][0]["fields"] == json!(["data.a"])
    });
    project.run(&["status"]).exits(0).says(" leads").says("had data.a changed");
}

#[test]
fn watch_tells_a_pipe_of_each_change() {
    let (project, scratch) = (Project::new(&NEW), Scratch::new().unwrap());
    project.sync(&[&service("llama", json!({}))]);
    let text = scratch.spawn("text", &mut project.command(&["status", "--watch"])).unwrap();
    let json = scratch.spawn("json", &mut project.command(&["status", "--watch", "-o", "json"])).unwrap();
    wait_until("the first answers", || text.log().contains("1/1") && json.log().ends_with('\n'));

    let report = project.sync(&[&service("llama", json!({"replicas": 0})), &service("mistral", json!({}))]);
    let verdict = format!("ready at {:.7}", report["commit"].as_str().unwrap());
    wait_until("the news", || {
        ["llama: stopped 0/0", "mistral: ready 1/1", &verdict].iter().all(|news| text.log().contains(news))
    });
    wait_until("a line of JSON with the verdict", || {
        let last: Value = serde_json::from_str(json.log().lines().last().unwrap()).unwrap_or_default();
        last["commit"] == report["commit"] && last["state"] == "ready"
    });
    assert!(!text.log().contains('\x1b'));
}

#[test]
fn a_wait_for_a_verdict_outlasts_an_outage() {
    let (mut project, scratch) = (Project::new(&NEW), Scratch::new().unwrap());
    let commit = project.publish(&[&service("llama", json!({"image": {"tag": "1.0.0-never-ready"}}))]);
    project.run(&["sync", "--no-wait"]).exits(0);
    let (admin, proxy) = (project.user.clone(), project.go_through_a_proxy());
    let asked = NEW.requests(&project.user).len();
    let wait = scratch.spawn("wait", &mut project.command(&["status", &commit, "--wait"])).unwrap();
    wait_until("the wait's start", || {
        NEW.requests(&project.user)[asked..].iter().any(|it| it.resource == "pods")
    });

    proxy.set(Fault::Refuse { status: 503, one_in: 1 });
    wait_until("word of the outage", || wait.log().contains("still waiting"));
    proxy.set(Fault::None);
    project.user = admin;
    project.sync(&[&service("llama", json!({}))]);
    wait_until("the verdict", || wait.log().contains("superseded"));
}
