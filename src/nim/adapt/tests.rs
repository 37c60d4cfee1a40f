use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::manifest::annotation::HELD;
use crate::nim::Version;
use crate::nim::fixtures::*;
use crate::nim::rendering::GATE;

fn adapted(written: &Value, operator: Option<Operator>, live: Option<&Live>) -> Value {
    adapt(&Arc::new(Object::new(written.clone(), Default::default())), operator, live).object.json.clone()
}

#[test]
fn what_needs_no_change_is_the_same_object() {
    let never =
        merged(service(json!({"replicas": 0})), json!({"metadata": {"annotations": {ADAPT: "never"}}}));
    for (written, version) in [
        (service(json!({"replicas": 2})), "1.0.0"),
        (service(json!({"replicas": 0, "proxy": {"httpProxy": "p"}})), "3.1.2"),
        (service(json!({"proxy": {"httpProxy": "p", "certConfigMap": "ca"}})), "3.0.1"),
        (service(json!({"proxy": {"htpProxy": "p"}})), "3.0.1"),
        (resource("NemoGuardrail", "rails", json!({"replicas": 0})), "4.0.0"),
        (never, "3.0.1"),
    ] {
        let object = Arc::new(Object::new(written, Default::default()));
        let adapted = adapt(&object, operator(version), None);
        assert!(Arc::ptr_eq(&adapted.object, &object) && adapted.findings.is_empty(), "{adapted:?}");
    }
}

#[test]
fn a_stop_leaves_the_live_spec_as_it_is() {
    let autoscaled = json!({"scale": {"enabled": true, "hpa": {"maxReplicas": 3}}});
    for (running, version) in [(json!({"replicas": 3}), "3.0.1"), (json!({}), "3.0.2"), (autoscaled, "3.0.2")]
    {
        let running = service(running);
        let held = adapted(
            &service(json!({"replicas": 0})),
            operator(version),
            Some(&live(&[&running, &deployment(3)])),
        );
        assert_eq!((&held["spec"], held.annotation(HELD)), (&running["spec"], Some("llama")));
    }
}

#[test]
fn new_crds_with_an_old_image_are_held_too() {
    let operator = Operator { crds: Version(3, 1, 2), image: Version(3, 0, 1) };
    assert_eq!(adapted(&service(json!({"replicas": 0})), Some(operator), None)["spec"]["replicas"], 1);
}

#[test]
fn a_model_that_is_born_stopped_or_edited_gets_the_gate() {
    let stopped = service(json!({"replicas": 0, "image": {"tag": "2"}}));
    for live in [live(&[]), live(&[&service(json!({})), &deployment(1)])] {
        assert!(adapted(&stopped, operator("3.0.1"), Some(&live))["spec"]["nodeSelector"][GATE].is_string());
    }
}

#[test]
fn a_disabled_member_at_zero_passes_the_schema() {
    let mut rag = pipeline(json!({"replicas": 0}));
    rag["spec"]["services"][0]["enabled"] = false.into();
    assert_eq!(
        adapted(&rag, operator("3.0.1"), None)["spec"]["services"][0]["spec"]["replicas"],
        Value::Null
    );
}

fn any_spec() -> impl Strategy<Value = Value> {
    let parts = vec![
        json!({"replicas": 0}),
        json!({"replicas": 0}),
        json!({"replicas": 2}),
        json!({"image": {"tag": "2"}}),
        json!({"scale": {"enabled": true, "hpa": {"maxReplicas": 3}}}),
        json!({"proxy": {"httpsProxy": "p"}}),
        json!({"env": [{"name": "HTTPS_PROXY", "value": "own"}]}),
        json!({"nodeSelector": {"pool": "a"}}),
        json!({"runtimeClassName": "nvidia"}),
        json!({"multiNode": {"parallelism": {"pipeline": 2}}}),
    ];
    prop::collection::vec(select(parts), 0..4).prop_map(|parts| parts.into_iter().fold(json!({}), merged))
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn a_second_sync_changes_nothing_and_a_stop_stays_a_stop(
        commits in prop::collection::vec((any_spec(), select(vec!["2.0.2", "3.0.1", "3.0.2", "3.1.2"])), 1..5),
        is_member: bool,
    ) {
        let mut cluster = live(&[&deployment(1)]);
        for (spec, version) in commits {
            let written = if is_member { pipeline(spec.clone()) } else { service(spec.clone()) };
            let first = adapted(&written, operator(version), Some(&cluster));
            prop_assert_eq!(models(&first)[0].is_stopped(), spec["replicas"] == 0);
            prop_assert!(version == "3.1.2" || models(&first)[0].spec["replicas"] != 0);
            if is_member {
                cluster.insert(owned(resource("NIMService", "llama", models(&first)[0].spec.clone()), &first));
            }
            cluster.insert(first.clone());
            prop_assert_eq!(adapted(&written, operator(version), Some(&cluster)), first);
        }
    }

    #[test]
    fn a_spec_of_the_wrong_types_is_left_for_the_schema(
        field in select(vec!["scale", "nodeSelector", "env", "proxy", "storage", "tolerations", "expose", "image"]),
        value in select(vec![json!(1), json!("x"), json!([1]), json!({"enabled": []})]),
        is_member: bool,
    ) {
        let spec = json!({"replicas": 0, "proxy": {}, field: value});
        let make = if is_member { pipeline } else { service };
        let written = merged(make(spec), json!({"metadata": {"annotations": 1}}));
        let adapted = adapted(&written, operator("2.0.2"), Some(&live(&[&make(json!({}))])));
        prop_assert_eq!(&adapted["metadata"], &written["metadata"]);
    }
}
