//! Keeps secrets and terminal escapes out of all that nimsync prints, stores or publishes.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

pub const HIDDEN: &str = "(hidden)";

/// Shorter values turn up in ordinary words, so they are hidden only where they stand alone.
const SHORTEST_SECRET: usize = 4;

/// NGC keys, new and legacy (two base64 halves around a colon), and Hugging Face tokens.
const MODEL_TOKENS: &str = r"nvapi-[A-Za-z0-9_-]{16,}|(?-u:\b)hf_[A-Za-z0-9]{20,}|(?-u:\b)[A-Za-z0-9]{34}[0-9A-Za-z][6][A-Za-z0-9]{48}(?-u:\b)";
const OTHER_TOKENS: &str = concat!(
    r"(?-u:\b)(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,}|glpat-[A-Za-z0-9_.-]{16,}",
    r"|xox[abprs]-[A-Za-z0-9-]{10,}|AKIA[0-9A-Z]{16}|sk-[A-Za-z0-9_]{0,8}-?[A-Za-z0-9_]{32,}[A-Za-z0-9_-]*",
    r"|AGE-SECRET-KEY-1[0-9A-Z]{20,}|eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
);
/// Runs to the last `@`, since people leave that character unescaped in passwords.
const URL_PASSWORD: &str = r#"(?<user>://[^/:\x20\t\n"']*:)[^/\x20\t\n"']+(?<at>@)"#;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// Whether text holds an NGC key or a Hugging Face token.
pub fn has_model_token(text: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(MODEL_TOKENS));
    PATTERN.is_match(text)
}

/// Hides recognisable tokens and the passwords of URLs.
pub fn tokens(text: &str) -> Cow<'_, str> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| compile(&[MODEL_TOKENS, OTHER_TOKENS, URL_PASSWORD].join("|")));
    PATTERN.replace_all(text, format!("${{user}}{HIDDEN}${{at}}"))
}

/// Hides the given secret values, and recognisable tokens too.
pub fn values(text: &str, secrets: &[String]) -> String {
    let mut longest_first: Vec<_> = secrets.iter().map(|secret| secret.trim()).collect();
    longest_first.retain(|secret| secret.len() >= SHORTEST_SECRET);
    longest_first.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let hidden = longest_first.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
    tokens(&hidden).into_owned()
}

/// Whether a field's value gives one of the secrets away.
pub fn reveals(value: &str, secrets: &[String]) -> bool {
    secrets.iter().any(|secret| value == secret || secret.len() >= SHORTEST_SECRET && value.contains(secret))
}

/// Text for one line of a terminal or log: no token, line break, escape or change of direction.
pub fn line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in tokens(text.trim_end()).chars() {
        match c {
            '\n' | '\t' => line.push(' '),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => line.extend(c.escape_unicode()),
            _ if c.is_control() => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_url_passwords_are_hidden() {
        let ngc = format!("nvapi-{}", "x1".repeat(32));
        assert_eq!(tokens(&format!("key={ngc}, next")), "key=(hidden), next");
        assert_eq!(tokens(&format!("hf_{}", "a".repeat(34))), "(hidden)");
        assert_eq!(tokens("http://bob:p@ss@proxy:3128/x"), "http://bob:(hidden)@proxy:3128/x");
        assert_eq!(tokens("redis://:pw@cache"), "redis://:(hidden)@cache");
        assert!(has_model_token(&ngc));
    }

    #[test]
    fn ordinary_values_are_left_alone() {
        let digest = format!("nvcr.io/nim/llama@sha256:{}", "6".repeat(64));
        for text in
            ["hf://meta/llama", "http://proxy:3128/a@b", "task-runner-of-the-long-name-0123456789", &digest]
        {
            assert_eq!(tokens(text), text);
        }
    }

    #[test]
    fn a_secret_inside_a_longer_one_leaves_nothing_of_it() {
        assert_eq!(values("got hunter2-extra", &["hunter2".into(), "hunter2-extra".into()]), "got (hidden)");
    }

    #[test]
    fn a_line_cannot_drive_the_terminal() {
        assert_eq!(line("a\x1b[2Jb\nc\r\u{202e}d\n"), "a\\u{1b}[2Jb c\\r\\u{202e}d");
    }
}
