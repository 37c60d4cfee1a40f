//! What is installed in the cluster: CRDs, the NIM Operator, the version of Kubernetes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use futures::stream::{self, BoxStream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::Commit;
use crate::check::Schemas;
use crate::cluster::{Cluster, Error, Form, Query, Update};
use crate::manifest::{Json, Kind};
use crate::nim::{self, OPERATOR_SELECTOR, Operator, Version};

#[derive(Default)]
pub struct Platform {
    /// None for a kind that no CRD defines.
    crds: BTreeMap<Kind, Option<Arc<Value>>>,
    /// Deployments that may be the operator; none until they were asked for.
    operators: Option<Vec<Value>>,
    pub kubernetes: Option<(u32, u32)>,
    /// The OpenAPI index from before any CRD had to be read through it. No watch tells of such a CRD's changes.
    published: OnceCell<Vec<u8>>,
}

impl Platform {
    /// Reads what is not yet known of these kinds.
    pub async fn learn(&mut self, cluster: &Cluster, kinds: &BTreeSet<&Kind>) -> Result<(), Error> {
        let has_nim = kinds.iter().any(|kind| kind.group == nim::GROUP);
        let service = nim::SERVICE;
        let custom = kinds.iter().copied().filter(|kind| kind.is_custom()).chain(has_nim.then_some(&service));
        let missing: BTreeSet<_> = custom.filter(|kind| !self.crds.contains_key(kind)).collect();
        let crds = try_join_all(missing.iter().map(|kind| read_crd(cluster, kind, &self.published)));
        let operators = async {
            if !has_nim || self.operators.is_some() {
                return Ok(None);
            }
            let (deployments, version) =
                tokio::join!(cluster.list(operator_query(cluster)?), cluster.version());
            let deployments =
                deployments.or_else(|error| if error.is_denied() { Ok(Vec::new()) } else { Err(error) });
            Ok(Some((deployments?, unless_forbidden(version)?)))
        };
        let (crds, operators) = tokio::try_join!(crds, operators)?;
        for (kind, crd) in missing.into_iter().zip(crds) {
            self.crds.insert(kind.clone(), crd);
        }
        if let Some((deployments, version)) = operators {
            self.operators = Some(deployments);
            self.kubernetes = version.as_deref().and_then(major_and_minor);
        }
        Ok(())
    }

    /// Whether a CRD may have changed of which [`Self::upgrades`] would not speak.
    pub async fn has_changed_unwatched(&self, cluster: &Cluster) -> bool {
        let Some(index) = self.published.get() else { return false };
        !cluster.published_index().await.is_ok_and(|now| now == *index)
    }

    pub fn schemas(&self, given: &[Arc<Value>], commit: &Commit) -> Schemas {
        commit.schemas(given, self.crds.values().flatten())
    }

    pub fn operator(&self, given: Option<Version>, schemas: &Schemas) -> Option<Operator> {
        given
            .map(Operator::from)
            .or_else(|| Operator::detect(&schemas.crds(), self.operators.iter().flatten()))
    }

    pub fn definition(&self, kind: &Kind) -> Option<&Value> {
        self.crds.get(kind)?.as_deref()
    }

    /// The CRDs that the cluster has now, without their descriptions.
    pub fn installed(&self) -> Schemas {
        self.crds.values().flatten().cloned().collect()
    }

    pub(super) fn installed_operator(&self, given: Option<Version>) -> Option<Operator> {
        self.operator(given, &self.installed())
    }

    /// Speaks when the operator's image or its CRDs change, or come or go.
    pub async fn upgrades(cluster: &Cluster) -> BoxStream<'static, ()> {
        let crd = cluster
            .resource(&Kind::CRD)
            .map(|crds| Query::new(crds, "").named(&format!("nimservices.{}", nim::GROUP)));
        let watches = [crd, operator_query(cluster)].into_iter().flatten().map(|query| async {
            // Only a change of the spec moves the generation.
            let keep = |object: Value| Some(json!([object.uid(), object["metadata"]["generation"]]));
            let mut updates = cluster.watch(Query { form: Form::Metadata, ..query }, Arc::new(keep)).boxed();
            let mut known = match updates.next().await {
                Some(Update::Listed(all)) => all,
                Some(Update::Broken(error)) if !error.is_denied() => Vec::new(),
                _ => return stream::pending().boxed(),
            };
            let is_news = move |update| match update {
                Update::Listed(all) => std::mem::replace(&mut known, all.clone()) != all,
                Update::Changed(one) if !known.contains(&one) => {
                    known.retain(|other| other[0] != one[0]);
                    known.push(one);
                    true
                }
                Update::Deleted(one) => {
                    known.retain(|other| other[0] != one.uid());
                    true
                }
                _ => false,
            };
            updates.map(is_news).filter_map(async |is_news| is_news.then_some(())).boxed()
        });
        stream::select_all(join_all(watches).await).chain(stream::pending()).boxed()
    }
}

fn operator_query(cluster: &Cluster) -> Result<Query, Error> {
    Ok(Query::new(cluster.resource(&Kind::DEPLOYMENT)?, "").labelled(OPERATOR_SELECTOR))
}

async fn read_crd(
    cluster: &Cluster,
    kind: &Kind,
    index: &OnceCell<Vec<u8>>,
) -> Result<Option<Arc<Value>>, Error> {
    let Ok(resource) = cluster.resource(kind) else { return Ok(None) };
    let published = async {
        index.get_or_try_init(|| cluster.published_index()).await?;
        cluster.published_definition(&resource).await
    };
    let crd = match cluster.find(&Kind::CRD.id("", &resource.qualified())).await {
        Err(error) if error.is_denied() => unless_forbidden(published.await)?,
        found => found?,
    };
    Ok(crd.map(|mut crd| {
        crd["metadata"] = json!({"name": crd.name()});
        Schemas::lean(crd)
    }))
}

/// A fault that may pass must not be remembered as the absence of something.
fn unless_forbidden<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.is_denied() || error.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
