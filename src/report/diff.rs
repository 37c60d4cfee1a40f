use serde::Serialize;

use crate::check::Finding;
use crate::nim::gpus::{Gpus, Ledger, ModelChange};
use crate::plan::Change;

/// What a commit would do, before it is applied.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Diff {
    pub changes: Vec<Change>,
    pub gpus: Gpus,
    pub models: Vec<ModelChange>,
    pub findings: Vec<Finding>,
}

impl Diff {
    /// `mass_deletion` says what the guard would hold the commit for, if it would.
    pub fn new(
        changes: Vec<Change>,
        ledger: Ledger,
        mut findings: Vec<Finding>,
        mass_deletion: Option<String>,
    ) -> Self {
        findings.extend(mass_deletion.map(|why| {
            Finding::warning("mass-deletion", format!("this commit will be held: {why}"))
                .fix("release it with `nimsync approve`, or sync with --allow-mass-delete")
        }));
        Self { changes, gpus: ledger.gpus, models: ledger.models, findings }
    }
}
