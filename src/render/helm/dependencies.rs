//! A chart's dependencies: committed under `charts/`, elsewhere in the repository, or fetched as `Chart.lock` pins them.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{FILE, SOURCES, copy_chart};
use crate::check::Finding;
use crate::manifest::yaml::{self, Document};
use crate::manifest::{FieldPath, Json, Place, tree};
use crate::render::fault::{self, Result};
use crate::render::program::{self, HELM, Scratch};
use crate::render::select::select;
use crate::render::stage::Stage;
use crate::render::survey::Surveyor;
use crate::render::{Context, build, files};

/// The most local charts that one may be made of, which also ends a circle.
const MAX_LOCAL: usize = 100;

struct Dependency {
    name: String,
    repository: String,
    /// In the repository, if that is where it comes from.
    folder: Option<String>,
    committed: bool,
    pinned: bool,
    place: Place,
}

/// Stages the chart at `to` with all that it needs. Returns the repositories to fetch the rest from.
pub fn gather(surveyor: &mut Surveyor, stage: &mut Stage, folder: &str, to: &str) -> Result<Vec<String>> {
    let dependencies = dependencies(surveyor, folder)?;
    let Some(absent) = dependencies.iter().find(|dependency| dependency.is_remote() && !dependency.committed)
    else {
        nest(surveyor, stage, folder, to)?;
        return Ok(Vec::new());
    };
    if surveyor.options.untrusted {
        let message = format!(
            "the dependency {} would have to be fetched, which is not done for a pull request",
            absent.name
        );
        return Err(fault::error(
            fault::UNTRUSTED,
            absent.place.clone(),
            message,
            "run `helm dependency build` and commit charts/",
        ));
    }
    stage.fetches = true;
    copy_chart(surveyor, stage, folder, to)?;
    for dependency in &dependencies {
        if let Some(local) = &dependency.folder {
            nest(surveyor, stage, local, &tree::child(SOURCES, local))?;
        } else if dependency.is_remote() && !dependency.pinned {
            stage.unpinned = true;
            let finding = Finding::warning(
                fault::UNSTABLE,
                format!("nothing pins the version of the dependency {}", dependency.name),
            );
            surveyor.findings.push(
                finding
                    .fix("run `helm dependency update` and commit Chart.lock")
                    .at(dependency.place.clone()),
            );
        }
    }
    Ok(dependencies.into_iter().map(|dependency| dependency.repository).collect())
}

/// Stages a chart with its local dependencies under its `charts/`, where helm would pack them.
fn nest(surveyor: &mut Surveyor, stage: &mut Stage, folder: &str, to: &str) -> Result<()> {
    let (mut pending, mut count) = (vec![(folder.to_owned(), to.to_owned())], 0);
    while let Some((folder, to)) = pending.pop() {
        copy_chart(surveyor, stage, &folder, &to)?;
        for dependency in
            dependencies(surveyor, &folder)?.into_iter().filter(|dependency| !dependency.committed)
        {
            count += 1;
            if count > MAX_LOCAL {
                let message = format!("the chart depends on itself, or on more than {MAX_LOCAL} others");
                return Err(fault::error(fault::LIMIT, dependency.place, message, "remove a dependency"));
            }
            pending
                .extend(dependency.folder.map(|local| (local, format!("{to}/charts/{}", dependency.name))));
        }
    }
    Ok(())
}

/// Whether a version is one version, as opposed to a range.
pub fn is_exact(version: &str) -> bool {
    static EXACT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^=?v?[0-9]+(\.[0-9]+){2}([-+][0-9A-Za-z.+-]+)?$").expect("the pattern is a constant")
    });
    EXACT.is_match(version)
}

impl Dependency {
    fn is_remote(&self) -> bool {
        self.folder.is_none() && !self.repository.is_empty()
    }
}

fn dependencies(surveyor: &mut Surveyor, folder: &str) -> Result<Vec<Dependency>> {
    let mut optional = |name: &str| -> Result<Option<Document>> {
        let input = surveyor.folders.file(&tree::child(folder, name))?;
        input.map(|input| files::mapping(surveyor.folders.tree, &input.path)).transpose()
    };
    let locks =
        Vec::from_iter([optional("Chart.lock")?, optional("requirements.lock")?].into_iter().flatten());
    let list = match optional("requirements.yaml")? {
        Some(list) => list,
        None => files::mapping(surveyor.folders.tree, &tree::child(folder, FILE))?,
    };
    locks.iter().chain([&list]).try_for_each(|list| refuse_outsiders(list, folder))?;
    let lock = locks.first().map_or(&Value::Null, |lock| &lock.json);
    let charts = tree::child(folder, "charts");
    let committed =
        if surveyor.folders.is_folder(&charts)? { surveyor.folders.list(&charts)? } else { [].into() };

    let mut dependencies = Vec::new();
    for (index, entry) in list.json["dependencies"].items().iter().enumerate() {
        let (name, repository) = (entry["name"].text(), entry["repository"].text());
        let place = list.origin.locate(&FieldPath::from("dependencies").index(index));
        let locked = lock["dependencies"].items().iter().find(|locked| locked["name"] == name);
        let local = repository.strip_prefix("file://").and_then(|path| tree::join(folder, path));
        surveyor.used.extend(local.iter().map(|local| tree::child(local, FILE)));
        let is_archive = |file: &str| match locked {
            Some(locked) => file == format!("{name}-{}.tgz", locked["version"].text()),
            None => file.starts_with(&format!("{name}-")) && file.ends_with(".tgz"),
        };
        dependencies.push(Dependency {
            name: name.to_owned(),
            repository: repository.to_owned(),
            folder: local,
            committed: committed.iter().any(|entry| entry.name == name || is_archive(&entry.name)),
            pinned: locked.is_some() || is_exact(entry["version"].text()),
            place,
        });
    }
    Ok(dependencies)
}

/// For locks too: helm takes the folders from there, and only a digest that anyone can compute ties them to the chart.
fn refuse_outsiders(list: &Document, folder: &str) -> Result<()> {
    for (field, repository) in select(&list.json, "dependencies.repository") {
        if repository.text().strip_prefix("file://").is_some_and(|path| tree::join(folder, path).is_none()) {
            let message = "this dependency lies outside the repository";
            return Err(fault::error(fault::PATH, list.origin.locate(&field), message, "commit it"));
        }
    }
    Ok(())
}

pub fn fetch(context: &Context, scratch: &Scratch, folder: &str, repositories: &[String]) -> Result<()> {
    // helm fetches only from repositories that it has been told of. The user's entries may hold credentials.
    let known = known_repositories(context).unwrap_or_default();
    let entry = |(index, url): (usize, &String)| {
        let alias = url.strip_prefix('@').or(url.strip_prefix("alias:"));
        let same = |entry: &&Value| {
            entry["url"].text().trim_end_matches('/') == url.trim_end_matches('/')
                || entry["name"].as_str() == alias
        };
        let unknown =
            || url.starts_with("http").then(|| json!({"name": format!("nimsync-{index}"), "url": url}));
        known["repositories"].items().iter().find(same).cloned().or_else(unknown)
    };
    let entries = Vec::from_iter(repositories.iter().enumerate().filter_map(entry));
    let settings = Scratch::new(entries.iter().any(|entry| !entry["password"].text().is_empty()))?;
    let list =
        settings.write("repositories.yaml", json!({"repositories": entries}).to_string().as_bytes())?;

    let mut helm = context.programs.command(HELM, scratch)?;
    context.programs.let_fetch(&mut helm);
    let exit = program::run(helm.env("HELM_REPOSITORY_CONFIG", list).args([
        "dependency",
        "build",
        &format!("./{folder}"),
    ]))?;
    if exit.code == Some(0) {
        return Ok(());
    }
    let message = format!(
        "helm cannot fetch the chart's dependencies: {}",
        build::tidy(&scratch.unmask(&exit.stderr), &[])
    );
    Err(match message.contains("out of sync") {
        true => {
            Finding::error(fault::FAILED, message).fix("run `helm dependency update` and commit Chart.lock")
        }
        false => Finding::error(fault::UNREACHABLE, message)
            .fix("check the repository, or commit the dependencies under charts/"),
    }
    .into())
}

fn known_repositories(context: &Context) -> Option<Value> {
    let default = || Some(context.programs.settings_folder()?.join("helm/repositories.yaml"));
    let path = context.programs.variable("HELM_REPOSITORY_CONFIG").map(PathBuf::from).or_else(default)?;
    Some(yaml::documents(&yaml::decode("", &std::fs::read(path).ok()?).ok()?).ok()?.pop()?.json)
}
