//! Which parts of a folder the rendering of one path could read. It errs on the side of more.

use std::collections::BTreeSet;

use granit_parser::{Event, Parser};

use crate::manifest::tree::{child, join, split, upwards};
use crate::manifest::{EntryKind, Tree};

/// The files that can name a path outside their own folder.
const POINTERS: [&str; 6] = [
    "kustomization.yaml",
    "kustomization.yml",
    "Kustomization",
    "Chart.yaml",
    "requirements.yaml",
    "nimsync.yaml",
];

#[derive(Default)]
pub struct Reach {
    /// Each with all that is below it. They need not exist.
    pub paths: BTreeSet<String>,
    /// Whether there are symbolic links among them, which lead further.
    pub has_links: bool,
}

impl Reach {
    pub fn of(tree: &dyn Tree, starts: Vec<String>) -> Self {
        let (mut reach, mut named) = (Self::default(), starts);
        while let Some(path) = named.pop() {
            if !upwards(&path).any(|above| reach.paths.contains(above)) {
                let kind = tree.kind(&path).ok().flatten().unwrap_or(EntryKind::File);
                reach.scan(tree, &path, kind, &mut named);
                reach.paths.insert(path);
            }
        }
        reach
    }

    /// What cannot be read is passed over. The renderer will report it.
    fn scan(&mut self, tree: &dyn Tree, path: &str, kind: EntryKind, named: &mut Vec<String>) {
        let (folder, name) = split(path);
        if kind == EntryKind::Folder {
            for entry in tree.list(path).unwrap_or_default() {
                self.has_links |= entry.linked;
                if !entry.linked {
                    self.scan(tree, &child(path, &entry.name), entry.kind, named);
                }
            }
        } else if POINTERS.contains(&name) {
            let text = tree.read(path).unwrap_or_default();
            let is_settings = name == "nimsync.yaml";
            named.extend((!is_settings).then(|| folder.to_owned()));
            for (event, _) in Parser::new_from_str(&String::from_utf8_lossy(&text)).map_while(Result::ok) {
                let Event::Scalar { value, .. } = event else { continue };
                // Generators write `key=path`, and charts `file://path`.
                let value = value.rsplit('=').next().unwrap_or_default().trim_start_matches("file://");
                if value.contains("..") || (is_settings && value.contains('.')) {
                    named.extend(join(folder, value));
                }
            }
        }
    }
}
