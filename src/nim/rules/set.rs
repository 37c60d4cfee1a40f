//! What the rules that look beyond one object can ask.

use serde_json::Value;

use super::{Context, Subject};
use crate::manifest::{Id, Kind, Object};
use crate::nim::needs::{Need, needs};
use crate::nim::{CACHE, GROUP, Model, models};

pub struct Set<'a> {
    pub context: Context<'a>,
    /// The objects of NVIDIA's group.
    pub subjects: Vec<Subject<'a>>,
    needs: Vec<(&'a Object, Need<'a>)>,
}

impl<'a> Set<'a> {
    pub fn new(context: &Context<'a>) -> Self {
        let ours =
            context.subjects.iter().filter(|object| object.id.kind.group == GROUP && !object.is_encrypted());
        let subjects: Vec<_> = ours.map(|object| Subject::new(object, context.operator)).collect();
        let needs = subjects
            .iter()
            .flat_map(|subject| needs(&subject.object.json).into_iter().map(|need| (subject.object, need)));
        Self { context: *context, needs: needs.collect(), subjects }
    }

    /// The enabled models, each with the object that declares it.
    pub fn models(&self) -> impl Iterator<Item = (&'a Object, &Model<'a>)> {
        self.subjects.iter().flat_map(|subject| subject.models.iter().map(|model| (subject.object, model)))
    }

    pub fn caches(&self) -> impl Iterator<Item = &'a Object> {
        self.subjects.iter().map(|subject| subject.object).filter(|object| object.id.kind == CACHE)
    }

    pub fn needs(&self, kind: Kind) -> impl Iterator<Item = &(&'a Object, Need<'a>)> {
        self.needs.iter().filter(move |(_, need)| need.id.kind == kind)
    }

    pub fn declared(&self, id: &Id) -> Option<&'a Object> {
        Object::find(self.context.objects, id).map(AsRef::as_ref)
    }

    pub fn live(&self, id: &Id) -> Option<&'a Value> {
        self.context.live?.get(id)
    }

    /// The object as it will be after this commit, as far as is known.
    pub fn get(&self, id: &Id) -> Option<&'a Value> {
        self.declared(id).map(|object| &object.json).or_else(|| self.live(id))
    }

    /// Whether neither the commit nor the cluster has it. Never so without a cluster.
    pub fn lacks(&self, id: &Id) -> bool {
        self.context.live.is_some_and(|live| live.lacks(id)) && self.declared(id).is_none()
    }

    pub fn previous(&self, id: &Id) -> Option<&'a Value> {
        (self.context.previous)(id)
    }

    /// The same model before this commit, if it was enabled.
    pub fn earlier(&self, object: &Object, model: &Model) -> Option<Model<'a>> {
        models(self.previous(&object.id)?)
            .into_iter()
            .find(|earlier| earlier.enabled && earlier.id == model.id)
    }
}
