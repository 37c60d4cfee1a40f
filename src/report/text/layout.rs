//! Colours and columns.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::manifest::redact::line;
use crate::report::plural;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BLUE: Style = AnsiColor::Blue.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", line(&text.to_string()))
}

/// Lines of cells in aligned columns, each line after `indent`.
pub fn table(indent: &str, rows: &[Vec<(Style, String)>]) -> String {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|(style, text)| (*style, line(text))).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|(_, text)| text.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let mut text = String::new();
    for row in &rows {
        let last = row.iter().rposition(|(_, text)| !text.is_empty()).unwrap_or_default();
        let cells = row.iter().zip(&widths).take(last + 1).enumerate().filter(|(_, (_, width))| **width > 0);
        let cells = cells.map(|(column, ((style, cell), width))| {
            let padding = if column == last { 0 } else { width + 2 - cell.chars().count() };
            format!("{style}{cell}{style:#}{:padding$}", "")
        });
        text += &format!("{indent}{}\n", cells.collect::<String>());
    }
    text
}

/// The last line of a list that shows only so many of its rows.
pub fn more(count: usize, shown: usize, noun: &str) -> String {
    match count.saturating_sub(shown) {
        0 => String::new(),
        rest => format!(
            "  {}\n",
            paint(DIM, format!("and {}; -o json lists all", plural(rest, &format!("more {noun}"))))
        ),
    }
}
