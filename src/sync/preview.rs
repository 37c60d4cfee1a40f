//! Compares each object locally, and asks the server's dry run only about those that differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::TryStreamExt;
use serde_json::Value;

use super::predict::{predict, without_usurpers};
use super::survey::Unseen;
use super::{Desired, Syncer};
use crate::check::{Finding, Schemas, Severity};
use crate::cluster::{Error, Mode, concurrently};
use crate::manifest::{Id, Json, Object};
use crate::plan::{self, Change, Comparison, Draft};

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
    /// Apply it untried. The answer tells the exact change, and only a refusal gets a dry run.
    Edit(Box<Draft>),
    /// Delete it, and make it again.
    Replace,
    /// The old object must be gone first.
    AwaitDeletion,
    /// Another tool or set, named here, manages it.
    Foreign(&'static str),
    Refuse(String),
}

impl Syncer {
    pub(super) async fn preview(
        &mut self,
        desired: &Desired,
        objects: &[Arc<Object>],
        unseen: &Unseen,
    ) -> Result<Vec<Step>> {
        let doubted: BTreeSet<&Id> =
            desired.findings.iter().filter(|it| is_schema_error(it)).flat_map(|it| &it.object).collect();
        let open = objects
            .iter()
            .filter(|object| !self.settled.holds(object) && !desired.encrypted.contains(&object.id));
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
            match step {
                Some(step) => steps.push(step),
                None => self.settled.insert(object, &self.mirror.live),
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
        let Some(live) = live else {
            return step(Some(Change::create(object)), Way::Apply(Some(answer.map(drop))));
        };

        let (predicted, verdict) = predict(&self.cluster, &draft, live, answer).await;
        if let Err(refusal) = &verdict
            && let Some((draft, predicted)) = without_usurpers(&self.cluster, &draft, live, refusal).await
        {
            return step(draft.change(object, live, &predicted), Way::Apply(Some(Ok(()))));
        }
        let change = draft.change(object, live, &predicted);
        match verdict {
            Ok(()) if change.is_none() && !draft.is_due() => Ok(None),
            Err(error) if is_immutable(&error) => match self.may_replace(&draft, live).await? {
                Ok(()) => step(
                    change.map(|change| change.because("recreated, since a field that cannot change does")),
                    Way::Replace,
                ),
                Err(advice) => step(change, Way::Refuse(format!("{error}; {advice}"))),
            },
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
    error.is_invalid() && WORDINGS.iter().any(|words| error.to_string().contains(words))
}

pub(super) fn is_schema_error(finding: &Finding) -> bool {
    finding.severity == Severity::Error && Schemas::RULES.contains(&finding.rule.as_str())
}
