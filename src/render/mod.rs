//! A tree of files → objects: plain manifests, kustomizations and charts, decrypted by SOPS.
//!
//! `survey` finds what there is to render and which files each part needs. The parts whose inputs
//! changed are then rendered side by side. See `docs/repository.md`.

mod build;
mod fault;
mod files;
mod helm;
mod kustomize;
mod load;
mod plain;
mod program;
mod recognize;
mod select;
mod sops;
mod spare_crds;
mod stage;
mod survey;
#[cfg(test)]
mod tests;
mod unstable;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value;

use load::Load;
use program::Programs;
use survey::{Job, Part};

use crate::check::{Finding, has_errors};
use crate::manifest::{Config, Digest, File, Id, Ignore, Object, Tree, yaml};
use crate::parallel;

const MAX_SOURCE_BYTES: u64 = 512 << 20;

#[derive(Clone, Default)]
pub struct Options {
    /// Charts are rendered for it. It wins over the one in `nimsync.yaml`.
    pub namespace: Option<String>,
    /// Puts each object that names no namespace into the default one. Planning then needs no copy of it, unless
    /// its kind turns out to have none.
    pub fills_namespace: bool,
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
    /// Those in `.nimsync/crds` that the objects may need.
    pub crds: Vec<Arc<Value>>,
    /// Objects that still hold ciphertext.
    pub encrypted: Vec<Id>,
}

impl Rendered {
    /// Whether an error may be the machine's or the network's, so that the same commit deserves another try.
    pub fn may_pass(&self) -> bool {
        self.findings.iter().any(fault::may_pass)
    }

    fn add(&mut self, output: &Output) {
        self.objects.extend(output.objects.iter().cloned());
        self.crds.extend(output.crds.iter().cloned());
        self.encrypted.extend(output.encrypted.iter().cloned());
        self.config.ignore.extend(output.unstable.iter().cloned());
        self.findings.extend(output.findings.iter().cloned());
    }
}

/// Renders again only the files, kustomizations and charts whose inputs changed since the last call.
pub struct Renderer {
    programs: Programs,
    /// By [`Part::name`].
    outputs: HashMap<String, (Digest, Arc<Output>)>,
    /// As it was for `outputs`.
    mode: Mode,
    /// The kinds that the spare CRDs among `outputs` were chosen for.
    kinds: BTreeSet<String>,
}

/// What outputs depend on, beside their files.
#[derive(Default, PartialEq)]
struct Mode {
    decrypt: bool,
    untrusted: bool,
    namespace: Option<String>,
}

/// What one file, kustomization or chart gave.
#[derive(Default)]
struct Output {
    objects: Vec<Arc<Object>>,
    crds: Box<[Arc<Value>]>,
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
    /// For objects that name none.
    namespace: Option<&'a str>,
    /// Those whose spare CRDs are wanted.
    kinds: &'a BTreeSet<String>,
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
        Self {
            programs: Programs::new(variables),
            outputs: HashMap::new(),
            mode: Mode::default(),
            kinds: BTreeSet::new(),
        }
    }

    /// Renders the folder or file at `path`. Blocks.
    pub fn render(&mut self, tree: &dyn Tree, path: &str, options: &Options) -> Rendered {
        let survey::Survey { config, parts, crds, findings } = survey::survey(tree, path, options);
        let namespace = config.default_namespace(options.namespace.as_deref());
        let mode = Mode {
            decrypt: options.decrypt && !options.untrusted,
            untrusted: options.untrusted,
            namespace: options.fills_namespace.then(|| namespace.to_owned()),
        };
        if std::mem::replace(&mut self.mode, mode) != self.mode {
            self.outputs.clear();
        }
        let mut rendered = Rendered { config, findings, ..Rendered::default() };
        if let Err(limit) = self.add_outputs(&parts, &crds, tree, &mut rendered) {
            return Rendered { findings: vec![*limit], config: rendered.config, ..Rendered::default() };
        }
        if self.outputs.len() > parts.len() + crds.len() {
            let names: HashSet<_> = parts.iter().chain(&crds).map(|part| &part.name).collect();
            self.outputs.retain(|name, _| names.contains(name));
        }
        fault::deduplicate(&mut rendered.findings);
        rendered
    }

    fn add_outputs(
        &mut self,
        parts: &[Part],
        crds: &[Part],
        tree: &dyn Tree,
        rendered: &mut Rendered,
    ) -> fault::Result<()> {
        let load = Load::of(parts.iter().chain(crds));
        self.outputs_of(parts, tree, &load)?.iter().for_each(|output| rendered.add(output));
        if !crds.is_empty() {
            if std::mem::replace(&mut self.kinds, spare_crds::wanted(&rendered.objects)) != self.kinds {
                crds.iter().for_each(|part| drop(self.outputs.remove(&part.name)));
            }
            self.outputs_of(crds, tree, &load)?.iter().for_each(|output| rendered.add(output));
        }
        Ok(())
    }

    /// Renders the parts whose outputs are not known, side by side.
    fn outputs_of(
        &mut self,
        parts: &[Part],
        tree: &dyn Tree,
        load: &Load,
    ) -> fault::Result<Vec<Arc<Output>>> {
        load.check()?;
        let known = |part: &Part| {
            let (digest, output) = self.outputs.get(&part.name)?;
            (part.digest(tree)? == *digest).then(|| output.clone())
        };
        let mut outputs: Vec<_> = parts.iter().map(known).collect();
        outputs.iter().flatten().for_each(|output| load.add(output));

        let Mode { decrypt, untrusted, ref namespace } = self.mode;
        let (programs, namespace, kinds) = (&self.programs, namespace.as_deref(), &self.kinds);
        let context =
            Context { tree, programs, decrypt, untrusted, namespace, kinds, aliased_bytes: 0.into() };
        let stale: Vec<_> = parts.iter().enumerate().filter(|(index, _)| outputs[*index].is_none()).collect();
        let fresh = parallel::map(&stale, |(_, part)| -> fault::Result<_> {
            load.check()?;
            let digest = part.digest(tree);
            let output = part.render(&context, self.outputs.get(&part.name).map(|(_, earlier)| &**earlier));
            load.add(&output);
            Ok((digest, Arc::new(output)))
        });
        load.check()?;
        for ((index, part), fresh) in stale.into_iter().zip(fresh) {
            let (digest, output) = fresh?;
            // A failure may be the machine's, so it is never remembered.
            match digest.filter(|_| !has_errors(&output.findings)) {
                Some(digest) => self.outputs.insert(part.name.clone(), (digest, output.clone())),
                None => self.outputs.remove(&part.name),
            };
            outputs[index] = Some(output);
        }
        Ok(outputs.into_iter().flatten().collect())
    }
}

impl Part {
    fn render(&self, context: &Context, earlier: Option<&Output>) -> Output {
        let mut output = Output::default();
        let outcome = match &self.job {
            Job::File(input) => plain::render(context, &input.path, false, &mut output),
            Job::Named(input) => plain::render(context, &input.path, true, &mut output),
            Job::Crds(input) => spare_crds::render(context, &input.path, &mut output),
            Job::Kustomization(build) => build::render(&**build, context, &mut output),
            Job::Chart(build) => build::render(&**build, context, &mut output),
        };
        output.findings.extend(outcome.err().map(|finding| *finding));
        if let Some(namespace) = context.namespace {
            output.fill_namespace(namespace);
        }
        if let Some(earlier) = earlier {
            output.share_with(earlier);
        }
        output
    }
}

impl Output {
    fn fill_namespace(&mut self, namespace: &str) {
        for object in self.objects.iter_mut().filter(|object| object.id.namespace.is_empty()) {
            Arc::make_mut(object).set_namespace(namespace);
        }
        for id in self.encrypted.iter_mut().filter(|id| id.namespace.is_empty()) {
            id.namespace = namespace.into();
        }
    }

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
