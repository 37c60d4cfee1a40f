//! A finding for a terminal, laid out as rustc does.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Finding, Severity};
use crate::manifest::{Kind, Place, redact};

/// Longer lines are generated ones, and of no help to read.
const LONGEST_LINE: usize = 400;

/// In colour, with no line break at the end.
pub fn show(finding: &Finding) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let title = level.primary_title(redact::line(&finding.message)).id(redact::line(&finding.rule));
    let mut group = Group::with_title(title);
    let object = finding.object.as_ref().map(|id| redact::line(&id.to_string()));
    let file = finding.file.as_deref().map(redact::line);
    let is_secret = finding.object.as_ref().is_some_and(|id| id.kind == Kind::SECRET);

    if let Some((text, span)) = finding.place.as_ref().filter(|_| !is_secret).and_then(source_line) {
        let snippet = Snippet::source(text).path(file).line_start(finding.line.unwrap_or(1));
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(span).label(object)));
    } else {
        let origin = file.map(Origin::path).map(|origin| origin.line(finding.line.unwrap_or(1)));
        group =
            group.elements(origin).elements(object.map(|object| Level::NOTE.with_name("in").message(object)));
    }
    let fix = finding.fix.as_deref().map(|fix| Level::HELP.message(redact::line(fix)));
    Renderer::styled().render(&[group.elements(fix)])
}

/// The line on which a place starts and the place's span in it, where that is safe to show.
fn source_line(place: &Place) -> Option<(&str, std::ops::Range<usize>)> {
    let text = place.file.text.as_str();
    let start = text.get(..place.bytes.start)?.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next()?.trim_end();
    let is_plain = line.len() <= LONGEST_LINE && redact::line(line) == line.replace('\t', " ");
    if line.is_empty() || !is_plain || place.file.may_hold_secrets() {
        return None;
    }
    let from = (place.bytes.start - start).min(line.len());
    let to = if place.bytes.is_empty() { line.len() } else { (place.bytes.end - start).min(line.len()) };
    line.get(from..to).map(|_| (line, from..to))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::manifest::File;

    fn shown(message: &str, text: &str, bytes: std::ops::Range<usize>) -> String {
        let file = Arc::new(File::new("a.yaml", text));
        let finding = Finding::error("rule", message).fix(message).at(Place { file, bytes });
        anstream::adapter::strip_str(&show(&finding)).to_string()
    }

    #[test]
    fn no_line_is_shown_from_a_file_with_a_secret_or_a_token() {
        assert!(shown("wrong", "key: hunter2\nauthSecret: ngc\n", 5..12).contains("1 | key: hunter2"));
        for rest in ["kind: Secret", r#"{"kind":"Secret"}"#, "stringData:", "x: nvapi-0123456789abcdefghij"] {
            let shown = shown("wrong", &format!("key: hunter2\n{rest}\n"), 5..12);
            assert!(shown.contains("a.yaml:1") && !shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn escapes_in_a_message_or_a_line_stay_text() {
        let file = Arc::new(File::new("\x1b[2J", "a: \x1b[2J"));
        let shown = show(&Finding::error("rule", "\x1b[2J").fix("\x1b[2J").at(Place { file, bytes: 0..1 }));
        assert!(!shown.contains("\x1b[2J"), "{shown:?}");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_span_of_any_text_is_shown(text in "[a-cé語 \t\r\n:]{0,20}", start in 0usize..30, length in 0usize..30) {
            prop_assert!(shown("wrong", &text, start..start + length).contains("a.yaml"));
        }
    }
}
