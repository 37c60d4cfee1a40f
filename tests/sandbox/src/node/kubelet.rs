//! The kubelet's part: it writes the status of each bound pod, and finishes deletions.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::model;
use super::obstacle::{self, Obstacle};
use super::script::{Fate, Script};
use crate::Options;
use crate::client::{Client, Controller, Json, Next, Task, condition, now};

#[derive(Clone)]
pub struct Kubelet {
    client: Client,
    start_time: Duration,
    stop_time: Duration,
    /// When each pod, by UID, entered each stage.
    stages: Arc<Mutex<HashMap<(String, &'static str), Instant>>>,
    /// The volumes that hold weights, by namespace.
    filled: Arc<Mutex<HashMap<String, HashSet<String>>>>,
}

/// A container's status, and when that changes by itself.
struct Step(Value, Option<Duration>);

impl Kubelet {
    pub fn new(client: &Client, options: &Options) -> Self {
        let Options { start_time, stop_time, .. } = *options;
        let client = client.managed_by("kubelet");
        Self { client, start_time, stop_time, stages: Arc::default(), filled: Arc::default() }
    }

    pub async fn start(&self) -> Result<Task> {
        let waits = |pod: &Value, _: &Value| pod["status"]["phase"] == "Pending";
        let pods = Controller::new(&self.client, "Pod").watches("Secret", waits).watches("ConfigMap", waits);
        pods.start(self.clone(), Self::reconcile).await
    }

    pub fn downloads(&self, namespace: &str) -> usize {
        self.filled.lock().unwrap().get(namespace).map_or(0, HashSet::len)
    }

    async fn reconcile(self, pod: Arc<Value>) -> Next {
        let ended = ["Succeeded", "Failed"].contains(&pod["status"]["phase"].text());
        match (pod["spec"]["nodeName"].is_string(), pod.is_terminating()) {
            (true, true) => self.stop(&pod).await,
            (true, false) if !ended => self.run(&pod).await,
            _ => Ok(None),
        }
    }

    async fn stop(&self, pod: &Value) -> Next {
        let lingers = pod["spec"]["containers"].items().iter().find_map(|c| Script::of(c).stop_time);
        let left = self.time_left(pod, "stopping", lingers.unwrap_or(self.stop_time));
        if left.is_none() && pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
            self.client.delete(pod, Some(0)).await?;
        }
        Ok(left)
    }

    async fn run(&self, pod: &Value) -> Next {
        let (mut statuses, mut next) = (Vec::new(), None);
        for container in pod["spec"]["containers"].items() {
            let Step(status, left) = match obstacle::find(&self.client, pod, container) {
                Some(obstacle) if pod["status"]["phase"] == "Pending" => {
                    self.blocked(pod, container, obstacle).await?
                }
                _ => self.started(pod, container),
            };
            let fixed = json!({
                "name": container["name"], "image": container["image"], "imageID": "",
                "ready": false, "started": false, "restartCount": 0, "lastState": {},
            });
            statuses.push(fixed.with(&status));
            next = next.into_iter().chain(left).min();
        }
        let status = pod_status(pod, statuses);
        if status["phase"] == "Succeeded" || status["containerStatuses"][0]["ready"] == true {
            let volume = model::store(&self.client, pod);
            self.filled.lock().unwrap().entry(pod.namespace().into()).or_default().extend(volume);
        }
        self.client.set_status(pod, status).await?;
        Ok(next)
    }

    async fn blocked(&self, pod: &Value, container: &Value, obstacle: Obstacle) -> Result<Step> {
        let (event, reason, message) = match &obstacle {
            Obstacle::Mount(message) => ("FailedMount", "ContainerCreating", message),
            Obstacle::InvalidImage(message) => ("InspectFailed", "InvalidImageName", message),
            Obstacle::Pull(message) => ("Failed", "ErrImagePull", message),
            Obstacle::Config(message) => ("Failed", "CreateContainerConfigError", message),
        };
        self.client.warn(pod, event, message).await?;
        Ok(match obstacle {
            Obstacle::Mount(_) => Step(waiting(reason, None), None),
            Obstacle::Pull(_) => match self.time_left(pod, "pulling", self.start_time) {
                None => {
                    let message =
                        format!("Back-off pulling image {}: {reason}: {message}", container["image"]);
                    Step(waiting("ImagePullBackOff", Some(&message)), None)
                }
                left => Step(waiting(reason, Some(message)), left),
            },
            _ => Step(waiting(reason, Some(message)), None),
        })
    }

    fn started(&self, pod: &Value, container: &Value) -> Step {
        let script = Script::of(container);
        let since = pod["status"]["startTime"].or(now());
        let running = json!({"state": {"running": {"startedAt": since}}});
        let left = self.time_left(pod, "starting", script.start_time.unwrap_or(self.start_time));
        if left.is_some() || script.fate == Fate::NeverReady {
            return Step(running, left);
        }
        let (code, reason) = match script.fate {
            Fate::Crashes => (1, "Error"),
            Fate::RunsOutOfMemory => (137, "OOMKilled"),
            _ => (0, "Completed"),
        };
        let exit = json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": since, "finishedAt": since}});
        let restarts = &pod["spec"]["restartPolicy"];
        let serves = restarts == "Always" || container["readinessProbe"].is_object();
        let status = if code == 0 && serves {
            running.with(&json!({"ready": true, "started": true}))
        } else if code == 0 || restarts == "Never" {
            json!({"state": exit})
        } else {
            let culprit =
                format!("container={} pod={}_{}", container["name"].text(), pod.name(), pod.namespace());
            waiting(
                "CrashLoopBackOff",
                Some(&format!("back-off 10s restarting failed {culprit}({})", pod.uid())),
            )
            .with(&json!({"lastState": exit, "restartCount": 1}))
        };
        Step(status, None)
    }

    /// What is left of a stage that began when this was first asked.
    fn time_left(&self, pod: &Value, stage: &'static str, length: Duration) -> Option<Duration> {
        let began =
            *self.stages.lock().unwrap().entry((pod.uid().into(), stage)).or_insert_with(Instant::now);
        length.checked_sub(began.elapsed())
    }
}

fn waiting(reason: &str, message: Option<&str>) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn pod_status(pod: &Value, containers: Vec<Value>) -> Value {
    let all = |holds: fn(&Value) -> bool| containers.iter().all(holds);
    let phase = if all(|container| container["state"]["terminated"]["exitCode"] == 0) {
        "Succeeded"
    } else if all(|container| container["state"]["terminated"].is_object()) {
        "Failed"
    } else if all(|container| container["state"]["waiting"].is_null() || container["restartCount"] != 0) {
        "Running"
    } else {
        "Pending"
    };
    let ready = all(|container| container["ready"] == true);
    let mut status = pod["status"].with(&json!({
        "phase": phase, "startTime": pod["status"]["startTime"].or(now()), "containerStatuses": containers,
    }));
    condition(&mut status, "Initialized", true, "", None);
    for kind in ["ContainersReady", "Ready"] {
        condition(&mut status, kind, ready, if ready { "" } else { "ContainersNotReady" }, None);
    }
    status
}
