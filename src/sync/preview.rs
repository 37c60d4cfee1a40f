//! Compares each object locally, and asks the server's dry run only about those that differ.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use futures::TryStreamExt;
use serde_json::Value;

use super::prune::Leaving;
use super::survey::Unseen;
use super::{Desired, Syncer};
use crate::check::{Finding, Schemas, Severity};
use crate::cluster::{Error, Mode, concurrently};
use crate::manifest::{Id, Ignore, Json, Kind, Live, Object, redact};
use crate::nim::gpus::Ledger;
use crate::plan::{self, Action, Change, Comparison, Draft, Set};
use crate::report::Diff;

pub struct Plan {
    pub desired: Desired,
    pub ledger: Ledger,
    pub(super) steps: Vec<Step>,
    pub(super) leaving: Vec<Leaving>,
}

/// An object that is not as Git has it.
pub(super) struct Step {
    pub object: Arc<Object>,
    /// None if only the set's bookkeeping changes.
    pub change: Option<Change>,
    pub way: Way,
}

pub(super) enum Way {
    /// With the server's answer to the dry run, if there was one.
    Apply(Option<Result<(), Error>>),
    /// Delete it, and make it again.
    Replace,
    /// The old object must be gone first.
    AwaitDeletion,
    /// Another tool or set, named here, manages it.
    Foreign(&'static str),
    Refuse(String),
}

/// The objects that were found to be as Git has them, each with the live version that was.
#[derive(Default)]
pub(super) struct Settled {
    objects: HashMap<Id, (Arc<Object>, String)>,
    terms: (Vec<Ignore>, BTreeSet<Id>),
}

impl Settled {
    pub fn has(&self, object: &Arc<Object>) -> bool {
        self.version(object).is_some()
    }

    fn version(&self, object: &Arc<Object>) -> Option<&str> {
        let (known, version) = self.objects.get(&object.id)?;
        (Arc::ptr_eq(known, object) || known.json == object.json).then_some(version)
    }

    pub fn insert(&mut self, object: &Arc<Object>, live: &Value) {
        self.objects.insert(object.id.clone(), (object.clone(), live.resource_version().to_owned()));
    }

    pub fn remove(&mut self, id: &Id) {
        self.objects.remove(id);
    }
}

impl Syncer {
    pub(super) async fn preview(
        &mut self,
        desired: &Desired,
        objects: &[Arc<Object>],
        unseen: &Unseen,
    ) -> Result<Vec<Step>> {
        if (&self.settled.terms.0, &self.settled.terms.1) != (&desired.config.ignore, &desired.autoscaled) {
            self.settled = Settled {
                objects: HashMap::new(),
                terms: (desired.config.ignore.clone(), desired.autoscaled.clone()),
            };
        }
        let live = &self.mirror.live;
        let is_settled = |object: &Arc<Object>| {
            live.get(&object.id).is_some_and(|it| Some(it.resource_version()) == self.settled.version(object))
        };
        let doubted: BTreeSet<&Id> =
            desired.findings.iter().filter(|it| is_schema_error(it)).flat_map(|it| &it.object).collect();
        let open =
            objects.iter().filter(|object| !is_settled(object) && !desired.encrypted.contains(&object.id));
        let previews = open.map(async |object| {
            let step = match unseen.get(&object.id) {
                Some(error) => {
                    Some(Step { object: object.clone(), change: None, way: Way::Refuse(error.to_string()) })
                }
                None => {
                    self.preview_one(desired, object, self.options.preview || doubted.contains(&object.id))
                        .await?
                }
            };
            Ok::<_, Error>((object, step))
        });
        let previews: Vec<_> = concurrently(previews).try_collect().await?;

        let mut steps = Vec::new();
        for (object, step) in previews {
            match (step, self.mirror.live.get(&object.id)) {
                (Some(step), _) => steps.push(step),
                (None, live) => live.into_iter().for_each(|live| self.settled.insert(object, live)),
            }
        }
        steps.sort_by(|a, b| a.object.id.cmp(&b.object.id));
        Ok(steps)
    }

    async fn preview_one(
        &self,
        desired: &Desired,
        object: &Arc<Object>,
        tries_creation: bool,
    ) -> Result<Option<Step>, Error> {
        let step = |change, way| Ok(Some(Step { object: object.clone(), change, way }));
        let converted = self.in_version_of(object).await?;
        let live = converted.as_ref().or(self.mirror.live.get(&object.id));
        if live.is_none() && !tries_creation {
            return step(Some(Change::create(object)), Way::Apply(None));
        }
        let draft = match plan::compare(object, live, desired.terms(&self.store.set, self.options.adopt)) {
            Comparison::Foreign(manager) => return step(None, Way::Foreign(manager)),
            _ if live.is_some_and(Json::is_terminating) => {
                return step(Some(Change::create(object)), Way::AwaitDeletion);
            }
            Comparison::Current => return Ok(None),
            Comparison::Differs(draft) => draft,
        };
        let answer = match self.cluster.apply(&draft.body, Mode::DryRun).await {
            // Someone who may only read still gets a diff.
            Err(error) if !(error.is_refusal() || error.is_denied() && self.options.preview) => {
                return Err(error);
            }
            answer => answer,
        };
        let verdict = answer.as_ref().map(drop).map_err(Error::clone);
        let Some(live) = live else { return step(Some(Change::create(object)), Way::Apply(Some(verdict))) };

        let change = draft.change(object, live, &self.predict(&draft, live, answer).await);
        match verdict {
            Ok(()) if change.is_none() && !draft.is_due() => Ok(None),
            Err(error) if is_immutable(&error) => match self.may_replace(&draft, live).await? {
                Ok(()) => step(
                    change.map(|change| change.because("recreated, since a field that cannot change does")),
                    Way::Replace,
                ),
                Err(advice) => step(change, Way::Refuse(format!("{error}; {advice}"))),
            },
            // The dry run could not take the stale fields out first.
            Err(_) if draft.takeover_patch().is_some() => step(change, Way::Apply(None)),
            verdict => step(change, Way::Apply(Some(verdict))),
        }
    }

    /// The mirror holds each kind in one version, and Git may use several.
    pub(super) async fn in_version_of(&self, object: &Object) -> Result<Option<Value>, Error> {
        let differs = self
            .mirror
            .live
            .get(&object.id)
            .is_some_and(|live| live["apiVersion"] != object.json["apiVersion"]);
        match self.cluster.resource_of(&object.json) {
            Ok(resource) if differs => {
                self.cluster.get(&resource, &object.id.namespace, &object.id.name).await
            }
            _ => Ok(None),
        }
    }

    /// The object as it will be after the apply.
    async fn predict(&self, draft: &Draft, live: &Value, answer: Result<Value, Error>) -> Value {
        let is_answered = answer.is_ok();
        let mut predicted = answer.unwrap_or_else(|_| draft.overlay(live));
        if draft.remove_stale(&mut predicted) && is_answered {
            // Only the server knows which of the removed fields come back as defaults.
            predicted["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            return self.cluster.replace(&predicted, Mode::DryRun).await.unwrap_or(predicted);
        }
        predicted
    }

    async fn may_replace(&self, draft: &Draft, live: &Value) -> Result<Result<(), String>, Error> {
        if let Err(advice) = plan::is_replaceable(&draft.body, live, &self.store.set) {
            return Ok(Err(advice));
        }
        // The server validates before it notices that the name is taken.
        match self.cluster.create(&draft.body, Mode::DryRun).await {
            Err(error) if !error.is_refusal() => Err(error),
            Err(error) if !error.is_conflict() => {
                Ok(Err(format!("it is not recreated, since the new one is refused too: {error}")))
            }
            _ => Ok(Ok(())),
        }
    }
}

fn is_immutable(error: &Error) -> bool {
    const WORDINGS: [&str; 5] =
        ["immutable", "may not change", "cannot change", "updates to ", "updates may not"];
    error.code() == Some(422) && WORDINGS.iter().any(|words| error.to_string().contains(words))
}

fn is_schema_error(finding: &Finding) -> bool {
    finding.severity == Severity::Error && Schemas::RULES.contains(&finding.rule.as_str())
}

/// The server's words about an object, without the secrets that they may quote.
pub(super) fn refusal(object: &Object, words: &str) -> String {
    redact::values(words, &plan::secrets_of(object))
}

impl Plan {
    pub(super) fn unworkable(desired: Desired) -> Self {
        Self { desired, ledger: Ledger::default(), steps: Vec::new(), leaving: Vec::new() }
    }

    pub(super) fn new(mut desired: Desired, steps: Vec<Step>, leaving: Vec<Leaving>) -> Self {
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
        Self { steps, leaving, ..Self::unworkable(desired) }
    }

    pub(super) fn weigh(&mut self, live: &Live, set: &Set) {
        let is_counted = |id: &Id, object: &Value| {
            id.kind.group == crate::nim::GROUP
                && (self.desired.get(id).is_some()
                    || set.owns(object) && object.annotation(plan::KEPT).is_none())
        };
        let before: Vec<_> =
            live.iter().filter(|(id, object)| is_counted(id, object)).map(|(_, object)| object).collect();
        self.ledger = self.desired.weigh(&before, Some(live));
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
                    refused(object, &error.to_string())
                }
                Way::Refuse(why) => refused(object, why),
                _ => continue,
            };
            findings.extend((findings.last() != Some(&finding)).then_some(finding));
        }
        self.desired.findings.extend(findings);
    }

    /// The plan's changes, sorted by object.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.steps.iter().flat_map(|step| &step.change).chain(self.leaving.iter().flat_map(|it| &it.change))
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
        let created = self.changes().filter(|change| change.action == Action::Create).count();
        plan::mass_deletion(deleted, self.desired.all().count() - created)
    }

    pub fn into_diff(mut self) -> Diff {
        self.add_refusals();
        let (changes, mass_deletion) = (self.changes().cloned().collect(), self.mass_deletion());
        Diff::new(changes, self.ledger, self.desired.findings, mass_deletion)
    }
}

fn refused(object: &Object, why: &str) -> Finding {
    Finding::error("refused", refusal(object, &format!("the server refuses {}: {why}", object.id)))
        .on(object, "")
}

/// The kinds whose CRDs these steps change.
fn redefined_kinds(steps: &[Step]) -> BTreeSet<Kind> {
    steps
        .iter()
        .filter(|step| step.object.id.kind == Kind::CRD)
        .map(|step| Kind::defined_by(&step.object.json))
        .collect()
}
