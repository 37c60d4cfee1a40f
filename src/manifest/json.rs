use jiff::Timestamp;
use serde_json::Value;

/// Forgiving reads of an object: what is absent or of another type reads as empty.
pub trait Json {
    fn value(&self) -> &Value;

    fn text(&self) -> &str {
        self.value().as_str().unwrap_or_default()
    }

    fn count(&self) -> i64 {
        self.value().as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.value().as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.value().as_object().into_iter().flatten()
    }

    fn time(&self) -> Option<Timestamp> {
        self.text().parse().ok()
    }

    fn name(&self) -> &str {
        self.value()["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self.value()["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self.value()["metadata"]["uid"].text()
    }

    fn resource_version(&self) -> &str {
        self.value()["metadata"]["resourceVersion"].text()
    }

    /// Whether this is an earlier version of `other`. Answers to writes and watch events overtake each other.
    fn is_older_than(&self, other: &Value) -> bool {
        let version = |object: &Value| object.resource_version().parse::<u64>().ok();
        version(self.value()).zip(version(other)).is_some_and(|(this, other)| this < other)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.value()["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.value()["metadata"]["annotations"][key].as_str()
    }

    fn owners(&self) -> &[Value] {
        self.value()["metadata"]["ownerReferences"].items()
    }

    fn is_terminating(&self) -> bool {
        !self.value()["metadata"]["deletionTimestamp"].is_null()
    }

    /// The status condition of this type, or null.
    fn condition(&self, kind: &str) -> &Value {
        let conditions = self.value()["status"]["conditions"].items();
        conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }
}

impl Json for Value {
    fn value(&self) -> &Value {
        self
    }
}
