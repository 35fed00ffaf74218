//! Makes the visible directories what the last commit says.
//!
//! Publishing and recovery are the same code: a commit's steps are taken from the start until its
//! marker says that all are done. Each directory is prepared out of sight, synced, and swapped in
//! by one rename. For one on a server, see [`remote::publish`].

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::listing::entries;
use super::locations::Dir;
use super::manifest::{Action, Manifest, Step, Steps};
use super::state::{Id, StateDir};
use super::version::{Version, fill};
use super::{DataFile, Locations, Lock, disk, is_remote, remote};
use crate::error::{Error, Result};

/// The longest name that Linux and macOS give a directory, in bytes.
const NAME_MAX: usize = 255;

/// Refuses `steps` that could be committed but never published.
pub(super) fn check_possible(locations: &Locations, steps: &Steps) -> Result<()> {
    let mut tried = HashSet::new();
    for (dir, step) in steps {
        let path = target(locations, dir, step.action);
        let refuse = |reason| Err(Error::io("write", &path)(reason));
        if path.iter().any(|name| name.len() > NAME_MAX) {
            return refuse(ErrorKind::InvalidFilename);
        }
        if is_remote(&path) {
            remote::publish::check_possible(&path, step.action, &mut tried)?;
            continue;
        }
        let found = fs::symlink_metadata(&path).ok();
        match (step.action, &found) {
            (Action::Create, Some(_)) | (Action::Remove, None) => continue,
            (Action::Extend | Action::Replace, Some(found)) if !found.is_dir() => {
                return refuse(ErrorKind::NotADirectory);
            }
            _ => {}
        }
        let above = path
            .ancestors()
            .skip(1)
            .find(|above| above.symlink_metadata().is_ok())
            .unwrap_or(&path);
        let parent = fs::metadata(above).map_err(Error::io("write in", above))?;
        if !parent.is_dir() {
            return refuse(ErrorKind::NotADirectory);
        }
        access(above, Access::WRITE_OK | Access::EXEC_OK).map_err(Error::io("write in", above))?;
        if let Some(found) = found.filter(fs::Metadata::is_dir) {
            access(&path, Access::WRITE_OK).map_err(Error::io("write in", &path))?;
            if found.dev() != parent.dev() {
                return Err(Error::Usage(format!(
                    "{} is a mount point, which cannot be swapped; put the table in a folder below it",
                    path.display()
                )));
            }
        }
    }
    Ok(())
}

/// Where a step acts. It goes through a symbolic link, except to remove it.
fn target(locations: &Locations, dir: &Dir, action: Action) -> PathBuf {
    let path = locations.path(dir);
    if action != Action::Remove && !is_remote(&path) && path.is_symlink() {
        return path.canonicalize().unwrap_or(path);
    }
    path
}

/// Takes the steps of `manifest`, which is committed.
pub(super) fn publish(locations: &Locations, manifest: &Manifest, lock: &Lock) -> Result<()> {
    let state = locations.state();
    if !state.is_remote() {
        // No directory may show a commit that a power cut could still undo.
        disk::sync(&state.manifests())?;
        disk::create_dirs(&state.work())?;
    }
    let spare = || state.work().join(Id::fresh(manifest.generation).as_str());
    let changes = manifest.steps.iter().map(|(dir, step)| Change {
        state: &state,
        step: *step,
        version: manifest.directories.get(dir),
        target: target(locations, dir, step.action),
        spare: (!state.is_remote()).then(spare),
    });
    let (mut far, near): (Vec<_>, Vec<_>) = changes.partition(|change| is_remote(&change.target));

    let mut unsynced = Vec::new();
    for change in &near {
        if let Some(spare) = &change.spare {
            unsynced.extend(change.prepare(spare)?);
        }
    }
    disk::sync_all(&unsynced)?;
    let mut parents = BTreeSet::new();
    for change in &near {
        lock.check()?;
        change.make()?;
        change.write_receipt()?;
        parents.extend(change.target.parent().map(Path::to_owned));
    }
    parents.retain(|parent| parent.is_dir());
    disk::sync_all(&Vec::from_iter(parents))?;

    // Directories of one depth cannot contain each other.
    let depth = |change: &Change| change.target.components().count();
    far.sort_by_key(depth);
    for level in far.chunk_by(|a, b| depth(a) == depth(b)) {
        disk::side_by_side(level, |change| {
            remote::publish::publish(&change.target, change.step, &change.files()?, lock)?;
            change.write_receipt()
        })?;
    }
    let marker = state.published(manifest.generation);
    match state.is_remote() {
        true => disk::put(&marker, b""),
        false => disk::create_file(&marker).map(drop),
    }
}

/// One step, with its places.
struct Change<'a> {
    state: &'a StateDir,
    step: Step,
    version: Option<&'a Id>,
    target: PathBuf,
    /// Where in a state on this machine the new directory is prepared, and the old one is left.
    spare: Option<PathBuf>,
}

impl Change<'_> {
    /// The version that the directory is given, if any.
    fn given(&self) -> Option<&Id> {
        let gives = matches!(self.step.action, Action::Extend | Action::Replace);
        self.version.filter(|_| gives)
    }

    fn files(&self) -> Result<Vec<DataFile>> {
        let Some(id) = self.given() else {
            return Ok(Vec::new());
        };
        let version: Version = self.state.read_document(id)?;
        version.listed(self.state, id)
    }

    fn write_receipt(&self) -> Result<()> {
        let write = |id| Version::write_receipt(self.state, id, &self.target);
        self.given().map_or(Ok(()), write)
    }

    /// Builds the new directory at `spare`, and returns what must be synced.
    fn prepare(&self, spare: &Path) -> Result<Vec<PathBuf>> {
        if matches!(self.step.action, Action::Create | Action::Remove) {
            return Ok(Vec::new());
        }
        let files = self.files()?.into_iter();
        let mut links: Vec<_> = files.map(|file| (file.place(), file.name)).collect();
        if self.step.action == Action::Extend {
            let taken = links.iter().map(|(_, name)| name.clone()).collect();
            add_others(&self.target, "", &taken, &mut links)?;
        }
        let made = fill(
            spare,
            links
                .iter()
                .map(|(path, name)| (path.clone(), name.as_str())),
        )?;
        if let Ok(old) = fs::metadata(&self.target) {
            disk::copy_access(&old, spare)?;
        }
        Ok(made)
    }

    fn make(&self) -> Result<()> {
        if self.step.action == Action::Create {
            let missing = self.target.symlink_metadata().is_err();
            return if missing {
                disk::create_dirs_durably(&self.target)
            } else {
                Ok(())
            };
        }
        // A rename cannot cross file systems, so there a hidden neighbour stands in for the spare.
        let neighbour = self.target.with_file_name(".lalian-swap");
        disk::remove(&neighbour)?;
        disk::remove(&neighbour.with_added_extension("old"))?;
        match self.spare.as_ref().map(|spare| self.swap(spare)) {
            Some(Err(error)) if disk::failed_with(&error, ErrorKind::CrossesDevices) => {}
            Some(done) => return done,
            None if self.step.action == Action::Remove => {}
            None => disk::create_dirs_durably(self.target.parent().unwrap_or(&self.target))?,
        }
        disk::sync_all(&self.prepare(&neighbour)?)?;
        self.swap(&neighbour)?;
        disk::remove(&neighbour)
    }

    fn swap(&self, spare: &Path) -> Result<()> {
        match (self.step.action, self.target.symlink_metadata().is_ok()) {
            (Action::Remove, true) => disk::rename(&self.target, spare),
            (Action::Remove, false) => Ok(()),
            (_, true) => disk::exchange(spare, &self.target),
            (_, false) => {
                disk::create_dirs_durably(self.target.parent().unwrap_or(&self.target))?;
                disk::rename(spare, &self.target)
            }
        }
    }
}

/// Adds to `links` every file below `directory`, hidden or not, whose name is not `taken`.
fn add_others(
    directory: &Path,
    prefix: &str,
    taken: &HashSet<String>,
    links: &mut Vec<(PathBuf, String)>,
) -> Result<()> {
    for entry in entries(directory)? {
        let (path, name) = (
            entry.path(),
            format!("{prefix}{}", entry.file_name().to_string_lossy()),
        );
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_others(&path, &format!("{name}/"), taken, links)?;
        } else if path.is_file() && !taken.contains(&name) {
            links.push((path, name));
        }
    }
    Ok(())
}
