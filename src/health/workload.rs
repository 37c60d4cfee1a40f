//! The built-in kinds that run pods.

use serde_json::Value;

use super::{Pods, Scene, State, Verdict, quote, warning};
use crate::manifest::Json;

const CHECK_ADMISSION: &str = "check the namespace's quota and admission rules";

/// Whether the status is about the current spec.
pub fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"].count() >= workload["metadata"]["generation"].count()
}

pub fn deployment(deployment: &Value, scene: &Scene) -> Verdict {
    let verdict = rollout(deployment, Pods::of(deployment, scene));
    let is_late = deployment.condition("Progressing")["reason"] == "ProgressDeadlineExceeded";
    if verdict.state == State::Progressing && is_late && is_observed(deployment) && wanted(deployment) > 0 {
        return Verdict { state: State::Failed, ..verdict }.because("exceeded its progress deadline: ");
    }
    verdict
}

/// A Deployment's verdict, however long it takes.
pub fn rollout(deployment: &Value, mut pods: Pods) -> Verdict {
    let status = &deployment["status"];
    // After a return to an older template, the condition can go on naming the ReplicaSet that was replaced.
    let is_misnamed = status["replicas"] == status["updatedReplicas"]
        && status["replicas"].count() > 0
        && pods.all.iter().all(|pod| pod.is_terminating() || !is_current(pod, deployment));
    if wanted(deployment) > 0 && !is_misnamed {
        pods.all.retain(|pod| is_current(pod, deployment));
    }
    let counts = ["replicas", "updatedReplicas", "availableReplicas"];
    let mut verdict = replicated(deployment, &pods, wanted(deployment), &counts);
    // Or else the news of the pods is late.
    verdict.may_pass |= is_misnamed && verdict.state == State::Failed;
    match verdict.state {
        State::Progressing if deployment["spec"]["paused"] == true => verdict.because("is paused: "),
        _ => verdict,
    }
}

pub fn replica_set(set: &Value, scene: &Scene) -> Verdict {
    replicated(set, &Pods::of(set, scene), wanted(set), &["replicas", "availableReplicas"])
}

pub fn stateful_set(set: &Value, scene: &Scene) -> Verdict {
    let (strategy, status) = (&set["spec"]["updateStrategy"], &set["status"]);
    let to_update = match strategy["type"].text() {
        "OnDelete" => 0,
        _ => wanted(set) - strategy["rollingUpdate"]["partition"].count(),
    };
    let verdict = replicated(set, &Pods::of(set, scene), wanted(set), &["replicas", "readyReplicas"]);
    let updated = status["updatedReplicas"].count();
    match verdict.state {
        State::Ready if updated < to_update => {
            Verdict::progressing(format!("{updated} of {to_update} updated"))
        }
        _ => verdict,
    }
}

pub fn daemon_set(set: &Value, scene: &Scene) -> Verdict {
    let counts: &[&str] = match set["spec"]["updateStrategy"]["type"].text() {
        "OnDelete" => &["currentNumberScheduled", "numberAvailable"],
        _ => &["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
    };
    match replicated(set, &Pods::of(set, scene), set["status"]["desiredNumberScheduled"].count(), counts) {
        Verdict { state: State::Stopped, .. } => Verdict::ready("selects no node"),
        verdict => verdict,
    }
}

/// None while it simply runs, for which the caller knows better words.
pub fn job(job: &Value, scene: &Scene) -> Option<Verdict> {
    let pods = Pods::of(job, scene);
    let holds = |name| Some(job.condition(name)).filter(|condition| condition["status"] == "True");
    if holds("Complete").is_some() {
        return Some(Verdict::ready("complete"));
    }
    if let Some(failed) = holds("Failed").or(holds("FailureTarget")) {
        let why = quote(if failed["message"].is_null() { &failed["reason"] } else { &failed["message"] });
        return Some(match pods.last_failure() {
            Some(cause) => Verdict { may_pass: false, ..cause }.because(format_args!("gave up ({why}): ")),
            None => Verdict::failed(format!("gave up ({why})")),
        });
    }
    if job["spec"]["suspend"] == true {
        return Some(pods.draining().because("is suspended: "));
    }
    let retry =
        |cause| Verdict { state: State::Progressing, may_pass: false, ..cause }.because("tries again: ");
    let news = [pods.trouble(), refusal(job, &pods), pods.last_failure().map(retry)];
    Verdict::worst(news.into_iter().flatten())
}

/// `counts` are the fields of the status that must reach `wanted`; the last counts pods that serve.
fn replicated(workload: &Value, pods: &Pods, wanted: i64, counts: &[&str]) -> Verdict {
    if !is_observed(workload) {
        return pods.scene.awaiting("Kubernetes to see this change", "check kube-controller-manager");
    }
    let counts: Vec<i64> = counts.iter().map(|&field| workload["status"][field].count()).collect();
    let is_complete = counts.iter().all(|&count| count == wanted);
    if wanted == 0 {
        return match pods.draining() {
            Verdict { state: State::Stopped, .. } if !is_complete => Verdict::progressing("is scaling down"),
            verdict => verdict,
        };
    }
    let tally = format!("{} of {wanted} ready", counts.iter().min().unwrap_or(&0).min(&wanted));
    let refusal = if is_complete { None } else { refusal(workload, pods) };
    match Verdict::worst([pods.trouble(), refusal].into_iter().flatten()) {
        Some(trouble) if trouble.state == State::Failed => trouble,
        Some(wait) => wait.because(format_args!("{tally}: ")),
        None if is_complete => Verdict::ready(tally),
        None => Verdict::progressing(tally),
    }
}

/// Pods that the API server or a node would not take.
fn refusal(workload: &Value, pods: &Pods) -> Option<Verdict> {
    let condition = workload.condition("ReplicaFailure");
    let message = match condition["status"] == "True" {
        true => Some(quote(&condition["message"])),
        false => warning(workload, pods.scene),
    };
    let refused = message.map(|message| Verdict::failing(format!("cannot create a pod: {message}")));
    let all_failed = workload["kind"] != "Job" && pods.all.iter().all(|pod| super::is_finished(pod));
    refused.map(|it| it.next(CHECK_ADMISSION)).or_else(|| all_failed.then(|| pods.last_failure()).flatten())
}

fn wanted(workload: &Value) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Whether a pod is of the newest template. The condition's message names that ReplicaSet, which saves watching them.
fn is_current(pod: &Value, deployment: &Value) -> bool {
    let newest = deployment.condition("Progressing")["message"].text().split('"').nth(1);
    newest.is_none_or(|newest| pod.owners().iter().all(|owner| owner["name"] == newest))
}
