//! Backs off from an object that another writer keeps changing back.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::manifest::Id;

/// So many writes to one object, with no quiet spell between them, are a fight.
const FIGHT: u32 = 10;
const QUIET: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Fights {
    all: HashMap<Id, Fight>,
    /// For each object that is known to differ from Git and is left so, what happened to it.
    complaints: HashMap<Id, String>,
}

struct Fight {
    writes: u32,
    /// No write before this.
    next: Instant,
    /// A write was put off.
    is_owed: bool,
}

impl Fights {
    /// Whether the object may be written now. If not, it comes due later.
    pub fn allows(&mut self, id: &Id) -> bool {
        self.all.get_mut(id).is_none_or(|fight| {
            fight.is_owed = fight.next > Instant::now();
            !fight.is_owed
        })
    }

    /// True for the write with which it becomes a fight.
    pub fn note_write(&mut self, id: &Id) -> bool {
        let now = Instant::now();
        let fight = self.all.entry(id.clone()).or_insert(Fight { writes: 0, next: now, is_owed: false });
        fight.writes = if fight.next + QUIET < now { 1 } else { fight.writes + 1 };
        let pause = fight.writes.checked_sub(FIGHT).map(|extra| Duration::from_secs(2 << extra.min(10)));
        fight.next = now + pause.unwrap_or_default().min(LONGEST_PAUSE);
        fight.writes == FIGHT
    }

    pub async fn next_round(&self) {
        match self.all.values().filter(|fight| fight.is_owed).map(|fight| fight.next).min() {
            Some(next) => sleep_until(next).await,
            None => std::future::pending().await,
        }
    }

    pub fn take_due(&mut self) -> Vec<Id> {
        let now = Instant::now();
        self.all.retain(|_, fight| fight.is_owed || fight.next + QUIET > now);
        let due = self.all.iter_mut().filter(|(_, fight)| fight.next <= now);
        due.filter_map(|(id, fight)| std::mem::take(&mut fight.is_owed).then(|| id.clone())).collect()
    }

    pub fn complain(&mut self, id: &Id, complaint: Option<String>) {
        self.complaints.extend(complaint.map(|complaint| (id.clone(), complaint)));
    }

    pub fn withdraw_complaint(&mut self, id: &Id) {
        self.complaints.remove(id);
    }

    pub fn complaint(&self, id: &Id) -> Option<&String> {
        self.complaints.get(id)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_fight_slows_down_and_is_forgotten_after_a_quiet_spell() {
        let (mut fights, id) = (Fights::default(), Id::default());
        let verdicts: Vec<_> = (0..FIGHT).map(|_| (fights.allows(&id), fights.note_write(&id))).collect();
        assert_eq!(verdicts[8..], [(true, false), (true, true)]);
        assert!(!fights.allows(&id));
        assert_eq!(fights.take_due(), []);

        fights.next_round().await;
        assert_eq!(fights.take_due(), std::slice::from_ref(&id));
        fights.note_write(&id);
        advance(Duration::from_secs(3)).await;
        assert!(!fights.allows(&id), "the second pause is longer than the first");

        advance(2 * QUIET).await;
        fights.note_write(&id);
        assert!(fights.allows(&id));
    }
}
