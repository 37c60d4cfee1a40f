//! One file of ordinary manifests.

use std::sync::Arc;

use super::fault::Result;
use super::{Context, Output, files, recognize, sops};
use crate::manifest::yaml::{self, Document};

/// A file that the user `named` must be a manifest; any other may be plainly none.
pub fn render(context: &Context, path: &str, named: bool, output: &mut Output) -> Result<()> {
    let bytes = files::read(context.tree, path)?;
    let file = yaml::decode(path, &bytes);
    file.iter().try_for_each(|file| context.admit_aliases(file, output))?;
    let mut documents = match file.and_then(|file| yaml::documents(&file)) {
        Ok(documents) => documents,
        Err(error) if named || recognize::looks_like_manifest(&bytes) => return Err(error.into()),
        Err(_) => return Ok(()),
    };
    if !named && !documents.iter().any(|document| recognize::is_manifest(&document.json)) {
        return Ok(());
    }
    let mut secrets = sops::Secrets::default();
    if documents.iter().any(|document| document.json["sops"]["mac"].is_string())
        && let Some(plaintext) = secrets.open(context, path, &bytes, &mut output.findings)
    {
        // Findings point into the encrypted file, so that no plaintext is kept to be shown.
        let opened = sops::documents(path, &plaintext)?;
        documents = documents
            .into_iter()
            .zip(opened)
            .map(|(sealed, open)| Document { json: open.json, ..sealed })
            .collect();
    }
    documents.retain(|document| !recognize::is_for_another_tool(&document.json));
    let objects = secrets.objects(context, documents, output)?;
    output.objects = objects.into_iter().map(Arc::new).collect();
    Ok(())
}
