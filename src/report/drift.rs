use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::manifest::Id;

/// An edit to the cluster that Git did not ask for. It names fields, never their values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    #[serde(flatten)]
    pub id: Id,
    pub time: Timestamp,
    pub fields: Vec<String>,
    /// The field manager that made it. Kubernetes keeps no trace of who removed a field or an object.
    pub manager: Option<String>,
    pub is_deletion: bool,
    /// It has been undone so often that nimsync now waits longer each time.
    pub is_fight: bool,
    /// Why it cannot be undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The object is made again once the old one is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pending: bool,
}

impl Drift {
    pub fn deletion(id: &Id, time: Timestamp) -> Self {
        Self {
            id: id.clone(),
            time,
            fields: vec![],
            manager: None,
            is_deletion: true,
            is_fight: false,
            refusal: None,
            is_pending: false,
        }
    }

    /// What happened to the object.
    pub fn what(&self) -> String {
        let by = self.manager.as_ref().map(|manager| format!(" by {manager}")).unwrap_or_default();
        match &self.fields[..] {
            _ if self.is_deletion => "was deleted".into(),
            [] => "lost the set's label".into(),
            fields => format!("had {} changed{by}", fields.join(", ")),
        }
    }

    pub fn outcome(&self) -> String {
        match &self.refusal {
            Some(why) => format!("drift cannot be undone: {why}"),
            None if self.is_pending => "it is made again once the old one is gone".into(),
            None if self.is_fight => "drift undone, but another writer fights it; backing off".into(),
            None => "drift undone".into(),
        }
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}: {}", self.id, self.what(), self.outcome())
    }
}
