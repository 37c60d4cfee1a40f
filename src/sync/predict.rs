//! What an apply will make of an object, where its own dry run cannot tell.

use serde_json::Value;

use crate::cluster::{Cluster, Error, Mode};
use crate::manifest::{Id, Json};
use crate::plan::Draft;

const ATTEMPTS: usize = 5;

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
    match try_whole(cluster, &mut predicted).await {
        Ok(outcome) => (outcome, Ok(())),
        Err(error) if verdict.is_err() && !error.is_denied() && !error.is_conflict() => {
            (predicted, Err(error))
        }
        Err(_) => (predicted, verdict),
    }
}

/// A controller that writes the status meanwhile moves the version, which is no reason to give up.
async fn try_whole(cluster: &Cluster, object: &mut Value) -> Result<Value, Error> {
    for _ in 1..ATTEMPTS {
        match cluster.replace(object, Mode::DryRun).await {
            Err(error) if error.is_conflict() => {
                let fresh = cluster.find(&Id::of(object)).await?.ok_or(error)?;
                object["metadata"]["resourceVersion"] = fresh.resource_version().into();
            }
            answer => return answer,
        }
    }
    cluster.replace(object, Mode::DryRun).await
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
