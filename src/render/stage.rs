//! The files that a renderer needs, and no others.

use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

use super::fault::Result;
use super::files::{self, Input};
use super::program::Scratch;
use super::sops::Secrets;
use super::{Context, Output};
use crate::manifest::{Digest, Tree, yaml};

/// How a file is handed to the renderer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handling {
    Verbatim,
    Decrypted,
    /// Decrypted, checked as kubectl would read it, and turned into UTF-8.
    Yaml,
}

#[derive(Default)]
pub struct Stage {
    /// By their paths in the scratch folder, which are mostly those in the repository.
    copied: BTreeMap<String, (Input, Handling)>,
    written: BTreeMap<String, String>,
    pub arguments: Vec<String>,
    /// Whether the renderer fetches something.
    pub fetches: bool,
    /// Whether what it fetches can change while the repository does not.
    pub unpinned: bool,
}

impl Stage {
    pub fn copy(&mut self, to: String, input: Input, handling: Handling) {
        let (_, known) = self.copied.entry(to).or_insert((input, handling));
        *known = handling.max(*known);
    }

    pub fn write(&mut self, to: String, text: String) {
        self.written.insert(to, text);
    }

    pub fn inputs(&self) -> impl Iterator<Item = (&String, &Input)> {
        self.copied.iter().map(|(to, (input, _))| (to, input))
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.written.values().map(String::as_str)
    }

    /// The repository's file that is copied to this path.
    pub fn source_of(&self, path: &str) -> Option<&str> {
        self.copied.get(path).map(|(input, _)| input.path.as_str())
    }

    /// Equal digests mean equal output, but for a chart's own dice.
    pub fn digest(&self, tree: &dyn Tree) -> Option<Digest> {
        if self.unpinned {
            return None;
        }
        let mut hash = Sha256::new_with_prefix(format!("{:?}{:?}", self.arguments, self.written));
        for (to, (input, handling)) in &self.copied {
            hash.update(format!("{to:?}{:?}{handling:?}", input.path));
            hash.update(input.digest(tree)?.0);
        }
        Some(Digest(hash.finalize().into()))
    }

    /// Writes the files to a new folder. Every one that is broken gets its finding.
    pub fn set_up(&self, context: &Context, secrets: &mut Secrets, output: &mut Output) -> Result<Scratch> {
        let mut contents = Vec::new();
        for (to, (input, handling)) in &self.copied {
            match content(context, &input.path, *handling, secrets, output) {
                Ok(bytes) => contents.push((to, bytes)),
                Err(finding) => output.findings.push(*finding),
            }
        }
        let scratch = Scratch::new(secrets.any_opened())?;
        let written = self.written.iter().map(|(to, text)| (to, text.as_bytes()));
        for (to, bytes) in contents.iter().map(|(to, bytes)| (*to, bytes.as_slice())).chain(written) {
            scratch.write(to, bytes)?;
        }
        Ok(scratch)
    }
}

fn content(
    context: &Context,
    path: &str,
    handling: Handling,
    secrets: &mut Secrets,
    output: &mut Output,
) -> Result<Vec<u8>> {
    let mut bytes = files::read(context.tree, path)?;
    if handling == Handling::Yaml {
        let file = yaml::decode(path, &bytes)?;
        context.admit_aliases(&file, output)?;
        yaml::documents(&file)?;
        bytes = file.text.clone().into_bytes();
    }
    if handling == Handling::Verbatim {
        return Ok(bytes);
    }
    Ok(secrets.open(context, path, &bytes, &mut output.findings).unwrap_or(bytes))
}
