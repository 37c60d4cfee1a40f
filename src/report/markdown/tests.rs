use jiff::Timestamp;
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::*;
use crate::manifest::Kind;
use crate::nim::gpus::Size;

/// A report with `text` wherever a user's text can be, `count` times over.
fn report_of(text: &str, count: usize) -> Report {
    let id = Kind::new("", text).id(text, text);
    let finding = Finding { file: Some(text.into()), ..Finding::error(text, text).fix(text) };
    let change =
        Change { diff: format!("+a\n{text}").into(), ..Change::new(Action::Delete, &id).because(text) };
    let (state, reason) = (health::State::Failed, text.to_owned());
    let entry = Entry { id: id.clone(), state, reason, already_failing: false, unapplied: false };
    let model = ModelChange { id, before: Size::default(), after: Size::default(), effect: Effect::Stops };
    Report {
        summary: text.into(),
        findings: vec![finding; count],
        changes: vec![change; count],
        objects: vec![entry; count],
        models: vec![model; count],
        ..Report::new(text, text, Timestamp::UNIX_EPOCH)
    }
}

/// The page's elements and tags, and its text outside code.
fn parse(page: &str) -> (Vec<String>, String) {
    let (mut shape, mut words, mut is_code) = (Vec::new(), String::new(), false);
    let entities = regex::Regex::new("<code>[^<>]*</code>").unwrap();
    for event in Parser::new_ext(page, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(text) if !is_code => words += &text,
            Event::Text(_) | Event::Code(_) => {}
            Event::Html(html) => shape.push(entities.replace(&html, "").into()),
            other => {
                is_code = matches!(other, Event::Start(Tag::CodeBlock(_)));
                words += if matches!(other, Event::End(TagEnd::TableCell)) { " " } else { "" };
                shape.push(format!("{other:?}"));
            }
        }
    }
    (shape, words)
}

fn hostile() -> impl Strategy<Value = String> {
    let pieces = [
        "`",
        "```",
        "~~~",
        "\n",
        "\r",
        " ",
        "    ",
        "|",
        "\\",
        "@all",
        "#1",
        "!1",
        "/merge",
        "<!--",
        "</details>",
        "<img src=x>",
        "[a](b)",
        "http://a.example",
        "www.a.example",
        "a@b.example",
        "*",
        "_",
        "$",
        ":tada:",
        "1.",
        "- ",
        "# ",
        "> ",
        "&lt;",
        "\x1b[2J",
        "\u{202e}",
        "word",
        "(",
        ")",
        "\"",
        "é",
        "---",
        ":",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 1..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn users_text_stays_text(text in hostile().prop_filter("blank", |text| !text.trim().is_empty())) {
        let page = report(&report_of(&text, 2)).to_string();
        let (shape, words) = parse(&page);
        prop_assert_eq!(shape, parse(&report(&report_of("word", 2)).to_string()).0, "{}", page);
        prop_assert!(!words.contains(['@', '#', '!', '/', '<', '$', '~', '`', '&']), "{page}");
        prop_assert!(!words.contains(":tada:") && !words.contains("www."), "{page}");
        prop_assert!(!page.contains(['\r', '\x1b', '\u{202e}']) && !page.contains("\n/"), "{page}");
    }

    #[test]
    fn a_cut_page_fits_and_closes_all_that_it_opens(text in hostile(), limit in 600usize..6000) {
        let page = report(&report_of(&text, 40)).within(limit, "See the rest.");
        prop_assert!(page.len() <= limit);
        let (shape, words) = parse(&page);
        let count = |tag| shape.iter().filter(|element| element.starts_with(tag)).count();
        prop_assert_eq!(count("<details>"), count("</details>"));
        prop_assert!(words.contains("Left out for length: ") && words.ends_with("See the rest."), "{page}");
    }
}

#[test]
fn a_message_stays_readable() {
    assert_eq!(
        prose("Secret nim/ngc has no key (did you mean `a b`?), so llama-8b can't start: ask @ops."),
        "Secret `nim/ngc` has no key (did you mean `a b`?), so `llama-8b` can't start: ask `@ops`."
    );
}

#[test]
fn a_long_diff_is_cut_at_a_line_and_leaves_room_for_the_next() {
    let change = |name, diff| Change { diff, ..Change::new(Action::Update, &Kind::CONFIG_MAP.id("a", name)) };
    let changes = vec![
        change("long", "+123456789\n".repeat(1000).into()),
        change("short", "+last\n".to_owned().into()),
    ];
    let page = diff(&Diff { changes, ..Diff::default() }).within(8800, "");
    assert!(page.contains("+123456789\n```\n\n900 more lines left out.") && page.contains("+last"), "{page}");
}
