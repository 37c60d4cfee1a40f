//! What a long-running syncer remembers never changes its plan.

use std::time::Duration;

use fastrand::Rng;
use nimsync::manifest::{Id, Json, Kind};
use nimsync::sync::{Commit, Options, Syncer};
use serde_json::{Value, json};

use crate::support::Project;
use crate::support::kinds::annotated;
use crate::support::manifests::{config_map, object, service};

const STEPS: usize = 100;
/// Each with its kind.
const OBJECTS: [(&str, &str); 9] = [
    ("a", "NIMService"),
    ("b", "NIMService"),
    ("c", "NIMService"),
    ("d", "ConfigMap"),
    ("e", "ConfigMap"),
    ("key", "Secret"),
    ("line", "NIMPipeline"),
    ("weights", "NIMCache"),
    ("disk", "PersistentVolumeClaim"),
];
/// Secrets that models read, and that Git seldom or never has.
const OUTSIDERS: [&str; 3] = ["key", "ngc-api-secret", "ngc-secret"];
const FOLDERS: [&str; 3] = ["set", "set/one", "set/two"];

#[test]
fn after_any_commits_and_drift_a_warm_plan_is_the_cold_one() {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    // Without an operator nothing moves between the two plans, and these CRDs make a stop need adapting.
    let cluster = sandbox::Cluster::start(sandbox::Options::plain().crds("3.0.1").nodes(1, 4));
    let (project, mut rng) = (Project::new(&cluster), Rng::with_seed(seed));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    project.repo.write("set/anchor.yaml", config_map("anchor", json!({}))).publish("Start");
    let as_agent = Options { is_agent: true, ..Options::default() };
    let (mut warm, mut loader) = runtime.block_on(project.syncer_with("set", as_agent));
    let (mut changes, mut findings) = (0, 0);

    for step in 0..STEPS {
        (0..rng.usize(1..4)).for_each(|_| edit_files(&project, &mut rng));
        project.repo.write("step", step.to_string()).publish("Step");
        (0..rng.usize(..3)).for_each(|_| edit_cluster(&project, &mut rng));
        if rng.u8(..3) == 0 {
            edit_outsider(&project, &mut rng);
        }

        let (mut cold, mut cold_loader) = runtime.block_on(project.syncer("set"));
        let (commit, cold_commit) = (loader.load().unwrap(), cold_loader.load().unwrap());
        runtime.block_on(async {
            let expected = plan(&mut cold, &cold_commit).await;
            catch_up(&mut warm, &project).await;
            let [cold, warm_plan] = [&expected, &plan(&mut warm, &commit).await].map(|it| format!("{it:#}"));
            let difference = similar::TextDiff::from_lines(&cold, &warm_plan).unified_diff().to_string();
            assert!(difference.is_empty(), "seed {seed}, step {step}, from cold to warm:\n{difference}");
            changes += expected["changes"].items().len();
            findings += expected["findings"].items().len();
            if rng.u8(..4) > 0 {
                let report = json!(warm.pass(&commit).await.unwrap());
                // After a refusal, the deletions are put off.
                let writes = |plan: &Value| {
                    let changes = plan["changes"].items().iter().cloned();
                    Vec::from_iter(changes.filter(|it| !["delete", "keep"].contains(&it["action"].text())))
                };
                assert_eq!(writes(&report), writes(&expected), "seed {seed}, step {step}");
            }
        });
    }
    assert!(
        changes > STEPS && findings > STEPS,
        "only {changes} changes and {findings} findings were compared"
    );
}

async fn plan(syncer: &mut Syncer, commit: &Commit) -> Value {
    json!(syncer.plan(commit).await.unwrap().into_diff())
}

/// Waits until its watches have told it of every edit to a member, a Secret or the node.
async fn catch_up(syncer: &mut Syncer, project: &Project<'_>) {
    let look = || {
        let node = project.cluster.list("Node", "").remove(0);
        let secrets = OUTSIDERS.map(|name| project.get("Secret", name));
        (OBJECTS.map(|(name, kind)| project.get(kind, name)), secrets, node)
    };
    let (actual, secrets, node) = std::thread::scope(|scope| scope.spawn(look).join().unwrap());
    for _ in 0..3000 {
        let has_node = syncer
            .mirror
            .live
            .get(&Kind::NODE.id("", node.name()))
            .is_none_or(|held| !held.is_older_than(&node));
        let is_current = |((name, kind), actual): (&(&str, &str), &Option<Value>)| {
            let is_it = |(id, _): &(&Id, &Value)| id.name == *name && id.kind.name == *kind;
            let held = syncer.mirror.live.iter().find(is_it).map(|(_, object)| object);
            let version = |object: Option<&Value>| {
                object.filter(|it| syncer.store.set.labels(it)).map(|it| it.resource_version().to_owned())
            };
            version(held) == version(actual.as_ref())
        };
        let is_mistaken = |(name, actual): (&&str, &Option<Value>)| {
            let (id, live) = (Kind::SECRET.id(&project.namespace, name), &syncer.mirror.live);
            syncer.lookout.vouches_for(&id, live)
                && live.get(&id).map(Json::resource_version) != actual.as_ref().map(Json::resource_version)
        };
        if has_node
            && OBJECTS.iter().zip(&actual).all(is_current)
            && !OUTSIDERS.iter().zip(&secrets).any(is_mistaken)
        {
            return;
        }
        tokio::select! {
            () = syncer.mirror.next_update() => {}
            _ = syncer.lookout.keep_up() => {}
            () = tokio::time::sleep(Duration::from_millis(20)) => {}
        }
    }
    panic!("the mirror stays behind");
}

fn edit_files(project: &Project, rng: &mut Rng) {
    let (name, kind) = rng.choice(OBJECTS).unwrap();
    let (repo, number) = (&project.repo, rng.u8(..3));
    let remove = |path: &str| drop(std::fs::remove_file(repo.path().join(path)));
    remove("set/mistake.yaml");
    match rng.u8(..20) {
        0 => {
            let mistakes = [
                "kind: [".into(),
                config_map("anchor", json!({})),
                object("v9", "ConfigMap", "x", json!({})),
            ];
            repo.write("set/mistake.yaml", rng.choice(mistakes).unwrap());
        }
        1 => {
            let settings =
                ["", "gpuBudget: 2", "exclude: [two]", "ignore: [{fields: [data.a, spec.replicas]}]"];
            repo.write("set/nimsync.yaml", rng.choice(settings).unwrap());
        }
        choice => {
            FOLDERS.iter().for_each(|folder| remove(&format!("{folder}/{name}.yaml")));
            if choice > 5 {
                let folder = rng.choice(FOLDERS).unwrap();
                repo.write(&format!("{folder}/{name}.yaml"), manifest(name, kind, number, rng));
            }
        }
    }
}

fn manifest(name: &str, kind: &str, number: u8, rng: &mut Rng) -> String {
    let extras = [
        json!({}),
        json!({"image": {"tag": "2.0.0"}}),
        json!({"authSecret": "key"}),
        json!({"nodeSelector": {"pool": "none"}}),
        json!({"storage": {"pvc": null, "nimCache": {"name": "weights"}}}),
        json!({"storage": {"pvc": null, "nimCache": {"name": "weigths"}}}),
        json!({"storage": {"pvc": {"name": "disk"}}}),
        json!({"storage": {"pvc": {"name": "disk", "create": true, "size": "1Gi", "volumeAccessMode": "ReadWriteMany"}}}),
        json!({"resources": {"limits": {"nvidia.com/gpu": 2}}}),
    ];
    let mut spec = rng.choice(extras).unwrap();
    spec["replicas"] = number.into();
    match kind {
        "NIMService" if rng.u8(..4) == 0 => annotated(&service(name, spec), "nimsync.dev/stop", "remove"),
        "NIMService" => service(name, spec),
        "NIMPipeline" => {
            let file = nimsync::manifest::yaml::decode("member", service("member", spec).as_bytes()).unwrap();
            let spec = &nimsync::manifest::yaml::documents(&file).unwrap()[0].json["spec"];
            let members = json!([{"name": "member", "enabled": true, "spec": spec}]);
            object("apps.nvidia.com/v1alpha1", kind, name, json!({"spec": {"services": members}}))
        }
        "NIMCache" => {
            let ngc = json!({"modelPuller": "nvcr.io/nim/meta/llama:1.0.0", "authSecret": "key"});
            let pvc = json!({"create": true, "size": format!("{}Gi", number + 1), "volumeAccessMode": "ReadWriteMany"});
            let spec = json!({"source": {"ngc": ngc}, "storage": {"pvc": pvc}, "nodeSelector": {}});
            object("apps.nvidia.com/v1alpha1", kind, name, json!({"spec": spec}))
        }
        // The server refuses to change its size.
        "PersistentVolumeClaim" => {
            let resources = json!({"requests": {"storage": format!("{}Gi", number + 1)}});
            object(
                "v1",
                kind,
                name,
                json!({"spec": {"accessModes": ["ReadWriteMany"], "resources": resources}}),
            )
        }
        "Secret" => {
            let key = rng.choice(["NGC_API_KEY", "other"]).unwrap();
            object("v1", kind, name, json!({"stringData": {key: format!("secret-{number}")}}))
        }
        _ => config_map(name, json!({(rng.choice(["a", "b"]).unwrap()): number.to_string()})),
    }
}

/// Changes its keys, deletes it, or makes it anew.
fn edit_outsider(project: &Project, rng: &mut Rng) {
    let name = rng.choice(OUTSIDERS).unwrap();
    let key = rng.choice(["NGC_API_KEY", ".dockercfg", "other"]).unwrap();
    if rng.bool() {
        let patch = json!({"data": {"NGC_API_KEY": null, ".dockercfg": null}, "stringData": {key: "{}"}});
        return drop(project.cluster.try_patch("Secret", &project.namespace, name, patch));
    }
    project.cluster.delete("Secret", &project.namespace, name);
    if rng.bool() {
        let metadata = json!({"name": name, "namespace": project.namespace});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key: "{}"}});
        project.cluster.create(secret);
    }
}

/// The object may not be there.
fn edit_cluster(project: &Project, rng: &mut Rng) {
    if rng.u8(..8) == 0 {
        let taints = Vec::from_iter(rng.bool().then(|| json!({"key": "gpu", "effect": "NoSchedule"})));
        let node = &project.cluster.list("Node", "")[0];
        project.cluster.patch("Node", "", node.name(), json!({"spec": {"taints": taints}}));
    }
    let (name, kind) = rng.choice(OBJECTS).unwrap();
    let patch = match (rng.u8(..6), kind) {
        (0, _) => return project.cluster.delete(kind, &project.namespace, name),
        (1 | 2, "NIMService") => json!({"spec": {"replicas": rng.u8(1..4)}}),
        (3, "NIMService") => json!({"spec": {"image": {"tag": "by-hand"}}}),
        (1..=3, "ConfigMap") => json!({"data": {(rng.choice(["a", "b"]).unwrap()): "by hand"}}),
        _ => json!({"metadata": {"labels": {"by-hand": rng.u8(..).to_string()}}}),
    };
    drop(project.cluster.try_patch(kind, &project.namespace, name, patch));
}
