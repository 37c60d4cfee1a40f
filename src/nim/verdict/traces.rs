//! Replays what NVIDIA's operator did on a real control plane.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::verdict;
use crate::health::State::{self, Failed, Progressing, Ready, Stopped};
use crate::health::{Scene, Verdict};
use crate::manifest::annotation::REPLACES;
use crate::manifest::{Id, Json, Kind, Live, Object};
use crate::nim::{CACHE, GROUP, Operator, PIPELINE, SERVICE, adapt};

/// A trace's number, its subject, and the last verdict under 3.0.1 and 3.1.2 (none if the subject is gone).
/// A refused apply leaves the verdict as it was.
type Step = (&'static str, (Kind, &'static str), [Option<State>; 2]);

const LLAMA: (Kind, &str) = (SERVICE, "llama");
const RAG: (Kind, &str) = (PIPELINE, "rag");
const fn both(state: State) -> [Option<State>; 2] {
    [Some(state); 2]
}

/// The steps of a story share a cluster.
const STORIES: [&[Step]; 9] = [
    &[
        ("01-", LLAMA, both(Ready)),
        ("01b", LLAMA, both(Ready)),
        ("02", LLAMA, both(Ready)),
        ("03", LLAMA, both(Progressing)),
        ("04", LLAMA, both(Ready)),
        ("05", LLAMA, [Some(Ready), Some(Stopped)]),
        ("06", LLAMA, both(Ready)),
        ("07", LLAMA, [Some(Failed), Some(Ready)]),
        ("08", LLAMA, [Some(Failed), Some(Ready)]),
        ("09", LLAMA, [Some(Failed), Some(Ready)]),
        ("10", LLAMA, both(Ready)),
    ],
    &[("11", (SERVICE, "big"), both(Failed))],
    &[("12", (SERVICE, "proxied"), [Some(Failed), Some(Ready)])],
    &[("13", (SERVICE, "cached"), both(Ready)), ("14", (CACHE, "weights"), [None; 2])],
    &[("15", RAG, both(Ready)), ("16", RAG, [Some(Ready), Some(Failed)]), ("17", RAG, both(Stopped))],
    &[("15", RAG, both(Ready)), ("18", RAG, [Some(Ready), Some(Failed)]), ("19", RAG, both(Ready))],
    &[("20", (SERVICE, "sel"), both(Failed))],
    &[("21", (SERVICE, "auto"), [None, Some(Stopped)]), ("22", (SERVICE, "auto"), [None, Some(Failed)])],
    &[("23", (SERVICE, "cached"), [None, Some(Failed)]), ("24", (CACHE, "keep"), [None; 2])],
];
/// Steps that replace no pod, after which a model may be ready at once.
const HARMLESS: [&str; 3] = ["01b", "08", "09"];

struct Replay {
    live: Live,
    operator: Operator,
    /// What nimsync would have written on the subject with the last apply.
    mark: Option<String>,
}

impl Replay {
    fn judge(&self, subject: &Id, seconds: i64) -> Option<Verdict> {
        let applied_at: Timestamp = "2027-01-02T07:31:00Z".parse().unwrap();
        let now = applied_at + SignedDuration::from_secs(seconds);
        let scene = Scene { live: &self.live, now, applied_at, unsettled_at: applied_at, previous: None };
        self.live.get(subject).map(|object| verdict(object, &scene, Some(self.operator)))
    }

    fn play(&mut self, line: &Value) {
        let mut object = line["object"].clone();
        let id = Id::of(&object);
        // Some stories were recorded on a second cluster, or from their middle.
        object["metadata"]["resourceVersion"].take();
        if let Some(known) = self.live.get(&id).filter(|_| line["type"] != "ADDED") {
            for field in ["uid", "ownerReferences"] {
                object["metadata"][field] = known["metadata"][field].clone();
            }
        }
        if id.kind == SERVICE {
            if self.live.get(&id).is_some_and(|old| old["spec"] != object["spec"]) {
                let written = Arc::new(Object::new(object.clone(), Default::default()));
                let adapted = adapt(&written, Some(self.operator), Some(&self.live));
                self.mark = adapted.object.json.annotation(REPLACES).map(str::to_owned);
            }
            object["metadata"]["annotations"][REPLACES] = self.mark.clone().into();
        }
        match line["type"].text() {
            "DELETED" => self.live.delete(&object),
            _ => self.live.insert(object),
        };
    }
}

#[test]
fn each_trace_ends_in_its_verdict_and_is_never_ready_on_a_stale_status() {
    for (column, version) in ["3.0.1", "3.1.2"].into_iter().enumerate() {
        let Some(folder) = sandbox::shared(&format!("nim-operator/traces/v{version}")) else { return };
        let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        let mut unplayed = files.clone();
        for story in STORIES {
            let operator = Operator::from(version.parse::<crate::nim::Version>().unwrap());
            let mut replay = Replay { live: Live::default(), operator, mark: None };
            for kind in [Kind::DEPLOYMENT, Kind::POD, Kind::JOB, SERVICE, CACHE] {
                replay.live.mark_listed(&kind, "");
            }
            for (number, (kind, name), expected) in story {
                let is_it = |file: &&std::path::PathBuf| {
                    file.file_name().unwrap().to_str().unwrap().starts_with(number)
                };
                let file = files.iter().find(is_it).unwrap();
                unplayed.retain(|it| it != file);
                let text = std::fs::read_to_string(file).unwrap();
                let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
                let lines: Vec<_> = lines.filter(|line| line["type"] != "REFUSED").collect();
                let subject = kind.id("nim", name);

                // The operator's last word in a trace that ends well is the first that is true.
                let confirmed = lines.iter().rposition(|line| line["object"]["kind"] == *SERVICE.name);
                let applied = lines.iter().position(|line| Kind::of(&line["object"]).group == GROUP);
                for (index, line) in lines.iter().enumerate() {
                    replay.play(line);
                    let Some(verdict) = replay.judge(&subject, line["ms"].count() / 1000) else { continue };
                    let may_be_ready = expected[column] == Some(Ready) && Some(index) >= confirmed
                        || HARMLESS.contains(number)
                        || Some(index) < applied
                        || *number == "14";
                    assert!(verdict.state != Ready || may_be_ready, "{file:?}:{}: {verdict:?}", index + 1);
                    let is_alarm = verdict.state == Failed && !expected.contains(&Some(Failed));
                    assert!(!is_alarm, "{file:?}:{}: {verdict:?}", index + 1);
                }
                // These begin after their Deployment was made, and do not show it.
                if version == "3.0.1" && *number == "22" {
                    assert_eq!(replay.judge(&subject, 15).unwrap().state, Progressing);
                    replay.live.forget(&subject);
                }
                if version == "3.1.2" && *number == "23" {
                    replay.live.insert(running_deployment(&files, replay.live.get(&subject).unwrap()));
                }
                let verdict = replay.judge(&subject, 15);
                assert_eq!(verdict.as_ref().map(|it| it.state), expected[column], "{file:?}: {verdict:?}");
            }
        }
        assert_eq!(unplayed, [] as [std::path::PathBuf; 0]);
    }
}

/// The Deployment of the same service, from the trace in which it starts.
fn running_deployment(files: &[std::path::PathBuf], owner: &Value) -> Value {
    let file = files.iter().find(|file| file.ends_with("13-cache-and-service.jsonl")).unwrap();
    let text = std::fs::read_to_string(file).unwrap();
    let mut objects = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["object"].take());
    let mut deployment = objects.rfind(|object| object["kind"] == "Deployment").unwrap();
    deployment["metadata"]["ownerReferences"][0]["uid"] = owner.uid().into();
    deployment
}
