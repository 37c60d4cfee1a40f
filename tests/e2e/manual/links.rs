use std::fs;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::pages;

/// The anchors that a forge gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(words) | Event::Code(words) => text += &words,
            Event::End(TagEnd::Heading(_)) => {
                text.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(text.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let (mut count, mut broken) = (0, Vec::new());
    for (path, page) in pages() {
        for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            let resolves = target.exists() && (anchor.is_empty() || has_anchor());
            if !resolves && !link.contains("://") {
                broken.push(format!("{}: {link}", path.display()));
            }
            count += 1;
        }
    }
    assert!(count > 50 && broken.is_empty(), "of {count}: {broken:#?}");
}
