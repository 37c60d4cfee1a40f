//! A kustomization's `helmCharts`.

use serde_json::Value;

use super::gather::{Gatherer, Reference};
use crate::manifest::yaml::Document;
use crate::manifest::{FieldPath, Json, tree};
use crate::render::fault::{self, Result};
use crate::render::select::select;
use crate::render::{helm, sops};

pub fn gather(
    gatherer: &mut Gatherer,
    kustomization: &Document,
    folder: &str,
    rewritten: &mut Value,
) -> Result<()> {
    let Document { json, origin, .. } = kustomization;
    let refuse = |field: &FieldPath, message: &str, fix: &str| {
        Err(fault::error(fault::FAILED, origin.locate(field), message, fix))
    };
    if let Some((field, _)) = select(json, "helmChartInflationGenerator").first() {
        return refuse(
            field,
            "helmChartInflationGenerator can run any program, so nimsync does not take it",
            "use helmCharts",
        );
    }
    // helm would load plugins from the one, and with the other print rendered Secrets in its errors.
    for (field, _) in [select(json, "helmGlobals.configHome"), select(json, "helmCharts.debug")].concat() {
        field.remove(rewritten);
    }
    for (field, chart) in select(json, "helmCharts") {
        let setting = |root: &Value, key: &str| match &select(root, key)[..] {
            [] => Some(String::new()),
            [(_, value)] => sops::spelling(value).filter(|text| !text.starts_with('-')),
            _ => None,
        };
        let settings = ["name", "version", "repo", "releaseName"].map(|key| setting(chart, key));
        let ([Some(name), Some(version), Some(repository), Some(_)], Some(home)) =
            (settings, setting(json, "helmGlobals.chartHome"))
        else {
            return refuse(
                &field,
                "a setting of this chart is given twice, or starts with a dash",
                "correct it",
            );
        };
        // kustomize makes the path of a temporary file from it.
        if name.split('/').any(|step| step == "..") {
            return refuse(
                &field,
                "a chart's name cannot hold `..`",
                "name its folder in helmGlobals.chartHome",
            );
        }
        let home = if home.is_empty() { "charts" } else { &home };
        let unpacked = if repository.is_empty() || version.is_empty() {
            ".".into()
        } else {
            format!("{name}-{version}")
        };
        let reference = Reference {
            text: &format!("{home}/{unpacked}/{name}").replace("/./", "/"),
            folder,
            place: &|| origin.locate(&field),
        };
        gatherer.build.runs_helm = true;
        let path = reference.path()?;
        if gatherer.surveyor.folders.is_folder(&path)? {
            local(gatherer, &reference, &path)?;
        } else if repository.is_empty() {
            return Err(reference.absent());
        } else {
            let unpinned = gatherer.build.stage.unpinned;
            gatherer.remote(&Reference { text: &repository, ..reference })?;
            gatherer.build.stage.unpinned = unpinned || !helm::is_exact(chart["version"].text());
        }
    }
    Ok(())
}

fn local(gatherer: &mut Gatherer, reference: &Reference, chart: &str) -> Result<()> {
    let surveyor = &mut *gatherer.surveyor;
    let file = tree::child(chart, helm::FILE);
    surveyor
        .folders
        .file(&file)?
        .ok_or_else(|| reference.refuse(fault::PATH, "has no Chart.yaml", "commit the chart"))?;
    surveyor.used.insert(file);
    // A packed chart may hold a schema that refers to a URL, and kustomize cannot tell helm to skip it.
    if surveyor.options.untrusted
        && surveyor.folders.files_below(chart)?.iter().any(|input| input.path.ends_with(".tgz"))
    {
        let problem = "has a packed dependency, which cannot be examined in a pull request";
        return Err(reference.refuse(fault::UNTRUSTED, problem, "commit it unpacked"));
    }
    helm::copy_chart(surveyor, &mut gatherer.build.stage, chart, chart)
}
