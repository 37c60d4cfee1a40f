//! The commands that need no cluster.

use sandbox::{Program, Scratch, programs};

use crate::Tool;
use crate::commands::NEW_TAG;
use crate::fleet::{Fleet, ROOT, Shape};
use crate::lab::{Lab, OPERATOR, command, nimsync_binary, times};
use crate::race::FULL_SIZE;
use crate::table::Goal::{Free, Within};
use crate::table::{Row, rival};

pub fn rows(lab: &mut Lab, size: usize) -> Vec<Row> {
    let (runs, home) = (lab.args.runs, Scratch::new().unwrap());
    let upgraded = |shape| {
        let mut fleet = Fleet::new(size, shape);
        fleet.upgrade();
        fleet.check_out();
        fleet
    };
    let kustomize = lab.with(Tool::Kustomize, |_| {
        let (program, fleet) = (programs::path(Program::Kustomize), upgraded(Shape::Kustomize));
        times(runs, command(program, &["build", ROOT], &fleet, &home), 0, NEW_TAG)
    });

    let fleet = upgraded(Shape::Plain);
    let nimsync = |arguments: &[&str], words| {
        let mut command = command(nimsync_binary(), arguments, &fleet, &home);
        command.args(["--path", ROOT, "--operator", OPERATOR]);
        times(runs, command, 0, words)
    };
    let render = nimsync(&["render"], NEW_TAG);
    let at_full_size = |goal| if size < FULL_SIZE { Free } else { goal };
    let row = |what, figure, sides| {
        Row::new(what, size, &figure)
            .against(rival("`render`", &render), at_full_size(Within(2.0 * sides)))
            .against(rival("`kustomize build`", &kustomize), at_full_size(Within(1.0)))
    };
    let mut rows = vec![
        row("`check`", nimsync(&["check", "-o", "json"], "findings"), 1.0),
        row("`review`, two sides", nimsync(&["review", "--base", "HEAD~1"], NEW_TAG), 2.0),
    ];
    if let Some(crds) = sandbox::shared(&format!("nim-operator/crds/v{OPERATOR}")) {
        let check = nimsync(&["check", "-o", "json", "--crds", crds.to_str().unwrap()], "findings");
        rows.push(row("`check` with NVIDIA's CRDs", check, 1.0));
    }
    rows
}
