//! The course that every reconciler runs: a first sync, then commits and hand edits, then rest.

use std::thread::sleep;
use std::time::{Duration, Instant};

use sandbox::{Request, User};
use serde_json::json;

use crate::api;
use crate::busy::BusyOperator;
use crate::figure::Figure;
use crate::lab::Site;
use crate::machine;

/// All but `start`, `on_push` and `on_edit` happen off the clock. `model` is an index into the fleet.
pub trait Reconciler {
    fn start(&mut self, site: &Site);
    /// Before the clock starts for a change to the model.
    fn prepare(&mut self, _site: &Site, _model: usize) {}
    /// The webhook.
    fn on_push(&mut self, site: &Site, model: usize);
    /// For one that has no watch of its own.
    fn on_edit(&mut self) {}
    /// Waits until it holds the newest commit to be done, for that model or for all.
    fn finish(&mut self, _site: &Site, _model: Option<usize>) {}
    fn process_ids(&self) -> Vec<u32>;
    fn user(&self, site: &Site) -> User {
        site.user.clone()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Course {
    pub rounds: u16,
    pub idle: Duration,
    /// Statuses are written all through the rounds.
    pub is_busy: bool,
}

#[derive(Clone, Default)]
pub struct Outcome {
    pub first_sync: Figure,
    pub first_cpu: Figure,
    pub commit: Figure,
    pub edit: Figure,
    pub cpu: Figure,
    pub requests: Figure,
    /// Those of the last commit.
    pub request_list: Vec<String>,
    pub idle_requests: Figure,
    pub memory: Figure,
}

/// Only the first sync, for one more sample of it.
pub fn first_sync(site: &Site, reconciler: &mut impl Reconciler) -> Duration {
    machine::await_rest();
    let start = Instant::now();
    reconciler.start(site);
    let elapsed = site.watch.last_of(site.fleet.models.len(), "ADDED") - start;
    reconciler.finish(site, None);
    machine::await_quiet(&reconciler.process_ids());
    site.assert_in_sync();
    elapsed
}

pub fn run(site: &mut Site, mut reconciler: impl Reconciler, course: Course) -> Outcome {
    let mut outcome = Outcome { first_sync: first_sync(site, &mut reconciler).into(), ..Outcome::default() };
    let (processes, user, cluster) = (reconciler.process_ids(), reconciler.user(site), site.cluster);
    outcome.first_cpu.add(machine::cpu_time(&processes));
    let requests = || -> Vec<String> {
        let counted = cluster.requests(&user).into_iter().filter(|request| request.resource != "leases");
        counted.map(describe).collect()
    };
    let rest =
        || if course.is_busy { sleep(Duration::from_millis(300)) } else { machine::await_quiet(&processes) };
    let _operator = course.is_busy.then(|| BusyOperator::start(site));

    let mut counts = Vec::new();
    for _ in 0..course.rounds {
        let model = site.fleet.upgrade();
        let mark = site.fleet.mark(model);
        reconciler.prepare(site, model);
        let (count, cpu, start) = (requests().len(), machine::cpu_time(&processes), Instant::now());
        reconciler.on_push(site, model);
        outcome.commit.add(since(start, site.watch.next(&mark)));
        reconciler.finish(site, Some(model));
        rest();
        outcome.cpu.add(machine::cpu_time(&processes) - cpu);
        outcome.request_list = requests().split_off(count);
        counts.push(outcome.request_list.len());

        let path = api::path(&site.fleet.models[model], &site.namespace);
        let edit = api::merge(&path, "kubectl-edit", &json!({"spec": {"image": {"tag": "by-hand"}}}));
        let start = Instant::now();
        site.api.send([edit]);
        reconciler.on_edit();
        site.watch.next(r#""tag":"by-hand""#);
        outcome.edit.add(since(start, site.watch.next(&mark)));
        reconciler.finish(site, Some(model));
        rest();
    }

    let count = requests().len();
    sleep(course.idle);
    outcome.idle_requests = Figure::counts([requests().len() - count]);
    outcome.requests = Figure::counts(counts);
    outcome.memory = Figure::bytes(machine::peak_memory(&processes));
    site.assert_in_sync();
    outcome
}

fn describe(request: Request) -> String {
    let dry_run = if request.dry_run { " (dry run)" } else { "" };
    format!("{} {}/{:.24}{dry_run}", request.verb, request.resource, request.name)
}

fn since(start: Instant, arrival: Instant) -> Duration {
    arrival.checked_duration_since(start).expect("the change came before it was announced")
}
