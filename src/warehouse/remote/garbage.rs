//! Removes, on a server, what no query that began within [`GRACE`] can be reading.
//!
//! Every name carries the number of the commit that it was made for, and what a commit has dropped
//! never comes back. So whatever is no newer than some manifest, and not needed by it, is needed by
//! no later one. That holds whoever has the lock, so a writer that has lost it can do no harm here.

use std::collections::HashSet;

use super::GRACE;
use crate::error::Result;
use crate::warehouse::garbage::needs;
use crate::warehouse::manifest::Manifest;
use crate::warehouse::state::{Id, StateDir, generation_of};
use crate::warehouse::version::Version;
use crate::warehouse::{disk, listing};

/// Collects garbage, where `newest` is published.
pub fn collect(state: &StateDir, newest: &Manifest) -> Result<()> {
    for name in listing::names(&state.work())? {
        if Id::of_entry(&name).is_for_at_most(newest.generation) {
            disk::remove(&state.work().join(name))?;
        }
    }

    let manifests = listing::remote_entries(&state.manifests())?;
    let commits = manifests
        .iter()
        .filter_map(|entry| Some((generation_of(&entry.name)?, entry.modified)));
    let now = manifests.iter().map(|entry| entry.modified).max();
    let horizon = now.and_then(|now| now.checked_sub(disk::tuned("LALIAN_GRACE", GRACE)));
    let passed = commits.clone().filter(|(generation, committed)| {
        Some(*committed) <= horizon && *generation <= newest.generation
    });
    let Some((oldest, _)) = passed.max() else {
        return Ok(());
    };
    let expired: Vec<_> = commits.filter(|(number, _)| *number < oldest).collect();
    if expired.is_empty() {
        return Ok(());
    }
    sweep(state, &Manifest::read(&state.manifest(oldest))?)?;
    disk::side_by_side(&expired, |(generation, _)| {
        disk::remove(&state.published(*generation))?;
        disk::remove(&state.manifest(*generation))
    })
    .map(drop)
}

/// Removes the documents and files that are no newer than `oldest` and that it does not need.
fn sweep(state: &StateDir, oldest: &Manifest) -> Result<()> {
    let needed = needs(oldest, |id| state.read_document(id))?;
    let mut garbage = listing::names(&state.data())?;
    garbage.retain(|name| {
        let id = Id::of_entry(name);
        id.is_for_at_most(oldest.generation) && !needed.contains(&id)
    });
    let documents = garbage.iter().filter(|name| name.ends_with(".json"));
    let mut files = named_files(state, documents.map(|name| Id::of_entry(name)).collect())?;
    if !files.is_empty() {
        files = &files - &named_files(state, needed.into_iter().collect())?;
    }
    disk::remove_files(&state.files(), &Vec::from_iter(files))?;
    disk::remove_files(&state.data(), &garbage)
}

/// The files that are named by those of the documents `ids` that are versions.
fn named_files(state: &StateDir, ids: Vec<Id>) -> Result<HashSet<String>> {
    let named = disk::side_by_side(&ids, |id| {
        let document: serde_json::Value = state.read_document(id)?;
        let version = serde_json::from_value::<Version>(document);
        Ok(version.map(Version::into_shared_names).unwrap_or_default())
    })?;
    Ok(named.into_iter().flatten().collect())
}
