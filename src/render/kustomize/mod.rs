//! Kustomizations, built by the real `kustomize` from a copy of just the files that they name.

mod charts;
mod gather;
mod references;
mod trace;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use super::build::{self, Build};
use super::fault::{self, Result};
use super::program::{HELM, KUSTOMIZE, Scratch};
use super::stage::Stage;
use super::survey::Surveyor;
use super::{Context, files, helm, sops};
use crate::check::{Finding, has_errors};
use crate::manifest::yaml::{self, Document};
use crate::manifest::{Entry, Json, Place, tree};

pub fn file_among(entries: &[Entry]) -> Option<&'static str> {
    tree::KUSTOMIZATIONS.into_iter().find(|name| files::find(entries, name).is_some())
}

pub struct Kustomization {
    stage: Stage,
    folder: String,
    /// This kustomization and all that it builds on, by folder.
    layers: BTreeMap<String, Document>,
    /// The files of objects that they list.
    resources: Vec<String>,
    runs_helm: bool,
    /// A reference to settings that only kustomize gets to see.
    unexamined: Option<Place>,
}

impl Kustomization {
    /// Nothing if it is broken, which is reported, or a component that was not `asked` for.
    pub fn gather(surveyor: &mut Surveyor, file: &str, asked: bool) -> Option<Self> {
        let folder = tree::parent(file).to_owned();
        let (stage, layers, resources) = (Stage::default(), BTreeMap::new(), Vec::new());
        let mut build = Self { stage, folder, layers, resources, runs_helm: false, unexamined: None };
        let before = surveyor.findings.len();
        gather::layers(surveyor, &mut build, file);
        if build.runs_helm {
            // Such settings could give helm any flag, and so make it read any file of this machine.
            if let Some(place) = build.unexamined.take() {
                let message =
                    "this cannot be examined beforehand, so it cannot share a build with helmCharts";
                surveyor.findings.push(*fault::error(
                    fault::FAILED,
                    place,
                    message,
                    "list committed files instead",
                ));
            }
            let flags = surveyor.capability_flags("--helm-");
            build.stage.arguments.extend(surveyor.report(flags)?);
        }
        let is_component = build.layers.get(&build.folder)?.json["kind"] == "Component";
        (!has_errors(&surveyor.findings[before..]) && (asked || !is_component)).then_some(build)
    }

    /// kustomize quotes objects, patches and literals in its messages.
    fn secret_values(&self, context: &Context) -> Vec<String> {
        let mut values = Vec::new();
        let mut add = |value: &Value| sops::each_leaf(value, &mut |leaf| values.extend(sops::spelling(leaf)));
        for (_, input) in self.stage.inputs() {
            for Document { json, .. } in files::documents(context.tree, &input.path).unwrap_or_default() {
                if json["kind"] == "Secret" {
                    add(&json["data"]);
                    add(&json["stringData"]);
                }
            }
        }
        for layer in self.layers.values() {
            layer.json["secretGenerator"].items().iter().for_each(|generator| add(&generator["literals"]));
            sops::each_leaf(&layer.json, &mut |inline| {
                let text =
                    Some(inline.text()).filter(|text| references::is_inline(text) && text.contains("Secret"));
                text.into_iter()
                    .flat_map(|text| text.split([' ', '\n', ',', '}', ']', '"', '\'']))
                    .for_each(|word| add(&word.into()));
            });
        }
        let parts =
            Vec::from_iter(values.iter().flat_map(|value| value.split(['\n', '='])).map(str::to_owned));
        let charts = if self.runs_helm { helm::credentials(context, &self.stage) } else { Vec::new() };
        [values, parts, charts].concat()
    }
}

impl Build for Kustomization {
    fn stage(&self) -> &Stage {
        &self.stage
    }

    fn place(&self) -> Place {
        self.layers[&self.folder].origin.place()
    }

    fn runs_helm(&self) -> bool {
        self.runs_helm
    }

    fn pulls_charts(&self) -> bool {
        self.runs_helm
    }

    fn command(&self, context: &Context, scratch: &Scratch) -> Result<Command> {
        let mut kustomize = context.programs.command(KUSTOMIZE, scratch)?;
        kustomize.arg("build").arg(scratch.tree().join(&self.folder)).args(&self.stage.arguments);
        if self.runs_helm {
            kustomize.args(["--enable-helm", "--helm-command"]).arg(context.programs.find(HELM)?);
        }
        if self.stage.fetches && !context.untrusted {
            context.programs.let_fetch(&mut kustomize);
            // A repository can pass for the URL of a file.
            kustomize.envs(self.runs_helm.then_some(("GIT_ALLOW_PROTOCOL", "none")));
        }
        Ok(kustomize)
    }

    fn explain(&self, context: &Context, message: &str) -> Box<Finding> {
        let objects = |path: &String| {
            files::documents(context.tree, path).and_then(|documents| Ok(yaml::objects(documents)?))
        };
        let broken = self
            .resources
            .iter()
            .filter(|path| message.contains(tree::name(path)))
            .find_map(|path| objects(path).err());
        if let Some(broken) = broken {
            return broken;
        }
        // The message names each base on the way to the fault. Only the last matters.
        let mentions = ["recursed accumulation of path '", "couldn't make target for path '"];
        let rests = mentions.iter().filter_map(|mention| Some(message.rsplit_once(mention)?.1));
        let innermost = rests.min_by_key(|rest| rest.len()).and_then(|rest| rest.split_once("': "));
        let layer =
            innermost.and_then(|(folder, cause)| Some((self.layers.get(folder)?.origin.place(), cause)));
        let (place, cause) = layer.unwrap_or((self.place(), message));
        // What follows these is the content of a patch or of an env file.
        let cause = match (cause.split_once("patch from"), cause.split_once("]: line ")) {
            (Some((before, _)), _) => format!("{before}patch"),
            (_, Some((before, _))) => format!("{before}]: a line is not KEY=value in UTF-8"),
            _ => cause.to_owned(),
        };
        let cause = build::tidy(&cause.replace(gather::ELSEWHERE, ""), &self.secret_values(context));
        let is_fetch = self.stage.fetches
            && ["git ", "http", "helm pull", "timeout"].iter().any(|sign| cause.contains(sign));
        let fix = format!("correct it until `kustomize build ./{}` passes", self.folder);
        fault::error(
            if is_fetch { fault::UNREACHABLE } else { fault::FAILED },
            place,
            format!("kustomize cannot build this: {cause}"),
            fix,
        )
    }

    fn trace(&self, context: &Context, documents: &mut [Document]) {
        trace::origins(self, context.tree, documents);
    }
}
