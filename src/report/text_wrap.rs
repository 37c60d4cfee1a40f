//! Breaks long lines between words, since a terminal would break them anywhere.

/// A last column narrower than this moves under its row.
const NARROWEST: usize = 40;

/// The columns that coloured text takes.
pub fn width(text: &str) -> usize {
    anstream::adapter::strip_str(text).map(|piece| piece.chars().count()).sum()
}

/// Wraps the last cell of each row. Quoted source and log lines, and commands in backticks, stay whole.
pub fn wrap(text: &str, columns: usize) -> String {
    let is_quoted = |line: &str| line.contains(['|', '│']);
    let fit = |line: &str| match width(line) <= columns || is_quoted(line) {
        true => format!("{line}\n"),
        false => wrap_line(line, columns) + "\n",
    };
    text.lines().map(fit).collect()
}

fn wrap_line(line: &str, columns: usize) -> String {
    let (head, cell) = line.split_at(line.rfind("  ").map_or(0, |gap| gap + 2));
    let (mut text, mut indent) = (head.to_owned(), width(head));
    if indent + NARROWEST > columns && !head.trim().is_empty() {
        indent = head.len() - head.trim_start().len() + 4;
        text = format!("{}\n{:indent$}", head.trim_end(), "");
    }
    let hang = indent + if cell.contains('└') { 2 } else { 0 };
    let (mut column, mut is_command) = (indent, false);
    let words = cell.split(|c| {
        is_command ^= c == '`';
        c == ' ' && !is_command
    });
    for (index, word) in words.enumerate() {
        if index > 0 && column + 1 + width(word) > columns {
            text += &format!("\n{:hang$}", "");
            column = hang;
        } else if index > 0 {
            text.push(' ');
            column += 1;
        }
        text += word;
        column += width(word);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROW: &str =
        "  failed  llama  its pod keeps crashing, with exit code 1; `nimsync status` shows the log";

    #[test]
    fn a_long_cell_goes_on_in_its_column_and_keeps_commands_whole() {
        let rest = "                 `nimsync status` shows the log\n";
        assert_eq!(
            wrap(ROW, 70),
            format!("  failed  llama  its pod keeps crashing, with exit code 1;\n{rest}")
        );
    }

    #[test]
    fn on_a_narrow_screen_it_moves_under_its_row() {
        assert!(wrap(ROW, 50).starts_with("  failed  llama\n      its pod"));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn only_white_space_changes(text in "[a-c`é└ \n]{0,200}", columns in 0..100_usize) {
            assert!(wrap(&text, columns).split_whitespace().eq(text.split_whitespace()));
        }
    }
}
