//! Helm's record of a release. `helm uninstall` deletes all that the record lists, whoever manages it by then.

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde_json::{Value, json};

use crate::manifest::{Id, Json, yaml};

const SEPARATOR: &str = "\n---\n";
const LARGEST_UNPACKED: u64 = 256 << 20;

/// The namespace and name of the release that manages a live object.
pub fn release_of(live: &Value) -> Option<(&str, &str)> {
    live.annotation("meta.helm.sh/release-namespace").zip(live.annotation("meta.helm.sh/release-name"))
}

/// A merge patch that strikes these objects from one revision's Secret, if it lists any of them.
pub fn strike(secret: &Value, adopted: &BTreeSet<Id>) -> Result<Option<Value>> {
    // Helm encodes its record, and the Secret encodes that.
    let packed = BASE64_STANDARD.decode(BASE64_STANDARD.decode(secret["data"]["release"].text())?)?;
    let mut text = String::new();
    GzDecoder::new(&packed[..]).take(LARGEST_UNPACKED).read_to_string(&mut text)?;
    let mut release: Value = serde_json::from_str(&text)?;

    let is_adopted = |Id { kind, namespace, name }: &Id| {
        let namespace = if namespace.is_empty() { secret.namespace() } else { namespace };
        [namespace, ""].iter().any(|namespace| adopted.contains(&kind.id(namespace, name)))
    };
    let stays = |document: &&str| {
        !yaml::read("", document.as_bytes()).is_ok_and(|objects| objects.iter().any(|it| is_adopted(&it.id)))
    };
    let rest = release["manifest"].text().split(SEPARATOR).filter(stays).collect::<Vec<_>>().join(SEPARATOR);
    if release["manifest"].text() == rest {
        return Ok(None);
    }
    release["manifest"] = rest.into();
    let mut packed = Vec::new();
    GzEncoder::new(release.to_string().as_bytes(), Compression::best()).read_to_end(&mut packed)?;
    Ok(Some(json!({
        "metadata": {"resourceVersion": secret.resource_version()},
        "data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed))},
    })))
}
