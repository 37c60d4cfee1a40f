//! Places the commit's pods on the nodes, to find those that will stay pending.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::demand::{Demand, Pools, add};
use super::nodes::Node;
use super::schedule::{barring_taint, selects, tolerates};
use super::{Effect, amount};
use crate::check::Finding;
use crate::manifest::{Id, Json};

/// Each explanation takes a search of the cluster, and more than a few go unread.
const MOST_EXPLAINED: usize = 10;
const MOST_STOPPED: usize = 8;

/// A node as the commit leaves it.
#[derive(Clone)]
struct Slot<'a> {
    free: Pools<'a>,
    /// What each of our models has here.
    held: BTreeMap<&'a Id, Pools<'a>>,
}

impl<'a> Slot<'a> {
    /// How many such pods fit.
    fn room(&self, per_pod: &Pools) -> u64 {
        room(&self.free, per_pod)
    }

    fn take(&mut self, model: Option<&'a Id>, per_pod: &Pools<'a>, pods: u64) {
        for (pool, count) in per_pod {
            let free = self.free.entry(pool).or_default();
            let taken = count.saturating_mul(pods).min(*free);
            *free -= taken;
            if let Some(model) = model {
                add(self.held.entry(model).or_default(), pool, taken);
            }
        }
    }

    fn release(&mut self, model: &Id) {
        self.held
            .remove(model)
            .into_iter()
            .flatten()
            .for_each(|(pool, count)| add(&mut self.free, pool, count));
    }
}

fn room(free: &Pools, per_pod: &Pools) -> u64 {
    per_pod.iter().map(|(pool, count)| free.get(pool).unwrap_or(&0) / count).min().unwrap_or(u64::MAX)
}

pub fn misfits<'a>(wanted: &[(&'a Demand<'a>, Effect)], nodes: &[Node<'a>]) -> Vec<Finding> {
    let (mut slots, kept) = after_stops(wanted, nodes);
    let mut suited = HashMap::new();
    let mut waiting = Vec::new();
    for (demand, effect) in wanted.iter().filter(|(demand, _)| !demand.per_pod.is_empty()) {
        let pods = demand.pods().saturating_sub(*kept.get(&demand.model.id).unwrap_or(&0));
        if pods > 0 {
            let spec = demand.model.spec;
            let suits =
                |node: &Node| node.is_schedulable() && selects(spec, node.json) && tolerates(spec, node.json);
            let choice = suited.entry(demand.constraints).or_insert_with(|| {
                let mut choice: Vec<_> = (0..nodes.len()).filter(|&index| suits(&nodes[index])).collect();
                choice.sort_by_key(|&index| slots[index].free.values().copied().max());
                choice
            });
            // A restarted model takes its own GPUs back. Then the hardest to place go first.
            let rank = (
                matches!(effect, Effect::Starts | Effect::Scales),
                choice.len(),
                Reverse(demand.per_pod.values().max()),
            );
            waiting.push((rank, *demand, pods));
        }
    }
    waiting.sort_by_key(|(rank, ..)| *rank);

    // Nodes only fill up, so a search for pods of one shape goes on where the last one ended.
    let mut cursors = HashMap::new();
    let mut unplaced = Vec::new();
    for (_, demand, mut pods) in waiting {
        let choice = &suited[&demand.constraints];
        let cursor = cursors.entry((demand.constraints, &demand.per_pod)).or_insert(0);
        while pods > 0 && *cursor < choice.len() {
            let slot = &mut slots[choice[*cursor]];
            match slot.room(&demand.per_pod).min(pods) {
                0 => *cursor += 1,
                placed => {
                    slot.take(Some(&demand.model.id), &demand.per_pod, placed);
                    pods -= placed;
                }
            }
        }
        unplaced.extend((pods > 0).then_some((demand, choice, pods)));
    }

    let explain = |&(demand, choice, pods): &(&Demand, &Vec<usize>, u64)| {
        let (cause, fix) = obstacle(demand, nodes, choice).unwrap_or_else(|| {
            shortage(demand, pods, choice.iter().map(|&index| slots[index].clone()).collect())
        });
        Finding::warning("gpus-do-not-fit", format!("{} does not fit: {cause}", demand.model.id.name))
            .fix(fix)
            .about(&Id::of(demand.model.parent))
    };
    let mut findings: Vec<_> = unplaced.iter().take(MOST_EXPLAINED).map(explain).collect();
    if unplaced.len() > MOST_EXPLAINED {
        findings.push(Finding::warning(
            "gpus-do-not-fit",
            format!("{} models in all do not fit", unplaced.len()),
        ));
    }
    findings
}

/// The nodes once the pods that the commit ends are gone, and how many pods each model keeps.
fn after_stops<'a>(
    wanted: &[(&'a Demand, Effect)],
    nodes: &[Node<'a>],
) -> (Vec<Slot<'a>>, HashMap<&'a Id, u64>) {
    let undisturbed =
        wanted.iter().filter(|(_, effect)| matches!(effect, Effect::None | Effect::Scales | Effect::Starts));
    let most: HashMap<_, _> = undisturbed.map(|(demand, _)| (&demand.model.id, demand.most_pods())).collect();
    let mut kept = HashMap::new();
    let slot = |node: &Node<'a>| {
        let mut slot = Slot { free: node.allocatable.clone(), held: BTreeMap::new() };
        for pod in &node.pods {
            if let Some(model) = pod.model {
                let count = kept.entry(model).or_insert(0);
                if pod.json.is_terminating() || *count >= *most.get(model).unwrap_or(&0) {
                    continue;
                }
                *count += 1;
            }
            slot.take(pod.model, &pod.pools, 1);
        }
        slot
    };
    (nodes.iter().map(slot).collect(), kept)
}

/// Why no node would take the pod even if it were empty, and the fix.
fn obstacle(demand: &Demand, nodes: &[Node], choice: &[usize]) -> Option<(String, String)> {
    if choice.iter().any(|&index| room(&nodes[index].allocatable, &demand.per_pod) > 0) {
        return None;
    }
    let spec = demand.model.spec;
    let big_enough: Vec<_> =
        nodes.iter().filter(|node| room(&node.allocatable, &demand.per_pod) > 0).collect();
    let selected: Vec<_> = big_enough.iter().filter(|node| selects(spec, node.json)).collect();
    let pod = describe(&demand.per_pod);
    Some(if big_enough.is_empty() {
        let (pool, _) = demand.per_pod.first_key_value()?;
        let largest = nodes.iter().filter_map(|node| node.allocatable.get(pool)).max().unwrap_or(&0);
        (
            format!("a pod needs {pod} on one node, and the largest has {largest}"),
            "ask for fewer, or add a node that has them".into(),
        )
    } else if selected.is_empty() {
        let mut products: Vec<_> =
            big_enough.iter().filter_map(|node| node.json.label("nvidia.com/gpu.product")).collect();
        products.sort_unstable();
        products.dedup();
        let fix = match products.is_empty() {
            true => "correct the selector, or label a node".into(),
            false => {
                format!("correct the selector; the nodes that are large enough have {}", products.join(", "))
            }
        };
        (format!("no node with {pod} matches its `nodeSelector` and `affinity`"), fix)
    } else if let Some(taint) =
        selected.iter().filter(|node| node.is_schedulable()).find_map(|node| barring_taint(spec, node.json))
    {
        (
            format!("its nodes have the taint {}, which it does not tolerate", taint["key"].text()),
            "add it to `tolerations`".into(),
        )
    } else {
        ("its nodes are cordoned or not ready".into(), format!("bring {} back", selected[0].json.name()))
    })
}

/// How short the nodes that suit it are, and the fix.
fn shortage(demand: &Demand, pods: u64, slots: Vec<Slot>) -> (String, String) {
    let pool = demand.per_pod.keys().next().copied().unwrap_or_default();
    let free = || slots.iter().map(|slot| *slot.free.get(pool).unwrap_or(&0));
    let left = match (free().fold(0, u64::saturating_add), free().max().unwrap_or(0)) {
        (0, _) => "its nodes have none free".to_owned(),
        (total, most) if total == most => format!("its nodes have {total} free"),
        (total, most) => format!("its nodes have {total} free, at most {most} on one"),
    };
    let pod = describe(&demand.per_pod);
    let cause = match (pods, demand.pods()) {
        (1, 1) => format!("its pod needs {pod}, and {left}"),
        (_, all) => format!("no room is left for {pods} of its {all} pods of {pod} each; {left}"),
    };
    let name = |id: &&Id| match id.namespace == demand.model.id.namespace {
        true => id.name.to_string(),
        false => format!("{}/{}", id.namespace, id.name),
    };
    let fix = match to_stop(demand, pods, slots) {
        Some(models) => {
            format!("stopping {} would make room", models.iter().map(name).collect::<Vec<_>>().join(" and "))
        }
        None => "ask for fewer, add a node, or end other workloads".to_owned(),
    };
    (cause, fix)
}

/// A few models whose stopping lets the pods in: again and again, those that free a place most cheaply.
fn to_stop<'a>(demand: &Demand, pods: u64, mut slots: Vec<Slot<'a>>) -> Option<Vec<&'a Id>> {
    let per_pod = &demand.per_pod;
    let for_one_more = |slot: &Slot<'a>| {
        let mut holders: Vec<_> = slot.held.iter().filter(|(id, _)| ***id != demand.model.id).collect();
        holders.sort_by_key(|(_, held)| Reverse(per_pod.keys().filter_map(|pool| held.get(pool)).max()));
        let mut freed = slot.clone();
        let last = holders.iter().position(|(id, _)| {
            freed.release(id);
            freed.room(per_pod) > slot.room(per_pod)
        })?;
        Some(holders[..=last].iter().map(|(id, _)| **id).collect::<Vec<_>>())
    };
    let mut stopped = Vec::new();
    while slots.iter().map(|slot| slot.room(per_pod)).fold(0, u64::saturating_add) < pods {
        for model in slots.iter().filter_map(for_one_more).min_by_key(Vec::len)? {
            slots.iter_mut().for_each(|slot| slot.release(model));
            stopped.push(model);
        }
        if stopped.len() > MOST_STOPPED {
            return None;
        }
    }
    Some(stopped)
}

fn describe(per_pod: &Pools) -> String {
    per_pod.iter().map(|(pool, count)| amount(*count, pool)).collect::<Vec<_>>().join(" and ")
}
