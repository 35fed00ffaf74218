//! Every step that changes a file system, on this machine or on a [server](super::remote).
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
pub use self::faults::tuned;
#[cfg(debug_assertions)]
use self::faults::{announce, conclude};
use super::listing;
use super::remote::{Object, is_remote};
use crate::error::{Error, Result};

/// How many syncs or requests are in flight at once. A journal commits all that wait together.
const THREADS: usize = 16;

#[cfg(not(debug_assertions))]
fn announce(_verb: &str, _path: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(not(debug_assertions))]
fn conclude() -> io::Result<()> {
    Ok(())
}

#[cfg(not(debug_assertions))]
pub fn tuned(_variable: &str, usual: std::time::Duration) -> std::time::Duration {
    usual
}

fn step<T>(verb: &str, path: &Path, act: impl FnOnce() -> io::Result<T>) -> Result<T> {
    announce(verb, path)
        .and_then(|()| act())
        .and_then(|done| conclude().map(|()| done))
        .map_err(Error::io(verb, path))
}

/// A step on `place`, which is a URL.
pub fn on_server<T>(
    verb: &str,
    place: &Path,
    act: impl FnOnce(Object) -> io::Result<T>,
) -> Result<T> {
    step(verb, place, || act(Object::at(place)?))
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
    if is_remote(path) {
        return on_server("create", path, |object| object.create_dirs());
    }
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

/// Makes a file on a server unless there is one, and says whether this call made it.
pub fn claim(verb: &str, place: &Path, bytes: &[u8]) -> Result<bool> {
    let Err(error) = on_server(verb, place, |object| object.create(bytes)) else {
        return Ok(true);
    };
    // If an answer was lost, the request may have succeeded, or met itself when it was repeated.
    match listing::read(place) {
        Ok(found) => Ok(found == bytes),
        // The server may yet carry out a request that it has not answered.
        Err(_) => Err(error),
    }
}

/// Makes a file that holds `bytes`.
pub fn put(path: &Path, bytes: &[u8]) -> Result<()> {
    if is_remote(path) {
        return on_server("write", path, |object| object.put(bytes));
    }
    write(&mut create_file(path)?, path, bytes).map_err(Error::io("write", path))
}

/// Gives the file `from` the second name `to`, or makes a durable copy with the same time.
pub fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    if is_remote(from) || is_remote(to) {
        copy(from, to)?;
        return if is_remote(to) { Ok(()) } else { sync(to) };
    }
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
    if is_remote(from) {
        let source = Object::at(from).map_err(Error::io("read", from))?;
        if is_remote(to) {
            return on_server("write", to, |target| target.copy_from(&source));
        }
        let mut target = create_file(to)?;
        return step("write", to, || source.read(|bytes| target.write_all(bytes)));
    }
    let mut source = File::open(from).map_err(Error::io("read", from))?;
    if is_remote(to) {
        return on_server("write", to, |target| target.upload(source));
    }
    let mut target = create_file(to)?;
    step("write", to, || io::copy(&mut source, &mut target).map(drop))
}

/// Brings a file to another place on its server, by the cheapest way. It may stay at `from` too.
pub fn take(from: &Path, to: &Path) -> Result<()> {
    let source = Object::at(from).map_err(Error::io("read", from))?;
    if source.has_directories() {
        rename(from, to)
    } else {
        copy(from, to)
    }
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
    if is_remote(to) {
        return on_server("rename", to, |to| Object::at(from)?.rename(&to));
    }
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
    if is_remote(path) {
        return on_server("remove", path, |object| object.remove(|| Ok(())));
    }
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

/// Removes the files at `names` below a directory on a server.
pub fn remove_files(directory: &Path, names: &[String]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    on_server("remove", directory, |object| object.remove_files(names))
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
    side_by_side(paths, |path| sync(path)).map(drop)
}

/// Maps `items` in order, several at a time, for steps that mostly wait.
pub fn side_by_side<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let each = |share: &[T]| share.iter().map(&work).collect::<Result<Vec<_>>>();
    thread::scope(|scope| {
        let mut shares = items.chunks(items.len().div_ceil(THREADS).max(1));
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares
            .map(|share| scope.spawn(move || each(share)))
            .collect();
        let mut all = each(own)?;
        for other in others {
            let joined = other.join();
            all.extend(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(all)
    })
}

/// The outcome of a step that ran in the background.
pub fn joined(step: JoinHandle<Result<()>>) -> Result<()> {
    step.join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
