//! A commit's objects as they will be applied: normalized, adapted and checked.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::Commit;
use super::doubts::Doubts;
use super::memo::{Keyed, Memo};
use super::roster::Roster;
use crate::check::{Finding, Schemas, Scope, has_errors};
use crate::manifest::{Config, Id, Kind, Live, Object};
use crate::nim::gpus::{self, Ledger};
use crate::nim::{self, Adapted, Operator, Version};
use crate::parallel;
use crate::plan::{self, Change, Dependencies, Set, Terms};
use crate::report::Diff;

pub struct Desired {
    pub revision: String,
    /// Sorted by id.
    pub objects: Vec<Arc<Object>>,
    /// All objects before they were adapted.
    written: Vec<Arc<Object>>,
    /// Stopped models that are taken out of the cluster until they start again.
    pub absent: Vec<Arc<Object>>,
    /// Objects that stayed encrypted. They are neither compared nor deleted.
    pub encrypted: BTreeSet<Id>,
    pub findings: Vec<Finding>,
    pub config: Config,
    pub operator: Option<Operator>,
    pub(super) dependencies: Dependencies,
    pub(super) autoscaled: BTreeSet<Id>,
    /// False if the files could not be read as a set of objects, so that nothing can be said of changes.
    pub is_whole: bool,
}

/// What stands in for a cluster where there is none.
#[derive(Default)]
pub struct Assumptions<'a> {
    pub namespace: Option<&'a str>,
    pub operator: Option<Version>,
    pub crds: &'a [Arc<Value>],
}

#[derive(Default)]
pub(super) struct Memos {
    checked: Keyed<(Option<Operator>, Schemas), Memo<Alone>>,
    pub doubts: Doubts,
}

/// What an object shows by itself.
pub(super) struct Alone {
    findings: Vec<Finding>,
    has_dependencies: bool,
}

impl Memos {
    /// Checks those of the objects that are new, each by itself.
    pub fn check_each(
        &mut self,
        objects: &[Arc<Object>],
        operator: Option<Operator>,
        schemas: &Schemas,
    ) -> &Memo<Alone> {
        let memo = self.checked.within((operator, schemas.clone()));
        memo.update(objects, |object| Alone {
            findings: nim::check_object(object, operator, schemas),
            has_dependencies: plan::has_dependencies(object),
        });
        memo
    }
}

impl Desired {
    /// The whole way without a cluster. `base` is the commit that this one would replace.
    pub fn offline(commit: &Commit, assumed: &Assumptions, base: Option<&Desired>) -> Self {
        let (mut desired, schemas) = (Self::unchecked(commit, assumed), commit.schemas(assumed.crds, []));
        desired.operator = super::Platform::default().operator(assumed.operator, &schemas);
        desired.adapt(None);
        let has_dependencies = desired.check_each(&mut Memos::default(), &schemas);
        // Half a set would seem to lack what is only unreadable.
        if desired.is_whole {
            let (objects, operator) = (&desired.objects[..], desired.operator);
            let previous = &|id: &Id| Some(&base?.get(id)?.json);
            let context = nim::Context {
                objects,
                subjects: objects,
                previous,
                live: None,
                operator,
                schemas: &schemas,
                kubernetes: None,
            };
            desired.finish_checks(nim::check_set(&context), has_dependencies);
        }
        desired
    }

    /// Only as far as to know that the objects are a set: each well formed, and none twice.
    pub fn unchecked(commit: &Commit, assumed: &Assumptions) -> Self {
        let (schemas, mut roster) = (commit.schemas(assumed.crds, []), Roster::default());
        let namespace = commit.rendered.config.default_namespace(assumed.namespace);
        roster.update(&commit.rendered, |kind| is_namespaced(kind, &schemas).then_some(namespace));
        Self::new(commit, &roster)
    }

    pub(super) fn new(commit: &Commit, roster: &Roster) -> Self {
        let findings: Vec<_> = commit.rendered.findings.iter().chain(roster.findings()).cloned().collect();
        Self {
            is_whole: !has_errors(&findings),
            findings,
            encrypted: roster.encrypted(&commit.rendered),
            config: commit.rendered.config.clone(),
            ..Self::of(&commit.revision, roster.sorted.clone())
        }
    }

    /// The objects must be sorted by id.
    pub(super) fn of(revision: &str, objects: Vec<Arc<Object>>) -> Self {
        debug_assert!(objects.is_sorted_by_key(|object| &object.id));
        Self {
            revision: revision.to_owned(),
            written: objects.clone(),
            objects,
            absent: Vec::new(),
            encrypted: BTreeSet::new(),
            findings: Vec::new(),
            config: Config::default(),
            operator: None,
            dependencies: Dependencies::new(),
            autoscaled: BTreeSet::new(),
            is_whole: true,
        }
    }

    /// Adapts all of its objects, and returns those that are to be applied.
    pub(super) fn adapt(&mut self, live: Option<&Live>) -> Vec<Arc<Object>> {
        self.take_adapted(parallel::map_light(&self.objects, |object| {
            nim::adapt(object, self.operator, live)
        }))
    }

    /// Puts these, which are sorted by id, in place of its own, and returns those that are to be applied.
    pub(super) fn take_adapted(&mut self, all: Vec<Adapted>) -> Vec<Arc<Object>> {
        let mut present = Vec::new();
        for adapted in all {
            self.findings.extend(adapted.findings);
            if let Ok(index) = Object::position(&self.objects, &adapted.object.id) {
                self.objects[index] = adapted.object.clone();
            }
            if adapted.absent { &mut self.absent } else { &mut present }.push(adapted.object);
        }
        self.findings.extend(nim::log_noise(&present, self.operator));
        if !self.absent.is_empty() {
            self.objects.retain(|object| Object::find(&self.absent, &object.id).is_none());
        }
        present
    }

    /// Looks again only at the objects whose findings may have changed since the last pass.
    /// `touched` are those that differ from the cluster, or leave it.
    pub(super) fn check_against(
        &mut self,
        memos: &mut Memos,
        schemas: &Schemas,
        live: &Live,
        kubernetes: Option<(u32, u32)>,
        touched: &BTreeSet<&Id>,
    ) {
        memos.doubts.spread(live);
        let subjects = Vec::from_iter(memos.doubts.subjects(self).cloned());
        let previous = |id: &Id| match self.get(id).filter(|_| !touched.contains(id)) {
            // The same value, so that no rule looks for an edit among the defaults and the operator's rewrites.
            Some(same) if id.kind != nim::CACHE => Some(&same.json),
            _ => live.get(id),
        };
        let context = nim::Context {
            objects: &self.objects,
            subjects: &subjects,
            previous: &previous,
            live: Some(live),
            operator: self.operator,
            schemas,
            kubernetes,
        };
        let findings = memos.doubts.settle(nim::check_set(&context));
        let has_dependencies = self.check_each(memos, schemas);
        self.finish_checks(findings, has_dependencies);
    }

    /// Says whether any of them waits for another.
    fn check_each(&mut self, memos: &mut Memos, schemas: &Schemas) -> bool {
        let memo = memos.check_each(&self.objects, self.operator, schemas);
        self.findings.extend(memo.results().flat_map(|alone| &alone.findings).cloned());
        memo.results().any(|alone| alone.has_dependencies)
    }

    fn finish_checks(&mut self, of_the_set: Vec<Finding>, has_dependencies: bool) {
        self.findings.extend(nim::merge_repeats(of_the_set));
        if has_dependencies || !self.absent.is_empty() {
            let (dependencies, findings) = plan::dependencies(&[&self.objects[..], &self.absent].concat());
            self.findings.extend(findings);
            self.dependencies = dependencies;
        }
    }

    /// An autoscaler counts if Git declares it, or if it is live and not a member that is leaving.
    pub(super) fn note_autoscalers(&mut self, live: &Live, set: &Set) {
        let declared = Object::of_kind(&self.objects, Kind::HPA).map(|object| &object.json);
        self.autoscaled =
            plan::autoscaled(declared.chain(live.of_kind(&Kind::HPA).filter(|it| !set.owns(it))));
    }

    pub fn get(&self, id: &Id) -> Option<&Arc<Object>> {
        Object::find(&self.objects, id)
    }

    /// The objects that Git does not have the very same in `other`, provided that both have the same ids.
    pub(super) fn edits_of<'a>(&'a self, other: &Desired) -> Option<Vec<&'a Object>> {
        if self.written.len() != other.written.len() {
            return None;
        }
        let edits = self.written.iter().zip(&other.written).filter(|(new, old)| !Arc::ptr_eq(new, old));
        edits.map(|(new, old)| (new.id == old.id).then_some(&**new)).collect()
    }

    pub(super) fn declared(&self, id: &Id) -> Option<&Arc<Object>> {
        self.get(id).or_else(|| self.get_absent(id))
    }

    pub(super) fn get_absent(&self, id: &Id) -> Option<&Arc<Object>> {
        Object::find(&self.absent, id)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.iter().chain(&self.absent)
    }

    /// One object for each kind in each namespace.
    pub(super) fn samples(&self) -> impl Iterator<Item = &Object> {
        Object::runs(&self.objects).chain(Object::runs(&self.absent)).map(|run| &*run[0])
    }

    pub(super) fn terms<'a>(&'a self, set: &'a Set, adopt: bool) -> Terms<'a> {
        Terms { set, config: &self.config, autoscaled: &self.autoscaled, adopt }
    }

    pub(super) fn ledger(&self, before: &[&Value], live: Option<&Live>) -> Ledger {
        let ledger = gpus::ledger(before, &self.jsons(), live, self.config.gpu_budget, self.operator);
        Ledger { findings: nim::attach(&self.objects, ledger.findings), ..ledger }
    }

    /// Counts the GPUs, and adds what the ledger finds to the findings.
    pub fn weigh(&mut self, before: &[&Value], live: Option<&Live>) -> Ledger {
        let mut ledger = self.ledger(before, live);
        self.findings.append(&mut ledger.findings);
        ledger
    }

    /// What replacing another commit would do, as far as Git alone can tell.
    pub fn diff_from(mut self, base: &Desired) -> Diff {
        let changed = self.objects.iter().filter_map(|object| match base.get(&object.id) {
            Some(old) => Change::between(old, object),
            None => Some(Change::create(object)),
        });
        let set = Set::new("", "");
        let left =
            base.objects.iter().filter(|old| self.get(&old.id).is_none()).map(|old| {
                match plan::fate(&old.json, &set) {
                    plan::Fate::Delete => Change::delete(&old.json),
                    plan::Fate::Keep(why) => Change::new(plan::Action::Keep, &old.id).because(why),
                }
            });
        let changes: Vec<_> = changed.chain(left).collect();
        let deleted = changes
            .iter()
            .filter(|it| it.action == plan::Action::Delete && self.declared(&it.id).is_none())
            .count();
        let remaining = self.all().filter(|object| base.declared(&object.id).is_some()).count();
        let ledger = self.weigh(&self.replaces(base), None);
        Diff::new(changes, ledger, self.findings, plan::mass_deletion(deleted, remaining))
    }

    /// The objects of another commit, less those that leave with this one and are kept.
    pub(super) fn replaces<'a>(&self, base: &'a Desired) -> Vec<&'a Value> {
        let set = Set::new("", "");
        let is_replaced = |old: &&Arc<Object>| {
            self.declared(&old.id).is_some() || plan::fate(&old.json, &set) == plan::Fate::Delete
        };
        base.all().filter(is_replaced).map(|old| &old.json).collect()
    }

    pub fn jsons(&self) -> Vec<&Value> {
        self.all().map(|object| &object.json).collect()
    }
}

/// The best guess where there is no cluster to ask.
pub(super) fn is_namespaced(kind: &Kind, schemas: &Schemas) -> bool {
    match schemas.scope(kind) {
        Some(scope) => scope == Scope::Namespaced,
        None => kind.name.strip_prefix("Cluster").is_none_or(str::is_empty),
    }
}
