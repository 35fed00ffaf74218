//! Where a transaction's new files are written before any table has them.
//!
//! A stage is private to its transaction and is removed with it. A file's hash is taken as it is
//! written, and a large file starts on its way to the disk as soon as it is finished. For a stage
//! on a server, a file is written on this machine and sent when it is finished.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use serde_json::Value;
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3;

use super::state::Id;
use super::{DataFile, disk, is_remote, locked};
use crate::error::{Error, Result};

/// A file of this size or more is synced in the background; the commit syncs the others together.
const LARGE: u64 = 1 << 20;

/// A transaction's private directory. Clones share it.
#[derive(Debug, Clone)]
pub struct Stage(Arc<Directory>);

/// What another process needs to write into a [`Stage`].
#[cfg(feature = "cluster")]
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct StageAddress {
    place: PathBuf,
    generation: u64,
}

#[cfg(feature = "cluster")]
impl StageAddress {
    /// The stage's directory: a path or a URL.
    pub fn place(&self) -> &Path {
        &self.place
    }
}

#[derive(Debug)]
struct Directory {
    path: PathBuf,
    /// Where files are written, if `path` is on a server.
    spool: Option<TempDir>,
    /// The generation that the transaction will commit, which makes later files sort later.
    generation: u64,
    /// Keeps its files' names apart from those of every other stage.
    suffix: u64,
    /// Whether it goes with this value, and not with a stage around it.
    is_owned: bool,
    count: AtomicU32,
    syncs: Mutex<Vec<JoinHandle<Result<()>>>>,
}

impl Stage {
    /// Makes a directory in `parent`, which goes when the last clone does.
    pub(super) fn create(parent: &Path, generation: u64) -> Result<Self> {
        Self::within(parent, generation, true)
    }

    /// A stage of this process's own within another's, which takes its files when it goes.
    #[cfg(feature = "cluster")]
    pub fn attach(address: &StageAddress) -> Result<Self> {
        Self::within(&address.place, address.generation, false)
    }

    /// What [`Self::attach`] takes.
    #[cfg(feature = "cluster")]
    pub fn address(&self) -> StageAddress {
        StageAddress {
            place: self.0.path.clone(),
            generation: self.0.generation,
        }
    }

    fn within(parent: &Path, generation: u64, is_owned: bool) -> Result<Self> {
        let name = format!("lalian-{}", Id::fresh(generation).as_str());
        let (path, spool) = if is_remote(parent) {
            let spool = TempDir::with_prefix("lalian-");
            let spool = spool.map_err(Error::io("write in", &std::env::temp_dir()))?;
            (parent.join(name), Some(spool))
        } else {
            let parent = parent.canonicalize().map_err(Error::io("write in", parent));
            let path = parent?.join(name);
            disk::create_private_dir(&path)?;
            (path, None)
        };
        Ok(Self(Arc::new(Directory {
            suffix: rand::random::<u64>() >> 16,
            path,
            spool,
            generation,
            is_owned,
            count: AtomicU32::new(0),
            syncs: Mutex::default(),
        })))
    }

    /// Starts a file whose name ends in `.extension` and sorts after those started before it.
    pub fn create_file(&self, extension: &str) -> Result<StagedFile> {
        let Directory {
            path,
            spool,
            generation,
            suffix,
            ..
        } = &*self.0;
        let name = format!(
            "part-{generation:06}-{:06}-{suffix:012x}.{extension}",
            self.next()
        );
        let path = spool.as_ref().map_or(&**path, TempDir::path).join(&name);
        let file = Some(disk::create_file(&path)?);
        let progress = Mutex::new(Progress {
            file,
            hasher: Xxh3::new(),
            size: 0,
        });
        Ok(StagedFile(Arc::new(OpenFile {
            stage: self.clone(),
            path,
            name,
            progress,
        })))
    }

    /// Holds on to `file` by a hard link, or by a copy where there can be no link.
    pub fn link(&self, file: &DataFile) -> Result<DataFile> {
        self.take_in(file, disk::link_or_copy)
    }

    /// Copies `file`, so that a later change to the original does not reach the table.
    pub fn copy(&self, file: &DataFile) -> Result<DataFile> {
        self.take_in(file, disk::copy)
    }

    fn take_in(&self, file: &DataFile, bring: fn(&Path, &Path) -> Result<()>) -> Result<DataFile> {
        let base = file.name.rsplit('/').next().unwrap_or_default();
        let directory = self.0.path.join(self.next().to_string());
        if self.0.spool.is_none() {
            disk::create_dir(&directory)?;
        }
        let path = directory.join(base);
        bring(&file.place(), &path)?;
        let taken = DataFile::at(&path, file.name.clone())?;
        let hash = Some(file.hash.map_or_else(|| taken.digest(), Ok)?);
        Ok(DataFile {
            hash,
            rows: file.rows,
            note: file.note.clone(),
            ..taken
        })
    }

    /// Whether `file` lies in this stage.
    pub(super) fn holds(&self, file: &DataFile) -> bool {
        file.place().starts_with(&self.0.path)
    }

    /// Waits for the syncs in the background, and reports the first that failed.
    pub fn settle(&self) -> Result<()> {
        let syncs = std::mem::take(&mut *locked(&self.0.syncs));
        syncs.into_iter().try_for_each(disk::joined)
    }

    fn next(&self) -> u32 {
        self.0.count.fetch_add(1, Ordering::Relaxed)
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if self.is_owned {
            // What cannot be removed now is removed by the next writer.
            let _ = disk::remove(&self.path);
        }
    }
}

/// A file that is being written, without a buffer. Clones write to the same file, so an encoder can
/// own one while its caller keeps another to [`finish`](Self::finish) it.
#[derive(Clone)]
pub struct StagedFile(Arc<OpenFile>);

struct OpenFile {
    stage: Stage,
    path: PathBuf,
    name: String,
    progress: Mutex<Progress>,
}

struct Progress {
    file: Option<File>,
    hasher: Xxh3,
    size: u64,
}

impl StagedFile {
    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        locked(&self.0.progress).size
    }

    /// Gives up the file descriptor until the next write, for those who keep thousands of files.
    pub fn park(&self) {
        locked(&self.0.progress).file = None;
    }

    /// Ends the file, which holds `rows` rows.
    pub fn finish(self, rows: u64, note: Option<Value>) -> Result<DataFile> {
        let OpenFile {
            stage,
            path,
            name,
            progress,
        } = &*self.0;
        let mut progress = locked(progress);
        let open = progress.file.take();
        let file = if stage.0.spool.is_some() {
            let place = stage.0.path.join(name);
            disk::copy(path, &place)?;
            disk::remove(path)?;
            DataFile::known(&place, name.clone(), progress.size, SystemTime::now())?
        } else {
            if let Some(file) = open.filter(|_| progress.size >= LARGE) {
                let owned = path.clone();
                let sync = thread::Builder::new().spawn(move || disk::sync_open(&file, &owned));
                locked(&stage.0.syncs).push(sync.map_err(Error::io("sync", path))?);
            }
            DataFile::at(path, name.clone())?
        };
        Ok(DataFile {
            hash: Some(progress.hasher.digest()),
            rows: Some(rows),
            note: note.map(Arc::new),
            ..file
        })
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut progress = locked(&self.0.progress);
        let file = match progress.file.take() {
            Some(file) => file,
            None => disk::open_to_append(&self.0.path)?,
        };
        disk::write(progress.file.insert(file), &self.0.path, bytes)?;
        progress.hasher.update(bytes);
        progress.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
