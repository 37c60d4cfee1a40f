//! The commands that talk to a cluster.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use sandbox::{Program, free_port, programs};

use crate::agent::call;
use crate::figure::Figure;
use crate::fleet::{Fleet, ROOT};
use crate::lab::{Lab, Site, nimsync_binary, time, times};
use crate::race::FULL_SIZE;
use crate::table::Goal::{Better, Free};
use crate::table::{Row, rival};
use crate::{Tool, api, lab};

/// The tag that a fleet's first upgrade gives.
pub const NEW_TAG: &str = "2.0.1";

pub fn sync_and_diff(lab: &mut Lab, size: usize) -> Vec<Row> {
    let own = apply_and_compare(lab, size, sync, |site| site.nimsync(&["diff", ROOT]));
    let kubectl = lab.with(Tool::Kubectl, |lab| {
        apply_and_compare(
            lab,
            size,
            |site| kubectl(site, &["apply", "--validate=false"]),
            |site| kubectl(site, &["diff", "--concurrency=8"]),
        )
    });
    let goal = Better(if size < FULL_SIZE { 2.0 } else { 8.0 });
    let rows = [("first `sync`", Free), ("`sync` with nothing to do", goal), ("`diff` of one change", goal)];
    let row = |(index, (what, goal))| {
        Row::new(what, size, &own[index])
            .against(rival("kubectl", kubectl.as_ref().map(|it| &it[index])), goal)
    };
    rows.into_iter().enumerate().map(row).collect()
}

/// The first apply, one with nothing to do, and the diff of one change.
fn apply_and_compare(
    lab: &mut Lab,
    size: usize,
    apply: fn(&Site) -> Command,
    diff: fn(&Site) -> Command,
) -> [Figure; 3] {
    let (runs, mut site) = (lab.args.runs, lab.site(Fleet::plain(size)));
    site.fleet.check_out();
    let first = times(1, apply(&site), 0, "");
    let again = times(runs, apply(&site), 0, "");
    site.assert_in_sync();
    site.fleet.upgrade();
    site.fleet.check_out();
    [first, again, times(runs, diff(&site), 1, NEW_TAG)]
}

pub fn tools(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (runs, mut site) = (lab.args.runs, lab.site(Fleet::plain(size)));
    for round in 0..3 {
        if round > 0 {
            site.fleet.upgrade();
        }
        site.fleet.check_out();
        time(&mut sync(&site), 0, "");
    }
    let applied = site.fleet.head();
    site.fleet.upgrade();
    site.fleet.check_out();

    let last = site.fleet.models[size - 1]["metadata"]["name"].as_str().unwrap();
    let import = |run| {
        let folder = site.home.path().join(format!("import-{run}"));
        let elapsed = time(site.nimsync(&["import"]).arg(&folder), 0, "");
        time(lab::command(nimsync_binary(), &["render"], &site.fleet, &site.home).arg(folder), 0, last);
        elapsed
    };
    let scale = |run: u16| {
        let mut command = site.nimsync(&["scale", "--path", ROOT, &format!("{last}={}", run + 2)]);
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Sandbox")
                .env(format!("GIT_{role}_EMAIL"), "sandbox@example.com");
        }
        time(&mut command, 0, "Committed")
    };
    let review = site.nimsync(&["review", "--path", ROOT, "--base", &applied, "--cluster"]);
    let figures = [
        ("`status`", times(runs, site.nimsync(&["status", "-o", "json"]), 0, last)),
        ("`history`", times(runs, site.nimsync(&["history"]), 0, &applied[..7])),
        ("`review --cluster`", times(runs, review, 0, "2.0.3")),
        ("`import`", (0..runs).map(import).collect()),
        ("`ui`, from its start to its page", (0..runs).map(|_| first_page(&site, last)).collect()),
        ("`scale`", (0..runs).map(scale).collect()),
    ];
    figures.iter().map(|(what, figure)| Row::new(*what, size, figure)).collect()
}

fn first_page(site: &Site, model: &str) -> Duration {
    let (port, start) = (free_port(), Instant::now());
    let mut ui =
        site.home.spawn("ui", &mut site.nimsync(&["ui", "--listen", &format!("127.0.0.1:{port}")])).unwrap();
    while !call(port, "GET / HTTP/1.0").is_some_and(|page| page.contains(model)) {
        ui.ensure_running().unwrap();
        assert!(start.elapsed() < Duration::from_secs(60), "the page never showed {model}");
        sleep(Duration::from_millis(5));
    }
    start.elapsed()
}

pub fn prune(lab: &mut Lab, size: usize) -> Vec<Row> {
    let mut site = lab.site(Fleet::plain(size));
    site.fleet.check_out();
    time(&mut sync(&site), 0, "");
    site.fleet.empty();
    site.fleet.check_out();
    let own = time(sync(&site).arg("--allow-mass-delete"), 0, "").into();
    site.assert_in_sync();
    drop(site);

    let floor = lab.with(Tool::Floor, |lab| {
        let site = lab.site(Fleet::plain(size));
        site.api.send(site.applies());
        let delete = |model| api::delete(&api::path(model, &site.namespace));
        let (deletions, start) = (site.fleet.models.iter().map(delete).collect::<Vec<_>>(), Instant::now());
        site.api.send(deletions);
        Figure::from(start.elapsed())
    });
    vec![Row::new("`sync` that prunes all", size, &own).against(rival("floor", &floor), Free)]
}

fn sync(site: &Site) -> Command {
    site.nimsync(&["sync", ROOT, "--no-wait"])
}

fn kubectl(site: &Site, arguments: &[&str]) -> Command {
    let mut command = site.command(programs::path(Program::Kubectl), arguments);
    command.args(["--server-side", "--recursive", "--filename", ROOT, "--namespace", &site.namespace]);
    command
}
