//! A table's files, wherever they lie.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::path::Path as ObjectPath;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use super::{listing, remote};
use crate::error::{Error, Result};
use crate::types::PartitionSpec;

/// One file of a partition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// The store that has it.
    #[serde(serialize_with = "as_text", deserialize_with = "store_from_text")]
    pub store: ObjectStoreUrl,
    /// Its path in that store, which stays valid as long as the transaction that gave it.
    #[serde(serialize_with = "as_text", deserialize_with = "path_from_text")]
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// The values of the partition columns.
    pub spec: PartitionSpec,
    /// The files, in order of name.
    pub files: Vec<DataFile>,
}

impl DataFile {
    /// The file at `place`, an absolute path or a URL, to be known as `name`.
    pub fn at(place: &Path, name: String) -> Result<Self> {
        if !remote::is_remote(place) {
            let metadata = fs::metadata(place).map_err(Error::io("read", place))?;
            return Self::described(place, name, &metadata);
        }
        let entry = listing::ask("read", place, |object| {
            object.file()?.ok_or(ErrorKind::NotFound.into())
        })?;
        Self::known(place, name, entry.size, entry.modified)
    }

    /// A file that need not be looked at.
    pub(super) fn known(
        place: &Path,
        name: String,
        size: u64,
        modified: SystemTime,
    ) -> Result<Self> {
        let (store, path) = match remote::split(place) {
            Some((server, key)) => (ObjectStoreUrl::parse(server)?, Some(key)),
            None => (ObjectStoreUrl::local_filesystem(), place.to_str()),
        };
        let path = path.and_then(|text| ObjectPath::parse(text).ok());
        Ok(Self {
            store,
            path: path.ok_or_else(|| {
                Error::Data(format!(
                    "cannot use {place:?}: a path must be UTF-8 without control characters"
                ))
            })?,
            name,
            size,
            modified,
            changed: None,
            etag: None,
            hash: None,
            rows: None,
            note: None,
        })
    }

    pub(super) fn described(path: &Path, name: String, metadata: &Metadata) -> Result<Self> {
        let modified = metadata.modified().map_err(Error::io("read", path))?;
        let changed = u64::try_from(metadata.ctime())
            .ok()
            .zip(u32::try_from(metadata.ctime_nsec()).ok());
        Ok(Self {
            changed: changed
                .map(|(seconds, nanos)| SystemTime::UNIX_EPOCH + Duration::new(seconds, nanos)),
            etag: Some(format!("{:x}-{:x}", metadata.dev(), metadata.ino())),
            ..Self::known(path, name, metadata.len(), modified)?
        })
    }

    /// Its path on this machine, or its URL.
    pub fn place(&self) -> PathBuf {
        let store = self.store.as_str();
        Path::new(store.strip_prefix("file://").unwrap_or(store)).join(self.path.as_ref())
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
        let mut hasher = Xxh3::new();
        listing::read_pieces(&self.place(), |piece| hasher.update(piece))?;
        Ok(hasher.digest())
    }
}

fn as_text<S: Serializer>(value: &impl AsRef<str>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(value.as_ref())
}

fn store_from_text<'de, D: Deserializer<'de>>(from: D) -> Result<ObjectStoreUrl, D::Error> {
    ObjectStoreUrl::parse(String::deserialize(from)?).map_err(D::Error::custom)
}

fn path_from_text<'de, D: Deserializer<'de>>(from: D) -> Result<ObjectPath, D::Error> {
    ObjectPath::parse(String::deserialize(from)?).map_err(D::Error::custom)
}
