//! The pages for look-up leave nothing out.

use std::fs;

use clap::{Arg, Command, CommandFactory};
use nimsync::cli::Cli;
use regex::Regex;

use super::{root, sources};

const HEAD: &str = "# Commands

`nimsync COMMAND --help` prints the same. Results go to standard output; logs and progress go to standard error.

<!-- Made from the source by `INSTA_UPDATE=always cargo test the_page_of_commands`. -->

| Exit code | Means |
|---|---|
| 0 | Yes. |
| 1 | No: `diff` found changes, `check` or `review` found errors, or the commit failed, is held or timed out. |
| 2 | The job could not be done. |
";

fn row(argument: &Arg) -> String {
    let value = argument.get_value_names().map(|names| names[0].to_string());
    let value = value.filter(|_| argument.get_action().takes_values());
    let name = match (argument.get_long(), &value) {
        (Some(long), Some(value)) if argument.is_require_equals_set() => format!("--{long}[={value}]"),
        (Some(long), Some(value)) => format!("--{long} {value}"),
        (Some(long), None) => format!("--{long}"),
        (None, value) => value.clone().unwrap(),
    };
    let short = argument.get_short().map(|short| format!("`-{short}`, ")).unwrap_or_default();
    let variable = argument.get_env().map(|name| format!("`{}`", name.display())).unwrap_or_default();
    let mut help = argument.get_help().unwrap_or_else(|| panic!("{name} has no help")).to_string();
    if value.is_some() {
        let choices: Vec<_> =
            argument.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        help.extend((!choices.is_empty()).then(|| format!(": {}", choices.join(", "))));
        help.extend(argument.get_default_values().iter().map(|it| format!(" [default: {}]", it.display())));
    }
    format!("| {short}`{name}` | {variable} | {help} |\n")
}

fn table(command: &Command) -> String {
    match command.get_arguments().map(row).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!("\n| Argument | Variable | Meaning |\n|---|---|---|\n{rows}"),
    }
}

/// The command lines at the foot of `--help`.
pub fn examples(command: &Command) -> Vec<String> {
    let foot = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = foot.lines().map(str::trim).filter(|line| line.starts_with("nimsync "));
    lines.map(|line| line.split("  ").next().unwrap().to_owned()).collect()
}

fn page() -> String {
    let cli = Cli::command();
    let mut page = format!("{HEAD}\n| Command | Job |\n|---|---|\n");
    for command in cli.get_subcommands() {
        page += &format!("| [`{0}`](#{0}) | {1} |\n", command.get_name(), command.get_about().unwrap());
    }
    let foot = cli.get_after_long_help().unwrap().to_string();
    let variables = &foot[foot.find("Secrets").unwrap()..];
    page += &format!("\n## Common options\n{}\n## Variables\n\n```text\n{variables}\n```\n", table(&cli));
    for command in cli.get_subcommands() {
        let about = command.get_long_about().or(command.get_about()).unwrap();
        let (name, examples) = (command.get_name(), examples(command).join("\n"));
        page += &format!("\n## {name}\n\n{about}\n\n```sh\n{examples}\n```\n{}", table(command));
    }
    page
}

#[test]
fn the_page_of_commands_is_current() {
    let path = root().join("docs/commands.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        fs::write(&path, page()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page(), "run this test with INSTA_UPDATE=always");
}

#[test]
fn every_command_has_an_example_of_itself() {
    for command in Cli::command().get_subcommands() {
        let name = command.get_name();
        assert!(examples(command).iter().any(|line| line.split(' ').nth(1) == Some(name)), "{name}");
    }
}

#[test]
fn every_variable_and_annotation_is_listed() {
    let annotations = fs::read_to_string(root().join("docs/annotations.md")).unwrap();
    for (pattern, page) in [(r"NIMSYNC_[A-Z_]+", page()), (r"nimsync\.dev/[a-z-]+", annotations)] {
        let pattern = Regex::new(pattern).unwrap();
        let listed: Vec<_> = pattern.find_iter(&page).map(|name| name.as_str()).collect();
        for (path, text) in sources() {
            for name in pattern.find_iter(&text).map(|name| name.as_str()) {
                let is_listed = listed.contains(&name) || listed.contains(&name.trim_end_matches("_FILE"));
                assert!(is_listed, "{name}, of {}", path.display());
            }
        }
    }
}
