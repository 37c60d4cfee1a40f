use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::manifest::FieldPath;

const HEAD: &str = "apiVersion: v1\nkind: Sample\nmetadata:\n  name: a\n";

fn values(text: &str) -> Result<Vec<Value>, Error> {
    Ok(documents(&decode("a.yaml", text.as_bytes())?)?.into_iter().map(|document| document.json).collect())
}

fn refusal(text: &str) -> (usize, String) {
    let error = read("a.yaml", text.as_bytes()).unwrap_err();
    (error.place.line(), error.cause)
}

fn located(text: &str, object: usize, field: FieldPath) -> (usize, String) {
    let place = read("a.yaml", text.as_bytes()).unwrap()[object].origin.locate(&field);
    (place.line(), place.file.text[place.bytes].to_owned())
}

#[test]
fn scalars_have_the_types_of_yaml_1_1() {
    let text =
        "[on, oN, 0644, 089, 0x1F, -0b11, 1_000, 1e3, .5, 1.10, 1:30, 2025-03-14, ~, !!str 1, !!binary aGk=]";
    let read =
        json!([true, "oN", 420, 89, 31, -3, 1000, 1000, 0.5, 1.1, "1:30", "2025-03-14", null, "1", "hi"]);
    assert_eq!(values(text).unwrap(), [read]);
}

#[test]
fn a_refusal_names_its_line_and_cause() {
    for (body, line, cause) in [
        ("spec:\n\ta: 1\n", 6, "tab"),
        ("spec:\n  a: 1\n  a: 2\n", 7, "twice"),
        ("spec:\n  a: b: c\n", 6, "colon"),
        ("spec:\n<<<<<<< HEAD\n  a: 1\n=======\n  a: 2\n>>>>>>> b\n", 6, "conflict"),
        ("spec:\n  a: {{ .Values.a }}\n", 6, "template"),
        ("spec:\n\u{a0}\u{a0}a: 1\n", 6, "non-breaking"),
        ("spec: &a [*a]\n", 5, "its own anchor"),
        ("spec: 1\0\nmore: 2\n", 5, "control character"),
        ("  labels:\n    gpu: yes\n", 6, "boolean"),
        ("...\na: 1\n", 6, "drop"),
        ("----\n", 5, "separator"),
        ("spec:\n  a:\u{a0}1\n  b: 2\n", 6, "non-breaking"),
        ("```\n", 5, "Markdown"),
        (HEAD, 5, "second object"),
        ("---\nspec: {}\n", 6, "no apiVersion"),
        ("---\napiVersion: v1\nkind: Job\nmetadata:\n  generateName: a-\n", 9, "generateName"),
    ] {
        let (found, message) = refusal(&format!("{HEAD}{body}"));
        assert!(found == line && message.contains(cause), "{body:?}: line {found}: {message}");
    }
}

#[test]
fn no_refusal_quotes_a_value() {
    for value in [
        "!hunter2",
        "*hunter2",
        "@hunter2",
        "\"hunter2",
        "'a'hunter2",
        "hunter2: x",
        "!!int hunter2",
        "[hunter2",
        "!a!hunter2",
    ] {
        let error =
            read("a.yaml", format!("{HEAD}stringData:\n  password: {value}\n").as_bytes()).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn nesting_stops_at_200_levels() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(values(&nested(200)).is_ok());
    let through_alias = format!("- &a {}\n- {}", nested(150), nested(60).replace("[]", "[*a]"));
    for text in [nested(201), nested(100_000), "- ".repeat(100_000), through_alias] {
        assert!(values(&text).unwrap_err().cause.contains("200 levels"));
    }
}

#[test]
fn aliases_cannot_blow_a_file_up() {
    let laughs = |levels: usize| -> String {
        let level = |n| format!("- &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
        "- &a0 x\n".to_owned() + &(1..=levels).map(level).collect::<String>()
    };
    let long_string = format!("- &a {}\n- [{}]", "x".repeat(1 << 20), "*a,".repeat(1000));
    for text in [laughs(9), long_string, (laughs(5) + "---\n").repeat(1000)] {
        assert!(values(&text).unwrap_err().cause.contains("a million nodes"));
    }
}

#[test]
fn fuzzed_files_give_objects_or_a_place() {
    let samples = [
        &format!(
            "{HEAD}spec: &s\n  a: [1, 0x1f, on, {{b: 'c'}}]\n  d: |\n    e\nmore:\n  <<: *s\n---\n{HEAD}"
        ),
        &format!("{HEAD}spec:\n  a:\n  - \"x\\u00e9\" # y\n  - !!binary eA==\n  - >\n    z\n  - 1.5e3\n"),
        r#"{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}}]} {}"#,
    ];
    crate::fuzz::run(&samples, |bytes| {
        let places = match read("a.yaml", bytes) {
            Ok(objects) => {
                objects.iter().map(|it| it.origin.locate(&FieldPath::from("spec.a").index(1))).collect()
            }
            Err(error) => vec![error.place],
        };
        assert!(places.into_iter().all(|place| place.file.text.get(place.bytes).is_some()));
    });
}

#[test]
fn a_field_is_located_or_else_its_nearest_ancestor() {
    let text = format!(
        "{HEAD}---\n# two\n{HEAD}spec:\n  é: &é {{size: 1}}\n  env:\n  - name: a\n    value: b # c\n  more:\n    <<: *é\n"
    );
    let env = FieldPath::from("spec.env").index(0);
    assert_eq!(located(&text, 1, env.key("value")), (15, "value: b".into()));
    assert_eq!(located(&text, 1, env.key("valueFrom")), (14, "name: a".into()));
    assert_eq!(located(&text, 1, "spec.image.tag".into()), (11, "spec:".into()));
    assert_eq!(located(&text, 1, "spec.more.size".into()), (12, "size: 1".into()));
    assert_eq!(located(&text, 1, "status".into()), (7, String::new()));
}

#[test]
fn fields_are_located_in_list_items_and_json() {
    let item = "- apiVersion: v1\n  kind: A\n  metadata: {name: a}\n  spec:\n    size: 1\n";
    assert_eq!(
        located(&format!("kind: List\nitems:\n{item}{item}"), 1, "spec.size".into()),
        (12, "size: 1".into())
    );
    let object = "{\"apiVersion\": \"v1\", \"kind\": \"A\",\n\t\"metadata\": {\"name\": \"a\"}}";
    assert_eq!(located(&object.repeat(2), 1, "metadata.name".into()), (3, "\"name\": \"a\"".into()));
}

#[test]
fn objects_are_written_as_people_write_them() {
    let long = "word ".repeat(40) + "end";
    let object = json!({"data": {"a": "on", "b": "one\ntwo\n", "c": long, "d": [1]}, "metadata": {"name": "a"}, "kind": "K", "apiVersion": "v1"});
    let text = format!(
        "apiVersion: v1\nkind: K\nmetadata:\n  name: a\ndata:\n  a: \"on\"\n  b: |\n    one\n    two\n  c: {long}\n  d:\n  - 1\n"
    );
    assert_eq!(write(&object), text);
}

const AWKWARD: &str = r#"([-+._0-9eExXob]{1,6}|[ \t\n\r:#'"\\|>&*!%@`,?{}\[\]a~=-]|---|\.\.\.|<<|on|N|null|\.inf|[\u{0}\u{7f}\u{85}\u{a0}\u{2028}\u{feff}é🚀]){0,5}"#;

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_filter("whole", |float| float.fract() != 0.0 || float.abs() > 1e19).prop_map(Value::from),
        6 => AWKWARD.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        // The writer cannot be told to quote such a key, and the reader refuses it bare.
        let key = AWKWARD.prop_filter("indented", |key| !key.starts_with('\u{a0}'));
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn what_is_written_reads_back_the_same(value in any_value()) {
        let value = json!({"spec": value});
        let text = write(&value);
        prop_assert_eq!(values(&text).map_err(|error| error.to_string()), Ok(vec![value]), "{}", text);
    }

    #[test]
    fn any_input_gives_objects_or_a_place_in_the_file(
        value in any_value(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), AWKWARD), 0..4),
    ) {
        let mut bytes = (HEAD.to_owned() + &write(&json!({"spec": value}))).into_bytes();
        for (at, text) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..at, text.bytes());
        }
        let place = match read("a.yaml", &bytes) {
            Ok(objects) => objects.first().map(|object| object.origin.locate(&FieldPath::from("spec").index(0))),
            Err(error) => Some(error.place),
        };
        prop_assert!(place.is_none_or(|place| place.file.text.get(place.bytes).is_some()));
    }
}

#[test]
fn only_a_file_that_may_have_aliases_is_parsed_to_count_them() {
    assert!(!may_have_aliases("rule: has(self.a) && has(self.b)\npattern: ^[a-z]*$\ntext: a * b"));
    for name in ["a", "é", "&", "*", "&a", "*a"] {
        let text = format!("first: &{name} [1]\nsecond: *{name}");
        assert!(expansion(&File::new("", text)) > 0, "{name}");
    }
}
