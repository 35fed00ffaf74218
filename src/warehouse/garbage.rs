//! Removes what nobody can read any more.
//!
//! Only the writer collects. It keeps whatever is named by the newest manifest, by a manifest that
//! a reader has locked, or by a checkpoint of either. It also keeps every manifest after a locked
//! one, since that reader learns from them which directories have changed.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};

use super::checkpoint::Checkpoint;
use super::disk;
use super::listing::entries;
use super::manifest::Manifest;
use super::state::{Id, StateDir};
use crate::error::{Error, Result};

/// A reader that began before the first commit has no manifest to lock, so this many are kept for it.
const EARLY: u64 = 32;

/// Everything under `_lalian/data/` that `manifest` needs.
pub(super) fn needs(
    manifest: &Manifest,
    checkpoint: impl Fn(&Id) -> Result<Checkpoint>,
) -> Result<HashSet<Id>> {
    let mut ids: HashSet<_> = manifest
        .directories
        .values()
        .chain(manifest.state.values())
        .cloned()
        .collect();
    for id in manifest.checkpoints.values() {
        ids.extend(checkpoint(id)?.versions().cloned());
        ids.insert(id.clone());
    }
    Ok(ids)
}

/// Collects garbage, where `newest` is published and no transaction has staged anything.
///
/// Whatever cannot be removed now stays for the next writer.
pub(super) fn collect(state: &StateDir, newest: &Manifest) -> Result<()> {
    for entry in entries(&state.work())? {
        let _ = disk::remove(&entry.path());
    }
    let mut needed = needs(newest, |id| state.read_document(id))?;
    let mut generations = state.generations()?;
    generations.retain(|&generation| generation < newest.generation);
    let mut watched = newest.generation <= EARLY;
    for generation in generations {
        let path = state.manifest(generation);
        // NFS grants an exclusive lock only on a file that is open for writing.
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open(&path)
            .or_else(|_| File::open(&path));
        let file = file.map_err(Error::io("read", &path))?;
        if file.try_lock().is_err() {
            watched = true;
            needed.extend(needs(&Manifest::read(&path)?, |id| {
                state.read_document(id)
            })?);
        } else if !watched {
            disk::remove(&state.published(generation))?;
            disk::remove(&path)?;
        }
    }
    for entry in entries(&state.data())? {
        if !needed.contains(&Id::of_entry(&entry.file_name().to_string_lossy())) {
            let _ = disk::remove(&entry.path());
        }
    }
    Ok(())
}
