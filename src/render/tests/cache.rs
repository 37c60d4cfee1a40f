use proptest::prelude::*;

use super::*;
use crate::manifest::{Entry, EntryKind, TreeError};

/// Notes the folders that are listed and the files that are read.
struct Watched(MemoryTree, Mutex<Vec<String>>);

impl Tree for Watched {
    fn list(&self, folder: &str) -> Result<Vec<Entry>, TreeError> {
        self.1.lock().unwrap().push(format!("{folder}/"));
        self.0.list(folder)
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, TreeError> {
        self.1.lock().unwrap().push(file.into());
        self.0.read(file)
    }

    fn kind(&self, path: &str) -> Result<Option<EntryKind>, TreeError> {
        self.0.kind(path)
    }
}

#[test]
fn only_what_changed_is_read_again() {
    let files = [("set/a.yaml", model("a")), ("set/b.yaml", model("b")), ("unrelated/c.yaml", model("c"))];
    let (mut tree, mut renderer) = (Watched(MemoryTree::from(files), Mutex::default()), renderer());
    let before = renderer.render(&tree, "set", &Options::default());
    tree.0.insert("set/b.yaml", model("b") + "  tag: new\n");
    tree.1.lock().unwrap().clear();
    let after = renderer.render(&tree, "set", &Options::default());
    assert_eq!(*tree.1.lock().unwrap(), ["set/", "set/b.yaml"]);
    assert!(Arc::ptr_eq(before.object("a"), after.object("a")));
}

#[test]
fn a_spare_crd_is_parsed_once_and_only_when_an_object_has_its_kind() {
    let mut tree = tree(&[
        (".nimsync/crds/a.yaml", &crd("Model")),
        (".nimsync/crds/b.yaml", &crd("Other")),
        ("a.yaml", &model("a")),
    ]);
    let mut renderer = renderer();
    let mut render = |tree: &MemoryTree, path| renderer.render(tree, path, &Options::default());
    let before = render(&tree, "").crds;
    tree.insert("b.yaml", model("b"));
    let after = render(&tree, "").crds;
    assert!(after.len() == 1 && Arc::ptr_eq(&before[0], &after[0]));
    tree.insert("b.yaml", model("b").replace("Model", "Other"));
    assert_eq!(render(&tree, "").crds.len(), 2);
    assert_eq!(render(&tree, ".nimsync/crds").objects.len(), 2);
}

#[test]
fn a_kustomization_is_built_again_only_for_its_own_inputs() {
    let mut tree = tree(&[
        ("kustomization.yaml", "resources: [a.yaml, b.yaml]"),
        ("a.yaml", &model("a")),
        ("b.yaml", &model("b")),
    ]);
    let mut renderer = renderer();
    let before = renderer.render(&tree, "", &Options::default());
    tree.insert("b.yaml", model("c"));
    let after = renderer.render(&tree, "", &Options::default());
    assert!(Arc::ptr_eq(before.object("a"), after.object("a")));

    renderer.programs = Programs::new([]);
    tree.insert("README.md", "");
    assert_eq!(renderer.render(&tree, "", &Options::default()).names(), ["a", "c"]);
}

/// Each file and the texts that it may have.
fn choices() -> Vec<(&'static str, Vec<String>)> {
    let models = |name: &str| {
        vec![
            model(name),
            format!("# moved\n{}", model(name)),
            model(name).replace(": 1", ": 2"),
            "apiVersion: [".into(),
        ]
    };
    let texts = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| text.to_string()));
    vec![
        ("a.yaml", models("a")),
        ("base/b.yaml", models("b")),
        ("base/kustomization.yaml", texts(&["resources: [b.yaml]", "resources: [b.yaml, ../a.yaml]"])),
        ("over/patch.yaml", models("b")),
        (
            "over/kustomization.yaml",
            texts(&[
                "resources: [../base]",
                "# moved\nresources: [../base]",
                "resources: [../base]\npatches: [{path: patch.yaml}]",
            ]),
        ),
        ("chart/Chart.yaml", texts(&[CHART])),
        (
            "chart/templates/c.yaml",
            vec![model("{{ .Release.Name }}-{{ .Release.Namespace }}-{{ .Values.a }}x"), model("c")],
        ),
        (
            "nimsync.yaml",
            texts(&[
                "",
                "namespace: n1",
                "exclude: [over]",
                "helm: {values: {a: 1}}",
                "helm: {namespace: n1}",
            ]),
        ),
    ]
}

fn summary(rendered: &Rendered) -> (Vec<(Value, crate::manifest::Origin)>, Vec<String>) {
    (
        rendered.objects.iter().map(|object| (object.json.clone(), object.origin.clone())).collect(),
        rendered.reports(),
    )
}

proptest! {
    #![proptest_config(crate::seeded(4))]

    #[test]
    fn a_warm_renderer_gives_what_a_cold_one_does(commits in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 12)) {
        let choices = choices();
        let mut tree = MemoryTree::from_iter(choices.iter().map(|(path, texts)| (*path, texts[0].as_str())));
        let mut warm = renderer();
        for [file, text] in commits {
            let (path, texts) = file.get(&choices);
            match texts.get(text.index(texts.len() + 1)) {
                Some(text) => tree.insert(*path, text.as_str()),
                None => tree.remove(path),
            }
            prop_assert_eq!(summary(&warm.render(&tree, "", &Options::default())), summary(&render(&tree, "")));
        }
    }
}
