//! What a container does, as told by the words of its image's tag, such as `1.2-slow-5`.

use std::time::Duration;

use serde_json::Value;

use crate::client::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Works,
    Missing,
    Crashes,
    RunsOutOfMemory,
    NeverReady,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Script {
    pub fate: Fate,
    pub start_time: Option<Duration>,
    pub stop_time: Option<Duration>,
}

/// For `slow` and `linger` without a number.
const LONG: u64 = 15;

impl Script {
    pub fn of(container: &Value) -> Self {
        let words: Vec<_> = tag(container["image"].text()).split('-').collect();
        let fate = words.iter().find_map(|&word| match word {
            "missing" => Some(Fate::Missing),
            "crash" => Some(Fate::Crashes),
            "oom" => Some(Fate::RunsOutOfMemory),
            "never" => Some(Fate::NeverReady),
            _ => None,
        });
        let seconds = |word| {
            let number = words.get(words.iter().position(|&found| found == word)? + 1);
            Some(Duration::from_secs(number.and_then(|number| number.parse().ok()).unwrap_or(LONG)))
        };
        Self { fate: fate.unwrap_or(Fate::Works), start_time: seconds("slow"), stop_time: seconds("linger") }
    }
}

pub fn tag(image: &str) -> &str {
    image.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/')).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(image: &str) -> Script {
        Script::of(&serde_json::json!({"image": image}))
    }

    #[test]
    fn only_the_tag_tells_the_fate() {
        assert_eq!(script("nvcr.io/nim/llama:1.2-crash").fate, Fate::Crashes);
        assert_eq!(script("nvcr.io/nim/llama:never-ready").fate, Fate::NeverReady);
        assert_eq!(script("registry:5000/a-crash").fate, Fate::Works);
    }

    #[test]
    fn a_number_after_a_word_gives_seconds() {
        let Script { start_time, stop_time, .. } = script("llama:1-slow-3-linger");
        assert_eq!(start_time, Some(Duration::from_secs(3)));
        assert_eq!(stop_time, Some(Duration::from_secs(LONG)));
    }
}
