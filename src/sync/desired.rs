//! A commit's objects as they will be applied: normalized, adapted and checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::Commit;
use super::memo::Keyed;
use crate::check::{Finding, Schemas, Scope, has_errors};
use crate::manifest::{Config, Id, Kind, Live, Object};
use crate::nim::gpus::{self, Ledger};
use crate::nim::{self, Operator, Version};
use crate::plan::{self, Change, Dependencies, Set, Terms};
use crate::report::Diff;

pub struct Desired {
    pub revision: String,
    /// Sorted by id.
    pub objects: Vec<Arc<Object>>,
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

/// The default namespace, and for each kind whether it has one.
type Placement = (String, BTreeMap<Kind, bool>);

#[derive(Default)]
pub(super) struct Memos {
    normalized: Keyed<Placement, Result<Arc<Object>, Box<Finding>>>,
    checked: Keyed<(Option<Operator>, Schemas), Vec<Finding>>,
}

impl Desired {
    /// The whole way without a cluster. `base` is the commit that this one would replace.
    pub fn offline(commit: &Commit, assumed: &Assumptions, base: Option<&Desired>) -> Self {
        let schemas = super::Platform::default().schemas(assumed.crds, commit);
        let mut memos = Memos::default();
        let mut desired =
            Self::normalize(commit, assumed.namespace, &mut memos, |kind| is_namespaced(kind, &schemas));
        desired.adapt(super::Platform::default().operator(assumed.operator, &schemas), None);
        desired.check(&mut memos, &schemas, &|id| Some(&base?.get(id)?.json), None, None);
        desired
    }

    /// Only as far as to know that the objects are a set: each well formed, and none twice.
    pub fn unchecked(commit: &Commit, assumed: &Assumptions) -> Self {
        let schemas = super::Platform::default().schemas(assumed.crds, commit);
        Self::normalize(commit, assumed.namespace, &mut Memos::default(), |kind| {
            is_namespaced(kind, &schemas)
        })
    }

    pub(super) fn normalize(
        commit: &Commit,
        namespace: Option<&str>,
        memos: &mut Memos,
        is_namespaced: impl Fn(&Kind) -> bool,
    ) -> Self {
        let rendered = &commit.rendered;
        let namespace = namespace.or(rendered.config.namespace.as_deref()).unwrap_or("default");
        let kinds: BTreeSet<_> = rendered.objects.iter().map(|object| &object.id.kind).collect();
        let scopes: BTreeMap<_, _> =
            kinds.into_iter().map(|kind| (kind.clone(), is_namespaced(kind))).collect();
        let memo = memos.normalized.within((namespace.to_owned(), scopes.clone()));

        let (mut objects, mut findings) = (Vec::new(), rendered.findings.clone());
        let mut encrypted = BTreeSet::new();
        for written in &rendered.objects {
            match memo
                .get(written, || plan::normalize(written, scopes[&written.id.kind].then_some(namespace)))
            {
                Ok(object) => {
                    encrypted.extend(rendered.encrypted.contains(&written.id).then(|| object.id.clone()));
                    objects.push(object.clone());
                }
                Err(finding) => findings.push(Finding::clone(finding)),
            }
        }
        memo.end_round();
        objects.sort_by(|a, b| a.id.cmp(&b.id));
        findings.extend(plan::duplicates(&objects));
        Self {
            is_whole: !has_errors(&findings),
            findings,
            encrypted,
            config: rendered.config.clone(),
            ..Self::of(&commit.revision, objects)
        }
    }

    pub(super) fn of(revision: &str, objects: Vec<Arc<Object>>) -> Self {
        Self {
            revision: revision.to_owned(),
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

    pub(super) fn adapt(&mut self, operator: Option<Operator>, live: Option<&Live>) {
        self.operator = operator;
        for object in std::mem::take(&mut self.objects) {
            let adapted = nim::adapt(&object, operator, live);
            self.findings.extend(adapted.findings);
            if adapted.absent { &mut self.absent } else { &mut self.objects }.push(adapted.object);
        }
    }

    pub(super) fn check<'a>(
        &mut self,
        memos: &mut Memos,
        schemas: &Schemas,
        previous: &dyn Fn(&Id) -> Option<&'a Value>,
        live: Option<&Live>,
        kubernetes: Option<(u32, u32)>,
    ) {
        let memo = memos.checked.within((self.operator, schemas.clone()));
        for object in &self.objects {
            self.findings
                .extend_from_slice(memo.get(object, || nim::check_object(object, self.operator, schemas)));
        }
        memo.end_round();
        // Half a set would seem to lack what is only unreadable.
        if self.is_whole {
            let (objects, operator) = (&self.objects[..], self.operator);
            let context =
                nim::Context { objects, previous: &|id| previous(id), live, operator, schemas, kubernetes };
            self.findings.extend(nim::check_set(&context));
            let (dependencies, findings) = plan::dependencies(&[&self.objects[..], &self.absent].concat());
            self.findings.extend(findings);
            self.dependencies = dependencies;
        }
    }

    /// An autoscaler counts if Git declares it, or if it is live and not a member that is leaving.
    pub(super) fn note_autoscalers(&mut self, live: &Live, set: &Set) {
        let declared =
            self.objects.iter().filter(|object| object.id.kind == Kind::HPA).map(|object| &object.json);
        self.autoscaled =
            plan::autoscaled(declared.chain(live.of_kind(&Kind::HPA).filter(|it| !set.owns(it))));
    }

    pub fn get(&self, id: &Id) -> Option<&Arc<Object>> {
        self.objects.binary_search_by(|object| object.id.cmp(id)).ok().map(|index| &self.objects[index])
    }

    pub(super) fn declared(&self, id: &Id) -> Option<&Arc<Object>> {
        self.get(id).or_else(|| self.get_absent(id))
    }

    pub(super) fn get_absent(&self, id: &Id) -> Option<&Arc<Object>> {
        self.absent.binary_search_by(|object| object.id.cmp(id)).ok().map(|index| &self.absent[index])
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.iter().chain(&self.absent)
    }

    pub(super) fn terms<'a>(&'a self, set: &'a Set, adopt: bool) -> Terms<'a> {
        Terms { set, config: &self.config, autoscaled: &self.autoscaled, adopt }
    }

    /// Counts the GPUs, and adds what the ledger finds to the findings.
    pub fn weigh(&mut self, before: &[&Value], live: Option<&Live>) -> Ledger {
        let mut ledger = gpus::ledger(before, &self.jsons(), live, self.config.gpu_budget);
        self.findings.extend(nim::attach(&self.objects, std::mem::take(&mut ledger.findings)));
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
        let ledger = self.weigh(&base.jsons(), None);
        Diff::new(changes, ledger, self.findings, plan::mass_deletion(deleted, remaining))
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
