//! How much of its limits a source has used.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::survey::Part;
use super::{MAX_SOURCE_BYTES, Output, fault};
use crate::manifest::yaml::MAX_OBJECTS;

pub struct Load {
    bytes: AtomicU64,
    objects: AtomicU64,
}

impl Load {
    pub fn of<'a>(parts: impl Iterator<Item = &'a Part>) -> Self {
        Self { bytes: AtomicU64::new(parts.map(Part::size).sum()), objects: 0.into() }
    }

    pub fn add(&self, output: &Output) {
        self.bytes.fetch_add(output.growth, Relaxed);
        self.objects.fetch_add((output.objects.len() + output.crds.len()) as u64, Relaxed);
    }

    pub fn check(&self) -> fault::Result<()> {
        match (self.bytes.load(Relaxed), self.objects.load(Relaxed)) {
            (bytes, _) if bytes > MAX_SOURCE_BYTES => Err(fault::limit("512 MiB")),
            (_, objects) if objects > MAX_OBJECTS as u64 => Err(fault::limit("100,000 objects")),
            _ => Ok(()),
        }
    }
}
