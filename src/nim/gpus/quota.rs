//! GPUs against each namespace's ResourceQuotas.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::demand::{Demand, Pools, add, count};
use super::nodes::{Owners, Pod};
use super::{Effect, amount};
use crate::check::Finding;
use crate::manifest::{Id, Json, Kind, Live};

pub fn exceeded<'a>(
    wanted: &[(&Demand<'a>, Effect)],
    objects: &[&'a Value],
    live: Option<&'a Live>,
    owners: &Owners<'a>,
) -> Vec<Finding> {
    let declared = objects.iter().copied().filter(|object| object["kind"] == *Kind::QUOTA.name);
    let existing = live.into_iter().flat_map(|live| live.of_kind(&Kind::QUOTA));
    let quotas: BTreeMap<_, _> = existing.chain(declared).map(|quota| (Id::of(quota), quota)).collect();
    if quotas.is_empty() {
        return Vec::new();
    }
    let mut ours = HashMap::<&str, Vec<_>>::new();
    for entry in wanted {
        ours.entry(&entry.0.model.id.namespace).or_default().push(*entry);
    }

    let mut findings = Vec::new();
    // A scoped quota covers only some pods, by properties that the operator decides.
    let is_whole = |quota: &Value| {
        quota["spec"]["scopes"].items().is_empty() && quota["spec"]["scopeSelector"].is_null()
    };
    for (id, quota) in quotas.iter().filter(|(_, quota)| is_whole(quota)) {
        let Some(models) = ours.get(id.namespace.as_str()) else { continue };
        let mut others = Pools::new();
        let pods = live.into_iter().flat_map(|live| live.named(&Kind::POD, &id.namespace, ""));
        for pod in pods.filter_map(|pod| Pod::new(pod, owners)).filter(|pod| pod.model.is_none()) {
            pod.pools.into_iter().for_each(|(pool, count)| add(&mut others, pool, count));
        }
        for (resource, limit) in quota["spec"]["hard"].entries() {
            let Some((pool, limit)) = resource.strip_prefix("requests.").zip(count(limit)) else { continue };
            let asks = |demand: &Demand| demand.per_pod.get(pool).unwrap_or(&0).saturating_mul(demand.pods());
            let asked = models.iter().map(|(demand, _)| asks(demand)).fold(0, u64::saturating_add);
            let left = limit.saturating_sub(*others.get(pool).unwrap_or(&0));
            if asked <= left {
                continue;
            }
            let blamed = models
                .iter()
                .max_by_key(|(demand, effect)| (*effect != Effect::None && asks(demand) > 0, asks(demand)));
            let enough = models
                .iter()
                .filter(|(demand, effect)| *effect == Effect::None && asks(demand) >= asked - left);
            let fix = match enough.min_by_key(|(demand, _)| asks(demand)) {
                Some((demand, _)) => {
                    format!("raise the quota; or stopping {} would make room", demand.model.id.name)
                }
                None => "raise the quota, or stop models in that namespace".to_owned(),
            };
            let message = format!(
                "the models in {} ask for {}, and {id} leaves them {left}",
                id.namespace,
                amount(asked, pool)
            );
            let finding = Finding::warning("gpu-quota", message).fix(fix);
            findings
                .push(Finding { object: blamed.map(|(demand, _)| Id::of(demand.model.parent)), ..finding });
        }
    }
    findings
}
