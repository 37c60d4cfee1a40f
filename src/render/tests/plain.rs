use super::*;
use crate::manifest::{Entry, EntryKind, TreeError, TreeFault};

#[test]
fn manifests_are_read_and_other_files_are_skipped() {
    let tree = tree(&[
        ("a.YAML", &model("a")),
        ("modèles à part/b.yml", &model("b").replace('\n', "\r\n")),
        ("c.Json", r#"{"apiVersion": "v1", "kind": "A", "metadata": {"name": "c"}}"#),
        ("d.txt", &model("d")),
        (".github/e.yaml", &model("e")),
        ("drafts/f.yaml", &model("f")),
        (".gitlab-ci.yml", "job:\n  script: !reference [a, b]\n"),
        ("values.yaml", "image: {tag: 1}\n"),
        ("nimsync.yaml", "exclude: [drafts/]\n"),
    ]);
    assert_eq!(render(&tree, "").names(), ["a", "b", "c"]);
    assert_eq!(render(&tree, "d.txt").names(), ["d"]);
    render(&tree, "values.yaml")
        .assert_reports(&["values.yaml:1 broken-manifest: the object has no apiVersion"]);
    render(&tree, "absent").assert_reports(&["absent:1 bad-path"]);
}

#[test]
fn every_broken_file_is_named() {
    let tree = tree(&[
        ("a.yaml", &(model("a") + "\tb: 1\n")),
        ("b.yaml", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"),
        ("c.yaml", &model("c").replace("spec:", "---\nspec:")),
        ("d.yaml", &model("d")),
    ]);
    render(&tree, "").assert_reports(&[
        "a.yaml:7 broken-manifest",
        "b.yaml:1 git-lfs",
        "c.yaml:6 broken-manifest",
    ]);
}

#[test]
fn settings_and_crds_come_from_the_nearest_folder_above() {
    let tree = tree(&[
        ("nimsync.yaml", "namespace: far\n"),
        (".nimsync/crds/a.yaml", &crd("Model")),
        ("prod/nimsync.yaml", "namespace: near\ngpuBudget: 8\n"),
        ("prod/models/a.yaml", &model("a")),
    ]);
    let rendered = render(&tree, "prod/models");
    assert_eq!((rendered.config.namespace.as_deref(), rendered.config.gpu_budget), (Some("near"), Some(8)));
    assert_eq!((rendered.names(), rendered.crds.len()), (vec!["a"], 1));
    render(&tree, "").assert_reports(&["prod/nimsync.yaml:1 settings: these settings lie below"]);
}

#[test]
fn a_missing_program_is_named_with_where_to_get_it() {
    let tree = tree(&[("a/kustomization.yaml", "resources: []\n"), ("b/Chart.yaml", CHART)]);
    let rendered = Renderer::with_environment([]).render(&tree, "", &Options::default());
    rendered.assert_reports(&[
        "a/kustomization.yaml:1 missing-program: this needs `kustomize`, which is not on PATH (install kustomize: https://",
        "b/Chart.yaml:1 missing-program: this needs `helm`",
    ]);
    assert!(rendered.may_pass());
}

/// Every folder holds the same entries, and no file can be read.
struct Repeating(Vec<Entry>);

impl Tree for Repeating {
    fn list(&self, _: &str) -> Result<Vec<Entry>, TreeError> {
        Ok(self.0.clone())
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, TreeError> {
        panic!("{file} was read")
    }

    fn kind(&self, path: &str) -> Result<Option<EntryKind>, TreeError> {
        Ok(path.is_empty().then_some(EntryKind::Folder))
    }
}

#[test]
fn a_source_past_the_size_limit_is_refused_unread() {
    let entry = |n| Entry {
        name: format!("{n}.yaml"),
        kind: EntryKind::File,
        size: 30 << 20,
        digest: None,
        linked: false,
    };
    let rendered = renderer().render(&Repeating((10..30).map(entry).collect()), "", &Options::default());
    rendered.assert_reports(&[":0 limit: the source is larger than the limit of 512 MiB"]);
}

#[test]
fn links_that_lead_in_a_circle_end_the_walk() {
    let entry =
        |n| Entry { name: format!("{n}"), kind: EntryKind::Folder, size: 0, digest: None, linked: true };
    let rendered = renderer().render(&Repeating((10..30).map(entry).collect()), "", &Options::default());
    assert!(
        matches!(&rendered.findings[..], [finding] if finding.message.ends_with(&TreeFault::Loop.to_string()))
    );
}
