use anstyle::Style;
use anyhow::{Result, bail};
use serde_json::json;

use super::args::Common;
use crate::manifest::did_you_mean;
use crate::nim::explanations;
use crate::report::text::{self, BOLD};
use crate::report::text_wrap::wrap;

/// Say what a finding's rule means and what to do; with no rule, list them all
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nimsync explain\n  nimsync explain ambiguous-scalar")]
pub struct Args {
    /// The name in a finding's brackets
    rule: Option<String>,
}

const WIDTH: usize = 100;

impl Args {
    pub fn run(self, common: Common) -> Result<bool> {
        let mut rules: Vec<_> = explanations().collect();
        rules.sort_by_key(|rule| rule.name);
        let Some(name) = self.rule else {
            let rows =
                rules.iter().map(|rule| vec![(BOLD, rule.name.into()), (Style::new(), rule.summary.into())]);
            common.output.show(&json!({"rules": rules}), || text::table("", &rows.collect::<Vec<_>>()))?;
            return Ok(true);
        };
        let Some(rule) = rules.iter().find(|rule| rule.name == name) else {
            let names = rules.iter().map(|rule| rule.name);
            bail!(
                "there is no rule {name:?}; {}",
                did_you_mean(&name, names, "`nimsync explain` lists them")
            );
        };
        let page =
            || format!("{}: {}\n\n{}", text::paint(BOLD, rule.name), rule.summary, wrap(rule.text, WIDTH));
        common.output.show(rule, page).map(|()| true)
    }
}
