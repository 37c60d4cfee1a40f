//! The agent against Argo CD and the floor.

use std::time::Duration;

use crate::Tool;
use crate::agent::Agent;
use crate::argo::Argo;
use crate::figure::Figure;
use crate::fleet::Fleet;
use crate::floor::Floor;
use crate::lab::{Lab, Site};
use crate::table::Goal::{Better, Free, Within};
use crate::table::{Rival, Row, rival};
use crate::trial::{self, Course, Outcome, Reconciler};

/// The size for which the first sync has a target. Below it, starting the process is much of the time.
pub const FULL_SIZE: usize = 1000;

/// First syncs for each run. One of two seconds takes a tenth more or less as the server's garbage collections fall.
pub const SHORT_SYNCS: u16 = 5;

pub fn rows(lab: &mut Lab, size: usize) -> Vec<Row> {
    let course = Course { rounds: lab.args.rounds, idle: Duration::from_secs(lab.args.idle), is_busy: false };
    let mut own = trial::run(&mut lab.site(Fleet::plain(size)), Agent::default(), course);
    let mut floor = lab.with(Tool::Floor, |lab| {
        let mut site = lab.site(Fleet::plain(size));
        let floor = Floor::new(&site);
        trial::run(&mut site, floor, Course { idle: Duration::ZERO, ..course })
    });
    // In turns, so that a change in the machine's pace touches both alike.
    for _ in 1..SHORT_SYNCS * lab.args.runs {
        own.first_sync.add(first_sync(lab, size, |_| Agent::default()));
        floor.iter_mut().for_each(|floor| floor.first_sync.add(first_sync(lab, size, Floor::new)));
    }
    eprintln!("        a commit's requests: {}", own.request_list.join(", "));
    lab.baselines.insert(size, own.clone());

    let layouts = [Tool::ArgoOne, Tool::ArgoMany].map(|layout| {
        lab.with(layout, |lab| {
            let mut site = lab.site(Fleet::plain(size));
            let argo = Argo::new(&site, layout == Tool::ArgoMany);
            let name = match argo.applications.len() {
                1 => "Argo CD, 1 Application".to_owned(),
                count => format!("Argo CD, {count} Applications"),
            };
            eprintln!("        {name}");
            (name, trial::run(&mut site, argo, course))
        })
    });
    let argo = |pick: fn(&Outcome) -> &Figure| -> Rival {
        let figures = layouts.iter().flatten().map(|(name, outcome)| (name.clone(), pick(outcome).clone()));
        figures.min_by(|a, b| a.1.median().total_cmp(&b.1.median()))
    };
    let floor = |pick: fn(&Outcome) -> &Figure| rival("floor", floor.as_ref().map(pick));
    let at_full_size = |goal| if size < FULL_SIZE { Free } else { goal };
    vec![
        Row::new("commit, from its webhook", size, &own.commit)
            .against(argo(|it| &it.commit), Better(10.0))
            .or_against(floor(|it| &it.commit), Within(1.5)),
        Row::new("hand edit, until undone", size, &own.edit)
            .against(argo(|it| &it.edit), Better(10.0))
            .or_against(floor(|it| &it.edit), Within(1.5)),
        Row::new("first sync", size, &own.first_sync)
            .against(argo(|it| &it.first_sync), at_full_size(Better(10.0)))
            .against(floor(|it| &it.first_sync), at_full_size(Within(1.25))),
        Row::new("peak memory", size, &own.memory).against(argo(|it| &it.memory), Better(10.0)),
        Row::new("CPU for a commit", size, &own.cpu).against(argo(|it| &it.cpu), Better(10.0)),
        Row::new("requests for a commit", size, &own.requests)
            .against(argo(|it| &it.requests), Free)
            .at_most(8.0),
        Row::new(format!("requests in {} s of rest", lab.args.idle), size, &own.idle_requests)
            .against(argo(|it| &it.idle_requests), Free)
            .at_most(0.0),
    ]
}

pub fn first_sync<R: Reconciler>(lab: &mut Lab, size: usize, new: impl Fn(&Site) -> R) -> Duration {
    let site = lab.site(Fleet::plain(size));
    trial::first_sync(&site, &mut new(&site))
}
