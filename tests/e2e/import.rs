//! `import`: a running cluster becomes a repository, and nothing restarts.

use std::fs;

use nimsync::manifest::{Json, yaml};
use sandbox::{Cluster, Options};
use serde_json::{Value, json};

use crate::support::manifests::{object, service};
use crate::support::{NEW, Project, Run, nimsync};

const NVIDIA: &str = "apps.nvidia.com/v1alpha1";

fn read(text: &str) -> Value {
    yaml::read("", text.as_bytes()).unwrap().remove(0).json
}

fn imported(project: &Project, file: &str) -> Value {
    read(&fs::read_to_string(project.repo.path().join(&project.namespace).join(file)).unwrap())
}

fn import_and_sync(cluster: &Cluster) {
    let project = Project::new(cluster);
    let namespace = &project.namespace;
    let source =
        json!({"ngc": {"modelPuller": "nvcr.io/nim/meta/llama:1.0.0", "authSecret": "ngc-api-secret"}});
    let storage = json!({"pvc": {"create": true, "size": "50Gi", "volumeAccessMode": "ReadWriteOnce"}});
    let cache = json!({"source": source, "storage": storage});
    let one_gpu = json!({"limits": {"nvidia.com/gpu": "1"}});
    let cached = service(
        "llama",
        json!({"storage": {"pvc": null, "nimCache": {"name": "weights"}}, "resources": one_gpu}),
    );
    let scale = json!({"enabled": true, "hpa": {"maxReplicas": 2}});
    let autoscaled = service("mistral", json!({"replicas": null, "scale": scale, "resources": one_gpu}));
    let members = json!([{"name": "embed", "enabled": true, "spec": read(&service("embed", json!({"resources": one_gpu})))["spec"]}]);
    let manifests = [
        ("nimcaches/weights.yaml", object(NVIDIA, "NIMCache", "weights", json!({"spec": cache}))),
        ("nimservices/llama.yaml", cached),
        ("nimservices/mistral.yaml", autoscaled),
        (
            "nimpipelines/rag.yaml",
            object(NVIDIA, "NIMPipeline", "rag", json!({"spec": {"services": members}})),
        ),
    ];
    for (_, manifest) in &manifests {
        cluster.kubectl_with(&["apply", "--namespace", namespace, "-f", "-"], manifest);
    }
    for name in ["llama", "mistral", "embed"] {
        cluster.wait_for("NIMService", namespace, name, |model| model["status"]["state"] == "Ready");
    }
    let state = || {
        let specs =
            ["NIMCache", "NIMService", "NIMPipeline", "Deployment"].map(|kind| cluster.list(kind, namespace));
        let pods =
            cluster.list("Pod", namespace).into_iter().filter(|pod| pod["status"]["phase"] == "Running");
        let specs: Vec<_> =
            specs.iter().flatten().map(|object| (object.name().to_owned(), object["spec"].clone())).collect();
        (specs, pods.map(|pod| pod.uid().to_owned()).collect::<Vec<_>>())
    };
    let before = state();

    project.run(&["import", "."]).exits(0).says("Imported 4 resources").hides("warning");
    for (file, manifest) in &manifests {
        let mut written = read(manifest);
        written["metadata"]["namespace"] = namespace.as_str().into();
        assert_eq!(imported(&project, file), written);
    }
    let offline = Run::of(nimsync().args(["check", "-o", "json"]).current_dir(project.repo.path()));
    assert_eq!(offline.exits(0).json()["findings"], json!([]), "the CRDs came along");

    project.repo.publish("Import the models");
    project.run(&["diff"]).hides("restart");
    project.run(&["sync"]).exits(0);
    let after = state();
    assert_eq!(after.1, before.1, "a pod was replaced");
    for (after, before) in after.0.iter().zip(&before.0) {
        assert_eq!(after, before);
    }
    project.assert_in_sync();
    project.run(&["import", "."]).exits(0);
}

#[test]
fn syncing_an_import_changes_no_spec_and_restarts_no_pod() {
    import_and_sync(&NEW);
}

#[test]
fn on_an_older_operator_too_and_a_held_model_comes_back_as_zero() {
    let cluster = Cluster::start(Options::operator("3.0.1"));
    import_and_sync(&cluster);

    let project = Project::new(&cluster);
    let stopped = service("llama", json!({"replicas": 0, "resources": {"limits": {"nvidia.com/gpu": "1"}}}));
    project.sync(&[&stopped]);
    project.run(&["import", "."]).exits(0);
    let file = imported(&project, "nimservices/llama.yaml");
    assert_eq!(file["spec"], read(&stopped)["spec"]);
    assert_eq!(file["metadata"], json!({"name": "llama", "namespace": project.namespace}));
}

#[test]
fn an_import_overwrites_no_file_and_writes_no_token() {
    let project = Project::new(&NEW);
    let token = "nvapi-not-a-real-key-0000";
    let leaky = service("leaky", json!({"env": [{"name": "NGC_API_KEY", "value": token}]}));
    NEW.apply(&project.namespace, &[service("llama", json!({})), leaky].join("\n---\n"));
    let folder = project.repo.path().join(&project.namespace).join("nimservices");
    project.repo.write(&format!("{}/nimservices/llama.yaml", project.namespace), "# mine\n");

    project.run(&["import", "."]).exits(2).says("nothing was written").says("llama.yaml");
    assert_eq!(fs::read_to_string(folder.join("llama.yaml")).unwrap(), "# mine\n");
    assert!(!project.repo.path().join(".nimsync").exists());

    fs::remove_file(folder.join("llama.yaml")).unwrap();
    project.run(&["import", "."]).exits(0).says("warning[not-imported]").hides(token);
    assert!(folder.join("llama.yaml").exists() && !folder.join("leaky.yaml").exists());
}

#[test]
fn an_import_writes_no_value_that_sops_decrypted() {
    let project = Project::new(&NEW);
    let model = service("llama", json!({"env": [{"name": "WORD", "value": "swordfish"}]}));
    let outline = r#"{"sops":0}"#;
    NEW.apply(&project.namespace, &crate::support::nim::annotated(&model, "nimsync.dev/outline", outline));
    project.run(&["import", "."]).exits(0).says("SOPS decrypted").says("into .\nNext").hides("swordfish");
    assert!(!project.repo.path().join(&project.namespace).exists());
}
