//! A Secret that a thousand models lack is one finding.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::{Check, RULES};
use crate::check::Finding;

/// Makes one finding of those that tell of the same lack.
pub fn merge_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged = Vec::<(Finding, usize)>::new();
    let mut firsts = HashMap::<_, usize>::new();
    for finding in findings {
        if tells_of_a_lack(&finding) {
            match firsts.entry((finding.rule.clone(), finding.message.clone())) {
                Entry::Occupied(first) => {
                    merged[*first.get()].1 += 1;
                    continue;
                }
                Entry::Vacant(first) => first.insert(merged.len()),
            };
        }
        merged.push((finding, 1));
    }
    let told = |(finding, places): (Finding, usize)| match places {
        1 => finding,
        _ => Finding { message: format!("{} (named in {places} places)", finding.message), ..finding },
    };
    merged.into_iter().map(told).collect()
}

pub fn tells_of_a_lack(finding: &Finding) -> bool {
    RULES.iter().any(|rule| matches!(rule.check, Check::Lack(_)) && rule.about.name == finding.rule)
}

/// Whether it holds for as long as its object and that object's [`Ties`](crate::nim::Ties) stay the same.
/// A missing cache's fix suggests any other.
pub fn rests_on_ties(finding: &Finding) -> bool {
    tells_of_a_lack(finding) && finding.rule != super::missing_cache::RULE.about.name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_many_objects_lack_is_said_once() {
        let lacks = |name| Finding::warning("missing-secret", format!("Secret {name} does not exist"));
        let frozen = Finding::error("immutable-field", "`spec` cannot change");
        let merged = merge_repeats(vec![lacks("a"), frozen.clone(), lacks("b"), lacks("a"), frozen]);
        let messages: Vec<_> = merged.iter().map(|finding| &*finding.message).collect();
        assert_eq!(messages[0], "Secret a does not exist (named in 2 places)");
        assert_eq!(
            messages[1..],
            ["`spec` cannot change", "Secret b does not exist", "`spec` cannot change"]
        );
    }
}
