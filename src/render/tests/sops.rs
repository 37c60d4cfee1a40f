use std::fs;

use super::*;

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: ngc\nstringData:\n  key: hunter2\n";

fn encrypt(name: &str, text: &str, keys: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    String::from_utf8(run(
        Program::Sops,
        folder.path(),
        &["encrypt", "--age", sandbox::AGE_RECIPIENT, "--encrypted-regex", keys, name],
    ))
    .unwrap()
}

fn with_key(tree: &MemoryTree, untrusted: bool) -> Rendered {
    let folder = tempfile::tempdir().unwrap();
    let key = folder.path().join("key");
    fs::write(&key, sandbox::age_key()).unwrap();
    let variables =
        [("PATH".into(), sandbox::programs::renderers()), ("SOPS_AGE_KEY_FILE".into(), key.into())];
    Renderer::with_environment(variables).render(
        tree,
        "",
        &Options { decrypt: true, untrusted, ..Options::default() },
    )
}

#[test]
fn a_secret_is_decrypted_only_with_leave_and_a_key() {
    let tree = tree(&[("a.yaml", &encrypt("a.yaml", &[SECRET, &model("b")].join("---\n"), "^stringData$"))]);
    let open = with_key(&tree, false);
    assert_eq!(open.object("ngc").json, crate::manifest::yaml::read("", SECRET.as_bytes()).unwrap()[0].json);
    assert_eq!(open.object("ngc").decrypted, ["hunter2"]);
    assert!(open.encrypted.is_empty() && open.object("b").decrypted.is_empty());
    assert!(!open.object("ngc").origin.file.text.contains("hunter2"));

    for sealed in [render(&tree, ""), with_key(&tree, true)] {
        assert_eq!(sealed.names(), ["b", "ngc"]);
        assert!(sealed.encrypted.contains(&open.object("ngc").id));
    }
    let keyless = renderer().render(&tree, "", &Options { decrypt: true, ..Options::default() });
    keyless.assert_reports(&["a.yaml:1 encrypted: the file is encrypted, and no age key at hand opens it"]);
}

#[test]
fn a_file_that_was_tampered_with_is_refused_without_its_values() {
    let sealed = encrypt("a.yaml", SECRET, "^stringData$");
    with_key(&tree(&[("a.yaml", &sealed.replace("name: ngc", "name: other"))]), false)
        .assert_reports(&["a.yaml:1 encrypted: the file was changed without sops"]);
    with_key(&tree(&[("a.yaml", sealed.split("sops:").next().unwrap())]), false)
        .assert_reports(&["a.yaml:1 encrypted: Secret ngc holds SOPS ciphertext"]);
}

#[test]
fn a_wholly_encrypted_file_is_no_obstacle_without_a_key() {
    let tree = tree(&[("a.yaml", &encrypt("a.yaml", SECRET, ".*"))]);
    assert_eq!(with_key(&tree, false).object("ngc").decrypted, ["hunter2"]);
    let sealed = render(&tree, "");
    assert!(sealed.names().is_empty());
    sealed.assert_reports(&["a.yaml:1 encrypted: even this object's kind"]);
}

#[test]
fn the_inputs_of_kustomizations_and_charts_are_decrypted() {
    let generators = "resources: [a.yaml]\nsecretGenerator:\n- {name: env, envs: [a.env]}\n- {name: file, files: [a.txt]}\n";
    let mut tree = tree(&[
        ("k/kustomization.yaml", generators),
        ("k/a.yaml", &encrypt("a.yaml", SECRET, "^stringData$")),
        ("k/a.env", &encrypt("a.env", "key=from-env\n", ".*")),
        ("k/a.txt", &encrypt("a.txt", "from-file", ".*")),
        ("nimsync.yaml", "helm: {valuesFiles: [values.yaml]}\n"),
        ("values.yaml", &encrypt("a.yaml", "key: from-values\n", ".*")),
        ("c/Chart.yaml", CHART),
        ("c/templates/a.yaml", &(model("chart") + "  key: {{ .Values.key | b64enc }}\n")),
    ]);
    let open = with_key(&tree, false);
    assert_eq!(open.object("ngc").decrypted, ["hunter2"]);
    assert_eq!(open.object("env").decrypted, ["ZnJvbS1lbnY=", "from-env"]);
    assert_eq!(open.object("file").decrypted, ["ZnJvbS1maWxl", "from-file"]);
    assert_eq!(open.object("chart").decrypted, ["ZnJvbS12YWx1ZXM=", "from-values"]);
    let sealed = render(&tree, "");
    assert_eq!((sealed.names().len(), sealed.encrypted.len()), (4, 4));

    tree.insert("c/templates/a.yaml", "{{ fail (.Values.key | upper) }}");
    with_key(&tree, false)
        .assert_reports(&["c/Chart.yaml:1 render-failed: the renderer failed, and its message could show"]);
}
