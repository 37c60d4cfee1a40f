//! A model that moves between owners: from a NIMService into a pipeline, out of one, or from one to another.
//!
//! The operator skips for good a member whose name is taken, and a NIMService that a pipeline made goes with
//! that pipeline. So the new owner is written only once the old NIMService is gone.

use serde_json::Value;

use super::preview::Step;
use super::{Desired, Syncer};
use crate::health::Verdict;
use crate::manifest::{Id, Json, Kind, Object};
use crate::nim;
use crate::plan::{self, Change, Fate};

/// A live NIMService that has the name of a model in Git, and another owner.
pub(super) struct Namesake<'a> {
    resource: &'a Value,
    /// The pipeline that made it, or else itself.
    owner: Id,
}

impl Syncer {
    /// One that this commit takes away, and that must be gone before the object is written.
    pub(super) fn leaving_namesake(&self, desired: &Desired, object: &Object) -> Option<Namesake<'_>> {
        self.namesakes(object).into_iter().find(|namesake| self.is_leaving(desired, namesake))
    }

    pub(super) fn explain_handovers(&self, desired: &mut Desired, steps: &mut [Step]) {
        for Step { object, change, .. } in steps {
            let Some(Namesake { resource, owner }) = self.leaving_namesake(desired, object) else { continue };
            let name = resource.name();
            let why = format!(
                "takes {name} over from {owner}, so that model stops and starts again; its volume stays"
            );
            // The live NIMService is not adopted, since it goes with its pipeline.
            let own =
                if object.id.kind == nim::SERVICE { Some(Change::create(object)) } else { change.take() };
            *change = own.map(|change| change.because(why));
            desired.findings.retain(|it| {
                it.is_error() || it.rule != "duplicate-model" || it.object.as_ref() != Some(&object.id)
            });
        }
    }

    pub(super) fn handover_obstacle(&self, desired: &Desired, id: &Id) -> Option<Verdict> {
        let Namesake { resource, owner } = self.leaving_namesake(desired, desired.get(id)?)?;
        let is_untouched = self.mirror.live.get(&owner).is_some_and(|it| !it.is_terminating());
        let is_spared = match desired.get(&owner) {
            Some(_) => self.tracks.is_refused(&owner),
            None => is_untouched && self.tracks.has_refusals(),
        };
        let name = resource.name();
        Some(match is_spared {
            true => Verdict::failed(format!("was not applied, since a refusal left {name} with {owner}")),
            false => Verdict::progressing(format!("waits for the old NIMService {name} to go")),
        })
    }

    fn namesakes(&self, object: &Object) -> Vec<Namesake<'_>> {
        if ![nim::PIPELINE, nim::SERVICE].contains(&object.id.kind) {
            return Vec::new();
        }
        let models = nim::models(&object.json).into_iter().filter(|model| model.enabled);
        let namesakes = models.filter_map(|model| {
            let resource = self.mirror.live.get(&model.id)?;
            let pipeline = resource.owners().iter().find(|owner| Kind::of(owner) == nim::PIPELINE);
            let owner =
                pipeline.map_or(model.id, |it| nim::PIPELINE.id(&object.id.namespace, it["name"].text()));
            (owner != object.id).then_some(Namesake { resource, owner })
        });
        namesakes.collect()
    }

    fn is_leaving(&self, desired: &Desired, Namesake { resource, owner }: &Namesake) -> bool {
        let (live, set) = (&self.mirror.live, &self.store.set);
        match (live.get(owner), desired.get(owner)) {
            _ if resource.is_terminating() => true,
            (None, _) => live.lacks(owner),
            (Some(old), _) if old.is_terminating() => true,
            (Some(old), _) if !set.owns(old) || self.store.record.suspension_of(owner).is_some() => false,
            (Some(old), None) => plan::fate(old, set) == Fate::Delete,
            (Some(_), Some(new)) => {
                let is_dropped =
                    !nim::models(&new.json).iter().any(|it| it.enabled && it.id.name == resource.name());
                // Pipelines that trade members would wait for each other.
                is_dropped && self.namesakes(new).iter().all(|it| desired.get(&it.owner).is_none())
            }
        }
    }
}
