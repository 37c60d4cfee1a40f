//! The board in Prometheus' format. It is built anew for each scrape, so no series outlives its model.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::board::{Facts, Fault};
use crate::health;
use crate::manifest::Id;
use crate::report::State;

type Labels = Vec<(&'static str, String)>;

struct Page(Registry);

impl Page {
    fn gauges(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in series {
            family.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
        }
        self.0.register(name, help, family);
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<Option<u64>>) {
        self.gauges(name, help, value.into().map(|value| (Labels::new(), value)));
    }

    fn counters(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Counter>::default();
        for (labels, value) in series {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}

pub fn render(facts: &Facts) -> String {
    let set = [("set".into(), facts.set.clone().into())];
    let mut page = Page(Registry::with_prefix_and_labels("nimsync", set.into_iter()));
    let label = |key, value: &dyn std::fmt::Debug| vec![(key, format!("{value:?}").to_lowercase())];
    let model = |id: &Id| {
        vec![
            ("namespace", id.namespace.to_string()),
            ("model", id.name.to_string()),
            ("kind", id.kind.name.to_string()),
        ]
    };

    page.gauge("leader", "Whether this replica holds the Lease", u64::from(facts.is_leading));
    page.gauge(
        "last_fetch_timestamp_seconds",
        "When the source was last read",
        facts.fetched.map(|it| it.as_second().unsigned_abs()),
    );
    let faults = [Fault::Source, Fault::Cluster, Fault::Sync]
        .map(|it| (label("part", &it), facts.errors.get(&it).copied().unwrap_or(0)));
    page.counters("errors", "Failed tries to read the source, reach the cluster or finish a pass", faults);
    let verdicts = State::ALL.map(|it| (label("state", &it), facts.verdicts.get(&it).copied().unwrap_or(0)));
    page.counters("reports", "Times that a commit reached a state", verdicts);
    page.counters("drift", "Edits to the cluster that were undone", [(Labels::new(), facts.drifts)]);
    page.counters(
        "fights",
        "Times that the agent backed off from another writer",
        [(Labels::new(), facts.fights)],
    );

    // A standby knows nothing of these, and must not say zero.
    if facts.is_leading {
        page.gauge("suspended", "Whether the set is suspended", u64::from(facts.is_suspended));
        let states = State::ALL.map(|state| (label("state", &state), u64::from(facts.state == Some(state))));
        page.gauges("commit_state", "The state of the newest commit", states);
        let behind = facts.newest.as_ref().filter(|(newest, _)| Some(newest) != facts.applied.as_ref());
        page.gauge(
            "lag_seconds",
            "How long Git has been ahead of the cluster",
            behind.map_or(0, |(_, since)| since.elapsed().as_secs()),
        );
        page.gauge("gpus_requested", "GPUs that the set's models ask for", facts.gpus.after);
        page.gauge(
            "gpus_capacity",
            "GPUs that other workloads left to the set at the last commit",
            facts.gpus.capacity,
        );
        let all =
            [health::State::Ready, health::State::Stopped, health::State::Progressing, health::State::Failed];
        let states = facts.model_states.iter().flat_map(|(id, state)| {
            all.map(|it| ([model(id), label("state", &it)].concat(), u64::from(it == *state)))
        });
        page.gauges("model_state", "The state of each model", states);
        let gpus =
            facts.model_states.keys().map(|id| (model(id), facts.model_gpus.get(id).copied().unwrap_or(0)));
        page.gauges("model_gpus", "GPUs that each model asks for", gpus);
    }
    let mut text = String::new();
    encode(&mut text, &page.0).expect("a String takes any text");
    text
}
