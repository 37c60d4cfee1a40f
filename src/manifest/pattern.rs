use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FieldPath, Json, Step};

/// A field path in which `[*]` stands for every item of a list, such as `spec.env[*].value` or
/// `metadata.annotations["a.b/c"]`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldPattern(Vec<Option<Step>>);

impl FieldPattern {
    pub fn parse(text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let step;
            (step, rest) = match rest.strip_prefix('[') {
                Some(inside) => bracket(inside)?,
                None => word(if steps.is_empty() { rest } else { rest.strip_prefix('.')? })?,
            };
            steps.push(step);
        }
        (!steps.is_empty()).then_some(Self(steps))
    }

    /// The fields of `object` that match.
    pub fn expand(&self, object: &Value) -> Vec<FieldPath> {
        let mut found = vec![(FieldPath::default(), object)];
        for step in &self.0 {
            let mut next = Vec::new();
            for (path, value) in found {
                match step {
                    Some(Step::Key(key)) => next.extend(value.get(key).map(|value| (path.key(key), value))),
                    Some(Step::Index(at)) => next.extend(value.get(at).map(|value| (path.index(*at), value))),
                    None => {
                        next.extend(value.items().iter().enumerate().map(|(at, item)| (path.index(at), item)))
                    }
                }
            }
            found = next;
        }
        found.into_iter().map(|(path, _)| path).collect()
    }
}

impl From<FieldPath> for FieldPattern {
    fn from(path: FieldPath) -> Self {
        Self(path.0.into_iter().map(Some).collect())
    }
}

fn word(text: &str) -> Option<(Option<Step>, &str)> {
    let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let is_key = !key.is_empty() && !key.starts_with('/') && !key.contains([']', '*', ' ', '"']);
    is_key.then(|| (Some(Step::Key(key.to_owned())), rest))
}

fn bracket(text: &str) -> Option<(Option<Step>, &str)> {
    if let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'')) {
        let (key, rest) = text[1..].split_once(&format!("{quote}]"))?;
        return Some((Some(Step::Key(key.to_owned())), rest));
    }
    match text.split_once(']')? {
        ("*", rest) => Some((None, rest)),
        (index, rest) => Some((Some(Step::Index(index.parse().ok()?)), rest)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fuzzed_patterns_are_refused_or_expand_within_the_object() {
        let object = json!({"m": {"a.b/c": 1}, "env": [{"value": 1}, {}]});
        crate::fuzz::run(&["env[*].value", "env[1]", r#"m["a.b/c"]"#, "m['a']"], |bytes| {
            let pattern = FieldPattern::parse(&String::from_utf8_lossy(bytes));
            assert!(pattern.is_none_or(|pattern| pattern.expand(&object).len() <= 2));
        });
    }

    #[test]
    fn a_pattern_expands_to_the_fields_that_exist() {
        let object = json!({"m": {"a.b/c": 1}, "env": [{"value": 1}, {}, {"value": 3}]});
        let expand = |text| {
            Vec::from_iter(
                FieldPattern::parse(text).unwrap().expand(&object).iter().map(FieldPath::to_string),
            )
        };
        assert_eq!(expand("env[*].value"), ["env[0].value", "env[2].value"]);
        assert_eq!(expand("env[1]"), ["env[1]"]);
        assert_eq!(expand(r#"m["a.b/c"]"#), [r#"m["a.b/c"]"#]);
        assert_eq!(expand("m.absent"), [""; 0]);
    }

    #[test]
    fn other_notations_are_refused() {
        for text in ["", ".spec", "spec.", "/spec/replicas", "env[x]", "env[*]value", "a[\"b", "env.*"] {
            assert_eq!(FieldPattern::parse(text), None, "{text}");
        }
    }
}
