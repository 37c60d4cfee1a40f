//! A report as the content of a ConfigMap.

use std::borrow::Cow;
use std::io::{BufWriter, IntoInnerError, Read};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::manifest::Json;
use crate::report::Report;

const REPORT_KEY: &str = "report.json.gz";
/// A ConfigMap holds 1 MiB, and fifty reports a set should not weigh on etcd.
const LARGEST_REPORT: usize = 512 << 10;
const LARGEST_UNPACKED: u64 = 256 << 20;

/// The ConfigMap's `binaryData`. A report that is too large is abridged.
pub fn pack(report: &Report) -> Result<Value> {
    let mut report = Cow::Borrowed(report);
    loop {
        let mut packed = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        serde_json::to_writer(&mut packed, &report)?;
        let packed = packed.into_inner().map_err(IntoInnerError::into_error)?.finish()?;
        if packed.len() <= LARGEST_REPORT || !report.to_mut().abridge() {
            return Ok(json!({REPORT_KEY: BASE64_STANDARD.encode(packed)}));
        }
    }
}

pub fn unpack(config_map: &Value) -> Result<Report> {
    let read = || {
        let packed = BASE64_STANDARD.decode(config_map["binaryData"][REPORT_KEY].text())?;
        let mut json = String::new();
        GzDecoder::new(&packed[..]).take(LARGEST_UNPACKED).read_to_string(&mut json)?;
        Report::read(&json)
    };
    read().with_context(|| format!("cannot read the report {}", config_map.name()))
}
