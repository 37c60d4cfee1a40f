//! A page of whole items, so that it can be cut to a forge's limit without breaking a table, tag or fence.

use std::collections::BTreeMap;
use std::fmt;

use super::escape::{diff_block, html_code};
use crate::plan::Change;
use crate::report::plural;

/// Every list gets this many items before any gets more.
const FAIR_SHARE: usize = 20;
/// For the line that says what is left out.
const RESERVE: usize = 400;

#[derive(Default)]
pub struct Page {
    sections: Vec<Section>,
}

/// It shows only if one of its items does.
struct Section {
    head: String,
    items: Vec<Item>,
    tail: &'static str,
    noun: &'static str,
}

enum Item {
    Text(String),
    Diff { title: String, hunks: String },
}

impl Page {
    pub(super) fn paragraph(&mut self, text: String) {
        self.list("", Some(text).filter(|text| !text.is_empty()), "line");
    }

    pub(super) fn list(&mut self, head: &str, items: impl IntoIterator<Item = String>, noun: &'static str) {
        self.add(head, items.into_iter().map(Item::Text), "", noun);
    }

    pub(super) fn folded(&mut self, title: &str, items: Vec<String>, noun: &'static str) {
        let head = format!("<details><summary>{title}</summary>\n\n");
        self.add(&head, items.into_iter().map(Item::Text), "\n</details>\n", noun);
    }

    pub(super) fn table(
        &mut self,
        columns: &[&str],
        rows: impl Iterator<Item = Vec<String>>,
        noun: &'static str,
    ) {
        let head = format!("| {} |\n|{}\n", columns.join(" | "), "---|".repeat(columns.len()));
        let cells = |row: Vec<String>| {
            String::from_iter(row.iter().map(|it| format!(" {} |", it.replace('|', "\\|"))))
        };
        self.list(&head, rows.map(|row| format!("|{}", cells(row))), noun);
    }

    pub(super) fn diffs(&mut self, head: &str, changes: &[Change]) {
        let item = |change: &Change| Item::Diff {
            title: format!("{} {}", change.action.verb(), html_code(&change.id.to_string())),
            hunks: change.diff.to_string(),
        };
        self.add(head, changes.iter().filter(|change| !change.diff.is_empty()).map(item), "", "diff");
    }

    fn add(&mut self, head: &str, items: impl Iterator<Item = Item>, tail: &'static str, noun: &'static str) {
        self.sections.push(Section { head: head.to_owned(), items: items.collect(), tail, noun });
    }

    /// In at most `limit` bytes. `hint` says where the rest is, if some must be left out.
    pub fn within(&self, limit: usize, hint: &str) -> String {
        let whole = self.to_string();
        if whole.len() <= limit {
            return whole;
        }
        let mut room = limit.saturating_sub(RESERVE + hint.len());
        let mut shown = vec![String::new(); self.sections.len()];
        let mut left_out = BTreeMap::<&str, usize>::new();
        for (skipped, taken) in [(0, FAIR_SHARE), (FAIR_SHARE, usize::MAX)] {
            for (section, shown) in self.sections.iter().zip(&mut shown) {
                for item in section.items.iter().skip(skipped).take(taken) {
                    let text = item.show(limit / 8);
                    let frame =
                        if shown.is_empty() { section.head.len() + section.tail.len() + 1 } else { 0 };
                    match room.checked_sub(frame + text.len()) {
                        Some(rest) => {
                            room = rest;
                            shown.push_str(&text);
                        }
                        None => *left_out.entry(section.noun).or_default() += 1,
                    }
                }
            }
        }
        let counts: Vec<_> = left_out.into_iter().map(|(noun, count)| plural(count, noun)).collect();
        let missing = if counts.is_empty() { "the ends of long diffs".into() } else { counts.join(", ") };
        format!("{}\n**Left out for length: {missing}.** {hint}\n", self.assemble(shown))
    }

    fn assemble(&self, shown: Vec<String>) -> String {
        let filled = self.sections.iter().zip(shown).filter(|(_, items)| !items.is_empty());
        let text = |(section, items): (&Section, String)| {
            format!("{}{}\n{}", section.head, items.trim_end(), section.tail)
        };
        Vec::from_iter(filled.map(text)).join("\n")
    }
}

impl Item {
    /// A diff is cut at the line that passes `longest` bytes.
    fn show(&self, longest: usize) -> String {
        match self {
            Self::Text(text) => format!("{text}\n"),
            Self::Diff { title, hunks } => {
                let mut size = 0;
                let fits = |line: &&str| {
                    size += line.len() + 1;
                    size <= longest
                };
                let lines: Vec<_> = hunks.lines().take_while(fits).collect();
                let cut = match hunks.lines().count() - lines.len() {
                    0 => String::new(),
                    count => format!("{} left out.\n\n", plural(count, "more line")),
                };
                let block = diff_block(lines.into_iter());
                format!("<details><summary>{title}</summary>\n\n{block}\n\n{cut}</details>\n\n")
            }
        }
    }
}

impl FromIterator<Page> for Page {
    fn from_iter<I: IntoIterator<Item = Page>>(pages: I) -> Self {
        Self { sections: pages.into_iter().flat_map(|page| page.sections).collect() }
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let all = |section: &Section| section.items.iter().map(|item| item.show(usize::MAX)).collect();
        f.write_str(&self.assemble(self.sections.iter().map(all).collect()))
    }
}
