//! A table's files, and the listing of a directory that finds them.
//!
//! As in Hive, a name that starts with `_` or `.` is not data, and neither is anything under it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::path::Path as ObjectPath;
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Error, Result};
use crate::types::PartitionSpec;

/// One file of a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataFile {
    /// The store that has it.
    pub store: ObjectStoreUrl,
    /// Its path in that store, which stays valid as long as the transaction that gave it.
    pub path: ObjectPath,
    /// Its path below the partition's directory.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// When its contents last changed.
    pub modified: SystemTime,
    /// When anything about it last changed, where the store knows. A new link counts.
    pub changed: Option<SystemTime>,
    /// What tells it from another file of that name: on a disk, its device and inode.
    pub etag: Option<String>,
    /// The XXH3 hash of its contents, if it went through a transaction; see [`Self::digest`].
    pub hash: Option<u64>,
    /// The number of its rows, if lalian wrote it.
    pub rows: Option<u64>,
    /// What the writer recorded about its rows. Files that others wrote have none.
    pub note: Option<Arc<Value>>,
}

/// The files of one partition. An unpartitioned table has one partition, with an empty spec.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partition {
    /// The values of the partition columns.
    pub spec: PartitionSpec,
    /// The files, in order of name.
    pub files: Vec<DataFile>,
}

impl DataFile {
    /// The file at the absolute path `path`, to be known as `name`.
    pub fn local(path: &Path, name: String) -> Result<Self> {
        let metadata = fs::metadata(path).map_err(Error::io("read", path))?;
        Self::described(path, name, &metadata)
    }

    fn described(path: &Path, name: String, metadata: &Metadata) -> Result<Self> {
        let object = path.to_str().and_then(|text| ObjectPath::parse(text).ok());
        let object = object.ok_or_else(|| {
            Error::Data(format!(
                "cannot use {path:?}: a path must be UTF-8 without control characters"
            ))
        })?;
        let changed = u64::try_from(metadata.ctime())
            .ok()
            .zip(u32::try_from(metadata.ctime_nsec()).ok());
        Ok(Self {
            store: ObjectStoreUrl::local_filesystem(),
            path: object,
            name,
            size: metadata.len(),
            modified: metadata.modified().map_err(Error::io("read", path))?,
            changed: changed
                .map(|(seconds, nanos)| SystemTime::UNIX_EPOCH + Duration::new(seconds, nanos)),
            etag: Some(format!("{:x}-{:x}", metadata.dev(), metadata.ino())),
            hash: None,
            rows: None,
            note: None,
        })
    }

    /// Its path on this machine.
    pub fn local_path(&self) -> PathBuf {
        Path::new("/").join(self.path.as_ref())
    }

    /// The part of its etag that files share if one can be linked to the other.
    pub(super) fn device(&self) -> Option<&str> {
        self.etag.as_deref()?.split('-').next()
    }

    /// The hash of its contents, for which it is read unless the hash is known.
    pub fn digest(&self) -> Result<u64> {
        if let Some(hash) = self.hash {
            return Ok(hash);
        }
        let path = self.local_path();
        hash_file(&path).map_err(Error::io("read", &path))
    }
}

fn hash_file(path: &Path) -> io::Result<u64> {
    let mut file = File::open(path)?;
    let mut hasher = Xxh3::new();
    let mut buffer = vec![0; 1 << 17];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.digest()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// Whether an entry of this name is left out of a table.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.']) || name.ends_with("._COPYING_")
}

/// What lies in a partition's directory and below it.
#[derive(Debug, Clone, Default)]
pub(super) struct Listing {
    /// The data files, in order of name.
    pub files: Vec<DataFile>,
    /// The paths of the entries that are not data, files and directories alike.
    pub hidden: Vec<String>,
}

impl Listing {
    /// Lists `directory`, which is empty if it does not exist.
    pub fn of(directory: &Path) -> Result<Self> {
        let mut listing = Self::default();
        listing.add_below(directory, "")?;
        listing.files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        listing.hidden.sort_unstable();
        Ok(listing)
    }

    fn add_below(&mut self, directory: &Path, prefix: &str) -> Result<()> {
        for entry in entries(directory)? {
            let (path, base) = (entry.path(), entry.file_name());
            let base = base.to_string_lossy();
            let name = format!("{prefix}{base}");
            if is_hidden(&base) {
                self.hidden.push(name);
                continue;
            }
            match fs::metadata(&path) {
                Ok(found) if found.is_dir() => self.add_below(&path, &format!("{name}/"))?,
                Ok(found) => self.files.push(DataFile::described(&path, name, &found)?),
                // Removed since the directory was read. A dangling symbolic link is an error.
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {}
                Err(error) => return Err(Error::io("read", &path)(error)),
            }
        }
        Ok(())
    }
}

/// The entries of `directory`, which has none if it does not exist.
pub(super) fn entries(directory: &Path) -> Result<Vec<fs::DirEntry>> {
    match fs::read_dir(directory).and_then(Iterator::collect) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(Error::io("list", directory)),
    }
}

/// The names of the directories in `directory` that can be partitions.
pub(super) fn subdirectories(directory: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in entries(directory)? {
        let name = entry.file_name().to_string_lossy().into_owned();
        // A symbolic link that leads nowhere counts, so that its partition is not silently missed.
        let is_directory =
            entry.file_type().is_ok_and(|kind| kind.is_dir()) || !entry.path().is_file();
        if is_directory && !is_hidden(&name) {
            names.push(name);
        }
    }
    Ok(names)
}
