//! A tree of files → objects: plain manifests, kustomizations and charts, decrypted by SOPS.
//!
//! `survey` finds what there is to render and which files each part needs. The parts whose inputs
//! changed are then rendered side by side. See `docs/repository.md`.

mod build;
mod fault;
mod files;
mod helm;
mod kustomize;
mod parallel;
mod plain;
mod program;
mod recognize;
mod select;
mod sops;
mod stage;
mod survey;
#[cfg(test)]
mod tests;
mod unstable;

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value;

use program::Programs;
use survey::{Job, Part};

use crate::check::{Finding, has_errors};
use crate::manifest::yaml::{self, MAX_OBJECTS};
use crate::manifest::{Config, Digest, File, Id, Ignore, Object, Tree};

const MAX_SOURCE_BYTES: u64 = 512 << 20;

#[derive(Clone, Default)]
pub struct Options {
    /// Charts are rendered for it. It wins over the one in `nimsync.yaml`.
    pub namespace: Option<String>,
    /// Without it, encrypted objects stay as they are and are listed in [`Rendered::encrypted`].
    pub decrypt: bool,
    /// For a pull request: nothing is fetched or decrypted.
    pub untrusted: bool,
    /// Called at most once a render, on the calling thread, and only if there is a chart.
    pub capabilities: Option<AskCapabilities>,
}

pub type AskCapabilities = Arc<dyn Fn() -> Result<Capabilities, String> + Send + Sync>;

/// What a chart may ask about the cluster.
#[derive(Debug, Clone, Default)]
pub struct Capabilities {
    pub kube_version: String,
    /// Both `apps/v1` and `apps/v1/Deployment`.
    pub api_versions: Vec<String>,
}

/// With an error among the findings, the objects are incomplete: nothing may be applied or deleted.
#[derive(Debug, Clone, Default)]
pub struct Rendered {
    pub objects: Vec<Arc<Object>>,
    pub findings: Vec<Finding>,
    /// Its ignore rules include the fields that a chart renders differently each time.
    pub config: Config,
    /// From `.nimsync/crds`.
    pub crds: Vec<Value>,
    /// Objects that still hold ciphertext.
    pub encrypted: Vec<Id>,
}

impl Rendered {
    /// Whether an error may be the machine's or the network's, so that the same commit deserves another try.
    pub fn may_pass(&self) -> bool {
        self.findings.iter().any(fault::may_pass)
    }
}

/// Renders again only the files, kustomizations and charts whose inputs changed since the last call.
pub struct Renderer {
    programs: Programs,
    /// By [`Part::name`].
    outputs: HashMap<String, (Digest, Arc<Output>)>,
    /// `decrypt` and `untrusted`, as they were for `outputs`.
    mode: (bool, bool),
}

/// What one file, kustomization or chart gave.
#[derive(Default)]
struct Output {
    objects: Vec<Arc<Object>>,
    findings: Vec<Finding>,
    encrypted: Vec<Id>,
    unstable: Vec<Ignore>,
    /// Bytes that aliases or a renderer added to those of the files.
    growth: u64,
}

/// What every part is rendered with.
struct Context<'a> {
    tree: &'a dyn Tree,
    programs: &'a Programs,
    decrypt: bool,
    untrusted: bool,
    /// What the aliases of the files that were read so far stand for.
    aliased_bytes: AtomicU64,
}

impl Context<'_> {
    /// Comes before aliases are expanded, since a few small files could otherwise take all memory.
    fn admit_aliases(&self, file: &File, output: &mut Output) -> fault::Result<()> {
        let bytes = yaml::expansion(file);
        output.growth += bytes;
        match self.aliased_bytes.fetch_add(bytes, Relaxed) + bytes > MAX_SOURCE_BYTES {
            true => Err(fault::limit("512 MiB")),
            false => Ok(()),
        }
    }
}

impl Default for Renderer {
    fn default() -> Self {
        Self::with_environment(std::env::vars_os())
    }
}

impl Renderer {
    /// Finds programs and keys by these variables instead of the process's own.
    pub fn with_environment(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self { programs: Programs::new(variables), outputs: HashMap::new(), mode: (false, false) }
    }

    /// Renders the folder or file at `path`. Blocks.
    pub fn render(&mut self, tree: &dyn Tree, path: &str, options: &Options) -> Rendered {
        let mode = (options.decrypt && !options.untrusted, options.untrusted);
        if std::mem::replace(&mut self.mode, mode) != mode {
            self.outputs.clear();
        }
        let survey::Survey { config, parts, findings } = survey::survey(tree, path, options);
        let mut rendered = Rendered { config, findings, ..Rendered::default() };
        let context = Context {
            tree,
            programs: &self.programs,
            decrypt: mode.0,
            untrusted: mode.1,
            aliased_bytes: 0.into(),
        };
        let outputs = match self.outputs_of(&parts, &context) {
            Ok(outputs) => outputs,
            Err(limit) => return Rendered { findings: vec![*limit], ..rendered },
        };
        let mut kept = HashMap::with_capacity(parts.len());
        for (part, (digest, output)) in parts.into_iter().zip(outputs) {
            match part.job {
                Job::Crds(_) => rendered.crds.extend(output.objects.iter().map(|crd| crd.json.clone())),
                _ => rendered.objects.extend(output.objects.iter().cloned()),
            }
            rendered.encrypted.extend(output.encrypted.iter().cloned());
            rendered.config.ignore.extend(output.unstable.iter().cloned());
            rendered.findings.extend(output.findings.iter().cloned());
            // A failure may be the machine's, so it is never remembered.
            kept.extend(
                digest.filter(|_| !has_errors(&output.findings)).map(|digest| (part.name, (digest, output))),
            );
        }
        self.outputs = kept;
        fault::deduplicate(&mut rendered.findings);
        rendered
    }

    /// Each part's output, and the digest under which it may be kept.
    fn outputs_of(
        &self,
        parts: &[Part],
        context: &Context,
    ) -> fault::Result<Vec<(Option<Digest>, Arc<Output>)>> {
        let (bytes, objects) = (AtomicU64::new(parts.iter().map(Part::size).sum()), AtomicU64::new(0));
        let within_limits = || match (bytes.load(Relaxed), objects.load(Relaxed)) {
            (bytes, _) if bytes > MAX_SOURCE_BYTES => Err(fault::limit("512 MiB")),
            (_, objects) if objects > MAX_OBJECTS as u64 => Err(fault::limit("100,000 objects")),
            _ => Ok(()),
        };
        let outputs = parallel::map(parts, |part| {
            within_limits()?;
            let (digest, output) = part.render(context, self.outputs.get(&part.name));
            bytes.fetch_add(output.growth, Relaxed);
            objects.fetch_add(output.objects.len() as u64, Relaxed);
            Ok((digest, output))
        });
        within_limits()?;
        outputs.into_iter().collect()
    }
}

impl Part {
    fn render(
        &self,
        context: &Context,
        earlier: Option<&(Digest, Arc<Output>)>,
    ) -> (Option<Digest>, Arc<Output>) {
        let digest = self.digest(context.tree);
        if let Some((_, output)) = earlier.filter(|(known, _)| Some(*known) == digest) {
            return (digest, output.clone());
        }
        let mut output = Output::default();
        let outcome = match &self.job {
            Job::File(input) | Job::Named(input) | Job::Crds(input) => {
                plain::render(context, &input.path, matches!(self.job, Job::Named(_)), &mut output)
            }
            Job::Kustomization(build) => build::render(&**build, context, &mut output),
            Job::Chart(build) => build::render(&**build, context, &mut output),
        };
        output.findings.extend(outcome.err().map(|finding| *finding));
        if let Some((_, earlier)) = earlier {
            output.share_with(earlier);
        }
        (digest, Arc::new(output))
    }
}

impl Output {
    /// Hands out the same `Arc` for an object that did not change, so that later steps can skip it.
    fn share_with(&mut self, earlier: &Output) {
        let earlier: HashMap<_, _> = earlier.objects.iter().map(|object| (&object.id, object)).collect();
        for object in &mut self.objects {
            let same = |old: &&&Arc<Object>| {
                old.json == object.json && old.origin == object.origin && old.decrypted == object.decrypted
            };
            if let Some(&old) = earlier.get(&object.id).filter(same) {
                *object = old.clone();
            }
        }
    }
}
