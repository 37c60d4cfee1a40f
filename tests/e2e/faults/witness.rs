//! Replays each change in the order in which etcd took it, to check what was true at each moment.

use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::Change;
use serde_json::Value;

use super::content::{ANCHOR, Content, KINDS, NAMES, PLANTED, Snapshot};
use crate::support::{Project, unpack_report};

type Recorder = Box<dyn FnMut() -> Vec<Change>>;

pub struct Witness {
    recorders: [Recorder; 2],
    live: Snapshot,
    ready: BTreeSet<String>,
    /// Edited by hand since the last check, perhaps just before a verdict was stored.
    excused: BTreeSet<&'static str>,
    /// The watches broke, and so the order of the changes is not known.
    has_lost_thread: bool,
    /// How many `ready` verdicts were compared with the cluster as it was then.
    pub verdicts: usize,
}

impl Witness {
    pub fn new(project: &Project) -> Self {
        let kinds = [&KINDS[..], &["Pod", "PersistentVolumeClaim"]].concat();
        let objects = project.cluster.record(&kinds, &project.namespace);
        let state = project.cluster.record(&["ConfigMap", "Event"], &project.state_namespace());
        Self {
            recorders: [Box::new(objects), Box::new(state)],
            live: Snapshot::new(),
            ready: BTreeSet::new(),
            excused: BTreeSet::new(),
            has_lost_thread: false,
            verdicts: 0,
        }
    }

    pub fn excuse(&mut self, name: &'static str) {
        self.excused.insert(name);
    }

    pub fn lose_thread(&mut self) {
        self.has_lost_thread = true;
    }

    /// Call it when the cluster is at rest.
    pub fn testify(&mut self, commits: &HashMap<String, Content>) {
        let mut changes: Vec<_> = self.recorders.iter_mut().flat_map(|recorder| recorder()).collect();
        changes.sort_by_key(|it| {
            it.object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap()
        });
        for Change { object, deleted } in changes {
            let is_going = deleted || !object["metadata"]["deletionTimestamp"].is_null();
            assert!(!is_going || object["kind"] != "PersistentVolumeClaim", "a volume was deleted: {object}");
            if object["kind"] == "Event" {
                assert_no_secret(&object.to_string());
            } else if !object["binaryData"].is_null() {
                self.hear_report(&unpack_report(&object), commits);
            } else if deleted {
                self.live.remove(&key(&object));
            } else {
                self.live.insert(key(&object), Value::clone(&object));
            }
        }
        (self.excused, self.has_lost_thread) = Default::default();
    }

    fn hear_report(&mut self, report: &Value, commits: &HashMap<String, Content>) {
        assert_no_secret(&report.to_string());
        let commit = report["commit"].as_str().unwrap();
        if report["state"] != "ready" || !self.ready.insert(commit.into()) {
            return;
        }
        assert!(commits[commit].can_be_ready(), "{commit} is broken, and was called ready");
        if !self.has_lost_thread {
            self.verdicts += 1;
            let names = NAMES.into_iter().chain([ANCHOR]).filter(|name| !self.excused.contains(name));
            let differences: Vec<_> =
                names.filter_map(|name| commits[commit].difference(name, &self.live)).collect();
            assert!(differences.is_empty(), "{commit} was called ready too early: {differences:?}");
        }
    }
}

pub fn key(object: &Value) -> (String, String) {
    (object["kind"].as_str().unwrap().into(), object["metadata"]["name"].as_str().unwrap().into())
}

#[track_caller]
pub fn assert_no_secret(output: &str) {
    assert!(
        !output.contains(PLANTED) && !output.contains(&BASE64_STANDARD.encode(PLANTED)),
        "a secret is in {output}"
    );
}
