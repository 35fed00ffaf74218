//! Commits on a server, by creating the next manifest on condition that it does not exist.
//!
//! A failed request may still have taken effect, or may yet. So a failure here removes nothing: what
//! the manifest names is garbage only once another manifest of its number has been committed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Lease;
use crate::error::{Error, Result};
use crate::warehouse::manifest::{Manifest, Steps, encode};
use crate::warehouse::snapshot::Snapshot;
use crate::warehouse::state::{Id, StateDir};
use crate::warehouse::version::Version;
use crate::warehouse::{DataFile, Locations, disk};

/// Writes the new `versions` and `documents`, and commits `manifest`, which names them.
pub fn commit(
    state: &StateDir,
    lease: &Lease,
    manifest: &Manifest,
    versions: &[(&Id, &[DataFile])],
    documents: &[(&Id, &[u8])],
) -> Result<()> {
    let mut moves: HashMap<PathBuf, String> = HashMap::new();
    let mut lists = Vec::new();
    for (id, files) in versions {
        let version = Version::of(files, |file| {
            let place = file.place();
            let base = file.path.filename().unwrap_or_default();
            if place.starts_with(state.files()) {
                return Some(base.to_owned());
            }
            let fresh = || format!("{}-{base}", Id::fresh(manifest.generation).as_str());
            Some(moves.entry(place).or_insert_with(fresh).clone())
        })?;
        lists.push((*id, encode(&version)?));
    }
    // Lists go first, since a file that no list names would never be collected.
    let lists = lists.iter().map(|(id, bytes)| (*id, bytes.as_slice()));
    let documents: Vec<_> = lists.chain(documents.iter().copied()).collect();
    disk::side_by_side(&documents, |(id, bytes)| {
        disk::put(&state.document(id), bytes)
    })?;
    disk::create_dirs(&state.files())?;
    disk::side_by_side(&Vec::from_iter(moves), |(from, name)| {
        let to = state.files().join(name);
        if from.starts_with(state.work()) {
            disk::take(from, &to)
        } else {
            disk::copy(from, &to)
        }
    })?;

    let refused = |error| Error::Later(format!("{error}; nothing was committed, so try again"));
    lease.check().map_err(|error| match error {
        Error::Later(_) => refused(error),
        other => other,
    })?;
    let unknown = |error| {
        Error::Data(format!(
            "{error}; the change may or may not be committed, and nothing was removed. `lalian \
             run` is safe to repeat; before repeating a statement, look at its table"
        ))
    };
    let place = state.manifest(manifest.generation);
    if !disk::claim("commit", &place, &encode(manifest)?).map_err(unknown)? {
        return Err(refused(lease.lost()));
    }
    // After a pause of hours, the number was free only because its manifest had been collected.
    if state.generations().map_err(unknown)?.last() != Some(&manifest.generation) {
        return Err(unknown(lease.lost()));
    }
    Ok(())
}

/// Commits a manifest that changes nothing, so that the number which the last holder of the lock
/// would commit is taken. What that holder left unpublished is carried over.
pub fn fence(locations: &Arc<Locations>, lease: &Lease) -> Result<()> {
    while lease.is_contested() {
        let snapshot = Snapshot::take(locations.clone(), true)?;
        let mut manifest = Manifest::clone(&snapshot.manifest);
        manifest.advance(match snapshot.published {
            true => Steps::new(),
            false => manifest.steps.clone(),
        });
        lease.check()?;
        let place = locations.state().manifest(manifest.generation);
        if disk::claim("fence", &place, &encode(&manifest)?)? {
            lease.secure();
        }
    }
    Ok(())
}
