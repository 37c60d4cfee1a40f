//! Rows, their targets, and the Markdown that shows them.

use crate::figure::{Figure, rounded};

/// What nimsync's median must be, against another's.
#[derive(Clone, Copy)]
pub enum Goal {
    /// The other is at least so many times nimsync.
    Better(f64),
    /// nimsync is at most so many times the other.
    Within(f64),
    /// The comparison is only for information.
    Free,
}

/// Another's name and figure, if it was run.
pub type Rival = Option<(String, Figure)>;

pub fn rival<'a>(name: &str, figure: impl Into<Option<&'a Figure>>) -> Rival {
    figure.into().map(|figure| (name.to_owned(), figure.clone()))
}

pub struct Row {
    what: String,
    size: usize,
    own: Figure,
    rivals: Vec<(Rival, Goal)>,
    /// What no sample may pass.
    limit: Option<f64>,
    needs_one_goal: bool,
}

impl Row {
    pub fn new(what: impl Into<String>, size: usize, own: &Figure) -> Self {
        Self {
            what: what.into(),
            size,
            own: own.clone(),
            rivals: Vec::new(),
            limit: None,
            needs_one_goal: false,
        }
    }

    pub fn against(mut self, rival: Rival, goal: Goal) -> Self {
        self.rivals.push((rival, goal));
        self
    }

    /// A goal that will do in place of the earlier ones.
    pub fn or_against(self, rival: Rival, goal: Goal) -> Self {
        Self { needs_one_goal: true, ..self.against(rival, goal) }
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    fn verdict(&self) -> &'static str {
        let goals = self.rivals.iter().filter(|(_, goal)| !matches!(goal, Goal::Free));
        let mut met: Vec<_> = goals
            .map(|(rival, goal)| rival.as_ref().map(|(_, other)| goal.is_met(self.ratio(other))))
            .collect();
        met.extend(self.limit.map(|limit| Some(self.own.most() <= limit)));
        match () {
            () if met.is_empty() => "",
            () if self.needs_one_goal && met.contains(&Some(true)) => "yes",
            () if !self.needs_one_goal && met.contains(&Some(false)) => "**no**",
            () if met.contains(&None) => "unknown",
            () if self.needs_one_goal => "**no**",
            () => "yes",
        }
    }

    fn ratio(&self, other: &Figure) -> f64 {
        self.own.median() / other.median()
    }

    /// One for each rival; only the first names the row.
    fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for (rival, goal) in &self.rivals {
            let Some((name, other)) = rival else { continue };
            let (ratio, target) = goal.describe(self.ratio(other));
            let or = if self.needs_one_goal && !lines.is_empty() { "or " } else { "" };
            lines.push(
                ["", "", "", name, &other.to_string(), &ratio, &format!("{or}{target}"), ""]
                    .map(String::from),
            );
        }
        lines.resize(lines.len().max(1), Line::default());
        let [what, size, own, .., target, met] = &mut lines[0];
        (*what, *size, *own) = (self.what.clone(), self.size.to_string(), self.own.to_string());
        *met = self.verdict().into();
        if let Some(limit) = self.limit {
            *target = format!("at most {limit}");
        }
        lines
    }
}

impl Goal {
    fn is_met(self, ratio: f64) -> bool {
        match self {
            Self::Better(times) => ratio * times <= 1.0,
            Self::Within(times) => ratio <= times,
            Self::Free => true,
        }
    }

    /// The ratio and the target, in the same terms.
    fn describe(self, ratio: f64) -> (String, String) {
        let (fraction, multiple) = (format!("1/{}", rounded(1.0 / ratio)), format!("{}×", rounded(ratio)));
        let shown = if ratio < 1.0 && !matches!(self, Self::Within(_)) { fraction } else { multiple };
        let target = match self {
            Self::Better(times) => format!("≤ 1/{times}"),
            Self::Within(times) => format!("≤ {times}×"),
            Self::Free => String::new(),
        };
        (if ratio.is_normal() { shown } else { String::new() }, target)
    }
}

type Line = [String; 8];

pub fn markdown(rows: &[Row]) -> String {
    let head = ["measured", "objects", "nimsync", "against", "its figure", "ratio", "target", "met"];
    let mut lines = vec![head.map(String::from)];
    lines.extend(rows.iter().flat_map(Row::lines));
    let widths: [usize; 8] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap());
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    let show = |line: &Line| {
        let cells: Vec<_> = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    lines.iter().map(show).collect()
}
