//! Random commits, edits by hand and faults, from a seed. See `docs/faults.md`.

mod content;
mod long_writes;
mod moments;
mod steps;
mod witness;
mod world;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use sandbox::{Cluster, Options};

use crate::support::Project;
use steps::{DECK, Step};
use world::World;

const STEPS_BETWEEN_CHECKS: u64 = 20;
/// A soak measures processes that live to its end, and a cache that is left alone.
const NOT_IN_A_SOAK: [Step; 3] = [Step::Kill, Step::DamageCache, Step::BlockCache];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn after_any_steps_the_cluster_is_the_last_good_commit() {
    let (seed, steps) = (setting("FAULT_SEED").unwrap_or(1), setting("FAULT_STEPS").unwrap_or(100));
    let soak = setting("FAULT_SOAK_MINUTES").map(Duration::from_mins);
    let operator = if seed % 2 == 1 { "3.0.1" } else { "3.1.2" };
    let cluster = Cluster::start(Options::operator(operator).nodes(2, 32));
    let project = Project::new(&cluster);
    let mut world = World::new(&project, seed);
    // Apart from the steps' own, so that the order of the steps follows from the seed alone.
    let mut dealer = fastrand::Rng::with_seed(seed);
    let (start, mut deck, mut samples, mut count) = (Instant::now(), Vec::new(), Vec::new(), 0);

    while soak.map_or(count < steps, |soak| start.elapsed() < soak) {
        for _ in 0..STEPS_BETWEEN_CHECKS {
            if deck.is_empty() {
                deck.extend(DECK.iter().flat_map(|&(step, times)| vec![step; times]));
                deck.retain(|step| soak.is_none() || !NOT_IN_A_SOAK.contains(step));
                dealer.shuffle(&mut deck);
            }
            let step = deck.pop().unwrap();
            count += 1;
            world.take(step);
            println!("{:.3} step {count}: {step:?}, at {:.7}", jiff::Timestamp::now(), world.head());
            // Mostly short, so that the next step meets the agent at work.
            sleep(Duration::from_secs_f64(dealer.f64().powi(3) * if soak.is_some() { 3.0 } else { 1.0 }));
        }
        world.settle();
        samples.push(usage(&world));
        println!(
            "usage after {:.0?}: {:?}",
            start.elapsed(),
            Vec::from_iter(MEASURES.iter().map(|it| it.0).zip(usage(&world)))
        );
    }

    let deleted =
        cluster.requests(&world.install.user).into_iter().filter(|it| it.verb.starts_with("delete"));
    for request in deleted.filter(|it| it.namespace != project.state_namespace()) {
        assert!(
            content::NAMES.contains(&&*request.name) && request.namespace == project.namespace,
            "{request:?}"
        );
    }
    let (commits, verdicts) = (world.commits.len(), world.witness.verdicts);
    println!(
        "seed {seed}, operator {operator}: {count} steps, {commits} commits, {verdicts} ready verdicts replayed"
    );
    assert!(verdicts > 0);
    if soak.is_some() {
        assert_flat(&samples);
    }
}

/// Each with the growth that is put down to chance. The cache keeps all history, so it grows a little with each commit.
const MEASURES: [(&str, u64); 4] =
    [("memory KiB", 8 << 10), ("threads", 2), ("descriptors", 16), ("cache KiB", 2 << 10)];

/// Of the replica that uses most.
fn usage(world: &World) -> [u64; 4] {
    let most = |measure: &dyn Fn(String) -> u64| {
        world.replicas.iter().map(|replica| measure(format!("/proc/{}", replica.process.id()))).max().unwrap()
    };
    let status = |process: String, key: &str| {
        let status = fs::read_to_string(process + "/status").unwrap();
        status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    [
        most(&|process| status(process, "VmRSS:")),
        most(&|process| status(process, "Threads:")),
        most(&|process| fs::read_dir(process + "/fd").unwrap().count() as u64),
        files_in(&world.cache()).iter().flat_map(fs::metadata).map(|file| file.len()).sum::<u64>() >> 10,
    ]
}

/// The first quarter is for warming up.
fn assert_flat(samples: &[[u64; 4]]) {
    let quarter = samples.len() / 4;
    assert!(quarter > 0, "the soak is too short to tell");
    for (index, (name, allowance)) in MEASURES.into_iter().enumerate() {
        let [early, late] =
            [&samples[quarter..2 * quarter], &samples[samples.len() - quarter..]].map(|samples| {
                let mut values: Vec<_> = samples.iter().map(|sample| sample[index]).collect();
                *values.select_nth_unstable(quarter / 2).1
            });
        println!("{name}: a median of {early} in the second quarter, and of {late} in the last");
        assert!(late <= early + allowance, "it grows");
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
