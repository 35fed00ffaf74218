//! Every step that changes a file system.
//!
//! Nothing else in the crate changes a warehouse, so a debug build can fail, kill or log each step
//! in turn (`faults.rs`). A release build has no such hook.

#[cfg(debug_assertions)]
mod faults;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use rustix::fs::{AtFlags, CWD, RenameFlags};
use rustix::io::Errno;

#[cfg(debug_assertions)]
use self::faults::announce;
use crate::error::{Error, Result};

/// How many syncs are in flight at once. A journal commits all that are waiting together.
const SYNC_THREADS: usize = 16;

#[cfg(not(debug_assertions))]
fn announce(_verb: &str, _path: &Path) -> io::Result<()> {
    Ok(())
}

fn step<T>(verb: &str, path: &Path, act: impl FnOnce() -> io::Result<T>) -> Result<T> {
    announce(verb, path)
        .and_then(|()| act())
        .map_err(Error::io(verb, path))
}

/// Whether `error` is a step that failed in this way.
pub fn failed_with(error: &Error, kind: ErrorKind) -> bool {
    matches!(error, Error::Io { source, .. } if source.kind() == kind)
}

pub fn create_dir(path: &Path) -> Result<()> {
    step("create", path, || fs::create_dir(path))
}

/// Makes a directory that only this user can enter.
pub fn create_private_dir(path: &Path) -> Result<()> {
    step("create", path, || {
        DirBuilder::new().mode(0o700).create(path)
    })
}

/// Makes `path` and its missing ancestors.
pub fn create_dirs(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    step("create", path, || fs::create_dir_all(path))
}

/// Makes `path` and its missing ancestors, so that they survive a power cut.
pub fn create_dirs_durably(path: &Path) -> Result<()> {
    let missing = path.ancestors().take_while(|path| !path.is_dir());
    let parents: Vec<_> = missing
        .filter_map(Path::parent)
        .map(Path::to_owned)
        .collect();
    create_dirs(path)?;
    sync_all(&parents)
}

/// Opens the file that writers lock, making it if need be.
pub fn open_lock(path: &Path) -> Result<File> {
    step("open", path, || {
        OpenOptions::new().append(true).create(true).open(path)
    })
}

/// Starts a file that must not exist.
pub fn create_file(path: &Path) -> Result<File> {
    step("create", path, || File::create_new(path))
}

pub fn open_to_append(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).open(path)
}

/// Appends to `file`. The error is the system's, as a [`Write`] must return it.
pub fn write(file: &mut File, path: &Path, bytes: &[u8]) -> io::Result<()> {
    announce("write", path)?;
    file.write_all(bytes)
}

/// Makes a file that holds `bytes`.
pub fn put(path: &Path, bytes: &[u8]) -> Result<()> {
    write(&mut create_file(path)?, path, bytes).map_err(Error::io("write", path))
}

/// Gives the file `from` the second name `to`, or makes a durable copy with the same time.
pub fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    announce("link", to).map_err(Error::io("link", to))?;
    match rustix::fs::linkat(CWD, from, CWD, to, AtFlags::SYMLINK_FOLLOW) {
        Err(Errno::XDEV | Errno::PERM | Errno::MLINK | Errno::OPNOTSUPP | Errno::NOSYS) => {
            copy(from, to)?;
            let file = step("date", to, || {
                let file = File::open(to)?;
                file.set_modified(fs::metadata(from)?.modified()?)?;
                Ok(file)
            })?;
            sync_open(&file, to)
        }
        Err(Errno::NOENT) => Err(Error::io("link to", from)(Errno::NOENT)),
        other => other.map_err(Error::io("link", to)),
    }
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut source = File::open(from).map_err(Error::io("read", from))?;
    let mut target = create_file(to)?;
    step("write", to, || io::copy(&mut source, &mut target).map(drop))
}

/// Gives the directory `to` the permissions and, where that is allowed, the owners of `from`.
pub fn copy_access(from: &fs::Metadata, to: &Path) -> Result<()> {
    use std::os::unix::fs::{MetadataExt, chown};
    step("chmod", to, || {
        let _ = chown(to, Some(from.uid()), Some(from.gid()))
            .or_else(|_| chown(to, None, Some(from.gid())));
        fs::set_permissions(to, from.permissions())
    })
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    step("rename", to, || fs::rename(from, to))
}

/// Puts the directory `ready` in the place of `target`, whose contents are left at `ready`.
pub fn exchange(ready: &Path, target: &Path) -> Result<()> {
    step("swap", target, || {
        match rustix::fs::renameat_with(CWD, ready, CWD, target, RenameFlags::EXCHANGE) {
            // NFS and some others cannot exchange; there the directory is briefly missing.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                let aside = ready.with_added_extension("old");
                fs::rename(target, &aside)?;
                fs::rename(ready, target)?;
                fs::rename(&aside, ready)
            }
            other => Ok(other?),
        }
    })
}

/// Removes a file, a symbolic link or a whole directory, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else {
        return Ok(());
    };
    step("remove", path, || {
        if found.is_dir() {
            fs::remove_dir_all(path)
        } else {
            fs::remove_file(path)
        }
    })
}

pub fn sync_open(file: &File, path: &Path) -> Result<()> {
    step("sync", path, || file.sync_all())
}

/// Makes a file's contents, or a directory's entries, survive a power cut.
pub fn sync(path: &Path) -> Result<()> {
    step("sync", path, || File::open(path)?.sync_all())
}

/// Syncs all of `paths`, side by side.
pub fn sync_all(paths: &[PathBuf]) -> Result<()> {
    let each = |share: &[PathBuf]| share.iter().try_for_each(|path| sync(path));
    thread::scope(|scope| {
        let mut shares = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(1));
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares
            .map(|share| scope.spawn(move || each(share)))
            .collect();
        each(own)?;
        others.into_iter().try_for_each(|other| {
            other
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// The outcome of a step that ran in the background.
pub fn joined(step: JoinHandle<Result<()>>) -> Result<()> {
    step.join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
