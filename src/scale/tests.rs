use proptest::prelude::*;

use super::*;
use crate::check::has_errors;
use crate::manifest::MemoryTree;
use crate::render::{Options, Renderer};

const HEAD: &str = "apiVersion: apps.nvidia.com/v1alpha1\nkind: NIMService\nmetadata:\n  name: llama\n";
const AUTOSCALED: &str = "spec:\n  scale:\n    enabled: true\n    hpa:\n      maxReplicas: 4\n";
const PIPELINE: &str = "apiVersion: apps.nvidia.com/v1alpha1\nkind: NIMPipeline\nmetadata:\n  name: rag\nspec:\n  services:\n  \
                        - name: embed\n    enabled: true\n    spec: {replicas: 1}\n  - name: rank\n    spec: {replicas: 1}\n";

/// Carries out orders on `path`, with no history, and returns the files as they then are.
fn scale(files: &MemoryTree, path: &str, orders: &str) -> Result<Edited> {
    let mut renderer = Renderer::with_environment([("PATH".into(), sandbox::programs::renderers())]);
    let mut render = |tree: &dyn Tree| {
        let rendered = renderer.render(tree, path, &Options::default());
        (!has_errors(&rendered.findings)).then_some(rendered.objects)
    };
    let mut tree = Edited::new(Arc::new(files.clone()));
    let mut objects = render(&tree).unwrap();
    for order in orders.split(' ').map(|order| order.parse::<Order>().unwrap()) {
        let (index, model) = order.find(&objects, "default")?;
        for setting in order.settings(&model, None)? {
            apply(&mut tree, &mut objects, index, &setting, &mut render)?;
        }
    }
    Ok(tree)
}

fn text(tree: &Edited, path: &str) -> String {
    String::from_utf8(tree.read(path).unwrap()).unwrap()
}

fn plain(before: &str, orders: &str) -> Result<String> {
    Ok(text(&scale(&MemoryTree::from([("a.yaml", before)]), "", orders)?, "a.yaml"))
}

#[test]
fn only_the_count_changes() {
    for (before, after) in [
        ("spec:\n  replicas:   2  # two\n", "spec:\n  replicas:   0  # two\n"),
        ("spec: # it\n    # why\n    a: 1", "spec: # it\n    replicas: 0\n    # why\n    a: 1"),
        ("spec:\n  replicas: # unset\n  a: 1\n", "spec:\n  replicas: 0 # unset\n  a: 1\n"),
        ("spec: {a: 1}\n", "spec: {replicas: 0, a: 1}\n"),
        ("x: &n 2\nspec:\n  replicas: *n\n", "x: &n 2\nspec:\n  replicas: 0\n"),
        ("x: &m {replicas: 2}\nspec:\n  <<: *m\n", "x: &m {replicas: 2}\nspec:\n  <<: *m\n  replicas: 0\n"),
    ] {
        assert_eq!(plain(&format!("{HEAD}{before}"), "llama=0").unwrap(), format!("{HEAD}{after}"));
    }
}

#[test]
fn json_stays_json() {
    let json = |spec: &str| {
        format!(
            "{{\"apiVersion\": \"apps.nvidia.com/v1alpha1\", \"kind\": \"NIMService\",\n\"metadata\": {{\"name\": \"llama\"}}, \"spec\": {{{spec}\n\t\"a\": 1\n}}}}"
        )
    };
    assert_eq!(plain(&json(""), "llama=3").unwrap(), json("\n\t\"replicas\": 3,"));
}

#[test]
fn an_autoscaled_model_is_stopped_by_one_line_and_scaled_by_its_minimum() {
    let before = format!("{HEAD}{AUTOSCALED}");
    assert_eq!(plain(&before, "llama=0").unwrap(), before.replace("spec:\n", "spec:\n  replicas: 0\n"));
    assert_eq!(plain(&before, "llama=0 llama=on").unwrap(), before);
    assert_eq!(
        plain(&before, "llama=0 llama=2").unwrap(),
        before.replace("hpa:\n", "hpa:\n      minReplicas: 2\n")
    );
    assert!(plain(&before, "llama=5").unwrap_err().to_string().contains("up to 4"));
}

#[test]
fn a_member_is_scaled_by_its_name_and_enabled_if_need_be() {
    assert_eq!(
        plain(PIPELINE, "embed=0 rank=0").unwrap(),
        PIPELINE.replacen("replicas: 1", "replicas: 0", 1)
    );
    assert_eq!(plain(PIPELINE, "rank=on").unwrap(), PIPELINE.replace("rank\n", "rank\n    enabled: true\n"));
}

#[test]
fn what_cannot_be_done_is_refused_with_the_reason() {
    let twins = format!("{HEAD}spec: {{}}\n---\n{HEAD}  namespace: other\nspec: {{}}\n");
    for (before, order, reason) in [
        (&format!("{HEAD}spec:\n  replicas: &n 2\n  other: *n\n"), "llama=0", "edit a.yaml:6 by hand"),
        (&twins, "lama=0", "did you mean `llama`?"),
        (&twins, "qwen=0", "there are llama"),
        (&twins, "llama=0", "default/llama in a.yaml, other/llama in a.yaml; write NAMESPACE/NAME"),
    ] {
        let error = plain(before, order).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    assert!(plain(&twins, "other/llama=0").unwrap().ends_with("other\nspec: {\"replicas\": 0}\n"));
    let chart = MemoryTree::from([
        ("Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0\n"),
        ("templates/a.yaml", HEAD),
    ]);
    assert!(scale(&chart, "", "llama=0").err().unwrap().to_string().contains("change the chart's values"));
}

fn overlay(kustomization: &str, spec: &str) -> MemoryTree {
    MemoryTree::from([
        ("base/kustomization.yaml", "resources: [a.yaml]\n".to_owned()),
        ("base/a.yaml", format!("{HEAD}{spec}---\n{PIPELINE}")),
        ("prod/kustomization.yaml", kustomization.to_owned()),
        ("prod/patch.yaml", format!("{HEAD}spec:\n  a: 1\n")),
    ])
}

#[test]
fn an_overlay_gets_a_patch_and_loses_it_again() {
    let before = "namePrefix: p-\nresources:\n- ../base # shared\n\n# end\n";
    let files = overlay(before, AUTOSCALED);
    let stopped = scale(&files, "prod", "p-llama=3 p-llama=0 embed=2 embed=0").unwrap();
    assert_eq!(Vec::from_iter(stopped.files.keys()), ["prod/kustomization.yaml"]);
    let member = "- target:\n    kind: NIMPipeline\n    name: rag\n  patch: |\n    - op: test\n      path: /spec/services/0/name\n      \
                  value: embed\n    - op: add\n      path: /spec/services/0/spec/replicas\n      value: 0\n\n# end\n";
    let written = text(&stopped, "prod/kustomization.yaml");
    assert!(written.ends_with(member) && written.matches("target:").count() == 3, "{written}");
    let restored = scale(&files, "prod", "p-llama=0 embed=0 p-llama=on embed=on").unwrap();
    assert_eq!(text(&restored, "prod/kustomization.yaml"), before);
}

#[test]
fn the_overlays_own_patch_is_used_and_the_base_left_alone() {
    let files = overlay("resources: [../base]\npatches:\n  - path: patch.yaml\n", "spec: {replicas: 2}\n");
    let stopped = scale(&files, "prod", "llama=0").unwrap();
    assert_eq!(Vec::from_iter(stopped.files.keys()), ["prod/patch.yaml"]);
    assert_eq!(text(&stopped, "prod/patch.yaml"), format!("{HEAD}spec:\n  replicas: 0\n  a: 1\n"));
    assert_eq!(Vec::from_iter(scale(&files, "base", "llama=0").unwrap().files.keys()), ["base/a.yaml"]);
}

#[test]
fn a_patch_can_be_added_to_any_list_of_patches() {
    let lists = [
        "patches:",
        "patches: []",
        "patches: [{path: patch.yaml}]",
        "patches:\r\n  - path: patch.yaml\r\nnamespace: a\r\n",
    ];
    let kustomizations = lists.map(|list| format!("resources: [../base]\n{list}"));
    for kustomization in kustomizations.iter().map(String::as_str).chain([r#"{"resources": ["../base"]}"#]) {
        let scaled = scale(&overlay(kustomization, "spec: {}\n"), "prod", "embed=0 embed=3 embed=0 embed=on");
        assert_eq!(Vec::from_iter(scaled.unwrap().files.keys()), ["prod/kustomization.yaml"]);
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn in_any_layout_and_encoding_only_the_digits_change(
        counts in prop::collection::vec(0..20u32, 1..4),
        (chosen, count) in (any::<prop::sample::Index>(), 0..2000u32),
        layout in "(spec:\n {1,4}replicas:[ \t]{1,2}@( +# é)?|spec: \\{ ?(é: 1, )?replicas: @,? ?\\}|spec: &s\n  é: \\|\n    replicas: 1\n  'replicas':\n    @)\n(\n|# 🚀\n){0,2}",
        (crlf, encoding) in (any::<bool>(), 0..4),
    ) {
        let write = |counts: &[u32]| {
            let document = |(at, count): (usize, &u32)| HEAD.replace("llama", &format!("m{at}")) + &layout.replace('@', &count.to_string());
            let text = Vec::from_iter(counts.iter().enumerate().map(document)).join("---\n").replace('\n', if crlf { "\r\n" } else { "\n" });
            let marked = format!("\u{feff}{text}");
            match encoding {
                0 => text.into_bytes(),
                1 => marked.into_bytes(),
                2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            }
        };
        let (chosen, mut wanted) = (chosen.index(counts.len()), counts.clone());
        wanted[chosen] = count;
        let scaled = scale(&MemoryTree::from([("a.yaml", write(&counts))]), "", &format!("m{chosen}={count}")).unwrap();
        prop_assert_eq!(scaled.read("a.yaml").unwrap(), write(&wanted));
    }
}
