use super::*;

const OVERLAY: &str = "\
namePrefix: prod-
namespace: models
resources: [../../base]
components: [../../parts/gpu]
configMapGenerator:
- name: settings
  files: [../../shared/prompt.txt]
patches:
- path: a.yaml
- target: {kind: Model, name: b}
  patch: |
    - op: add
      path: /spec/tag
      value: new
";

fn overlay() -> MemoryTree {
    tree(&[
        ("base/kustomization.yaml", "resources: [models.yaml]\n"),
        ("base/models.yaml", &[model("a"), model("b")].join("---\n")),
        (
            "parts/gpu/kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [c.yaml]\n",
        ),
        ("parts/gpu/c.yaml", &model("c")),
        ("shared/prompt.txt", "Be brief."),
        ("clusters/prod/kustomization.yaml", OVERLAY),
        ("clusters/prod/a.yaml", &model("a").replace("replicas: 1", "replicas: 3")),
    ])
}

#[test]
fn an_overlay_builds_on_files_outside_its_path() {
    let rendered = render(&overlay(), "clusters/prod");
    assert_eq!(rendered.names()[..3], ["prod-a", "prod-b", "prod-c"]);
    assert_eq!(rendered.object("prod-a").json["spec"]["replicas"], 3);
    assert_eq!(rendered.object("prod-settings-").json["data"]["prompt.txt"], "Be brief.");
    assert_eq!(untrusted(&overlay(), "clusters/prod/kustomization.yaml").names(), rendered.names());
}

#[test]
fn a_field_is_located_in_the_patch_that_sets_it() {
    let rendered = render(&overlay(), "clusters/prod");
    assert_eq!(rendered.place("prod-a", "spec.replicas"), "clusters/prod/a.yaml:6");
    assert_eq!(rendered.place("prod-a", "spec.absent"), "base/models.yaml:5");
    assert_eq!(rendered.place("prod-b", "spec.replicas"), "base/models.yaml:13");
    assert_eq!(rendered.place("prod-b", "spec.tag"), "clusters/prod/kustomization.yaml:14");
    assert_eq!(rendered.place("prod-c", "spec"), "parts/gpu/c.yaml:5");
    assert_eq!(rendered.place("prod-settings", "data"), "clusters/prod/kustomization.yaml:6");
}

#[test]
fn in_a_mixed_tree_no_base_patch_or_component_is_applied_on_its_own() {
    let mut tree = overlay();
    tree.insert("plain/d.yaml", model("d"));
    tree.insert("chart/Chart.yaml", CHART);
    tree.insert("chart/templates/e.yaml", model("e"));
    tree.insert("parts/unused/kustomization.yaml", "kind: Component\npatches: [{path: a.yaml}]\n");
    tree.insert("parts/unused/a.yaml", model("a"));
    tree.insert("shared/patch.yaml", model("b"));
    tree.insert("clusters/prod/kustomization.yaml", format!("{OVERLAY}- path: ../../shared/patch.yaml\n"));
    assert!(matches!(render(&tree, "").names()[..], ["d", "e", "prod-a", "prod-b", "prod-c", _]));
}

#[test]
fn built_in_transformers_and_local_charts_work() {
    let tree = tree(&[
        (
            "kustomization.yaml",
            "resources: [a.yaml]\ntransformers: [t.yaml]\nhelmCharts:\n- {name: llm, releaseName: r, valuesFile: v.yaml}\n",
        ),
        ("a.yaml", &model("a")),
        ("t.yaml", "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: p.yaml\n"),
        ("p.yaml", &model("a").replace(": 1", ": 2")),
        ("v.yaml", "name: b\n"),
        ("charts/llm/Chart.yaml", CHART),
        ("charts/llm/values.yaml", ""),
        ("charts/llm/templates/a.yaml", &model("{{ .Release.Name }}-{{ .Values.name }}")),
    ]);
    for rendered in [render(&tree, ""), untrusted(&tree, "")] {
        assert_eq!(rendered.names(), ["a", "r-b"]);
        assert_eq!(rendered.object("a").json["spec"]["replicas"], 2);
        assert_eq!(rendered.place("r-b", "spec"), "kustomization.yaml:3");
    }
}

#[test]
fn a_fault_is_named_where_it_is_written() {
    for (path, text, report) in [
        (
            "base/kustomization.yaml",
            "resources:\n- gone.yaml\n",
            "base/kustomization.yaml:2 bad-path: gone.yaml does not exist",
        ),
        (
            "base/kustomization.yaml",
            "resources: [../../up]\n",
            "base/kustomization.yaml:1 bad-path: ../../up leads out",
        ),
        (
            "base/kustomization.yaml",
            "resources: [../clusters/prod]\n",
            "base/kustomization.yaml:1 render-failed: ../clusters/prod builds on",
        ),
        (
            "base/kustomization.yaml",
            "resourcez: []\n",
            "base/kustomization.yaml:1 render-failed: kustomize cannot build this: invalid Kustomization",
        ),
        ("base/kustomization.yaml", "", "base/kustomization.yaml:1 broken-manifest"),
        (
            "base/kustomization.yaml",
            "generators:\n- '{apiVersion: viaduct.ai/v1, kind: ksops}'\n",
            "base/kustomization.yaml:2 render-failed: \"ksops\" is a kustomize plugin",
        ),
        ("base/models.yaml", "a: 1\na: 2\n", "base/models.yaml:2 broken-manifest"),
        (
            "base/models.yaml",
            "apiVersion: v1\nkind: A\n",
            "base/models.yaml:1 broken-manifest: the object has no metadata.name",
        ),
        (
            "clusters/prod/a.yaml",
            &model("other"),
            "clusters/prod/kustomization.yaml:1 render-failed: kustomize cannot build this: no resource matches",
        ),
    ] {
        let mut tree = overlay();
        tree.insert(path, text);
        render(&tree, "clusters/prod").assert_reports(&[report]);
    }
}

#[test]
fn a_failure_shows_no_secret() {
    for kustomization in [
        "secretGenerator: [{name: a, literals: [hunter2]}]\n",
        "secretGenerator: [{name: a, literals: [a=hunter2, a=hunter2]}]\n",
        "resources: [secret.yaml]\n",
        "patches: [{path: secret.yaml}]\n",
        "patchesStrategicMerge: ['{kind: Secret, stringData: {a: hunter2}}']\n",
        "secretGenerator: [{name: a, envs: [a.env]}]\n",
    ] {
        let secret = "apiVersion: v1\nkind: Secret\nstringData: {a: hunter2}\n";
        let mut tree = tree(&[("kustomization.yaml", kustomization), ("secret.yaml", secret)]);
        tree.insert("a.env", b"a=hunter2\xff\n".as_slice());
        let reports = render(&tree, "").reports();
        assert!(
            reports.len() == 1 && !reports[0].contains("hunter2") && !reports[0].contains("104 117"),
            "{reports:?}"
        );
    }
}

#[test]
fn a_url_is_fetched_for_a_commit_and_never_for_a_pull_request() {
    let server = Server::start();
    server.serve("a.yaml", model("a"));
    let url = format!("{}/a.yaml", server.url);
    for kustomization in [
        "resources: ['URL']",
        "ReSources: ['URL']",
        "components: ['URL']",
        "patches: [{path: 'URL'}]",
        "patchesStrategicMerge: ['URL']",
        "openapi: {path: 'URL'}",
        "configMapGenerator: [{name: a, files: ['key=URL']}]",
        "transformers: [\"{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: 'URL'}\"]",
        "helmCharts: [{name: a, repo: 'URL'}]",
    ] {
        let tree = tree(&[("kustomization.yaml", &kustomization.replace("URL", &url))]);
        untrusted(&tree, "").assert_reports(&["kustomization.yaml:1 untrusted-source"]);
    }
    assert_eq!(server.requests.load(Relaxed), 0);
    assert_eq!(render(&tree(&[("kustomization.yaml", &format!("resources: ['{url}']"))]), "").names(), ["a"]);
}

#[test]
fn a_remote_base_cannot_share_a_build_with_charts() {
    let server = Server::start();
    let kustomization = format!("helmCharts: [{{name: llm}}]\nresources: ['{}/team/base.git']", server.url);
    let tree = tree(&[("kustomization.yaml", &kustomization), ("charts/llm/Chart.yaml", CHART)]);
    render(&tree, "").assert_reports(&["kustomization.yaml:2 render-failed: this cannot be examined"]);
    assert_eq!(server.requests.load(Relaxed), 0);
}

#[test]
fn a_remote_base_is_fetched_again_unless_it_is_pinned() {
    let repo = sandbox::Repo::new();
    let first =
        repo.write("kustomization.yaml", "resources: [a.yaml]").write("a.yaml", model("a")).publish("Add");
    let ((daemon, _process), server) = (repo.serve(), Server::start());
    // kustomize takes no git:// URL, so Git's own settings lead it to the daemon.
    let url = format!("{}/team/base.git", server.url);
    let settings = [
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", &format!("url.{daemon}.insteadOf")),
        ("GIT_CONFIG_VALUE_0", &url),
    ];
    let path = ("PATH".into(), sandbox::programs::renderers());
    let mut renderer = Renderer::with_environment(
        settings.map(|(name, value)| (name.into(), value.into())).into_iter().chain([path]),
    );
    let base = |reference: &str| format!("resources: ['{url}?ref={reference}']");
    let tree =
        tree(&[("follows/kustomization.yaml", &base("main")), ("pinned/kustomization.yaml", &base(&first))]);

    assert_eq!(renderer.render(&tree, "", &Options::default()).names(), ["a", "a"]);
    repo.write("a.yaml", model("b")).publish("Rename");
    assert_eq!(renderer.render(&tree, "", &Options::default()).names(), ["a", "b"]);
}

#[test]
fn a_ref_is_no_flag_and_a_charts_name_no_way_out() {
    let server = Server::start();
    for (kustomization, report) in [
        ("resources: ['URL?ref=--quiet']", "bad-path"),
        ("resources: ['URL?ref=&version=%2Dq']", "bad-path"),
        ("helmCharts: [{name: ../llm}]", "render-failed: a chart's name cannot hold"),
    ] {
        let kustomization = kustomization.replace("URL", &format!("{}/team/base.git", server.url));
        let tree = tree(&[("kustomization.yaml", &kustomization), ("llm/Chart.yaml", CHART)]);
        render(&tree, "").assert_reports(&[&format!("kustomization.yaml:1 {report}")]);
    }
    assert_eq!(server.requests.load(Relaxed), 0);
}

#[test]
fn a_chart_with_debug_on_shows_no_rendered_secret_when_it_fails() {
    let tree = tree(&[
        ("kustomization.yaml", "helmCharts: [{name: llm, releaseName: a, debug: true}]"),
        ("charts/llm/Chart.yaml", CHART),
        ("charts/llm/values.yaml", "password: hunter2"),
        ("charts/llm/templates/a.yaml", "kind: Secret\ndata: {a: {{ b64enc .Values.password }}"),
    ]);
    let reports = render(&tree, "").reports();
    assert!(
        reports.len() == 1 && !reports[0].contains("aHVudGVyMg") && !reports[0].contains("Helm template"),
        "{reports:?}"
    );
}
