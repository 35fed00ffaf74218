//! A version: the files of one directory as one commit left them.
//!
//! It is kept as hard links in a directory of its own, beside a list of the files with their
//! hashes. A link shares its contents with the visible file, which anyone may rewrite, so no file
//! is trusted before it has been checked against the list.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use super::file::Listing;
use super::manifest::{Id, StateDir, encode};
use super::{DataFile, disk};
use crate::error::{Error, Result};

/// A digest of the contents of a partition's files. It does not depend on where they lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Seal(u64);

impl Seal {
    pub(super) fn of(files: &[DataFile]) -> Result<Self> {
        let mut hasher = Xxh3::new();
        for file in files {
            hasher.update(&file.digest()?.to_le_bytes());
        }
        Ok(Self(hasher.digest()))
    }
}

/// The list of a version's files, in order of name.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Version {
    files: Vec<Record>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    name: String,
    size: u64,
    modified: SystemTime,
    hash: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rows: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<Arc<Value>>,
}

impl Record {
    /// Whether `file` has these contents. It is read unless `dated` says that its time will tell.
    fn matches(&self, file: &DataFile, dated: bool) -> bool {
        (dated && file.modified == self.modified)
            || file.digest().is_ok_and(|hash| hash == self.hash)
    }

    fn describe(&self, file: &DataFile) -> DataFile {
        DataFile {
            hash: Some(self.hash),
            rows: self.rows,
            note: self.note.clone(),
            ..file.clone()
        }
    }
}

impl Version {
    /// Makes the version `id` of `files`, and returns what must be synced before it is committed.
    pub fn write(state: &StateDir, id: &Id, files: &[DataFile]) -> Result<Vec<PathBuf>> {
        let directory = state.version(id);
        let mut unsynced = fill(
            &directory,
            files
                .iter()
                .map(|file| (file.local_path(), file.name.as_str())),
        )?;
        let records = files.iter().map(|file| {
            Ok(Record {
                name: file.name.clone(),
                size: file.size,
                modified: file.modified,
                hash: file.digest()?,
                rows: file.rows,
                note: file.note.clone(),
            })
        });
        let version = Self {
            files: records.collect::<Result<_>>()?,
        };
        disk::put(&state.document(id), &encode(&version)?)?;
        unsynced.push(state.document(id));
        let data = state.data();
        let new = files
            .iter()
            .filter(|file| !file.local_path().starts_with(&data));
        unsynced.extend(new.map(|file| directory.join(&file.name)));
        Ok(unsynced)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|record| record.name.as_str())
    }

    /// The files of the version `id`, which must all be as they were committed.
    pub fn kept_files(state: &StateDir, id: &Id) -> Result<Vec<DataFile>> {
        let version: Self = state.read_document(id)?;
        let directory = state.version(id);
        let kept = Listing::of(&directory)?.files;
        if !version.is_whole(&kept) {
            return Err(Error::Data(format!(
                "a file that lalian keeps in {} was removed or rewritten; it is a hard link, \
                 so editing a table's file in place changes it too",
                directory.display()
            )));
        }
        Ok(version.describe(&kept))
    }

    /// The files of this version, which are kept in `directory`, if `visible` are just the same.
    ///
    /// Contents are read only where links or times cannot tell, as in a copy of the project.
    pub fn if_same_as(
        &self,
        directory: &Path,
        visible: &[DataFile],
    ) -> Result<Option<Vec<DataFile>>> {
        if !self.has_names_and_sizes_of(visible) {
            return Ok(None);
        }
        let kept = Listing::of(directory)?.files;
        let whole = self.is_whole(&kept);
        let same = self
            .files
            .iter()
            .zip(visible)
            .enumerate()
            .all(|(index, (record, file))| {
                match kept.get(index).filter(|_| whole) {
                    Some(twin) if twin.etag == file.etag => true,
                    // On another device there was never a link, only a copy with the same time.
                    Some(twin) => record.matches(file, twin.device() != file.device()),
                    None => record.matches(file, false),
                }
            });
        Ok(same.then(|| self.describe(if whole { &kept } else { visible })))
    }

    fn has_names_and_sizes_of(&self, files: &[DataFile]) -> bool {
        let recorded = self.files.iter().map(|record| (&record.name, record.size));
        recorded.eq(files.iter().map(|file| (&file.name, file.size)))
    }

    fn is_whole(&self, kept: &[DataFile]) -> bool {
        self.has_names_and_sizes_of(kept)
            && self
                .files
                .iter()
                .zip(kept)
                .all(|(record, file)| record.matches(file, true))
    }

    fn describe(&self, files: &[DataFile]) -> Vec<DataFile> {
        self.files
            .iter()
            .zip(files)
            .map(|(record, file)| record.describe(file))
            .collect()
    }
}

/// Makes `directory` with a link to each path under its name, and returns the directories it made.
pub(super) fn fill<'a>(
    directory: &Path,
    files: impl Iterator<Item = (PathBuf, &'a str)>,
) -> Result<Vec<PathBuf>> {
    disk::create_dir(directory)?;
    let mut made = BTreeSet::from([directory.to_owned()]);
    for (source, name) in files {
        for (at, _) in name.match_indices('/') {
            let below = directory.join(&name[..at]);
            if made.insert(below.clone()) {
                disk::create_dir(&below)?;
            }
        }
        disk::link_or_copy(&source, &directory.join(name))?;
    }
    Ok(made.into_iter().collect())
}
