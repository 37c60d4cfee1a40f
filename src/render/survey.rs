//! Finds the files, kustomizations and charts under a path, leaving out those that another one uses.

use std::collections::HashSet;

use super::build::Build;
use super::fault::{self, Result};
use super::files::{self, Folders, Input};
use super::helm::{self, Chart};
use super::kustomize::{self, Kustomization};
use super::{Capabilities, Options, recognize};
use crate::check::Finding;
use crate::manifest::{Config, Digest, EntryKind, Release, Tree, TreeFault, tree, yaml};

const CRDS: &str = ".nimsync/crds";

#[derive(Default)]
pub struct Survey {
    pub config: Config,
    pub parts: Vec<Part>,
    /// The files in `.nimsync/crds`.
    pub crds: Vec<Part>,
    pub findings: Vec<Finding>,
}

/// Something that is rendered by itself.
pub struct Part {
    /// The same from one commit to the next.
    pub name: String,
    pub job: Job,
}

pub enum Job {
    File(Input),
    /// The one file that the user asked for.
    Named(Input),
    Crds(Input),
    Kustomization(Box<Kustomization>),
    Chart(Box<Chart>),
}

impl Part {
    pub fn size(&self) -> u64 {
        match &self.job {
            Job::File(input) | Job::Named(input) | Job::Crds(input) => input.size,
            Job::Kustomization(build) => build.stage().inputs().map(|(_, input)| input.size).sum(),
            Job::Chart(build) => build.stage().inputs().map(|(_, input)| input.size).sum(),
        }
    }

    pub fn digest(&self, tree: &dyn Tree) -> Option<Digest> {
        match &self.job {
            Job::File(input) | Job::Named(input) | Job::Crds(input) => input.digest(tree),
            Job::Kustomization(build) => build.stage().digest(tree),
            Job::Chart(build) => build.stage().digest(tree),
        }
    }
}

/// What kustomizations and charts gather their inputs with.
pub struct Surveyor<'a> {
    pub folders: Folders<'a>,
    pub options: &'a Options,
    pub config: &'a Config,
    pub findings: Vec<Finding>,
    /// Files and folders that are the input of a kustomization or chart.
    pub used: HashSet<String>,
    capabilities: Option<std::result::Result<Capabilities, String>>,
}

/// What a walk comes across.
enum Found {
    File(Input),
    Kustomization(String),
    Chart(String),
}

pub fn survey(tree: &dyn Tree, path: &str, options: &Options) -> Survey {
    let start = start(tree, path).and_then(|(folder, file)| Ok((config(tree, &folder)?, folder, file)));
    let (config, folder, file) = match start {
        Ok(start) => start,
        Err(finding) => return Survey { findings: vec![*finding], ..Survey::default() },
    };
    let (folders, findings, used) = (Folders::new(tree), Vec::new(), HashSet::new());
    let mut surveyor = Surveyor { folders, options, config: &config, findings, used, capabilities: None };
    let parts = match file {
        Some(file) => {
            let input = surveyor.folders.file(&file);
            let input = surveyor.report(input).flatten();
            Vec::from_iter(input.map(|input| Part { name: format!("/{file}"), job: Job::Named(input) }))
        }
        None => surveyor.parts(&folder),
    };
    let crds = surveyor.crds(&folder);
    let crds = surveyor.report(crds).unwrap_or_default();
    Survey { findings: surveyor.findings, parts, crds, config }
}

/// The folder to render, and the file if it is only that.
fn start(tree: &dyn Tree, path: &str) -> Result<(String, Option<String>)> {
    let path = tree::join("", path).ok_or_else(|| TreeFault::Outside.at(path))?;
    let stands_for_folder =
        tree::KUSTOMIZATIONS.contains(&tree::name(&path)) || tree::name(&path) == helm::FILE;
    match tree.kind(&path)? {
        None => Err(TreeFault::Missing.at(&path).into()),
        Some(EntryKind::Folder) => Ok((path, None)),
        Some(EntryKind::File) => {
            Ok((tree::parent(&path).to_owned(), Some(path).filter(|_| !stands_for_folder)))
        }
    }
}

/// The path of `name` in `folder` or the nearest folder above it.
fn nearest(tree: &dyn Tree, folder: &str, name: &str) -> Result<Option<String>> {
    for folder in tree::upwards(folder) {
        let path = tree::child(folder, name);
        if tree.kind(&path)?.is_some() {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

fn config(tree: &dyn Tree, folder: &str) -> Result<Config> {
    let Some(path) = nearest(tree, folder, Config::FILE)? else { return Ok(Config::default()) };
    let config = yaml::decode(&path, &files::read(tree, &path)?).and_then(|file| Config::parse(&file));
    config.map_err(|error| fault::error(fault::CONFIG, error.place, error.cause, error.fix))
}

impl Surveyor<'_> {
    /// Notes a failure and goes on, so that one run names every broken file.
    pub fn report<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|finding| self.findings.push(*finding)).ok()
    }

    /// The cluster's version and APIs, as flags whose names start with `prefix`.
    pub fn capability_flags(&mut self, prefix: &str) -> Result<Vec<String>> {
        let Some(ask) = &self.options.capabilities else { return Ok(Vec::new()) };
        let Capabilities { kube_version, mut api_versions } =
            self.capabilities.get_or_insert_with(|| ask()).clone().map_err(|cause| {
                Finding::error(
                    fault::UNREACHABLE,
                    format!("a chart needs the cluster's version and APIs: {cause}"),
                )
            })?;
        api_versions.sort();
        let apis = api_versions.iter().map(|api| format!("{prefix}api-versions={api}"));
        Ok(apis.chain([format!("{prefix}kube-version={kube_version}")]).collect())
    }

    fn parts(&mut self, folder: &str) -> Vec<Part> {
        let mut found = self.walk(folder);
        // The settings at the path itself may bring in charts from elsewhere.
        for chart in self.config.helm.iter().filter_map(|release| release.chart.as_ref()) {
            let is_known = found.iter().any(|found| matches!(found, Found::Chart(known) if known == chart));
            if !is_known && self.config.folder() == folder && !self.config.excludes(chart) {
                found.push(Found::Chart(chart.clone()));
            }
        }
        let mut parts = Vec::with_capacity(found.len());
        for found in found {
            match found {
                Found::File(input) => parts.push(Part { name: input.path.clone(), job: Job::File(input) }),
                Found::Kustomization(file) => {
                    let build = Kustomization::gather(self, &file, tree::parent(&file) == folder);
                    parts.extend(
                        build.map(|build| Part { name: file, job: Job::Kustomization(build.into()) }),
                    );
                }
                Found::Chart(chart) => parts.extend(self.releases(&chart)),
            }
        }
        parts.retain(|part| !self.used.contains(&part.name));
        parts
    }

    fn releases(&mut self, chart: &str) -> Vec<Part> {
        let (config, default) = (self.config, Release::default());
        let entries = |chart: Option<&str>| {
            Vec::from_iter(config.helm.iter().filter(|release| release.chart.as_deref() == chart))
        };
        let releases = [entries(Some(chart)), entries(None), vec![&default]]
            .into_iter()
            .find(|releases| !releases.is_empty());
        let file = tree::child(chart, helm::FILE);
        let parts = releases.into_iter().flatten().enumerate().filter_map(|(index, release)| {
            let build = Chart::gather(self, chart, release);
            let build = self.report(build).flatten()?;
            // A chart that the settings name is rendered even if another one uses it too.
            let name =
                if release.chart.is_none() && index == 0 { file.clone() } else { format!("{file}/{index}") };
            Some(Part { name, job: Job::Chart(build.into()) })
        });
        parts.collect()
    }

    fn walk(&mut self, start: &str) -> Vec<Found> {
        let (mut found, mut pending) = (Vec::new(), vec![start.to_owned()]);
        while let Some(folder) = pending.pop() {
            let entries = self.folders.list(&folder);
            let Some(entries) = self.report(entries) else {
                if self.folders.is_endless() {
                    return Vec::new();
                }
                continue;
            };
            if let Some(file) = kustomize::file_among(&entries) {
                found.push(Found::Kustomization(tree::child(&folder, file)));
                continue;
            }
            if files::find(&entries, helm::FILE).is_some() {
                found.push(Found::Chart(folder));
                continue;
            }
            let siblings = pending.len();
            for entry in entries.iter() {
                let wanted = match entry.kind {
                    EntryKind::File => recognize::has_manifest_name(&entry.name),
                    EntryKind::Folder => !entry.name.starts_with('.'),
                };
                let path = wanted.then(|| tree::child(&folder, &entry.name));
                match path.filter(|path| !self.config.excludes(path)) {
                    Some(path) if entry.kind == EntryKind::Folder => pending.push(path),
                    Some(path) if entry.name == Config::FILE && folder != start => {
                        self.findings.push(unread_settings(&path))
                    }
                    Some(path) if entry.name != Config::FILE => {
                        found.push(Found::File(Input::new(path, entry)))
                    }
                    _ => {}
                }
            }
            pending[siblings..].reverse();
        }
        found
    }

    fn crds(&mut self, folder: &str) -> Result<Vec<Part>> {
        let Some(crds) = nearest(self.folders.tree, folder, CRDS)? else { return Ok(Vec::new()) };
        let files = self
            .folders
            .files_below(&crds)?
            .into_iter()
            .filter(|input| recognize::has_manifest_name(&input.path));
        // The same files may be rendered as manifests too.
        Ok(files.map(|input| Part { name: format!("//{}", input.path), job: Job::Crds(input) }).collect())
    }
}

fn unread_settings(path: &str) -> Finding {
    let finding =
        Finding::warning(fault::CONFIG, "these settings lie below the source's path, so they are not read");
    fault::in_file(
        finding.fix(format!("render their folder by itself, with --path {}", tree::parent(path))),
        path,
    )
}
