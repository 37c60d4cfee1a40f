//! What an apply will make of an object, where its own dry run cannot tell.

use serde_json::Value;

use crate::cluster::{Cluster, Error, Mode};
use crate::plan::Draft;

/// The object as it will be after the apply, and whether the server will take it.
pub async fn predict(
    cluster: &Cluster,
    draft: &Draft,
    live: &Value,
    answer: Result<Value, Error>,
) -> (Value, Result<(), Error>) {
    let verdict = answer.as_ref().map(drop).map_err(Error::clone);
    let mut predicted = answer.unwrap_or_else(|_| draft.overlay(live));
    draft.remove_stale(&mut predicted);
    let has_old_owners = verdict.as_ref().is_err_and(Error::is_about_old_owners);
    if !draft.has_stale_fields() && !has_old_owners {
        return (predicted, verdict);
    }
    // A dry run of the apply cannot follow the patch that will precede it, so the outcome is tried whole.
    // Only the server knows which of the removed fields come back as defaults.
    predicted["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    match cluster.replace(&predicted, Mode::DryRun).await {
        Ok(outcome) => (outcome, Ok(())),
        Err(error) if verdict.is_err() && !error.is_denied() && !error.is_conflict() => {
            (predicted, Err(error))
        }
        Err(_) => (predicted, verdict),
    }
}

/// After a refusal: a draft that also removes what others put in place of declared fields, and its
/// outcome, if the server takes that.
pub async fn without_usurpers(
    cluster: &Cluster,
    draft: &Draft,
    live: &Value,
    refusal: &Error,
) -> Option<(Draft, Value)> {
    let draft = refusal.is_invalid().then(|| draft.without_usurpers(live))??;
    let (predicted, verdict) = predict(cluster, &draft, live, Err(refusal.clone())).await;
    verdict.is_ok().then_some((draft, predicted))
}
