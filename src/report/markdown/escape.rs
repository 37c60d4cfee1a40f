//! Users' text stays text.
//!
//! A backslash or an entity does not stop a mention, a reference or a link, since forges look for those in
//! the rendered page. They do leave code alone, so all but plain words become code.

use std::sync::LazyLock;

use regex::Regex;

use crate::manifest::redact;

/// One line of running text. What it has between backticks stays code.
pub fn prose(text: &str) -> String {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        let piece = r#"(?<open>[("']*)(?:`(?<code>[^`]+)`|(?<word>[^ ]+?))(?<close>[)"',.:;?]*)(?: +|$)"#;
        Regex::new(piece).expect("the pattern is a constant")
    });
    let line = redact::line(text);
    let pieces = PIECE.captures_iter(&line).enumerate().map(|(index, piece)| {
        let (open, close) = (&piece["open"], &piece["close"]);
        // At the start of a line, `1.` would begin a list.
        let is_numbering =
            |word: &str| index == 0 && !close.is_empty() && word.bytes().all(|it| it.is_ascii_digit());
        match piece.name("word").map(|word| word.as_str()) {
            Some(word) if is_plain(word) && !is_numbering(word) => format!("{open}{word}{close}"),
            word => format!("{open}{}{close}", code(word.unwrap_or_else(|| &piece["code"]))),
        }
    });
    Vec::from_iter(pieces).join(" ")
}

fn is_plain(word: &str) -> bool {
    let is_word =
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphabetic() || "-'".contains(c));
    (is_word || word == "→" || word.chars().all(char::is_alphanumeric)) && word != "www"
}

pub fn code(text: &str) -> String {
    let line = redact::line(text);
    let ticks = backticks(&line, 1);
    let padding = if line.is_empty() || line.contains('`') { " " } else { "" };
    format!("{ticks}{padding}{line}{padding}{ticks}")
}

/// The same inside an HTML tag, where Markdown is not read.
pub fn html_code(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || " /.-".contains(c) {
        true => c.to_string(),
        false => format!("&#{};", u32::from(c)),
    };
    format!("<code>{}</code>", redact::line(text).chars().map(escape).collect::<String>())
}

/// No line starts with `/`: GitLab would run it as a command, in some versions even inside a fence.
pub fn diff_block<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let indent = |line: &str| if line.starts_with(['+', '-', '@', ' ']) { "" } else { " " };
    let body: String = lines.map(|line| format!("{}{}\n", indent(line), redact::line(line))).collect();
    let fence = backticks(&body, 3);
    format!("{fence}diff\n{body}{fence}")
}

/// More than any run of them in the text.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}
