//! Reading and shaping Kubernetes objects as plain JSON, where an absent field is `null`.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub trait Json {
    /// The string, or "".
    fn text(&self) -> &str;
    /// The integer, or 0.
    fn count(&self) -> i64;
    /// The list, or an empty one.
    fn items(&self) -> &[Value];
    /// The map's entries, or none.
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn or(&self, default: impl Into<Value>) -> Value;
    /// This map with the entries of another, which win.
    fn with(&self, other: &Value) -> Value;
    fn without_nulls(self) -> Value;

    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn is_terminating(&self) -> bool;
    fn is_owned_by(&self, owner: &Value) -> bool;
    /// The condition of this type in the object's status, or `null`.
    fn condition(&self, kind: &str) -> &Value;
    /// An object in this one's namespace and under its control, with the fields of `body`.
    fn child(&self, api_version: &str, kind: &str, name: &str, body: Value) -> Value;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn or(&self, default: impl Into<Value>) -> Value {
        if self.is_null() { default.into() } else { self.clone() }
    }

    fn with(&self, other: &Value) -> Value {
        self.entries().chain(other.entries()).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    fn without_nulls(self) -> Value {
        match self {
            Value::Object(map) => {
                let present = map.into_iter().filter(|(_, value)| !value.is_null());
                present.map(|(key, value)| (key, value.without_nulls())).collect()
            }
            Value::Array(list) => list.into_iter().map(Json::without_nulls).collect(),
            scalar => scalar,
        }
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn is_owned_by(&self, owner: &Value) -> bool {
        self["metadata"]["ownerReferences"].items().iter().any(|reference| reference["uid"] == owner.uid())
    }

    fn condition(&self, kind: &str) -> &Value {
        self["status"]["conditions"]
            .items()
            .iter()
            .find(|found| found["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    fn child(&self, api_version: &str, kind: &str, name: &str, body: Value) -> Value {
        let owner = json!({
            "apiVersion": self["apiVersion"], "kind": self["kind"], "name": self.name(), "uid": self.uid(),
            "controller": true, "blockOwnerDeletion": true,
        });
        let metadata = json!({"name": name, "namespace": self.namespace(), "ownerReferences": [owner]});
        body.with(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": body["metadata"].with(&metadata)}),
        )
    }
}

/// Sets a condition in a status. Its time moves only when it turns.
pub fn condition(status: &mut Value, kind: &str, holds: bool, reason: &str, message: Option<&str>) {
    let truth = if holds { "True" } else { "False" };
    let reason = Some(reason).filter(|reason| !reason.is_empty());
    let mut wanted = json!({
        "type": kind, "status": truth, "reason": reason, "message": message, "lastTransitionTime": now(),
    });
    let mut conditions = status["conditions"].items().to_vec();
    match conditions.iter_mut().find(|found| found["type"] == kind) {
        Some(found) => {
            if found["status"] == truth {
                wanted["lastTransitionTime"] = found["lastTransitionTime"].take();
            }
            *found = wanted;
        }
        None => conditions.push(wanted),
    }
    status["conditions"] = conditions.into();
}

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub fn digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hex::encode(&Sha256::digest(sorted.to_string())[..5])
}
