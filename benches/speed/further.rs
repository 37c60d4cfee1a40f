//! The agent under other conditions, against itself with the plain fleet.

use std::time::Duration;

use sandbox::{Cluster, Options, Proxy};
use serde_json::json;

use crate::agent::Agent;
use crate::figure::Figure;
use crate::fleet::{Fleet, Shape};
use crate::floor::Floor;
use crate::lab::{Lab, OPERATOR, Site, times};
use crate::race::SHORT_SYNCS;
use crate::table::Goal::{self, Free, Within};
use crate::table::{Row, rival};
use crate::trial::{self, Course, Outcome};
use crate::{Tool, api, race};

/// "No slower" and "no larger", with room for the noise between two runs.
const SAME: Goal = Within(1.25);

/// For ten times the fleet.
const LINEAR: Goal = Within(10.0);

struct Aspect(&'static str, fn(&Outcome) -> &Figure);

const COMMIT: Aspect = Aspect("commit", |it| &it.commit);
const CPU: Aspect = Aspect("CPU for a commit", |it| &it.cpu);
const EDIT: Aspect = Aspect("hand edit", |it| &it.edit);
const FIRST_SYNC: Aspect = Aspect("first sync", |it| &it.first_sync);
const FIRST_CPU: Aspect = Aspect("CPU for the first sync", |it| &it.first_cpu);
const MEMORY: Aspect = Aspect("peak memory", |it| &it.memory);
const REQUESTS: Aspect = Aspect("requests for a commit", |it| &it.requests);

pub fn history(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (commits, aspects) = (50 * size, [(COMMIT, SAME), (FIRST_SYNC, Free), (MEMORY, Free)]);
    vary(lab, size, &format!("{commits} older commits"), Fleet::plain(size).with_history(commits), aspects)
}

pub fn monorepo(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (files, aspects) = (100 * size, [(COMMIT, SAME), (FIRST_SYNC, Free), (MEMORY, Free)]);
    vary(lab, size, &format!("{files} unrelated files"), Fleet::plain(size).with_neighbours(files), aspects)
}

pub fn kustomize(lab: &mut Lab, size: usize) -> Vec<Row> {
    vary(lab, size, "kustomize", Fleet::new(size, Shape::Kustomize), [(COMMIT, Free), (FIRST_SYNC, Free)])
}

pub fn helm(lab: &mut Lab, size: usize) -> Vec<Row> {
    vary(lab, size, "Helm", Fleet::new(size, Shape::Helm), [(COMMIT, Free), (FIRST_SYNC, Free)])
}

pub fn mixed(lab: &mut Lab, size: usize) -> Vec<Row> {
    let aspects = [(COMMIT, Free), (FIRST_SYNC, Free), (MEMORY, Free)];
    vary(lab, size, "four kinds", Fleet::new(size, Shape::Mixed), aspects)
}

pub fn large(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (mut plain, course, count) = (baseline(lab, size), course(lab), 10 * size);
    let mut own = trial::run(&mut lab.site(Fleet::plain(count)), Agent::default(), course);
    let mut floors = lab.with(Tool::Floor, |_| [Outcome::default(), Outcome::default()]);
    // In turns, so that a change in the machine's pace touches all alike, and never on a server that has just been full.
    (plain.first_sync, own.first_sync) = Default::default();
    for _ in 0..lab.args.runs {
        lab.close_cluster();
        for _ in 0..SHORT_SYNCS {
            plain.first_sync.add(race::first_sync(lab, size, |_| Agent::default()));
        }
        own.first_sync.add(race::first_sync(lab, count, |_| Agent::default()));
        if let Some([small, large]) = &mut floors {
            lab.close_cluster();
            for _ in 0..SHORT_SYNCS {
                small.first_sync.add(race::first_sync(lab, size, Floor::new));
            }
            large.first_sync.add(race::first_sync(lab, count, Floor::new));
        }
    }
    lab.close_cluster();
    let aspects =
        [(COMMIT, Within(2.0)), (FIRST_SYNC, LINEAR), (FIRST_CPU, Free), (MEMORY, LINEAR), (CPU, Free)];
    let what = "ten times the fleet";
    let mut rows = compare(what, count, &own, (&format!("plain, {size}"), Some(&plain)), aspects);
    if let Some([small, large]) = &floors {
        let name = format!("floor, {size}");
        rows.extend(compare(what, count, &own, ("floor", Some(large)), [(FIRST_SYNC, Free)]));
        rows.extend(compare("the floor of that", count, large, (&name, Some(small)), [(FIRST_SYNC, Free)]));
    }
    rows
}

pub fn busy(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (plain, course) = (baseline(lab, size), Course { is_busy: true, ..course(lab) });
    let own = trial::run(&mut lab.site(Fleet::plain(size)), Agent::default(), course);
    compare(
        "busy operator",
        size,
        &own,
        ("plain", Some(&plain)),
        [(COMMIT, Free), (EDIT, Free), (REQUESTS, Free)],
    )
}

pub fn crowd(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (plain, course, count) = (baseline(lab, size), course(lab), 10 * size);
    let mut site = lab.site(Fleet::plain(size));
    // They bring a pod to about 8 KB, as in a real cluster.
    let env =
        Vec::from_iter((0..50).map(|n| json!({"name": format!("SETTING_{n}"), "value": "x".repeat(50)})));
    let container = json!({"name": "web", "image": "example.com/web:1", "env": env});
    let pod = json!({"kind": "Pod", "spec": {"schedulerName": "none", "containers": [container]}});
    // Secrets first, since the simulated kubelet looks at every pod for each.
    for mut stranger in [json!({"kind": "Secret", "stringData": {"key": "x".repeat(1000)}}), pod] {
        stranger["apiVersion"] = "v1".into();
        // In the fleet's own namespace, where no narrower watch can avoid them.
        site.api.send((0..count).map(|index| {
            stranger["metadata"] = json!({"name": format!("web-{index}"), "labels": {"app": "web"}});
            api::create(&stranger, &site.namespace)
        }));
    }
    let own = trial::run(&mut site, Agent::default(), course);
    drop(site);
    lab.close_cluster();
    let (what, aspects) = (
        format!("{count} other pods and Secrets each"),
        [(MEMORY, SAME), (COMMIT, Free), (FIRST_SYNC, Free)],
    );
    compare(&what, size, &own, ("plain", Some(&plain)), aspects)
}

pub fn confined(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (plain, course) = (baseline(lab, size), course(lab));
    let mut site = lab.site(Fleet::plain(size));
    let (cluster, name) = (site.cluster, site.namespace.clone());
    cluster.apply(&name, r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "nimsync"}}"#);
    for namespace in [&name, "nimsync"] {
        let user = format!("--user={name}");
        cluster.kubectl(&[
            "create",
            "rolebinding",
            &name,
            "--clusterrole=cluster-admin",
            &user,
            "-n",
            namespace,
        ]);
    }
    site.user = cluster.user(&name);
    let own = trial::run(&mut site, Agent::default(), course);
    let aspects = [(COMMIT, Free), (CPU, Free), (FIRST_SYNC, Free), (MEMORY, Free)];
    let mut rows = compare("confined", size, &own, ("plain", Some(&plain)), aspects);
    rows.push(Row::new("confined: requests for a commit", size, &own.requests).at_most(8.0));
    rows
}

pub fn far(lab: &mut Lab, size: usize) -> Vec<Row> {
    let course = course(lab);
    let proxy = Proxy::start(lab.cluster().port(), Duration::from_millis(30));
    let measure = |lab: &mut Lab, run: &dyn Fn(&mut Site) -> Outcome| {
        let mut site = lab.site(Fleet::plain(size));
        site.user = proxy.reroute(&site.user);
        run(&mut site)
    };
    let own = measure(lab, &|site| trial::run(site, Agent::default(), course));
    let floor = lab.with(Tool::Floor, |lab| {
        measure(lab, &|site| {
            let floor = Floor::new(site);
            trial::run(site, floor, course)
        })
    });
    compare(
        "30 ms away",
        size,
        &own,
        ("floor", floor.as_ref()),
        [(COMMIT, Free), (EDIT, Free), (FIRST_SYNC, Free)],
    )
}

pub fn ready(lab: &mut Lab, size: usize) -> Vec<Row> {
    lab.close_cluster();
    let (cluster, size) = (Cluster::start(Options::operator(OPERATOR).nodes(4, 64)), size.min(20));
    let own =
        trial::run(&mut Site::new(&cluster, Fleet::plain(size)), Agent::awaiting_readiness(), course(lab));
    eprintln!("        a commit's requests: {}", own.request_list.join(", "));
    vec![
        Row::new("with an operator: commit", size, &own.commit),
        Row::new("with an operator: requests until ready", size, &own.requests).at_most(8.0),
    ]
}

pub fn stopped(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (plain, course) = (baseline(lab, size), course(lab));
    lab.close_cluster();
    let cluster = Cluster::start(Options::operator(OPERATOR).nodes(4, 64));
    let mut site = Site::new(&cluster, Fleet::new(size, Shape::Stopped));
    let own = trial::run(&mut site, Agent::awaiting_readiness(), course);
    let what = "stopped, with an operator";
    let mut rows = compare(
        what,
        size,
        &own,
        ("plain", Some(&plain)),
        [(COMMIT, Free), (CPU, Free), (FIRST_SYNC, Free), (MEMORY, Free)],
    );
    let status = times(lab.args.runs, site.nimsync(&["status"]), 0, "stopped");
    rows.push(Row::new(format!("{what}: `status`"), size, &status));
    rows
}

fn vary<const N: usize>(
    lab: &mut Lab,
    size: usize,
    what: &str,
    fleet: Fleet,
    aspects: [(Aspect, Goal); N],
) -> Vec<Row> {
    let (plain, course, objects) = (baseline(lab, size), course(lab), fleet.objects().len());
    let own = trial::run(&mut lab.site(fleet), Agent::default(), course);
    compare(what, objects, &own, (&format!("plain, {size}"), Some(&plain)), aspects)
}

fn compare<const N: usize>(
    what: &str,
    size: usize,
    own: &Outcome,
    (name, other): (&str, Option<&Outcome>),
    aspects: [(Aspect, Goal); N],
) -> Vec<Row> {
    let row = |(Aspect(aspect, pick), goal)| {
        Row::new(format!("{what}: {aspect}"), size, pick(own)).against(rival(name, other.map(pick)), goal)
    };
    aspects.map(row).into()
}

fn baseline(lab: &mut Lab, size: usize) -> Outcome {
    if !lab.baselines.contains_key(&size) {
        let course = course(lab);
        let outcome = trial::run(&mut lab.site(Fleet::plain(size)), Agent::default(), course);
        lab.baselines.insert(size, outcome);
    }
    lab.baselines[&size].clone()
}

fn course(lab: &Lab) -> Course {
    Course { rounds: lab.args.rounds, ..Course::default() }
}
