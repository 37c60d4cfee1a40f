//! nimsync's schema verdicts, held against those of the real API server.

use fastrand::Rng;
use nimsync::check::Schemas;
use nimsync::manifest::{Json, Object, Origin};
use nimsync::nim::Operator;
use sandbox::{Cluster, Options};
use serde_json::{Value, json};

const VERSIONS: [&str; 5] = ["1.0.0", "2.0.2", "3.0.1", "3.0.2", "3.1.2"];
const CASES: usize = 150;

/// A value that the schema mostly accepts, with its required fields and a few others.
fn sample(schema: &Value, rng: &mut Rng, depth: u32) -> Value {
    let odd = [
        json!(0),
        json!(-1),
        json!(1.5),
        json!(true),
        json!(""),
        json!("A b"),
        json!([]),
        json!({}),
        json!({"odd": 1}),
    ];
    if depth > 0 && rng.u8(..60) == 0 {
        return rng.choice(odd).unwrap();
    }
    if let Some(option) = rng.choice(schema["enum"].items()) {
        return option.clone();
    }
    match schema["type"].text() {
        "object" if schema["additionalProperties"].is_object() => {
            json!({"key": sample(&schema["additionalProperties"], rng, depth + 1)})
        }
        "object" => {
            let mut fields = json!({});
            let odds = 2.5 / schema["properties"].entries().count().max(4) as f32;
            for (name, child) in schema["properties"].entries() {
                let is_required = schema["required"].items().iter().any(|required| required == name);
                if rng.f32() < if is_required { 0.99 } else { odds } {
                    fields[name] = sample(child, rng, depth + 1);
                }
            }
            fields
        }
        "array" => (0..rng.u8(1..3)).map(|_| sample(&schema["items"], rng, depth + 1)).collect(),
        "boolean" => rng.bool().into(),
        "integer" | "number" => rng.u8(1..4).into(),
        _ if schema["pattern"].text().starts_with("^http") => "https://store/v1/hf".into(),
        _ if schema["format"] == "byte" => "YQ==".into(),
        _ if schema["format"] == "uri" => "https://store/v1".into(),
        _ if schema["x-kubernetes-int-or-string"] == true => "2Gi".into(),
        _ => rng.choice(["a", "b", "c"]).into(),
    }
}

/// The CRDs are NVIDIA's where `../shared` is there, and otherwise the sandbox's own.
#[test]
fn an_object_has_a_schema_error_exactly_when_the_api_server_refuses_it() {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = Rng::with_seed(seed);
    let cluster = Cluster::start(Options::plain().nodes(0, 0));
    let mut disagreements = Vec::new();
    for version in VERSIONS {
        cluster.install_crds(version);
        let crds: Value = serde_json::from_str(&cluster.kubectl(&["get", "crds", "-o", "json"])).unwrap();
        let schemas: Schemas = crds["items"]
            .items()
            .iter()
            .filter(|crd| crd["spec"]["group"] == "apps.nvidia.com")
            .cloned()
            .collect();
        let detected = Operator::detect(&schemas.crds(), [].into_iter()).unwrap().crds.to_string();
        assert_eq!(detected, version.replace("2.0.2", "2.0.1").replace("3.0.1", "3.0.0"));

        let case = |number| {
            let kind = &rng.choice(schemas.crds()).unwrap()["spec"]["names"]["kind"];
            let metadata = json!({"name": format!("case-{number}-x"), "namespace": "default"});
            let mut object =
                json!({"apiVersion": "apps.nvidia.com/v1alpha1", "kind": kind, "metadata": metadata});
            object["spec"] = sample(&schemas.schema(&object).unwrap()["properties"]["spec"], &mut rng, 0);
            Object::new(object, Origin::default())
        };
        let cases: Vec<_> = (0..CASES).map(case).collect();
        let input: String = cases.iter().map(|case| format!("{}\n", case.json)).collect();
        let dry_run = ["apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", "-"];
        let refusals = cluster.try_kubectl(&dry_run, &input).unwrap_err().to_string();

        let mut refused = 0;
        for case in &cases {
            let theirs = refusals.lines().find(|line| line.contains(&*case.id.name));
            let mut ours = schemas.check(case);
            // Below a field that takes anything, an apply drops an unknown field in silence. nimsync names it.
            let spec = &schemas.schema(&case.json).unwrap()["properties"]["spec"];
            if spec["x-kubernetes-preserve-unknown-fields"] == true && theirs.is_none() {
                ours.retain(|finding| finding.rule != "unknown-field");
            }
            refused += usize::from(theirs.is_some());
            if ours.is_empty() == theirs.is_some() {
                disagreements.push(format!(
                    "{version}: {}\n  server: {theirs:?}\n  nimsync: {:?}",
                    case.json,
                    ours.first()
                ));
            }
        }
        assert!(
            (CASES / 20..CASES * 19 / 20).contains(&refused),
            "{version}: {refused} refused, which tests too little"
        );
    }
    assert!(disagreements.is_empty(), "seed {seed}\n{}", disagreements.join("\n"));
}
