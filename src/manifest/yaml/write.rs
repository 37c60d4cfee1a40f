use serde::{Serialize, Serializer};
use serde_json::Value;

/// One document, with no `---` before it, that kubectl reads back as the same value.
pub fn write(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX, compact_list_indent: true };
    // JSON is YAML too, and can always be written.
    serde_saphyr::to_string_with_options(&Ordered(value), options).unwrap_or_else(|_| format!("{value}\n"))
}

/// Puts first the keys that say what a mapping is, and the rest in alphabetical order.
struct Ordered<'a>(&'a Value);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const FIRST: [&str; 5] = ["apiVersion", "kind", "metadata", "name", "namespace"];
        match self.0 {
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().map(|(key, value)| (key, Ordered(value))).collect();
                entries.sort_by_key(|(key, _)| {
                    (FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()), *key)
                });
                serializer.collect_map(entries)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Ordered)),
            scalar => scalar.serialize(serializer),
        }
    }
}
