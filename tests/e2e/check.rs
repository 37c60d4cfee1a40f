//! `check` and `explain`: faults are found before anything is applied.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::manifests::{object, service};
use crate::support::nim::{REFUSING, findings};
use crate::support::{NEW, Project, Run, nimsync};

const NVIDIA: &str = "apps.nvidia.com/v1alpha1";

/// Runs `check` with no cluster on a folder that has one file.
fn check(text: &str, arguments: &[&str]) -> Run {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("models.yaml"), text).unwrap();
    Run::of(nimsync().arg("check").args(arguments).current_dir(folder.path()))
}

fn rules(run: &Run, severity: &str) -> Vec<String> {
    let findings = run.json()["findings"].as_array().unwrap().clone();
    let of_severity = findings.iter().filter(|finding| finding["severity"] == severity);
    of_severity.map(|finding| finding["rule"].as_str().unwrap().to_owned()).collect()
}

fn cache(image: &str) -> String {
    let source =
        json!({"ngc": {"modelPuller": image, "authSecret": "ngc-api-secret", "pullSecret": "ngc-secret"}});
    let storage = json!({"pvc": {"create": true, "size": "50Gi", "volumeAccessMode": "ReadWriteOnce"}});
    object(NVIDIA, "NIMCache", "weights", json!({"spec": {"source": source, "storage": storage}}))
}

fn annotated(manifest: &str, annotation: &str) -> String {
    manifest.replacen("metadata:\n", &format!("metadata:\n  annotations: {{{annotation}}}\n"), 1)
}

#[test]
fn a_finding_has_its_line_cause_and_fix_and_can_be_explained_and_silenced() {
    let model = service("llama", json!({"nodeSelector": {"nvidia.com/gpu.present": "true"}}));
    let line = 1 + model.lines().position(|line| line.contains("gpu.present")).unwrap();
    let run =
        check(&model, &[]).exits(1).says("error[ambiguous-scalar]").says(&format!("models.yaml:{line}:"));
    run.says("nvidia.com/gpu.present: ").says("help: select on another label").hides("\x1b");

    let run = check(&model, &["-o", "json"]).exits(1);
    let finding = &run.json()["findings"][0];
    assert_eq!((&finding["file"], &finding["line"]), (&json!("models.yaml"), &json!(line)));
    assert_eq!(rules(&run, "note"), ["operator-version", "schemas-not-checked"]);

    Run::of(nimsync().args(["explain", "ambiguous-scalar"])).exits(0).says("unrecognized type");
    Run::of(nimsync().args(["explain", "ambigous-scalar"])).exits(2).says("did you mean `ambiguous-scalar`");
    Run::of(nimsync().arg("explain")).exits(0).says("gpus-do-not-fit").says("git-lfs");
    check(&annotated(&model, "nimsync.dev/allow: ambiguous-scalar"), &[]).exits(0);
}

#[test]
fn a_newer_image_in_a_cache_is_warned_of_on_operator_1_0_0_alone() {
    let (new, old) = (
        cache("nvcr.io/nim/meta/llama-3.1-8b-instruct:1.3.3"),
        cache("nvcr.io/nim/meta/llama3-8b-instruct:1.0.3"),
    );
    check(&new, &["--operator", "1.0.0"])
        .exits(0)
        .says("warning[old-manifest-parser]")
        .says("1.0.1")
        .says("plain volume");
    check(&old, &["--operator", "1.0.0"]).exits(0).hides("old-manifest-parser");
    check(&new, &["--operator", "1.0.1"]).exits(0).hides("old-manifest-parser");
}

#[test]
fn what_nimsync_adapts_is_an_error_only_where_adapting_is_off() {
    for (spec, rule) in [
        (json!({"replicas": 0}), "zero-replicas"),
        (json!({"proxy": {"httpsProxy": "http://proxy:3128"}}), "proxy-without-certificate"),
    ] {
        let (model, arguments) = (service("llama", spec), ["--operator", "3.0.1", "-o", "json"]);
        assert_eq!(rules(&check(&model, &arguments).exits(0), "warning"), [""; 0]);
        assert_eq!(
            rules(&check(&annotated(&model, "nimsync.dev/adapt: never"), &arguments).exits(1), "error"),
            [rule]
        );
    }
}

#[test]
fn a_token_in_the_clear_is_found_and_never_repeated() {
    let token = "nvapi-not-a-real-key-0000";
    let model = service(
        "llama",
        json!({"env": [{"name": "NGC_API_KEY", "value": token}], "nodeSelector": {"a": "on"}}),
    );
    for format in ["text", "json"] {
        check(&model, &["-o", format]).exits(1).says("plaintext-token").hides(token);
    }
}

#[test]
fn nvidias_crds_tell_the_release_and_its_fields() {
    let Some(crds) = sandbox::shared("nim-operator/crds") else { return };
    let against = |version: &str, spec: Value| {
        check(&service("llama", spec), &["--crds", crds.join(version).to_str().unwrap(), "-o", "json"])
    };
    for version in ["v1.0.0", "v2.0.2", "v3.0.1", "v3.0.2", "v3.1.2"] {
        assert_eq!(against(version, json!({})).exits(0).json()["findings"], json!([]), "{version}");
        against(version, json!({"replicas": 0})).exits(0);
        against(version, json!({"replcias": 2})).exits(1).says("did you mean `replicas`?");
        against(version, json!({"image": {"tag": 1.5}})).exits(1).says("put the value in quotes");
    }
    let autoscaled = json!({"scale": {"enabled": true, "hpa": {"maxReplicas": 2}}});
    against("v3.0.1", autoscaled.clone()).exits(0);
    assert_eq!(rules(&against("v3.0.2", autoscaled).exits(1), "error"), ["replicas-with-autoscaling"]);
    assert_eq!(rules(&against("v3.1.2", json!({"draResources": [{}]})).exits(1), "error"), ["crd-rule"]);
    assert_eq!(
        rules(&against("v3.0.2", json!({"priorityClassName": "high"})).exits(1), "error"),
        ["unknown-field"]
    );
}

#[test]
fn the_cluster_adds_what_is_missing_what_does_not_fit_and_what_cannot_change() {
    let project = Project::new(&NEW);
    project.sync(&[&cache("nvcr.io/nim/meta/llama:1.0.0"), &service("llama", json!({}))]);
    assert_eq!(project.run(&["check", "--cluster", "-o", "json"]).exits(0).json()["findings"], json!([]));

    project.publish(&[
        &cache("nvcr.io/nim/meta/llama:2.0.0"),
        &service("llama", json!({"image": {"tag": "2.0.0"}})),
        &service("giant", json!({"authSecret": "absent", "resources": {"limits": {"nvidia.com/gpu": 999}}})),
    ]);
    let run = project.run(&["check", "--cluster", "-o", "json"]).exits(1);
    let mut warnings = rules(&run, "warning");
    warnings.sort();
    assert_eq!(warnings, ["gpus-do-not-fit", "missing-secret", "restart-outage"]);
    assert_eq!(rules(&run, "error"), ["immutable-field"]);
}

#[test]
fn an_edit_that_leaves_the_pods_as_they_are_is_not_called_a_restart() {
    let project = Project::new(&REFUSING);
    project.sync(&[&service("llama", json!({}))]);
    let pods = project.gpu_pods("llama");
    let edit = json!({"args": ["--verbose"], "image": {"pullPolicy": "IfNotPresent"}});
    let report = project.sync(&[&service("llama", edit)]);
    assert_eq!(report["models"][0]["effect"], "none");
    assert_eq!(findings(&report, "restart-outage"), "");
    assert_eq!((pods.len(), &pods), (1, &project.gpu_pods("llama")));
}
