//! Files encrypted with SOPS and age.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::fault::{self, Result};
use super::program::{self, SOPS, Scratch};
use super::{Context, Output};
use crate::check::Finding;
use crate::manifest::yaml::{self, Document};
use crate::manifest::{FieldPath, Json, Object, redact};

const CIPHERTEXT: &str = "ENC[AES256_GCM,data:";

/// What was learnt from the encrypted inputs of one file, kustomization or chart.
#[derive(Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    opened: bool,
    /// Whether an input stayed encrypted.
    sealed: bool,
}

impl Secrets {
    pub fn any_opened(&self) -> bool {
        self.opened
    }

    /// The plaintext, if the file is encrypted and may be and can be decrypted.
    pub fn open(
        &mut self,
        context: &Context,
        path: &str,
        bytes: &[u8],
        findings: &mut Vec<Finding>,
    ) -> Option<Vec<u8>> {
        let file = yaml::decode(path, bytes).ok()?;
        let format = format_of(path, &file.text)?;
        let outcome = context.decrypt.then(|| decrypt(context, &file.text, format));
        let plaintext = outcome.and_then(|outcome| {
            outcome.map_err(|finding| findings.push(fault::in_file(*finding, path))).ok()
        });
        match &plaintext {
            Some(plaintext) => self.learn(path, format, bytes, plaintext),
            None => self.sealed = true,
        }
        plaintext
    }

    fn learn(&mut self, path: &str, format: &str, sealed: &[u8], open: &[u8]) {
        self.opened = true;
        let text = String::from_utf8_lossy(open);
        let mut values = Vec::new();
        match (format, documents(path, sealed), documents(path, open)) {
            ("yaml" | "json", Ok(sealed), Ok(open)) => {
                sealed
                    .iter()
                    .zip(&open)
                    .for_each(|(sealed, open)| hidden_in_document(&sealed.json, &open.json, &mut values));
            }
            ("dotenv" | "ini", ..) => {
                values.extend(text.lines().filter_map(|line| Some(line.split_once('=')?.1.trim().to_owned())))
            }
            _ => values.extend([text.trim().to_owned(), BASE64_STANDARD.encode(open)]),
        }
        self.values.extend(values.into_iter().filter(|value| !value.is_empty()));
    }

    /// Makes objects that know their decrypted values, and lists those that still hold ciphertext.
    pub fn objects(
        &self,
        context: &Context,
        mut documents: Vec<Document>,
        output: &mut Output,
    ) -> Result<Vec<Object>> {
        let is_nameless = |document: &mut Document| {
            is_sealed(&document.json["kind"]) || is_sealed(&document.json["metadata"]["name"])
        };
        for nameless in documents.extract_if(.., is_nameless) {
            let message = "even this object's kind or name is encrypted, so it is left out";
            let finding = if context.decrypt {
                Finding::error(fault::ENCRYPTED, message)
            } else {
                Finding::warning(fault::ENCRYPTED, message)
            };
            let fix = "encrypt it with --encrypted-regex '^(data|stringData)$'";
            output.findings.push(finding.fix(fix).at(nameless.origin.place()));
        }
        let values = Vec::from_iter(self.values.iter().cloned());
        let mut objects = yaml::objects(documents)
            .map_err(|error| yaml::Error { cause: redact::values(&error.cause, &values), ..error })?;
        for object in &mut objects {
            if self.opened {
                object.decrypted = found_in(&object.json, &values);
            }
            if !self.holds_ciphertext(&object.json) {
                continue;
            }
            output.encrypted.push(object.id.clone());
            if context.decrypt && !self.sealed {
                let finding = Finding::error(
                    fault::ENCRYPTED,
                    format!("{} holds SOPS ciphertext that nothing decrypts", object.id),
                );
                let finding = finding
                    .about(&object.id)
                    .fix("encrypt the whole file with sops, and keep its `sops` section");
                output.findings.push(finding.at(object.origin.place()));
            }
        }
        Ok(objects)
    }

    fn holds_ciphertext(&self, object: &Value) -> bool {
        let mut found = false;
        each_leaf(object, &mut |leaf| {
            // A generator or template may have wrapped an input that stayed encrypted.
            let wraps = |text: &str| {
                text.contains(CIPHERTEXT) || decoded(text).is_some_and(|text| text.contains(CIPHERTEXT))
            };
            found |= is_sealed(leaf) || self.sealed && wraps(leaf.text());
        });
        found
    }
}

/// Parses plaintext. What is wrong with it is not said, since that could show it.
pub fn documents(path: &str, plaintext: &[u8]) -> Result<Vec<Document>> {
    yaml::decode(path, plaintext).and_then(|file| yaml::documents(&file)).map_err(|_| {
        let finding =
            Finding::error(fault::BROKEN, "once decrypted, the file is not YAML that kubectl reads");
        fault::in_file(finding.fix("correct it with `sops edit`"), path).into()
    })
}

fn format_of(path: &str, text: &str) -> Option<&'static str> {
    if !text.contains(CIPHERTEXT) {
        return None;
    }
    if text.trim_start().starts_with('{') {
        let json: Value = serde_json::from_str(text).ok()?;
        let is_binary = json.entries().count() == 2
            && json["data"].is_string()
            && !path.to_lowercase().ends_with(".json");
        return json.get("sops").map(|_| if is_binary { "binary" } else { "json" });
    }
    let marks = [("sops:", "yaml"), ("sops_mac=", "dotenv"), ("[sops]", "ini")];
    text.lines()
        .find_map(|line| marks.iter().find(|(mark, _)| line.starts_with(mark)))
        .map(|(_, format)| *format)
}

fn decrypt(context: &Context, ciphertext: &str, format: &str) -> Result<Vec<u8>> {
    let scratch = Scratch::new(false)?;
    // sops gets age keys and no other credential: a file names the key servers that it would send them to.
    let mut sops = context.programs.command(SOPS, &scratch)?;
    context.programs.pass(&mut sops, &["SOPS_AGE_", "PATH"]);
    sops.envs(context.programs.settings_folder().map(|folder| ("XDG_CONFIG_HOME", folder)));
    sops.env("AWS_EC2_METADATA_DISABLED", "true");
    // The key's path may be relative.
    sops.current_dir(".").args([
        "--config",
        "/dev/null",
        "decrypt",
        "--input-type",
        format,
        "--output-type",
        format,
    ]);
    let exit =
        program::run(sops.arg(scratch.write("encrypted", ciphertext.replace("\r\n", "\n").as_bytes())?))?;
    // Its messages can quote plaintext, so only its exit code is used.
    let (message, fix) = match exit.code {
        Some(0) => return Ok(exit.stdout),
        Some(128) => (
            "the file is encrypted, and no age key at hand opens it",
            "set SOPS_AGE_KEY_FILE to a file with the key of one of its recipients",
        ),
        Some(51) => (
            "the file was changed without sops after it was encrypted",
            "restore it, and make the change with `sops edit`",
        ),
        _ => ("sops cannot decrypt the file", "run `sops decrypt` on it to see why"),
    };
    Err(Finding::error(fault::ENCRYPTED, message).fix(fix).into())
}

fn is_sealed(value: &Value) -> bool {
    value.text().starts_with(CIPHERTEXT)
}

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text.replace('\n', "")).ok()?).ok()
}

/// An object's identity is shown wherever it is named, so it cannot count as a secret.
fn hidden_in_document(sealed: &Value, open: &Value, values: &mut Vec<String>) {
    let mut open = open.clone();
    if open.get("apiVersion").is_some() {
        for field in ["apiVersion", "kind", "type", "metadata.name", "metadata.namespace"] {
            FieldPath::from(field).remove(&mut open);
        }
    }
    hidden(sealed, &open, values);
}

fn hidden(sealed: &Value, open: &Value, values: &mut Vec<String>) {
    match open {
        Value::Object(map) => map.iter().for_each(|(key, open)| hidden(&sealed[key], open, values)),
        // sops turns the comments of a list into items, so positions do not match.
        Value::Array(_) if sealed.to_string().contains(CIPHERTEXT) => {
            each_leaf(open, &mut |leaf| values.extend(spelling(leaf)))
        }
        leaf if is_sealed(sealed) => values.extend(spelling(leaf)),
        _ => {}
    }
}

/// The secrets that an object holds, and the base64 of any that it holds so.
fn found_in(object: &Value, secrets: &[String]) -> Vec<String> {
    let mut found = BTreeSet::new();
    each_leaf(object, &mut |leaf| {
        let Some(text) = spelling(leaf) else { return };
        let inner = decoded(&text).filter(|inner| !inner.is_empty());
        for secret in secrets.chunks(1) {
            if redact::reveals(&text, secret) {
                found.insert(secret[0].clone());
                found.extend(inner.clone().filter(|_| text == secret[0]));
            } else if inner.as_ref().is_some_and(|inner| redact::reveals(inner, secret)) {
                found.extend([secret[0].clone(), text.clone()]);
            }
        }
    });
    found.into_iter().collect()
}

pub fn spelling(leaf: &Value) -> Option<String> {
    match leaf {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(leaf.to_string()),
        _ => None,
    }
}

pub fn each_leaf(value: &Value, visit: &mut impl FnMut(&Value)) {
    match value {
        Value::Object(map) => map.values().for_each(|value| each_leaf(value, visit)),
        Value::Array(items) => items.iter().for_each(|item| each_leaf(item, visit)),
        leaf => visit(leaf),
    }
}
