//! Why a pod does not serve.

use serde_json::Value;

use super::{PATIENCE, Scene, State, Verdict, event, quote, scheduling};
use crate::manifest::{Id, Json, Kind};

/// Generated names keep this much of their owner's.
const NAME_STEM: usize = 57;

/// The pods of one workload.
pub struct Pods<'a> {
    pub all: Vec<&'a Value>,
    /// The spec that they were made from, for what is not kept of each pod.
    pub spec: &'a Value,
    /// Whether some other pod is about to be told to go, and so to free what it holds.
    pub is_leaving: &'a dyn Fn(&Value) -> bool,
    pub scene: &'a Scene<'a>,
}

impl<'a> Pods<'a> {
    pub fn new(all: Vec<&'a Value>, spec: &'a Value, scene: &'a Scene<'a>) -> Self {
        Self { all, spec, is_leaving: &|_| false, scene }
    }

    /// The pods that are named after `owner` and pass the test.
    pub fn named_after(
        namespace: &str,
        owner: &str,
        scene: &Scene<'a>,
        test: impl Fn(&Value) -> bool,
    ) -> Vec<&'a Value> {
        let stem: String = format!("{owner}-").chars().take(NAME_STEM).collect();
        scene.live.named(&Kind::POD, namespace, &stem).filter(|pod| test(pod)).collect()
    }

    /// The pods of a workload that has a selector and a template.
    pub fn of(workload: &'a Value, scene: &'a Scene<'a>) -> Self {
        let (name, spec) = (workload.name(), &workload["spec"]);
        let all = Self::named_after(workload.namespace(), name, scene, |pod| {
            let replica_set = format!("{name}-{}", pod.label("pod-template-hash").unwrap_or_default());
            let is_ours = |owner: &Value| owner["name"] == name || owner["name"] == *replica_set;
            let mut selector = spec["selector"]["matchLabels"].entries();
            selector.all(|(key, value)| pod.label(key) == value.as_str()) && pod.owners().iter().all(is_ours)
        });
        Self::new(all, &spec["template"]["spec"], scene)
    }

    /// The worst news of any pod that is meant to stay and does not serve.
    pub fn trouble(&self) -> Option<Verdict> {
        let mut wait = None;
        let staying = self.all.iter().filter(|pod| !pod.is_terminating() && !is_finished(pod));
        for verdict in staying.filter_map(|pod| self.diagnose(pod)) {
            if verdict.state == State::Failed {
                return Some(verdict);
            }
            wait = wait.or(Some(verdict));
        }
        wait
    }

    /// How the newest of the failed pods ended.
    pub fn last_failure(&self) -> Option<Verdict> {
        let failed = self.all.iter().filter(|pod| pod["status"]["phase"] == "Failed");
        let pod = failed.max_by_key(|pod| pod["metadata"]["creationTimestamp"].time())?;
        let status = &pod["status"];
        let ended =
            || Verdict::failing(format!("ended: {} {}", quote(&status["reason"]), quote(&status["message"])));
        let crash = status["reason"].is_null().then(|| container_fault(pod)).flatten();
        Some(crash.unwrap_or_else(ended).because(format_args!("pod {} ", pod.name())))
    }

    /// Stopped once no pod holds anything. Pods that are terminating still do.
    pub fn draining(&self) -> Verdict {
        let left: Vec<_> = self.all.iter().filter(|pod| !is_finished(pod)).collect();
        let is_stuck = |pod: &Value| {
            pod.is_terminating() && self.scene.since(&pod["metadata"]["deletionTimestamp"]) > PATIENCE
        };
        match (left.iter().find(|pod| is_stuck(pod)), &left[..]) {
            (Some(pod), _) => Verdict::failed(format!("pod {} is stuck terminating", pod.name()))
                .next("check its node and its finalizers"),
            (None, []) => Verdict::stopped("no pods"),
            (None, [pod]) => Verdict::progressing(format!("waits for pod {} to end", pod.name())),
            (None, _) => Verdict::progressing(format!("waits for {} pods to end", left.len())),
        }
    }

    fn diagnose(&self, pod: &Value) -> Option<Verdict> {
        if is_ready(pod) {
            return None;
        }
        let verdict = container_fault(pod)
            .or_else(|| scheduling::obstacle(pod, self))
            .unwrap_or_else(|| starting(pod, self.scene));
        Some(verdict.because(format_args!("pod {} ", pod.name())))
    }
}

pub fn verdict(pod: &Value, scene: &Scene) -> Verdict {
    let pods = Pods::new(vec![pod], &pod["spec"], scene);
    match pods.last_failure() {
        Some(failure) => Verdict { may_pass: false, ..failure },
        None => pods.trouble().unwrap_or_else(|| Verdict::ready("")),
    }
}

pub fn is_finished(pod: &Value) -> bool {
    ["Succeeded", "Failed"].contains(&pod["status"]["phase"].text())
}

pub fn is_ready(pod: &Value) -> bool {
    pod.condition("Ready")["status"] == "True"
}

fn container_fault(pod: &Value) -> Option<Verdict> {
    let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].items());
    let mut unready = statuses.into_iter().flatten().filter(|status| status["ready"] != true);
    unready.find_map(|status| crash(pod, status).or_else(|| cannot_start(status)))
}

/// The termination message is left out: it can be the end of the log.
fn crash(pod: &Value, status: &Value) -> Option<Verdict> {
    let (state, name) = (&status["state"], status["name"].text());
    // A model that dies late in a long load is running for most of the time.
    let keeps_dying = state["running"].is_object() && status["restartCount"].count() >= 2;
    let (end, how) = if state["terminated"]["exitCode"].count() != 0 {
        (&state["terminated"], "crashed")
    } else if state["waiting"]["reason"] == "CrashLoopBackOff" {
        (&status["lastState"]["terminated"], "keeps crashing (CrashLoopBackOff)")
    } else if keeps_dying && status["lastState"]["terminated"].is_object() {
        (&status["lastState"]["terminated"], "keeps crashing")
    } else {
        return None;
    };
    let verdict = match (end["reason"].text(), end["exitCode"].as_i64()) {
        ("OOMKilled", _) => {
            Verdict::failing(format!("{how}: container {name} ran out of memory (OOMKilled)"))
                .next("raise its memory limit")
        }
        (_, code) => {
            let code = code.map(|code| format!(" with code {code}")).unwrap_or_default();
            Verdict::failing(format!("{how}: container {name} exited{code}"))
                .next("`nimsync status` shows the end of its log")
        }
    };
    Some(Verdict { crashed: Some((Id::of(pod), name.to_owned())), ..verdict })
}

fn cannot_start(status: &Value) -> Option<Verdict> {
    let waiting = &status["state"]["waiting"];
    let (reason, message) = (waiting["reason"].text(), quote(&waiting["message"]));
    let (what, step) = match reason {
        "" | "ContainerCreating" | "PodInitializing" => return None,
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
            (format!("cannot pull {}", quote(&status["image"])), "check the tag and the pull secret")
        }
        "CreateContainerConfigError" => {
            ("cannot start".into(), "create what is missing, or correct its name")
        }
        _ => ("cannot start".into(), "check the container's command, mounts and runtime class"),
    };
    let detail = if message.is_empty() { reason.to_owned() } else { format!("{reason}: {message}") };
    let verdict = Verdict::failed(format!("{what} ({detail})")).next(step);
    Some(Verdict { may_pass: reason != "InvalidImageName", ..verdict })
}

/// A pod on a node with nothing wrong in its status. A mount or a network that fails shows only in Events.
fn starting(pod: &Value, scene: &Scene) -> Verdict {
    if pod["status"]["phase"] == "Running" {
        return Verdict::progressing("is running and not ready yet");
    }
    let event = event::latest(pod, scene.live, |event| event["reason"] != "FailedScheduling");
    let event = event.unwrap_or(&Value::Null);
    let message = quote(&event["message"]);
    // A volume stays attached to the old pod's node for a while.
    let is_moving =
        message.contains("Multi-Attach") && scene.since(&pod["metadata"]["creationTimestamp"]) < PATIENCE;
    if is_moving {
        Verdict::progressing("waits for its volume to leave another node")
    } else if event["type"] == "Warning" {
        Verdict::failing(format!("cannot start ({}: {message})", quote(&event["reason"]))).next(format_args!(
            "see `kubectl -n {} describe pod {}`",
            pod.namespace(),
            pod.name()
        ))
    } else if event["reason"] == "Pulling" {
        Verdict::progressing("is pulling its image")
    } else {
        Verdict::progressing("is starting")
    }
}
