use std::collections::BTreeSet;
use std::process::Command;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser as _};
use nimsync::cli::Cli;
use nimsync::manifest::yaml;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use regex::Regex;
use sandbox::{Program, Repo, programs};
use serde_json::{Value, json};

use super::{files, pages, reference, root};
use crate::support::kinds::{note, patched};
use crate::support::manifests::service;
use crate::support::{Run, nimsync};

/// Each block of code in the pages, with its language.
fn blocks() -> Vec<(String, String)> {
    let mut blocks = Vec::new();
    for (_, page) in pages() {
        let mut events = Parser::new_ext(&page, Options::ENABLE_TABLES);
        while let Some(event) = events.next() {
            let language = match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => language.to_string(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => String::new(),
                _ => continue,
            };
            let text =
                events.by_ref().map_while(|it| if let Event::Text(text) = it { Some(text) } else { None });
            blocks.push((language, text.map(|text| text.to_string()).collect()));
        }
    }
    blocks
}

/// The whole commands of the pages, the CI jobs and `--help`.
fn commands() -> BTreeSet<String> {
    let cli = Cli::command();
    let mut commands: BTreeSet<_> =
        cli.get_subcommands().chain([&cli]).flat_map(reference::examples).collect();
    let scripts = blocks().into_iter().filter(|(language, _)| !["text", "diff"].contains(&&**language));
    let jobs = files("deploy/ci").into_iter().map(|(_, job)| job);
    let continued = Regex::new(r"\\\n|\n +(--)").unwrap();
    let command = Regex::new(r"(?m)(?:^ *(?:\$ )?(?:\w+=\S+ )*|&& |  )(nimsync .*)").unwrap();
    for script in scripts.map(|(_, script)| script).chain(jobs) {
        let script = continued.replace_all(&script, " $1");
        commands.extend(command.captures_iter(&script).map(|found| found[1].to_owned()));
    }
    commands
}

/// What the shell would hand over, with values for the placeholders that need one.
fn words(line: &str) -> Vec<String> {
    let line = line.replace("VERSION", "3.0.1").replace("NAME=N", "a=1").replace("${POST:+--post}", "--post");
    let words =
        shlex::split(&line.replace("COMMAND", "sync")).unwrap_or_else(|| panic!("{line}")).into_iter();
    words.take_while(|word| !word.starts_with(['>', '|', '&', ';'])).collect()
}

#[test]
fn every_command_line_parses() {
    let fault = |line: &str| Cli::try_parse_from(words(line)).err().filter(|error| error.use_stderr());
    let mut faults: Vec<_> =
        commands().iter().filter_map(|line| Some(format!("{line}: {}", fault(line)?))).collect();
    // In a sentence, a command may come without its arguments.
    let mention = Regex::new("`(nimsync [^`]+)`").unwrap();
    for (_, text) in pages().into_iter().chain(files("deploy")) {
        for line in mention.captures_iter(&text).map(|found| found[1].to_owned()) {
            let error = fault(&line).filter(|error| error.kind() != ErrorKind::MissingRequiredArgument);
            faults.extend(error.map(|error| format!("{line}: {error}")));
        }
    }
    assert!(commands().len() > 50 && faults.is_empty(), "{}", faults.join("\n"));
}

fn copy(folder: &str, repo: &Repo, to: &str) {
    for (path, text) in files(folder) {
        repo.write(&format!("{to}{}", path.strip_prefix(root().join(folder)).unwrap().display()), text);
    }
}

fn run(repo: &Repo, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Run {
    Run::of(nimsync().args(arguments).current_dir(repo.path()).env("HOME", repo.path().join(".git")))
}

fn needs_only_files(words: &[String]) -> bool {
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let is_remote = |word: &String| word.contains([':', '$']) || word == "URL";
    let is_offline = ["render", "check", "review", "scale", "explain", "completions"].contains(&&*words[1]);
    (is_offline || has("--base")) && !has("--cluster") && !has("--post") && !words.iter().any(is_remote)
}

#[test]
fn the_commands_that_need_no_cluster_or_forge_run() {
    let mut examples: Vec<_> = commands().iter().map(|line| words(line)).collect();
    examples.retain(|words| needs_only_files(words));
    examples.dedup();
    assert!(examples.len() >= 10, "{examples:?}");
    for words in examples {
        let (repo, line) = (Repo::new(), words.join(" "));
        if line.contains("example-repo") {
            copy("example-repo", &repo, "example-repo/");
        } else if line.contains("clusters/") {
            copy("example-repo", &repo, "");
        } else {
            repo.write("llama.yaml", service("llama", json!({"replicas": 2})));
            repo.write("mistral.yaml", service("mistral", json!({"replicas": 0})));
        }
        repo.git(&["config", "user.name", "Test"]);
        repo.git(&["config", "user.email", "test@example.com"]);
        repo.publish("Start");
        let run = run(&repo, &words[1..]);
        assert!(run.code == 0 && !run.out.is_empty(), "{line}: {run}");
    }
}

/// Puts an example where it belongs, and returns the path to check.
fn install(repo: &Repo, text: &str, example: Value) -> &'static str {
    let has = |key: &str| example.get(key).is_some();
    let llama = service("llama", json!({}));
    if has("apiVersion") {
        repo.write("model.yaml", text);
    } else if has("spec") || has("metadata") {
        repo.write("llama.yaml", patched(&llama, example));
    } else if has("resources") {
        copy("deploy/base", repo, "base/");
        repo.write("mine/kustomization.yaml", text);
        return "mine";
    } else if has("patches") {
        repo.write("llama.yaml", llama)
            .write("kustomization.yaml", format!("resources: [llama.yaml]\n{text}"));
    } else {
        repo.write("charts/nim-llm/Chart.yaml", "{apiVersion: v2, name: nim-llm, version: 1.0.0}");
        repo.write("charts/nim-llm/templates/note.yaml", note("a")).write("clusters/prod/nimsync.yaml", text);
        repo.write("clusters/prod/llama.yaml", "a: 1").write("clusters/prod/ngc.enc.yaml", "b: 1");
        return "clusters/prod";
    }
    "."
}

#[test]
fn every_yaml_example_passes_the_checks_or_the_chart() {
    let examples: Vec<_> = blocks().into_iter().filter(|(language, _)| language == "yaml").collect();
    assert!(examples.len() >= 9);
    for (_, text) in examples {
        let example = yaml::documents(&yaml::decode("", text.as_bytes()).unwrap()).unwrap().remove(0).json;
        let repo = Repo::new();
        if example.get("rbac").is_some() {
            repo.write("values.yaml", text);
            let mut helm = Command::new(programs::path(Program::Helm));
            helm.arg("template").arg(root().join("deploy/chart")).current_dir(repo.path());
            Run::of(helm.args(["-f", "values.yaml", "--set", "image=a,source=b,namespaces={nim}"]))
                .exits(0)
                .says("serviceaccounts");
            continue;
        }
        let mut arguments = vec!["check".into(), install(&repo, &text, example).into()];
        if let Some(crds) = sandbox::shared("nim-operator/crds/v3.1.2") {
            arguments.extend(["--crds".into(), crds]);
        }
        let run = run(&repo, &arguments);
        assert!(run.code == 0 && !run.out.contains("unknown-annotation"), "{text}\n{run}");
    }
}
