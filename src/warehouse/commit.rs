//! The order of a commit's steps, on which surviving a power cut depends.
//!
//! 1. The new versions, the new documents and the next manifest are written under names that
//!    nothing refers to, and synced.
//! 2. The manifest is renamed into place. This is the commit.
//! 3. [`settle`] publishes it and collects garbage, as it would after a crash.

use std::io::ErrorKind;
use std::sync::Arc;

use super::manifest::{Action, encode};
use super::snapshot::Snapshot;
use super::state::Id;
use super::transaction::{Access, Draft};
use super::version::Version;
use super::{Locations, Lock, Stage, disk, garbage, is_remote, locked, publish, remote};
use crate::error::{Error, Result};

pub(super) fn commit(draft: &mut Draft) -> Result<()> {
    if draft.access == Access::Rehearse {
        return Err(Error::Usage("a rehearsal cannot be committed".into()));
    }
    rehouse_temporaries(draft)?;
    if !Arc::ptr_eq(&draft.manifest, &draft.snapshot.manifest) {
        write_manifest(draft)?;
    }
    let before = std::mem::replace(
        &mut *locked(&draft.warehouse.temporaries),
        draft.temporaries.clone(),
    );
    for file in before.files.values().flatten() {
        if !draft
            .temporaries
            .files
            .values()
            .flatten()
            .any(|kept| kept.path == file.path)
        {
            // If this fails, the file still goes at the end of the session.
            let _ = disk::remove(&file.place());
        }
    }
    draft.restart()
}

/// Brings the files of temporary tables out of the stage, which ends with the transaction.
fn rehouse_temporaries(draft: &mut Draft) -> Result<()> {
    let temporaries = &mut draft.temporaries;
    for file in temporaries.files.values_mut().flatten() {
        let home = match &temporaries.home {
            Some(home) => home,
            None => temporaries
                .home
                .insert(Stage::create(&std::env::temp_dir(), 0)?),
        };
        if !home.holds(file) {
            *file = home.link(file)?;
        }
    }
    Ok(())
}

fn write_manifest(draft: &Draft) -> Result<()> {
    let state = draft.locations().state();
    let mut steps = draft.steps.clone();
    publish::check_possible(draft.locations(), &steps)?;
    for (dir, step) in steps
        .iter_mut()
        .filter(|(_, step)| step.action != Action::Create)
    {
        let (place, before) = (draft.locations().path(dir), draft.snapshot.contents(dir));
        if is_remote(&place) {
            // There a directory is published by listing it. A file that is moved away is none.
            if let Err(error) = &before
                && !disk::failed_with(error, ErrorKind::NotADirectory)
            {
                return Err(error.clone());
            }
            remote::publish::check_names(&place, &draft.contents(dir)?.files)?;
        }
        step.foreign =
            !before.is_ok_and(|before| before.version.is_some() || before.files.is_empty());
    }
    let mut manifest = (*draft.manifest).clone();
    manifest.advance(steps);
    let needed = garbage::needs(&manifest, |id| draft.document(id))?;
    // The others come from a checkpoint, and have been written.
    let is_new = |id| needed.contains(id) && !Id::is_for_at_most(id, manifest.generation - 1);
    let versions = draft.versions.iter().filter(|(id, _)| is_new(*id));
    let versions: Vec<_> = versions.map(|(id, held)| (id, &*held.files)).collect();
    let documents = draft.documents.iter().filter(|(id, _)| is_new(*id));
    let documents: Vec<_> = documents.map(|(id, bytes)| (id, &**bytes)).collect();
    if let Some(Lock::Lease(lease)) = draft.lock.as_deref() {
        return remote::commit::commit(&state, lease, &manifest, &versions, &documents);
    }

    let committed = state.manifest(manifest.generation);
    if state.generations()?.last() >= Some(&manifest.generation) {
        return Err(Error::Later(format!(
            "{} was committed after this transaction began; nothing was changed, so try again",
            committed.display()
        )));
    }
    for directory in [state.data(), state.manifests()] {
        disk::create_dirs_durably(&directory)?;
    }
    disk::create_dirs(&state.work())?;
    let mut unsynced = vec![state.data()];
    for (id, files) in versions {
        unsynced.extend(Version::write(&state, id, files)?);
    }
    for (id, bytes) in documents {
        disk::put(&state.document(id), bytes)?;
        unsynced.push(state.document(id));
    }
    let next = state.work().join(draft.fresh_id().as_str());
    disk::put(&next, &encode(&manifest)?)?;
    unsynced.push(next.clone());
    disk::sync_all(&unsynced)?;
    draft.stage.as_ref().map_or(Ok(()), Stage::settle)?;
    disk::rename(&next, &committed)
}

/// Publishes the commit of `snapshot`, unless that is done, and collects garbage.
pub(super) fn settle(locations: &Locations, snapshot: &mut Snapshot, lock: &Lock) -> Result<()> {
    if !snapshot.published {
        publish::publish(locations, &snapshot.manifest, lock).map_err(|error| {
            Error::Data(format!(
                "{error}; the last change is committed and lalian's queries see it, but other \
                 programs may not until the next command that writes has completed it"
            ))
        })?;
        snapshot.published = true;
    }
    // Garbage harms nobody, and the next writer tries again.
    let _ = match lock {
        Lock::File { .. } => garbage::collect(&locations.state(), &snapshot.manifest),
        Lock::Lease(_) => remote::garbage::collect(&locations.state(), &snapshot.manifest),
    };
    Ok(())
}
