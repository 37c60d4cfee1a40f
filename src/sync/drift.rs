//! Notices edits to members, and undoes them.

use anyhow::Result;
use jiff::Timestamp;

use super::look_up::look_up;
use super::preview::{Step, Way};
use super::track::Standing;
use super::{Desired, Syncer};
use crate::manifest::{FieldPath, Id, redact};
use crate::nim::Repair;
use crate::plan::{self, Action};
use crate::report::Drift;

impl Syncer {
    pub(super) async fn undo_drift(&mut self, desired: &Desired) -> Result<()> {
        let is_watched = |id: &&Id| self.tracks.is(id, &Standing::Applied) && !self.options.preview;
        let objects: Vec<_> =
            self.suspects.iter().filter(is_watched).filter_map(|id| desired.get(id).cloned()).collect();
        // To a watch by label, an object that loses the label looks deleted.
        let is_lost =
            |id: &&Id| self.mirror.live.get(id).is_none() && !self.mirror.live.sees(&id.kind, &id.namespace);
        let found = look_up(&self.cluster, objects.iter().map(|object| &object.id).filter(is_lost)).await;
        let unseen = self.take_found(found)?;
        let (mut reversals, mut doubtful) = (Vec::new(), Vec::new());
        for object in &objects {
            match self.reversal(desired, object) {
                Some(step) => reversals.push(step),
                None => doubtful.push(object.clone()),
            }
        }
        let steps = reversals.into_iter().chain(self.preview(desired, &doubtful, &unseen).await?);
        objects.iter().for_each(|object| self.fights.withdraw_complaint(&object.id));

        let (mut undone, mut drifts) = (Vec::new(), Vec::new());
        for step in steps {
            let id = &step.object.id;
            let drift = step.change.as_ref().map(|change| match change.action {
                Action::Create => Drift::deletion(id, Timestamp::now()),
                _ => self.drift(id, &change.fields),
            });
            let complaint = drift.as_ref().filter(|_| !matches!(step.way, Way::Refuse(_))).map(Drift::what);
            if !self.options.is_agent || !self.may_write(id) {
                self.fights.complain(id, complaint.filter(|_| self.store.record.suspension_of(id).is_none()));
            } else if !self.fights.allows(id) {
                self.fights.complain(
                    id,
                    complaint.map(|what| format!("{what} again and again; nimsync is backing off")),
                );
            } else {
                let is_fight = self.fights.note_write(id);
                drifts.extend(drift.map(|drift| Drift { is_fight, ..drift }));
                // The drift's own line tells of this write.
                undone.push(Step { change: None, ..step });
            }
        }
        self.apply(desired, undone, Vec::new()).await?;
        self.suspects.clear();
        for mut drift in drifts {
            match self.tracks.get(&drift.id).map(|track| &track.standing) {
                Some(Standing::Refused(why)) => {
                    drift.refusal = Some(redact::values(why, &self.secrets_of(&drift.id)))
                }
                Some(Standing::Waiting) => drift.is_pending = true,
                _ => {}
            }
            self.journal.note_drift(drift);
        }
        Ok(())
    }

    /// A repair is drift too, if it undoes what someone other than the operator did.
    pub(super) fn note_repair(&mut self, member: &Id, repair: &Repair) {
        let fields = ["spec.replicas".into()];
        let drift = self.drift(&repair.target, &fields);
        let is_fight = self.fights.note_write(&repair.target);
        let was_settled =
            self.tracks.get(member).is_some_and(|track| track.verdict.state <= crate::health::State::Ready);
        if was_settled && !repair.patch["spec"]["replicas"].is_null() || is_fight {
            self.journal.note_drift(Drift { is_fight, ..drift });
        }
    }

    fn drift(&self, id: &Id, fields: &[FieldPath]) -> Drift {
        Drift {
            fields: fields.iter().take(10).map(FieldPath::to_string).collect(),
            manager: self.mirror.live.get(id).and_then(|live| plan::last_editor(live, fields)),
            is_deletion: false,
            ..Drift::deletion(id, Timestamp::now())
        }
    }
}
