//! What crashed containers last wrote, less the secrets that they were given.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::Value;

use super::Syncer;
use crate::cluster::{Cluster, Error};
use crate::manifest::{Id, Json, Kind, Object, redact};
use crate::plan;
use crate::report::status::Log;

/// More than these at once have one cause, as a rule.
const MOST_LOGS: usize = 5;

impl Syncer {
    /// As of the last [`Syncer::inspect`].
    pub async fn crash_logs(&self) -> Vec<Log> {
        let mut crashed = BTreeMap::new();
        for (id, track) in self.tracks.open() {
            let verdicts =
                self.model_states(Some(id)).map(|model| model.verdict).chain([track.verdict.clone()]);
            crashed.extend(verdicts.filter_map(|verdict| Some((verdict.crashed?, id))));
        }
        let logs = crashed.into_iter().take(MOST_LOGS).map(async |((pod, container), member)| {
            match read(&self.cluster, &pod, &container, self.secrets_of(member)).await {
                Ok(lines) => Log { pod, container, lines, error: None },
                Err(error) => Log { pod, container, lines: Vec::new(), error: Some(error.to_string()) },
            }
        });
        join_all(logs).await
    }
}

async fn read(
    cluster: &Cluster,
    id: &Id,
    container: &str,
    mut values: Vec<String>,
) -> Result<Vec<String>, Error> {
    let (log, pod) = tokio::try_join!(cluster.last_logs(id, container), cluster.find(id))?;
    let Some(pod) = pod else { return Ok(Vec::new()) };
    for name in secret_names(&pod["spec"]).into_iter().collect::<BTreeSet<_>>() {
        match cluster.find(&Kind::SECRET.id(&id.namespace, name)).await {
            Ok(Some(secret)) => values.extend(plan::secrets_of(&Object::new(secret, Default::default()))),
            Err(error) if !error.is_denied() => return Err(error),
            _ => {}
        }
    }
    Ok(harmless(&log, &values))
}

/// The log may start in the middle of a value that has several lines, so each is hidden by itself.
fn harmless(log: &str, secrets: &[String]) -> Vec<String> {
    let pieces: Vec<_> = secrets.iter().flat_map(|secret| secret.lines()).map(str::to_owned).collect();
    redact::values(log, &pieces).lines().map(redact::line).collect()
}

/// The Secrets behind variables and volumes, anywhere in a pod's spec.
fn secret_names(value: &Value) -> Vec<&str> {
    let fields = value.entries().flat_map(|(key, inner)| match key.as_str() {
        "secretKeyRef" | "secretRef" | "secret" => {
            ["name", "secretName"].iter().filter_map(|key| inner[key].as_str()).collect()
        }
        _ => secret_names(inner),
    });
    fields.chain(value.items().iter().flat_map(secret_names)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_hand_a_pod_a_secret_is_found() {
        let spec = json!({
            "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "a"}}}], "envFrom": [{"secretRef": {"name": "b"}}]}],
            "volumes": [{"secret": {"secretName": "c"}}, {"projected": {"sources": [{"secret": {"name": "d"}}]}}],
        });
        assert_eq!(secret_names(&spec), ["a", "b", "c", "d"]);
    }

    #[test]
    fn a_log_shows_no_part_of_a_secret_and_cannot_drive_the_terminal() {
        let lines = harmless("second half\n\x1b[2Jdone\n", &["first half\nsecond half".into()]);
        assert_eq!(lines, ["(hidden)", "\\u{1b}[2Jdone"]);
    }
}
