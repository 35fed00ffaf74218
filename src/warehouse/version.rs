//! A version: the files of one directory as one commit left them.
//!
//! It is kept as hard links in a directory of its own, beside a list of the files with their
//! hashes. A link shares its contents with the visible file, which anyone may rewrite, so no file
//! is trusted before it has been checked against the list.
//!
//! On a server there are no links, and the list names files of `_lalian/files/` instead.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::listing::{self, Listing};
use super::manifest::encode;
use super::state::{Id, StateDir};
use super::{DataFile, disk, is_remote};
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
    /// Its name in [`StateDir::files`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared: Option<String>,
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
    /// The list of `files`, each of which may have a name in [`StateDir::files`].
    pub fn of(
        files: &[DataFile],
        mut shared: impl FnMut(&DataFile) -> Option<String>,
    ) -> Result<Self> {
        let records = files.iter().map(|file| {
            Ok(Record {
                name: file.name.clone(),
                size: file.size,
                modified: file.modified,
                hash: file.digest()?,
                rows: file.rows,
                note: file.note.clone(),
                shared: shared(file),
            })
        });
        let files = records.collect::<Result<_>>()?;
        Ok(Self { files })
    }

    /// Makes the version `id` on a disk, and returns what must be synced before it is committed.
    pub fn write(state: &StateDir, id: &Id, files: &[DataFile]) -> Result<Vec<PathBuf>> {
        let directory = state.version(id);
        let links = files.iter().map(|file| (file.place(), file.name.as_str()));
        let mut unsynced = fill(&directory, links)?;
        disk::put(&state.document(id), &encode(&Self::of(files, |_| None)?)?)?;
        unsynced.push(state.document(id));
        let data = state.data();
        let new = files.iter().filter(|file| !file.place().starts_with(&data));
        unsynced.extend(new.map(|file| directory.join(&file.name)));
        Ok(unsynced)
    }

    pub fn into_shared_names(self) -> Vec<String> {
        let names = self.files.into_iter().filter_map(|record| record.shared);
        names.collect()
    }

    /// The files of this version, which is `id`, as its list has them.
    pub fn listed(&self, state: &StateDir, id: &Id) -> Result<Vec<DataFile>> {
        let file = |record: &Record| {
            let place = match &record.shared {
                Some(name) => state.files().join(name),
                None => state.version(id).join(&record.name),
            };
            let file = DataFile::known(&place, record.name.clone(), record.size, record.modified);
            Ok(record.describe(&file?))
        };
        self.files.iter().map(file).collect()
    }

    /// The files of the version `id`, which must all be as they were committed.
    pub fn kept_files(state: &StateDir, id: &Id) -> Result<Vec<DataFile>> {
        let version: Self = state.read_document(id)?;
        version.kept(state, id)?.ok_or_else(|| {
            Error::Data(format!(
                "a file that lalian keeps in {} was removed or rewritten; it is a hard link, \
                 so editing a table's file in place changes it too",
                state.version(id).display()
            ))
        })
    }

    /// The files that are kept of this version, which is `id`, unless they have been harmed.
    fn kept(&self, state: &StateDir, id: &Id) -> Result<Option<Vec<DataFile>>> {
        if state.is_remote() {
            return self.listed(state, id).map(Some);
        }
        let kept = Listing::of(&state.version(id))?.files;
        Ok(self.is_whole(&kept).then(|| self.describe(&kept)))
    }

    /// The files of this version, which is `id`, if those `visible` in `directory` are just the same.
    ///
    /// Contents are read only where links, times and receipts cannot tell, as in a copy of the project.
    pub fn if_same_as(
        &self,
        (state, id): (&StateDir, &Id),
        directory: &Path,
        visible: &[DataFile],
    ) -> Result<Option<Vec<DataFile>>> {
        if !self.has_names_and_sizes_of(visible) {
            return Ok(None);
        }
        let kept = self.kept(state, id)?;
        let mut same = true;
        if are_copies(state, directory) {
            let expected = receipt(visible)?;
            if !listing::read(&state.receipt(id)).is_ok_and(|found| found == expected) {
                let hashes = disk::side_by_side(visible, DataFile::digest)?;
                same = self.files.iter().map(|record| record.hash).eq(hashes);
            }
        } else {
            let mut pairs = self.files.iter().zip(visible).enumerate();
            same = pairs.all(|(index, (record, file))| {
                match kept.as_ref().and_then(|kept| kept.get(index)) {
                    Some(twin) if twin.etag == file.etag => true,
                    // On another device there was never a link, only a copy with the same time.
                    Some(twin) => record.matches(file, twin.device() != file.device()),
                    None => record.matches(file, false),
                }
            });
        }
        Ok(same.then(|| kept.unwrap_or_else(|| self.describe(visible))))
    }

    /// Notes that `directory` has just been given the version `id`, where no link will show that.
    pub fn write_receipt(state: &StateDir, id: &Id, directory: &Path) -> Result<()> {
        if !are_copies(state, directory) {
            return Ok(());
        }
        if !state.is_remote() {
            disk::remove(&state.receipt(id))?;
        }
        disk::put(
            &state.receipt(id),
            &receipt(&Listing::of(directory)?.files)?,
        )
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

/// Whether the visible files of `directory` have neither the inodes nor the times of those kept.
fn are_copies(state: &StateDir, directory: &Path) -> bool {
    state.is_remote() || is_remote(directory)
}

fn receipt(visible: &[DataFile]) -> Result<Vec<u8>> {
    let stamps = visible.iter().map(|file| (file.modified, &file.etag));
    encode(&xxh3_64(&encode(&Vec::from_iter(stamps))?))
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
