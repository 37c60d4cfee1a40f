//! Puts each object in its namespace, and refuses those that this set or this cluster cannot have.

use std::sync::Arc;

use anyhow::Result;

use super::desired::is_namespaced;
use super::memo::{Keyed, Memo};
use super::roster::Roster;
use super::{Commit, Desired, Syncer};
use crate::check::{Finding, Schemas, has_errors};
use crate::cluster::Discovery;
use crate::manifest::{Id, Json, Kind, Object, did_you_mean};

/// It depends on the default namespace, the cluster's kinds and the commit's own.
pub(super) type Admission = Keyed<(String, Arc<Discovery>, Schemas), (Roster, Memo<Decision>)>;

pub(super) struct Decision {
    is_served: bool,
    refusal: Option<Box<Finding>>,
}

impl Syncer {
    pub(super) async fn admit(&mut self, commit: &Commit) -> Result<Desired> {
        let (desired, are_served) = self.admit_as_known(commit);
        if are_served {
            return Ok(desired);
        }
        self.relearn().await?;
        Ok(self.admit_as_known(commit).0)
    }

    /// Also says whether the cluster served every kind, when it was last asked.
    fn admit_as_known(&mut self, commit: &Commit) -> (Desired, bool) {
        let namespace = commit.rendered.config.default_namespace(self.options.namespace.as_deref());
        let (discovery, own) =
            (self.cluster.discovery(), Schemas::from_iter(commit.own_crds.iter().cloned()));
        let mut admission = std::mem::take(&mut self.admission);
        let (roster, decisions) = admission.within((namespace.to_owned(), discovery.clone(), own.clone()));
        roster.update(&commit.rendered, |kind| {
            let known = discovery.preferred(kind).map(|resource| resource.is_namespaced);
            known.unwrap_or_else(|| is_namespaced(kind, &own)).then_some(namespace)
        });
        decisions.update(&roster.sorted, |object| {
            let (is_served, kind) = (discovery.serves(object), &object.id.kind);
            let is_known = is_served || own.knows(kind) || discovery.is_stale(kind);
            let refusal =
                if is_known { self.trespass(object) } else { Some(unknown_kind(object, &discovery)) };
            Decision { is_served, refusal: refusal.map(Box::new) }
        });

        let mut desired = Desired::new(commit, roster);
        desired.findings.extend(decisions.results().filter_map(|it| it.refusal.as_deref()).cloned());
        desired.is_whole = !has_errors(&desired.findings);
        let are_served = decisions.results().all(|decision| decision.is_served);
        self.admission = admission;
        (desired, are_served)
    }

    fn trespass(&self, object: &Object) -> Option<Finding> {
        let Id { kind, namespace, name } = &object.id;
        if !self.allows(&object.id) {
            let allowed = Vec::from_iter(self.options.allowed_namespaces.iter().cloned()).join(", ");
            let message = format!("{} is outside the namespaces that this set may use: {allowed}", object.id);
            return Some(Finding::error("namespace-not-allowed", message).on(object, "metadata.namespace"));
        }
        // Otherwise a commit could approve itself, forge a report, or overwrite another set's record.
        let is_reserved = [Kind::CONFIG_MAP, Kind::LEASE].contains(kind)
            && *namespace == self.store.set.namespace
            && name.starts_with("nimsync-");
        is_reserved.then(|| {
            let message = format!("{} has a name that is kept for nimsync's own state", object.id);
            Finding::error("reserved-name", message).on(object, "metadata.name").fix("rename it")
        })
    }
}

fn unknown_kind(object: &Object, discovery: &Discovery) -> Finding {
    let (kind, version) = (&object.id.kind, object.json["apiVersion"].text());
    let served: Vec<_> = discovery.versions(kind).iter().map(|resource| &*resource.api_version).collect();
    let namesake = discovery.all().find(|resource| resource.kind.name == kind.name);
    let install = "install the operator that defines it, or add its CRD to the repository";
    let (field, fix) = match namesake {
        _ if !served.is_empty() => ("apiVersion", format!("it serves {}", served.join(" and "))),
        Some(resource) => ("apiVersion", format!("did you mean `{}`?", resource.api_version)),
        None => ("kind", did_you_mean(&kind.name, discovery.all().map(|it| &*it.kind.name), install)),
    };
    let message = format!("the cluster has no kind {} in {version}", kind.name);
    Finding::error("unknown-kind", message).on(object, field).fix(fix)
}
