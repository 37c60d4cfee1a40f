//! The CRDs in `.nimsync/crds`. They often outweigh the manifests, so only those that serve are parsed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fault::Result;
use super::{Context, Output, files, plain};
use crate::check::Schemas;
use crate::manifest::{Object, yaml};
use crate::nim;

/// The names of the kinds whose CRDs these objects need. That of NIMService tells the operator's release.
pub fn wanted(objects: &[Arc<Object>]) -> BTreeSet<String> {
    let names = BTreeSet::from_iter(objects.iter().map(|object| &*object.id.kind.name));
    names.into_iter().chain([&*nim::SERVICE.name]).map(str::to_owned).collect()
}

pub fn render(context: &Context, path: &str, output: &mut Output) -> Result<()> {
    let file = yaml::decode(path, &files::read(context.tree, path)?);
    if file.ok().is_none_or(|file| lone_words(&file.text).any(|word| context.kinds.contains(word))) {
        plain::render(context, path, false, output)?;
        output.crds = output.objects.drain(..).map(|crd| Schemas::lean(crd.json.clone())).collect();
    }
    Ok(())
}

/// The keys and values that are one word, as the name of a kind is.
fn lone_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', ':', ',', '}', '#']).filter_map(|piece| {
        let mut words = piece.split_ascii_whitespace().filter(|word| !word.starts_with(['&', '!']));
        words.next().filter(|_| words.next().is_none()).map(|word| word.trim_matches(['"', '\'']))
    })
}

#[cfg(test)]
mod tests {
    use super::lone_words;

    #[test]
    fn a_kind_is_found_however_it_is_written() {
        let has_model = |text| lone_words(text).any(|word| word == "Model");
        for text in [
            "names:\n  kind: Model\n",
            "names:\r\n  kind:\r\n    'Model'\r\n",
            "names:\n  kind: # the type\n    Model\n",
            "names: {kind: &name Model}",
            "names: {kind: !!str Model}",
            "names:\n  kind: Model # the type",
            r#"{"names":{"kind":"Model"}}"#,
        ] {
            assert!(has_model(text), "{text}");
        }
        assert!(!has_model("description: Model is a model\nlistKind: ModelList\n"));
    }
}
