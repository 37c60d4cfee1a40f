//! What a source is called.

use std::path::Path;

use super::Source;
use super::address::Address;
use super::store::open_at;
use crate::manifest::tree::split;

/// Where a repository on this machine was cloned from.
pub fn origin(address: &Address) -> Option<Address> {
    let (Address::Path(path) | Address::File(path)) = address else { return None };
    let url = open_at(path).ok()?.find_remote("origin").ok()?.url().ok()?.to_owned();
    match Address::parse(&url).ok()? {
        Address::Path(relative) => Some(Address::File(path.join(relative))),
        other => Some(other),
    }
}

impl Source {
    /// The repository's identity for the set's record, such as `github.com/team/models`. It is the same
    /// for every form of its URL and for its clones. Outside Git, it is the folder's or file's full path.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The path for the set's record. Outside Git it is empty, since [`Self::repository`] says it all,
    /// while [`Self::path`] depends on where the bases lie.
    pub fn repository_path(&self) -> &str {
        if self.store.is_some() { &self.path } else { "" }
    }

    /// What to render, from the root of the snapshots' trees: a folder, one file, or `""` for the root.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The URL, or for a checkout that of its `origin`, without credentials.
    pub fn remote_url(&self) -> Option<String> {
        match &self.store.as_ref()?.address {
            checkout @ Address::Path(_) => origin(checkout).map(|origin| origin.to_string()),
            other => Some(other.to_string()),
        }
    }

    /// The folder to watch, if snapshots follow one: all of the work tree, since bases may lie anywhere.
    pub fn local_folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The path's last folder, or the repository's name at its root, as a DNS label.
    pub fn default_name(&self) -> String {
        let full = format!("{}/{}", self.repository, self.repository_path());
        let (above, last) = split(full.trim_end_matches('/'));
        let is_file = match &self.folder {
            Some(root) => root.join(&self.path).is_file(),
            None => false,
        } || (!self.path.is_empty()
            && [".yaml", ".yml", ".json"].iter().any(|e| last.to_lowercase().ends_with(e)));
        label(if is_file { split(above).1 } else { last })
    }
}

fn label(name: &str) -> String {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let mut label = if words.is_empty() { "default".to_owned() } else { words.join("-") };
    label.truncate(63);
    label.trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn any_name_gives_a_dns_label(name in "\\PC{0,150}") {
            let label = label(&name);
            assert!((1..=63).contains(&label.len()) && !label.starts_with('-') && !label.ends_with('-'));
            assert!(label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')));
        }
    }
}
