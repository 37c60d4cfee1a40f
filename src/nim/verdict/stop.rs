//! Whether a stop would last if nimsync went away now.

use jiff::SignedDuration;
use serde_json::Value;

use super::model::{unwritten, weights};
use crate::health::{Scene, State};
use crate::nim::repair::has_weights;
use crate::nim::shape::is_passed_on;
use crate::nim::{Model, Operator, Workload, adapt, models};

/// An operator that is running acts well within this.
const WORTH_WAITING: SignedDuration = SignedDuration::from_secs(10);

/// From best to worst.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Nothing is left for nimsync to do. The pods may still be ending.
    Applied,
    /// It waits for something slow, which is named. Only an agent or a later sync can finish it.
    Blocked(String),
    /// A matter of moments: send the repairs and ask again. Never the answer for longer than ten seconds.
    Pending,
}

/// How far the stops of a live object have come, and the restarts that nimsync must make itself.
pub fn stop_progress(object: &Value, scene: &Scene, operator: Option<Operator>) -> Stop {
    let models = models(object);
    let ours = models
        .iter()
        .filter(|it| it.enabled && it.workload() != Workload::KServe && adapt::is_allowed(object));
    ours.map(|model| progress(model, scene, operator)).max().unwrap_or(Stop::Applied)
}

fn progress(model: &Model, scene: &Scene, operator: Option<Operator>) -> Stop {
    let blocked = |reason: &str| Stop::Blocked(format!("{}: {reason}", model.id.name));
    let pending =
        |reason: &str| if scene.since_apply() < WORTH_WAITING { Stop::Pending } else { blocked(reason) };
    let workload = model.live_workload(scene.live);
    let is_at_zero = workload.map(|workload| workload["spec"]["replicas"] == 0);
    let cache = weights(model, scene).filter(|_| !has_weights(model, scene.live));

    match (model.is_stopped(), is_at_zero) {
        (true, Some(false)) => return pending("its workload is not at zero"),
        (false, Some(true)) => {
            return cache.map_or_else(|| pending("its workload is still at zero"), |it| blocked(&it.reason));
        }
        _ if !model.is_held() => return Stop::Applied,
        _ => {}
    }
    let Some(resource) =
        model.resource(scene.live).filter(|it| !model.is_member() || is_passed_on(model, it))
    else {
        return pending("the operator has not written its NIMService");
    };
    match (unwritten(model, resource, scene, operator), cache) {
        (None, _) => Stop::Applied,
        (Some(_), Some(cache)) => blocked(&cache.reason),
        (Some(wait), None) if wait.state == State::Failed && !wait.may_pass => blocked(&wait.reason),
        (Some(wait), None) => pending(&wait.reason),
    }
}
