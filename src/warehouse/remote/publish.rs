//! Makes a visible directory on a server what the last commit says. Doing it twice does no harm.
//!
//! On HDFS the new directory is built beside the old one, and two renames exchange them. Both go
//! through a directory of this attempt's own, which the next attempt removes, so they fail for a
//! writer that has been taken over from. On S3, and to extend a directory, files come and go singly.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::Object;
use crate::error::{Error, Result};
use crate::warehouse::listing::Listing;
use crate::warehouse::manifest::{Action, Step};
use crate::warehouse::state::Id;
use crate::warehouse::{DataFile, Lock, disk, listing};

/// Keeps a directory without files in existence on S3.
const PLACEHOLDER: &str = "_EMPTY";

/// Refuses a step that could be committed but never published. `tried` holds the directories that
/// have been found writable.
pub fn check_possible(
    target: &Path,
    action: Action,
    tried: &mut HashSet<std::path::PathBuf>,
) -> Result<()> {
    let refuse = |reason: ErrorKind| Err(Error::io("write", target)(reason));
    let object = Object::at(target).map_err(Error::io("write", target))?;
    let is_root = super::split(target).is_none_or(|(_, key)| key.is_empty());
    let is_file = || Ok::<_, Error>(!is_root && listing::is_file(target)?);
    match action {
        Action::Create if !object.has_directories() || listing::is_dir(target)? => return Ok(()),
        Action::Remove if !is_file()? && !listing::is_dir(target)? => return Ok(()),
        _ if is_root && object.has_directories() => return refuse(ErrorKind::PermissionDenied),
        Action::Remove => {}
        _ if object.has_directories() && is_file()? => return refuse(ErrorKind::NotADirectory),
        _ => {}
    }
    let probe = |directory: &Path| {
        let probe = directory.join(".lalian-probe");
        disk::put(&probe, b"").and_then(|()| disk::remove(&probe))
    };
    let parent = target.parent().filter(|_| !is_root).unwrap_or(target);
    if !tried.contains(parent) {
        match probe(parent) {
            Ok(()) => drop(tried.insert(parent.to_owned())),
            // A bucket's policy may allow the table's own prefix and no more.
            Err(_) if !object.has_directories() => probe(target)?,
            Err(error) => return Err(error),
        }
    }
    if object.has_directories() && listing::is_dir(target)? {
        probe(target)?;
        if action != Action::Extend {
            let movable = Object::at(parent).and_then(|parent| object.check_movable(&parent));
            movable.map_err(Error::io("replace", target))?;
        }
    }
    Ok(())
}

/// Refuses `files` whose names `target`, if it is on HDFS, could not hold.
pub fn check_names(target: &Path, files: &[DataFile]) -> Result<()> {
    // A file is written as `.NAME.tmp.N` first, and no name may pass 255 bytes.
    let is_unfit = |name: &str| name.contains(':') || name.split('/').any(|part| part.len() > 240);
    let unfit = files.iter().find(|file| is_unfit(&file.name));
    match unfit.filter(|_| target.starts_with("hdfs:")) {
        Some(file) => Err(Error::Data(format!(
            "HDFS cannot hold a file called {}, for its colon or its length; rename it",
            file.name
        ))),
        None => Ok(()),
    }
}

/// Takes `step` on `target`, whose version has `files`.
pub fn publish(target: &Path, step: Step, files: &[DataFile], lock: &Lock) -> Result<()> {
    let object = Object::at(target).map_err(Error::io("write", target))?;
    match (step.action, object.has_directories()) {
        (Action::Create, _) => disk::create_dirs(target),
        (Action::Replace | Action::Remove, true) => swap(target, step.action, files, lock),
        (Action::Remove, false) => disk::on_server("remove", target, |object| {
            object.remove(|| lock.check().map_err(std::io::Error::other))
        }),
        (Action::Extend, true) => {
            disk::create_dirs(target)?;
            let Listing {
                files: there,
                mut hidden,
            } = Listing::of(target)?;
            // What a killed attempt had begun to write.
            hidden.retain(|name| {
                let begun = name
                    .strip_prefix('.')
                    .and_then(|name| name.rsplit_once(".tmp."));
                begun.is_some_and(|(name, _)| files.iter().any(|file| file.name == name))
            });
            disk::remove_files(target, &hidden)?;
            let sizes = sizes_of(there);
            copy_in(target, files, |file| has(&sizes, file), lock)
        }
        (Action::Extend | Action::Replace, false) => {
            let there = object.descendants().map_err(Error::io("list", target))?;
            let sizes = there.into_iter().map(|file| (file.name, file.size));
            update(target, step, files, sizes.collect(), lock)
        }
    }
}

fn sizes_of(files: Vec<DataFile>) -> HashMap<String, u64> {
    files
        .into_iter()
        .map(|file| (file.name, file.size))
        .collect()
}

fn has(sizes: &HashMap<String, u64>, file: &DataFile) -> bool {
    sizes.get(&file.name) == Some(&file.size)
}

fn copy_in(
    directory: &Path,
    files: &[DataFile],
    is_there: impl Fn(&DataFile) -> bool,
    lock: &Lock,
) -> Result<()> {
    let missing: Vec<_> = files.iter().filter(|file| !is_there(file)).collect();
    disk::side_by_side(&missing, |file| {
        lock.check()?;
        disk::copy(&file.place(), &directory.join(&file.name))
    })
    .map(drop)
}

/// On S3: copies the new files in, and only then removes the old, which have these `sizes`.
fn update(
    target: &Path,
    step: Step,
    files: &[DataFile],
    mut sizes: HashMap<String, u64>,
    lock: &Lock,
) -> Result<()> {
    // lalian never gives two files one name, but others may.
    let name_tells =
        |file: &DataFile| step.action == Action::Extend || (!step.foreign && file.rows.is_some());
    copy_in(
        target,
        files,
        |file| name_tells(file) && has(&sizes, file),
        lock,
    )?;
    if files.is_empty() && sizes.remove(PLACEHOLDER).is_none() {
        disk::put(&target.join(PLACEHOLDER), b"")?;
    }
    for file in files {
        sizes.remove(&file.name);
    }
    sizes.retain(|name, _| step.action == Action::Replace || name == PLACEHOLDER);
    if sizes.is_empty() {
        return Ok(());
    }
    lock.check()?;
    for (name, _) in sizes
        .iter()
        .filter(|(name, size)| **size == 0 && *name != PLACEHOLDER)
    {
        disk::on_server("remove", &target.join(name), |object| object.unmark())?;
    }
    disk::remove_files(target, &Vec::from_iter(sizes.into_keys()))
}

/// On HDFS: renames the old directory away, and for [`Action::Replace`] a new one into its place.
fn swap(target: &Path, action: Action, files: &[DataFile], lock: &Lock) -> Result<()> {
    let name = target.file_name().unwrap_or_default().as_encoded_bytes();
    let name = format!(".lalian-{:016x}", xxh3_64(name));
    let attempts = target.with_file_name(&name);
    lock.check()?;
    // An old directory may hold something that this user cannot remove.
    let aside = attempts.with_added_extension(Id::fresh(0).as_str());
    disk::remove(&attempts).or_else(|_| disk::rename(&attempts, &aside))?;
    let was_dir = listing::is_dir(target)?;
    let exists = was_dir || listing::is_file(target)?;
    if action == Action::Remove && !exists {
        return Ok(());
    }
    let attempt = attempts.join(Id::fresh(0).as_str());
    let new = attempt.join("new");
    disk::create_dirs(&new)?;
    if action == Action::Replace && was_dir {
        disk::on_server("chmod", &new, |new| new.copy_access(&Object::at(target)?))?;
    }
    copy_in(&new, files, |_| false, lock)?;
    let sizes = sizes_of(Listing::of(&new)?.files);
    if !files.iter().all(|file| has(&sizes, file)) {
        return Err(Error::Data(format!(
            "files were removed from {} meanwhile",
            new.display()
        )));
    }
    lock.check()?;
    if exists {
        disk::rename(target, &attempt.join("old"))?;
    }
    if action == Action::Replace {
        disk::rename(&new, target)?;
    }
    // Only this attempt's own directory goes whole, in case another has begun since.
    if disk::remove(&attempt).is_ok() {
        let _ = disk::remove_files(target.parent().unwrap_or(target), &[name]);
    }
    Ok(())
}
