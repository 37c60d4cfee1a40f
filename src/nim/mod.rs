//! All that nimsync knows of NVIDIA's NIM Operator.

mod adapt;
#[cfg(test)]
mod fixtures;
pub mod gpus;
pub mod import;
mod model;
mod needs;
mod rendering;
mod repair;
mod rules;
mod shape;
mod spec;
mod ties;
mod verdict;
mod version;

pub use adapt::{Adapted, adapt, log_noise};
pub use model::{Model, Workload, models};
pub use repair::{KEPT_BY, MADE_BY, Repair, kept_volumes, maker_of, protect, repairs, stores, volumes};
pub use rules::{
    Context, attach, check_object, check_set, explanations, merge_repeats, rests_on_ties, tells_of_a_lack,
};
pub use spec::same;
pub use ties::Ties;
pub use verdict::{ModelState, Stop, model_states, related, stop_progress, verdict, verdict_when_removed};
pub use version::{OPERATOR_SELECTOR, Operator, Version};

use crate::manifest::Kind;

pub const GROUP: &str = "apps.nvidia.com";
pub const SERVICE: Kind = Kind::fixed(GROUP, "NIMService");
pub const CACHE: Kind = Kind::fixed(GROUP, "NIMCache");
pub const PIPELINE: Kind = Kind::fixed(GROUP, "NIMPipeline");
pub const BUILD: Kind = Kind::fixed(GROUP, "NIMBuild");
pub const LEADER_WORKER_SET: Kind = Kind::fixed("leaderworkerset.x-k8s.io", "LeaderWorkerSet");
pub const INFERENCE_SERVICE: Kind = Kind::fixed("serving.kserve.io", "InferenceService");

/// The resource name of a whole GPU.
pub const GPU: &str = "nvidia.com/gpu";

/// What the operator adds to every spec that it writes back, beside empty maps and zeros.
pub fn is_padding(key: &str, value: &serde_json::Value) -> bool {
    key == "scale" && *value == serde_json::json!({"hpa": {"maxReplicas": 0, "minReplicas": 1}})
}

pub fn declares_models(kind: &Kind) -> bool {
    [SERVICE, PIPELINE].contains(kind) || is_nemo(kind)
}

pub fn is_nemo(kind: &Kind) -> bool {
    kind.group == GROUP && kind.name.starts_with("Nemo")
}
