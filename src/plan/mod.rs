//! Desired and live objects in; changes, their order and the guards on deletion out.

mod change;
mod compare;
mod draft;
mod edits;
mod fields;
pub mod helm;
mod hunks;
mod interest;
mod mask;
mod normalize;
mod order;
mod outline;
mod prune;
mod record;
mod refusal;
mod set;
mod takeover;
#[cfg(test)]
mod tests;
mod visible;

pub use change::{Action, Change};
pub use draft::{Comparison, Draft, Terms, autoscaled, compare};
pub use edits::foreign_edit;
pub use fields::pack_field_sets;
pub use interest::Interest;
pub use mask::{maybe_decrypted, secrets_of};
pub use normalize::{duplicates, normalize};
pub use order::{Dependencies, Stage, Tier, dependencies, has_dependencies, prerequisites, starts_a_model};
pub use outline::has_decrypted_values;
pub use prune::{Fate, KEPT, fate, is_replaceable, lets_data_go, mass_deletion, opt_out};
pub use record::{FORMAT, Record, Suspension, check_format};
pub use refusal::{refusal, refused};
pub use set::{MANAGER, PART_OF, PATCH_MANAGER, Set};
pub use takeover::{has_hand_edits, last_editor, migrate_owners, release};
