//! Follows a kustomization's references. kustomize has no offline switch, so this is also what keeps
//! it inside the repository.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::references::{self, OF_KUSTOMIZATION, OF_PLUGIN, Role};
use super::{Kustomization, charts};
use crate::check::Finding;
use crate::manifest::yaml::{self, Document};
use crate::manifest::{FieldPath, File, Json, Place, redact, tree};
use crate::render::fault::{self, Result};
use crate::render::select::select;
use crate::render::stage::Handling;
use crate::render::survey::Surveyor;
use crate::render::{files, recognize, sops};

/// kustomize loads no file from outside a kustomization's folder, and that guard stays on. A file
/// from elsewhere in the repository, which Flux allows, is copied in under this name.
pub const ELSEWHERE: &str = ".nimsync-elsewhere/";

const MAX_DEPTH: usize = 100;

pub fn layers(surveyor: &mut Surveyor, build: &mut Kustomization, file: &str) {
    let mut gatherer = Gatherer { surveyor, build, open: Vec::new(), seen: HashSet::new() };
    let outcome = gatherer.layer(file);
    gatherer.surveyor.report(outcome);
}

pub struct Gatherer<'a, 'tree> {
    pub surveyor: &'a mut Surveyor<'tree>,
    pub build: &'a mut Kustomization,
    /// The kustomizations on the way to the present one.
    open: Vec<String>,
    seen: HashSet<String>,
}

/// A path or URL, and where it is written.
pub struct Reference<'a> {
    pub text: &'a str,
    /// Of the kustomization.
    pub folder: &'a str,
    pub place: &'a dyn Fn() -> Place,
}

impl Reference<'_> {
    pub fn refuse(&self, rule: &str, problem: &str, fix: &str) -> Box<Finding> {
        fault::error(rule, (self.place)(), format!("{} {problem}", redact::line(self.text)), fix)
    }

    pub fn path(&self) -> Result<String> {
        tree::join(self.folder, self.text).ok_or_else(|| self.outside())
    }

    fn outside(&self) -> Box<Finding> {
        self.refuse(
            fault::PATH,
            "leads out of the repository",
            "commit what it names, and use a relative path",
        )
    }

    pub fn absent(&self) -> Box<Finding> {
        self.refuse(fault::PATH, "does not exist", "correct the path, or commit what it names")
    }
}

impl Gatherer<'_, '_> {
    fn layer(&mut self, file: &str) -> Result<()> {
        if !self.seen.insert(file.to_owned()) {
            return Ok(());
        }
        let folder = tree::parent(file);
        let document = files::mapping(self.surveyor.folders.tree, file)?;
        let entries = self.surveyor.folders.list(folder)?;
        if tree::KUSTOMIZATIONS.iter().filter(|name| files::find(&entries, name).is_some()).count() > 1 {
            return Err(fault::error(
                fault::FAILED,
                document.origin.place(),
                "the folder has two kustomizations",
                "remove one",
            ));
        }
        self.open.push(file.to_owned());
        let mut rewritten =
            self.follow_all(&document.json, OF_KUSTOMIZATION, folder, &|field| document.origin.locate(field));
        self.open.pop();
        charts::gather(self, &document, folder, &mut rewritten)?;
        // kustomize gets what was examined here, and so cannot read the text in another way.
        // The text is an input all the same, since objects point into it.
        let staged = &mut self.build.stage;
        staged.write(file.to_owned(), yaml::write(&rewritten));
        staged.write(format!("{file}.as-written"), document.origin.file.text.clone());
        self.build.layers.insert(folder.to_owned(), document);
        Ok(())
    }

    /// Returns `settings` with each reference as kustomize must see it.
    fn follow_all(
        &mut self,
        settings: &Value,
        fields: &[(&str, Role)],
        folder: &str,
        locate: &dyn Fn(&FieldPath) -> Place,
    ) -> Value {
        let mut rewritten = settings.clone();
        for (keys, role) in fields {
            for (field, value) in select(settings, keys) {
                let Some(text) = sops::spelling(value).filter(|text| !text.is_empty()) else {
                    continue;
                };
                let followed =
                    self.follow(&Reference { text: &text, folder, place: &|| locate(&field) }, *role);
                if let (Some(text), Some(slot)) =
                    (self.surveyor.report(followed), field.get_mut(&mut rewritten))
                {
                    *slot = text.into();
                }
            }
        }
        rewritten
    }

    fn follow(&mut self, reference: &Reference, role: Role) -> Result<String> {
        let text = reference.text;
        match role {
            Role::Patch if references::is_inline(text) && !references::is_url(text) => Ok(text.into()),
            Role::Plugin if references::is_inline(text) => {
                let documents = yaml::documents(&Arc::new(File::new("", text)));
                let documents =
                    documents.map_err(|error| yaml::Error { place: (reference.place)(), ..error })?;
                self.plugins(&documents, reference)
            }
            Role::KeyedData => {
                let (key, text) = text.split_once('=').unwrap_or((tree::name(text), text));
                Ok(format!("{key}={}", self.follow(&Reference { text, ..*reference }, Role::Data)?))
            }
            Role::Resource | Role::Plugin if references::is_url(text) => self.remote_base(reference, role),
            _ if references::is_url(text) => self.remote(reference).map(|()| text.into()),
            _ => self.local(reference, role),
        }
    }

    pub fn remote(&mut self, reference: &Reference) -> Result<()> {
        if reference.text.to_lowercase().trim_start_matches("git::").starts_with("file:") {
            return Err(reference.outside());
        }
        if self.surveyor.options.untrusted {
            let problem = "would have to be fetched, which is not done for a pull request";
            return Err(reference.refuse(fault::UNTRUSTED, problem, "commit a copy of it"));
        }
        let revision = references::revision(reference.text);
        // kustomize hands it to `git fetch` as it is, where it would be a flag.
        if revision.as_ref().is_some_and(|revision| revision.starts_with('-')) {
            return Err(reference.refuse(fault::PATH, "has a ref that starts with a dash", "correct it"));
        }
        let is_commit = |word: &str| word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.build.stage.fetches = true;
        self.build.stage.unpinned |=
            !revision.map_or_else(|| reference.text.split('/').any(is_commit), |it| is_commit(&it));
        Ok(())
    }

    fn remote_base(&mut self, reference: &Reference, role: Role) -> Result<String> {
        self.remote(reference)?;
        if role == Role::Plugin || !recognize::has_manifest_name(reference.text) {
            self.build.unexamined = Some((reference.place)());
        }
        Ok(reference.text.into())
    }

    fn local(&mut self, reference: &Reference, role: Role) -> Result<String> {
        let takes_folder = matches!(role, Role::Resource | Role::Plugin);
        let path = reference.path()?;
        let Some(input) = self.surveyor.folders.file(&path)? else {
            return match takes_folder {
                true if references::is_repository(reference.text) && role == Role::Resource => {
                    self.remote_base(reference, role)
                }
                true if self.surveyor.folders.is_folder(&path)? => self.base(reference, &path, role),
                _ => Err(reference.absent()),
            };
        };
        self.surveyor.used.insert(path.clone());
        let inside = path.strip_prefix(&tree::child(reference.folder, ""));
        let relative = inside.map_or_else(|| format!("{ELSEWHERE}{path}"), str::to_owned);
        if role == Role::Plugin {
            let relative = format!("{ELSEWHERE}{path}");
            let settings = self.plugins(&files::documents(self.surveyor.folders.tree, &path)?, reference)?;
            self.build.stage.write(tree::child(reference.folder, &relative), settings);
            return Ok(relative);
        }
        if role == Role::Resource {
            self.build.resources.push(path);
        }
        let handling = if role == Role::Data { Handling::Decrypted } else { Handling::Yaml };
        self.build.stage.copy(tree::child(reference.folder, &relative), input, handling);
        // Without the dot, kustomize would try to clone a file that it cannot read.
        Ok(if references::is_repository(&relative) { format!("./{relative}") } else { relative })
    }

    fn base(&mut self, reference: &Reference, folder: &str, role: Role) -> Result<String> {
        let Some(name) = super::file_among(&self.surveyor.folders.list(folder)?) else {
            return Err(reference.refuse(
                fault::PATH,
                "is a folder with no kustomization",
                "add one there, or list its files",
            ));
        };
        let file = tree::child(folder, name);
        if self.open.contains(&file) || self.open.len() > MAX_DEPTH {
            return Err(reference.refuse(
                fault::FAILED,
                "builds on this kustomization in turn",
                "break the circle",
            ));
        }
        if role == Role::Plugin && self.surveyor.options.untrusted {
            let problem = "builds a transformer's settings, which cannot be examined in a pull request";
            return Err(reference.refuse(fault::UNTRUSTED, problem, "list the files of settings instead"));
        }
        if role == Role::Plugin {
            self.build.unexamined = Some((reference.place)());
        }
        self.surveyor.used.insert(file.clone());
        self.layer(&file)?;
        Ok(if references::is_repository(reference.text) {
            format!("./{}", reference.text)
        } else {
            reference.text.into()
        })
    }

    /// The text of generators' or transformers' settings, as kustomize must see it.
    fn plugins(&mut self, documents: &[Document], reference: &Reference) -> Result<String> {
        let mut texts = Vec::new();
        for Document { json, .. } in documents {
            let kind = json["kind"].text();
            if json["apiVersion"] != "builtin" || kind.starts_with("Helm") || kind.ends_with("List") {
                let message = format!("{kind:?} is a kustomize plugin, and nimsync runs none");
                let fix = "use kustomize's own fields, such as helmCharts; list files encrypted with SOPS as resources";
                return Err(fault::error(fault::FAILED, (reference.place)(), message, fix));
            }
            texts.push(yaml::write(
                &self.follow_all(json, OF_PLUGIN, reference.folder, &|_| (reference.place)()),
            ));
        }
        Ok(texts.join("---\n"))
    }
}
