use std::fs;

use super::*;
use crate::manifest::Kind;

#[test]
fn each_release_gets_its_name_namespace_and_values() {
    let settings = "namespace: models\nhelm:\n\
                    - {chart: ../llm, releaseName: a, valuesFiles: [v.yaml], values: {tag: inline}}\n\
                    - {chart: ../llm, releaseName: b, namespace: other}\n";
    let template = model("{{ .Release.Name }}")
        + "  tag: {{ .Values.tag }}-{{ .Values.size }}-{{ .Release.Namespace }}\n";
    let tree = tree(&[
        ("prod/nimsync.yaml", settings),
        ("prod/v.yaml", "tag: file\nsize: large\n"),
        ("llm/Chart.yaml", CHART),
        ("llm/values.yaml", "tag: default\nsize: small\n"),
        ("llm/templates/model.yaml", &template),
    ]);
    let rendered = render(&tree, "prod");
    assert_eq!(rendered.object("a").json["spec"]["tag"], "inline-large-models");
    assert_eq!(rendered.object("b").json["spec"]["tag"], "default-small-other");
    assert_eq!(rendered.object("b").id.namespace, "other");
    assert_eq!(rendered.place("a", "spec.replicas"), "llm/templates/model.yaml:6");
    assert_eq!(render(&tree, "llm").names(), ["llm"]);
}

#[test]
fn the_cluster_is_asked_once_and_only_for_a_chart() {
    let asked = Arc::new(AtomicU64::new(0));
    let count = asked.clone();
    let ask = move || {
        count.fetch_add(1, Relaxed);
        Ok(Capabilities { kube_version: "v1.31.2".into(), api_versions: vec!["a.b/v1/C".into()] })
    };
    let options = Options { capabilities: Some(Arc::new(ask)), ..Options::default() };
    let template =
        model(r#"v{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "a.b/v1/C" }}"#);
    let tree = tree(&[
        ("plain/a.yaml", &model("a")),
        ("b/Chart.yaml", CHART),
        ("b/templates/a.yaml", &template),
        ("b/crds/a.yaml", &model("crd")),
        ("c/kustomization.yaml", "helmCharts: [{name: llm, releaseName: a}]\nnamePrefix: c-\n"),
        ("c/charts/llm/Chart.yaml", CHART),
        ("c/charts/llm/values.yaml", ""),
        ("c/charts/llm/templates/a.yaml", &template),
    ]);
    renderer().render(&tree, "plain", &options);
    assert_eq!(asked.load(Relaxed), 0);
    assert_eq!(renderer().render(&tree, "", &options).names(), ["a", "c-v31-true", "crd", "v31-true"]);
    assert_eq!(asked.load(Relaxed), 1);
}

#[test]
fn no_hook_but_a_test_is_dropped_in_silence() {
    let hook = |event: &str| model(&format!("{event}\n  annotations: {{helm.sh/hook: {event}}}"));
    let (test, install, delete) = (hook("Test"), hook("pre-install"), hook("pre-delete"));
    let tree = tree(&[
        ("Chart.yaml", CHART),
        ("templates/a.yaml", &test),
        ("templates/b.yaml", &install),
        ("templates/c.yaml", &delete),
    ]);
    let rendered = render(&tree, "");
    assert_eq!(rendered.names(), ["pre-install"]);
    rendered.assert_reports(&["templates/b.yaml:1 helm-hook", "templates/c.yaml:1 helm-hook"]);
}

#[test]
fn what_renders_differently_each_time_is_reported_and_ignored() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  fixed: a\n  random: r{{ randAlphaNum 20 }}\n";
    let mut tree = tree(&[("Chart.yaml", CHART), ("templates/a.yaml", secret)]);
    let mut renderer = renderer();
    let [first, second] = [(); 2].map(|()| renderer.render(&tree, "", &Options::default()));
    second.assert_reports(&[
        "templates/a.yaml:6 unstable-render: Secret a renders differently each time, in stringData.random;",
    ]);
    assert!(Arc::ptr_eq(first.object("a"), second.object("a")));
    let stored = serde_json::json!({"data": {"fixed": "", "random": ""}});
    let ignored = second
        .config
        .ignored(&Kind::SECRET.id("default", "a"))
        .into_iter()
        .flat_map(|field| field.expand(&stored));
    assert_eq!(Vec::from_iter(ignored), ["data.random".into()]);

    tree.insert("templates/a.yaml", model("a{{ randAlpha 20 | lower }}"));
    render(&tree, "").assert_reports(&["templates/a.yaml:1 unstable-render: this Model gets another name"]);
}

#[test]
fn a_broken_template_is_named_with_its_line() {
    let tree = tree(&[
        ("a/Chart.yaml", CHART),
        ("a/templates/a.yaml", &model(r#"{{ required "set a name" .Values.name }}"#)),
    ]);
    let rendered = render(&tree, "");
    rendered.assert_reports(&["a/templates/a.yaml:4 render-failed: helm cannot render the chart"]);
    assert!(rendered.findings[0].message.ends_with("set a name"));
}

#[test]
fn a_failure_shows_no_secret_value() {
    let schema = r#"{"properties": {"apiKey": {"pattern": "^nvapi"}}}"#;
    for files in [
        [("values.yaml", "a: '*hunter2'"), ("templates/a.yaml", "a: {{ .Values.a }}")],
        [("values.yaml", "apiKey: hunter2"), ("values.schema.json", schema)],
        [("nimsync.yaml", "helm: {values: {apiKey: hunter2}}"), ("values.schema.json", schema)],
    ] {
        let mut tree = tree(&files);
        tree.insert("Chart.yaml", CHART);
        let reports = render(&tree, "").reports();
        assert!(reports.len() == 1 && !reports[0].contains("hunter2"), "{reports:?}");
    }
}

#[test]
fn a_local_dependency_is_rendered_only_within_its_user() {
    let tree = tree(&[
        (
            "app/Chart.yaml",
            &format!("{CHART}dependencies: [{{name: part, version: 1.0.0, repository: 'file://../part'}}]\n"),
        ),
        ("part/Chart.yaml", &CHART.replace("llm", "part")),
        ("part/templates/a.yaml", &model("in-{{ .Release.Name }}")),
    ]);
    let rendered = untrusted(&tree, "");
    assert_eq!(rendered.names(), ["in-llm"]);
    assert_eq!(rendered.place("in-llm", "spec"), "part/templates/a.yaml:5");
}

/// Adds a version of the chart `part`, whose object is named after that version.
fn publish(server: &Server, folder: &std::path::Path, version: &str) {
    fs::create_dir_all(folder.join("part/templates")).unwrap();
    fs::write(folder.join("part/Chart.yaml"), CHART.replace("llm", "part").replace("1.0.0", version))
        .unwrap();
    fs::write(folder.join("part/values.yaml"), "").unwrap();
    fs::write(folder.join("part/templates/a.yaml"), model("v{{ .Chart.Version }}")).unwrap();
    run(Program::Helm, folder, &["package", "part", "--destination", "served"]);
    run(Program::Helm, folder, &["repo", "index", "served"]);
    for name in ["index.yaml".to_owned(), format!("part-{version}.tgz")] {
        server.serve(&name, fs::read(folder.join("served").join(&name)).unwrap());
    }
}

#[test]
fn dependencies_are_fetched_as_the_lock_pins_them() {
    let (server, scratch) = (Server::start(), tempfile::tempdir().unwrap());
    let folder = scratch.path();
    let chart =
        format!("{CHART}dependencies:\n- {{name: part, version: ^1.0.0, repository: '{}'}}\n", server.url);
    publish(&server, folder, "1.0.0");
    fs::create_dir(folder.join("app")).unwrap();
    fs::write(folder.join("app/Chart.yaml"), &chart).unwrap();
    run(Program::Helm, folder, &["dependency", "update", "app"]);
    publish(&server, folder, "1.1.0");

    let mut tree = tree(&[("Chart.yaml", &chart)]);
    let unpinned = render(&tree, "");
    assert_eq!(unpinned.names(), ["v1.1.0"]);
    unpinned.assert_reports(&["Chart.yaml:5 unstable-render: nothing pins"]);
    tree.insert("Chart.lock", fs::read(folder.join("app/Chart.lock")).unwrap());
    assert_eq!(render(&tree, "").names(), ["v1.0.0"]);
    let kustomization =
        format!("helmCharts: [{{name: part, version: 1.1.0, releaseName: a, repo: '{}'}}]", server.url);
    assert_eq!(render(&MemoryTree::from([("kustomization.yaml", kustomization)]), "").names(), ["v1.1.0"]);

    server.files.lock().unwrap().clear();
    assert!(render(&tree, "").may_pass());
    let requests = server.requests.load(Relaxed);
    untrusted(&tree, "").assert_reports(&["Chart.yaml:5 untrusted-source"]);
    tree.insert("charts/part-1.0.0.tgz", fs::read(folder.join("app/charts/part-1.0.0.tgz")).unwrap());
    tree.insert("values.schema.json", format!(r#"{{"$ref": "{}/schema.json"}}"#, server.url));
    assert_eq!(untrusted(&tree, "").names(), ["v1.0.0"]);
    assert_eq!(server.requests.load(Relaxed), requests);
}

#[test]
fn neither_a_chart_nor_its_lock_names_a_folder_outside_the_repository() {
    for (file, key) in
        [("Chart.yaml", "repository"), ("Chart.yaml", "Repository"), ("Chart.lock", "repository")]
    {
        let mut tree = tree(&[("Chart.yaml", CHART)]);
        tree.insert(file, format!("{CHART}dependencies: [{{name: a, {key}: 'file://../a'}}]"));
        render(&tree, "").assert_reports(&[&format!("{file}:4 bad-path: this dependency lies outside")]);
    }
}

#[test]
fn only_one_version_counts_as_pinned() {
    use crate::render::helm::is_exact;
    assert!(["1.2.3", "v1.2.3", "=1.2.3", "1.2.3-nginx.1+x"].into_iter().all(is_exact));
    assert!(!["", "1.2", "1.2.x", "^1.2.3", "!=1.2.3", "1.2.3 - 2.0.0"].into_iter().any(is_exact));
}

#[test]
fn a_file_that_a_schema_refers_to_is_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "Z").unwrap();
    let schema = format!(r#"{{"$ref": "file://{}"}}"#, file.path().display());
    let rendered = render(&tree(&[("Chart.yaml", CHART), ("values.schema.json", &schema)]), "");
    assert!(rendered.findings[0].message.ends_with("invalid character"), "{:?}", rendered.reports());
}
