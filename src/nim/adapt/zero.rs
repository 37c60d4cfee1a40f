//! `replicas: 0` on operators that refuse or ignore it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Draft;
use crate::check::Finding;
use crate::manifest::annotation::{HELD, STOP};
use crate::manifest::{Json, Object};
use crate::nim::rendering::GATE;
use crate::nim::shape::shape;
use crate::nim::{Model, Operator, SERVICE, Workload, models};

pub fn stop(draft: &mut Draft, model: &Model) {
    if model.spec["replicas"] != 0 {
        return;
    }
    let field = model.path.key("replicas");
    let must_hold = draft.operator.filter(|&operator| cannot_stop(operator, model));

    if !model.enabled || model.parent.annotation(STOP) == Some("remove") {
        if must_hold.is_some() {
            // Nothing runs, but the value must still pass the schema.
            draft.set(&model.path, "replicas", Value::Null);
            draft.list(HELD, &model.id.name);
        } else if model.is_autoscaled() {
            draft.set(&model.path.key("scale"), "enabled", false.into());
        }
        if model.enabled {
            remove(draft, model);
            let message = format!("{} is taken away while it is stopped; its volume stays", model.id);
            draft.report(Finding::note("stopped-by-removal", message), field);
        }
        return;
    }

    if let Some(operator) = must_hold {
        hold(draft, model, operator);
    } else if model.is_autoscaled() && draft.operator.is_some_and(Operator::is_known) {
        draft.set(&model.path.key("scale"), "enabled", false.into());
        let message =
            format!("turned off while {} has replicas: 0, since the operator refuses both", model.id.name);
        draft.report(Finding::note("autoscaling-paused", message), model.path.join("scale.enabled"));
    }
    if model.workload() == Workload::KServe {
        let message = format!("KServe may keep the pods of {} running; nimsync counts them", model.id.name);
        let fix = format!("annotate it with `{STOP}: remove` to be sure that the GPUs are freed");
        draft.report(Finding::warning("kserve-zero", message).fix(fix), field);
    }
}

fn cannot_stop(operator: Operator, model: &Model) -> bool {
    match model.id.kind == SERVICE {
        true => operator.refuses_zero_replicas() || operator.ignores_zero_replicas(),
        false => operator.refuses_zero_nemo_replicas(),
    }
}

fn remove(draft: &mut Draft, model: &Model) {
    match model.entry() {
        Some(entry) => draft.set(&entry, "enabled", false.into()),
        None => draft.absent = true,
    }
}

/// Any change to the count or to autoscaling would make the operator write the workload again, and so
/// start a pod. Both therefore stay as they are live.
fn hold(draft: &mut Draft, model: &Model, operator: Operator) {
    let old = draft.old(model);
    let is_autoscaled = old.as_ref().unwrap_or(model).is_autoscaled();
    let replicas = match old.as_ref().map(|old| &old.spec["replicas"]) {
        _ if is_autoscaled && operator.refuses_replicas_with_autoscaling() => Value::Null,
        Some(count) if *count != 0 => count.clone(),
        _ => json!(1),
    };
    draft.set(&model.path, "replicas", replicas);
    match &old {
        _ if is_autoscaled == model.is_autoscaled() => {}
        Some(old) if is_autoscaled => draft.set(&model.path, "scale", old.spec["scale"].clone()),
        _ => draft.set(&model.path.key("scale"), "enabled", false.into()),
    }
    draft.list(HELD, &model.id.name);

    let name = &model.id.name;
    let field = model.path.key("replicas");
    let version = operator.crds.min(operator.image);
    let message = format!("operator {version} cannot take 0, so nimsync holds {name} at zero itself");
    draft.report(Finding::note("held-at-zero", message), field);

    if draft.live.is_some() && old.is_none_or(|old| will_be_written(draft, model, &old)) {
        draft.set_within(&model.path, "nodeSelector", GATE, "nowhere".into());
        let message = format!("{GATE} keeps any pod of {name} off the GPUs while it is stopped");
        draft.report(Finding::note("held-at-zero", message), model.path.key("nodeSelector"));
    }
}

/// One note for all the models of these adapted objects that the operator will complain of.
pub fn log_noise(objects: &[Arc<Object>], operator: Option<Operator>) -> Option<Finding> {
    const MOST_NAMES: usize = 10;
    let version = operator.filter(|operator| operator.logs_at_zero())?.image;
    let held = objects.iter().flat_map(|object| models(&object.json)).filter(|it| it.enabled && it.is_held());
    let noisy = held.filter(|it| it.id.kind == SERVICE && it.workload() == Workload::Deployment);
    let mut names: Vec<_> = noisy.map(|model| model.id.name.to_string()).collect();
    if names.len() > MOST_NAMES {
        let rest = names.drain(MOST_NAMES..).count();
        names.push(format!("and {rest} more"));
    }
    let message = format!(
        "operator {version} logs a harmless error every five seconds for each stopped model ({}); `{STOP}: remove` avoids that",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Finding::note("log-noise-at-zero", message))
}

/// Whether the operator is going to write the workload anyway, with a replica. Once gated, a model stays so.
fn will_be_written(draft: &Draft, model: &Model, old: &Model) -> bool {
    let new = Model { spec: draft.spec(model), ..model.clone() };
    let is_unwritten = draft.live.is_some_and(|live| live.lacks(&model.workload_id()));
    old.spec["nodeSelector"][GATE].is_string()
        || is_unwritten && !old.is_held()
        || shape(&new, draft.operator) != shape(old, draft.operator)
}
