/// The known word that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let slips = (typed.len() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|word| word.len().abs_diff(typed.len()) <= slips)
        .map(|word| (strsim::osa_distance(&typed, &word.to_lowercase()), word))
        .filter(|(distance, _)| *distance <= slips)
        .min()
        .map(|(_, word)| word)
}

/// A fix that offers the closest known word, or else `otherwise`.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    closest(typed, known).map_or_else(|| otherwise.to_owned(), |word| format!("did you mean `{word}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_miss_gets_a_suggestion() {
        let known = ["replicas", "nimCache", "env"];
        assert_eq!(closest("relpicas", known), Some("replicas"));
        assert_eq!(closest("NIMCACHE", known), Some("nimCache"));
        assert_eq!(closest("gpu", known), None);
    }
}
