//! Faults of NVIDIA's kinds that can be seen before applying, one file a rule.
//!
//! To add one: write its file, list it below, and add `fixtures/NAME.yaml`.

mod repeats;
mod run;
mod set;
#[cfg(test)]
mod tests;

pub use repeats::{merge_repeats, rests_on_ties, tells_of_a_lack};
pub use run::{Context, attach, check_object, check_set};
use set::Set;

use super::{Model, Operator, models};
use crate::check::Finding;
use crate::check::catalogue::{self, Explanation};
use crate::manifest::{FieldPath, Object};

mod ambiguous_scalar;
mod cache_edit_ignored;
mod cache_fits_no_node;
mod cache_not_ready;
mod commit_in_pod_metadata;
mod deprecated_cert_config;
mod dra_unsupported;
mod duplicate_model;
mod ignored_field;
mod immutable_field;
mod incomplete_volume;
mod invalid_gpu_request;
mod invalid_model_name;
mod member_edit_lost;
mod member_not_enabled;
mod missing_cache;
mod missing_config_map;
mod missing_secret;
mod missing_volume;
mod multi_node_autoscaling;
mod multi_node_without_replicas;
mod no_storage;
mod old_manifest_parser;
mod operator_version;
mod partial_resources;
mod proxy_without_certificate;
mod replicas_with_autoscaling;
mod stuck_at_zero;
mod unknown_nim_kind;
mod zero_replicas;

const RULES: &[Rule] = &[
    ambiguous_scalar::RULE,
    cache_edit_ignored::RULE,
    cache_fits_no_node::RULE,
    cache_not_ready::RULE,
    commit_in_pod_metadata::RULE,
    deprecated_cert_config::RULE,
    dra_unsupported::RULE,
    duplicate_model::RULE,
    ignored_field::RULE,
    immutable_field::RULE,
    incomplete_volume::RULE,
    invalid_gpu_request::RULE,
    invalid_model_name::RULE,
    member_edit_lost::RULE,
    member_not_enabled::RULE,
    missing_cache::RULE,
    missing_config_map::RULE,
    missing_secret::RULE,
    missing_volume::RULE,
    multi_node_autoscaling::RULE,
    multi_node_without_replicas::RULE,
    no_storage::RULE,
    old_manifest_parser::RULE,
    operator_version::RULE,
    partial_resources::RULE,
    proxy_without_certificate::RULE,
    replicas_with_autoscaling::RULE,
    stuck_at_zero::RULE,
    unknown_nim_kind::RULE,
    zero_replicas::RULE,
];

struct Rule {
    about: Explanation,
    check: Check,
}

/// By what a rule reads. The first two depend on nothing else, so their findings can be kept.
enum Check {
    /// Any object of NVIDIA's group, with the models that it runs.
    Object(fn(&Subject) -> Vec<Finding>),
    /// One enabled model.
    Model(fn(&Subject, &Model) -> Vec<Finding>),
    /// The other objects, the earlier ones, and the cluster.
    Set(fn(&Set) -> Vec<Finding>),
    /// The same, for something that objects name and that is not there. Equal messages are shown once.
    Lack(fn(&Set) -> Vec<Finding>),
}

struct Subject<'a> {
    object: &'a Object,
    /// Only those that are enabled.
    models: Vec<Model<'a>>,
    operator: Option<Operator>,
}

impl<'a> Subject<'a> {
    fn new(object: &'a Object, operator: Option<Operator>) -> Self {
        Self {
            object,
            models: models(&object.json).into_iter().filter(|model| model.enabled).collect(),
            operator,
        }
    }

    /// The operator, if it is known and behaves so.
    fn operator_that(&self, behaves: impl Fn(Operator) -> bool) -> Option<Operator> {
        self.operator.filter(|operator| behaves(*operator))
    }

    /// Whether what holds for every known release can be taken to hold.
    fn is_familiar(&self) -> bool {
        self.operator.is_none_or(Operator::is_known)
    }
}

impl Rule {
    fn error(&self, object: &Object, field: impl Into<FieldPath>, message: impl Into<String>) -> Finding {
        Finding::error(self.about.name, message).on(object, field)
    }

    fn warning(&self, object: &Object, field: impl Into<FieldPath>, message: impl Into<String>) -> Finding {
        Finding::warning(self.about.name, message).on(object, field)
    }

    fn error_if(
        &self,
        certain: bool,
        object: &Object,
        field: FieldPath,
        message: impl Into<String>,
    ) -> Finding {
        if certain { self.error(object, field, message) } else { self.warning(object, field, message) }
    }
}

/// Every rule that any part of nimsync reports under.
pub fn explanations() -> impl Iterator<Item = &'static Explanation> + Clone {
    RULES.iter().map(|rule| &rule.about).chain(super::gpus::RULES).chain(catalogue::RULES)
}
