//! What a commit would do to the cluster, and what speaks against it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::Desired;
use super::leaving::Leaving;
use super::preview::{Step, Way, is_schema_error};
use crate::check::{Finding, Severity};
use crate::manifest::{Id, Kind, Live};
use crate::nim::gpus::Ledger;
use crate::plan::{self, Action, Change};
use crate::report::Diff;

pub struct Plan {
    pub desired: Desired,
    pub ledger: Ledger,
    pub(super) steps: Vec<Step>,
    pub(super) leaving: Vec<Leaving>,
    /// Writes to what the operator made for members that do not change.
    pub(super) repairs: Vec<Change>,
    pub(super) former: Former,
}

/// What each object that the plan touches was before, if it was there.
#[derive(Default)]
pub(super) struct Former(BTreeMap<Id, Option<Arc<Value>>>);

impl Former {
    /// The whole set as it was. What the plan does not touch is as Git has it.
    pub fn objects<'a>(&'a self, desired: &'a Desired) -> Vec<&'a Value> {
        let untouched = desired.objects.iter().filter(|object| !self.0.contains_key(&object.id));
        untouched.map(|object| &object.json).chain(self.0.values().flatten().map(Arc::as_ref)).collect()
    }
}

impl Plan {
    pub(super) fn unworkable(desired: Desired) -> Self {
        Self {
            desired,
            ledger: Ledger::default(),
            steps: Vec::new(),
            leaving: Vec::new(),
            repairs: Vec::new(),
            former: Former::default(),
        }
    }

    pub(super) fn new(mut desired: Desired, steps: Vec<Step>, leaving: Vec<Leaving>, live: &Live) -> Self {
        let redefined = redefined_kinds(&steps);
        let is_accepted = |id: &Id| {
            let step = steps.binary_search_by(|step| step.object.id.cmp(id)).map(|index| &steps[index].way);
            !redefined.contains(&id.kind)
                && matches!(step, Err(_) | Ok(Way::Apply(Some(Ok(()))) | Way::Replace))
        };
        // The server has the last word on its own schemas.
        desired.findings.retain(|finding| {
            !(is_schema_error(finding) && finding.object.as_ref().is_some_and(is_accepted))
        });
        for Step { object, way, .. } in &steps {
            if let Way::Foreign(manager) = way {
                let finding =
                    Finding::error("managed-elsewhere", format!("{} is managed by {manager}", object.id));
                let fix = "stop that from syncing it, then pass --adopt to take it over as it runs";
                desired.findings.push(finding.on(object, "metadata.name").fix(fix));
            }
        }
        // A model that is kept runs on, and counts like any other workload outside the set.
        let deleted = leaving.iter().filter(|it| it.is_deletion()).flat_map(|it| &it.change);
        let touched = steps.iter().map(|step| &step.object.id).chain(deleted.map(|it| &it.id));
        let former = Former(touched.map(|id| (id.clone(), live.share(id))).collect());
        Self { steps, leaving, former, ..Self::unworkable(desired) }
    }

    /// Counts the GPUs, and returns what the ledger finds.
    pub(super) fn weigh(&mut self, live: &Live) -> Vec<Finding> {
        // Nothing was read for a commit that is no set, so the mirror shows only what earlier ones needed.
        let live = self.desired.is_whole.then_some(live);
        self.ledger = self.desired.ledger(&self.former.objects(&self.desired), live);
        std::mem::take(&mut self.ledger.findings)
    }

    /// Adds what the server said to the dry runs, for commands that go no further.
    pub fn add_refusals(&mut self) {
        let redefined = redefined_kinds(&self.steps);
        let faulty: BTreeSet<_> = self
            .desired
            .findings
            .iter()
            .filter(|it| it.severity == Severity::Error)
            .flat_map(|it| it.object.clone())
            .collect();
        let mut findings = Vec::new();
        for Step { object, way, .. } in self.steps.iter().filter(|step| !faulty.contains(&step.object.id)) {
            let is_new_namespace = self.creates(&Kind::NAMESPACE.id("", &object.id.namespace));
            let finding = match way {
                Way::Apply(Some(Err(error))) if error.is_denied() => Finding::note(
                    "not-tried",
                    format!("changes were compared locally, since a dry run needs more rights ({error})"),
                ),
                Way::Apply(Some(Err(_))) if redefined.contains(&object.id.kind) => Finding::note(
                    "not-tried",
                    format!("the server cannot try a {} until its new CRD is applied", object.id.kind.name),
                ),
                Way::Apply(Some(Err(error))) if !(is_new_namespace && error.is_not_found()) => {
                    plan::refused(object, &error.to_string())
                }
                Way::Refuse(why) => plan::refused(object, why),
                _ => continue,
            };
            findings.extend((findings.last() != Some(&finding)).then_some(finding));
        }
        self.desired.findings.extend(findings);
    }

    /// The writes, the repairs, and then what leaves.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        let written = self.steps.iter().flat_map(|step| &step.change).chain(&self.repairs);
        written.chain(self.leaving.iter().flat_map(|it| &it.change))
    }

    pub(super) fn creates(&self, id: &Id) -> bool {
        let step = self.steps.binary_search_by(|step| step.object.id.cmp(id));
        step.is_ok_and(|index| {
            self.steps[index].change.as_ref().is_some_and(|change| change.action == Action::Create)
        })
    }

    pub(super) fn first_error(&self) -> Option<String> {
        let mut errors = self.desired.findings.iter().filter(|finding| finding.severity == Severity::Error);
        let first = errors.next()?.brief();
        Some(match errors.count() {
            0 => first,
            more => format!("{first} (and {more} more)"),
        })
    }

    /// Says what the commit would delete, if that is too much to do unasked.
    pub fn mass_deletion(&self) -> Option<String> {
        let deleted: usize = self.leaving.iter().map(|leaving| leaving.toll).sum();
        let joining =
            self.changes().filter(|it| [Action::Create, Action::Adopt].contains(&it.action)).count();
        plan::mass_deletion(deleted, self.desired.all().count() - joining)
    }

    pub fn into_diff(mut self) -> Diff {
        self.add_refusals();
        let (changes, mass_deletion) = (self.changes().cloned().collect(), self.mass_deletion());
        Diff::new(changes, self.ledger, self.desired.findings, mass_deletion)
    }
}

/// The kinds whose CRDs these steps change.
fn redefined_kinds(steps: &[Step]) -> BTreeSet<Kind> {
    steps
        .iter()
        .filter(|step| step.object.id.kind == Kind::CRD)
        .map(|step| Kind::defined_by(&step.object.json))
        .collect()
}
