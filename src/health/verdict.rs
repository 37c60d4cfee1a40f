use std::fmt::Display;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::{Id, Json, Live};

/// How long a controller may leave an object alone before that counts as a failure.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Wanted at zero, and the pods are gone.
    Stopped,
    Ready,
    Progressing,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub state: State,
    /// For a failure, the root cause and the next step. Never holds a container's output.
    pub reason: String,
    /// The failure is of a kind that often goes away within seconds.
    pub may_pass: bool,
    /// The pod and the container whose log says more.
    pub crashed: Option<(Id, String)>,
}

/// All that a verdict may look at, beside the object.
#[derive(Debug, Clone, Copy)]
pub struct Scene<'a> {
    pub live: &'a Live,
    pub now: Timestamp,
    /// When nimsync last wrote the object.
    pub applied_at: Timestamp,
    /// When the object was first seen to be neither ready nor stopped, or the apply if that is not known.
    pub unsettled_at: Timestamp,
    /// The live object before the last write, where known.
    pub previous: Option<&'a Value>,
}

impl State {
    /// Neither ready nor stopped.
    pub fn is_open(self) -> bool {
        self > Self::Ready
    }
}

impl Verdict {
    fn new(state: State, reason: impl Into<String>) -> Self {
        Self { state, reason: reason.into(), may_pass: false, crashed: None }
    }

    pub fn ready(reason: impl Into<String>) -> Self {
        Self::new(State::Ready, reason)
    }

    pub fn stopped(reason: impl Into<String>) -> Self {
        Self::new(State::Stopped, reason)
    }

    pub fn progressing(reason: impl Into<String>) -> Self {
        Self::new(State::Progressing, reason)
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::new(State::Failed, reason)
    }

    /// A failure that may pass by itself.
    pub fn failing(reason: impl Into<String>) -> Self {
        Self { may_pass: true, ..Self::failed(reason) }
    }

    /// Adds what to do about it.
    pub fn next(self, step: impl Display) -> Self {
        Self { reason: format!("{}; {step}", self.reason), ..self }
    }

    /// Tells it as the cause of something else's state.
    pub fn because(self, lead: impl Display) -> Self {
        Self { reason: format!("{lead}{}", self.reason), ..self }
    }

    /// The first of the worst. A failure that is certain is worse than one that may pass.
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Option<Self> {
        verdicts.into_iter().min_by_key(|verdict| (std::cmp::Reverse(verdict.state), verdict.may_pass))
    }
}

impl Scene<'_> {
    pub fn since_apply(&self) -> SignedDuration {
        self.now.duration_since(self.applied_at)
    }

    /// The time since a timestamp in an object, or since the apply if there is none.
    pub fn since(&self, time: &Value) -> SignedDuration {
        self.now.duration_since(time.time().unwrap_or(self.applied_at))
    }

    /// Progressing at first, and failed once the wait has outlasted [`PATIENCE`].
    /// That may pass: long after an apply, a wait can have begun only a moment ago.
    pub fn awaiting(&self, what: impl Display, step: &str) -> Verdict {
        match self.now.duration_since(self.applied_at.max(self.unsettled_at)) < PATIENCE {
            true => Verdict::progressing(format!("waits for {what}")),
            false => Verdict::failing(format!("has waited over five minutes for {what}")).next(step),
        }
    }
}

/// A controller's message as one line of bounded length.
pub fn quote(message: &Value) -> String {
    const LONGEST: usize = 500;
    let words = message.text().split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line.trim_end_matches('.').to_owned(),
    }
}

impl Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
