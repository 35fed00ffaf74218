//! Looks at directories and files, on this machine or on a [server](super::remote).
//!
//! As in Hive, a name that starts with `_` or `.` is not data, and neither is anything under it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::DataFile;
use super::remote::{Entry, Object, is_remote};
use crate::error::{Error, Result};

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
        if is_remote(directory) {
            listing.add_remote(directory, "")?;
        } else {
            listing.add_below(directory, "")?;
        }
        listing.files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        listing.hidden.sort_unstable();
        Ok(listing)
    }

    fn add_remote(&mut self, directory: &Path, prefix: &str) -> Result<()> {
        for entry in remote_entries(directory)? {
            let (place, name) = (
                directory.join(&entry.name),
                format!("{prefix}{}", entry.name),
            );
            if is_hidden(&entry.name) {
                self.hidden.push(name);
            } else if entry.is_dir {
                self.add_remote(&place, &format!("{name}/"))?;
            } else {
                self.files.push(DataFile {
                    etag: entry.etag,
                    ..DataFile::known(&place, name, entry.size, entry.modified)?
                });
            }
        }
        Ok(())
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

/// The entries of a directory on this machine, which has none if it does not exist.
pub(super) fn entries(directory: &Path) -> Result<Vec<fs::DirEntry>> {
    match fs::read_dir(directory).and_then(Iterator::collect) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(Error::io("list", directory)),
    }
}

/// The names of the directories in `directory` that can be partitions.
pub(super) fn subdirectories(directory: &Path) -> Result<Vec<String>> {
    if is_remote(directory) {
        let entries = remote_entries(directory)?.into_iter();
        let visible = entries.filter(|entry| entry.is_dir && !is_hidden(&entry.name));
        return Ok(visible.map(|entry| entry.name).collect());
    }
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

/// The names of all that is in `directory`, which has none if it does not exist.
pub fn names(directory: &Path) -> Result<Vec<String>> {
    if is_remote(directory) {
        let entries = remote_entries(directory)?.into_iter();
        return Ok(entries.map(|entry| entry.name).collect());
    }
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    Ok(entries(directory)?.into_iter().map(name).collect())
}

/// The entries of a directory on a server, which has none if it does not exist.
pub(super) fn remote_entries(directory: &Path) -> Result<Vec<Entry>> {
    ask("list", directory, |object| object.entries())
}

/// Whether there is a directory at `place`.
pub fn is_dir(place: &Path) -> Result<bool> {
    match is_remote(place) {
        true => ask("list", place, |object| object.is_dir()),
        false => Ok(place.is_dir()),
    }
}

/// Whether there is a file at `place`.
pub fn is_file(place: &Path) -> Result<bool> {
    match is_remote(place) {
        true => Ok(ask("read", place, |object| object.file())?.is_some()),
        false => Ok(place.is_file()),
    }
}

/// The whole contents of a file.
pub(super) fn read(place: &Path) -> Result<Vec<u8>> {
    if !is_remote(place) {
        return fs::read(place).map_err(Error::io("read", place));
    }
    let mut all = Vec::new();
    read_pieces(place, |piece| all.extend_from_slice(piece))?;
    Ok(all)
}

/// A file, open for reading. One on a server is fetched whole into a temporary file.
pub(super) fn open(place: &Path) -> Result<File> {
    if !is_remote(place) {
        return File::open(place).map_err(Error::io("read", place));
    }
    ask("read", place, |object| {
        let mut file = tempfile::tempfile()?;
        object.read(|piece| file.write_all(piece))?;
        file.rewind()?;
        Ok(file)
    })
}

/// Hands the contents of a file to `take`, piece by piece.
pub(super) fn read_pieces(place: &Path, mut take: impl FnMut(&[u8]) + Send) -> Result<()> {
    if is_remote(place) {
        return ask("read", place, |object| {
            object.read(|piece| {
                take(piece);
                Ok(())
            })
        });
    }
    let mut file = File::open(place).map_err(Error::io("read", place))?;
    let mut buffer = vec![0; 1 << 17];
    loop {
        match file.read(&mut buffer).map_err(Error::io("read", place))? {
            0 => return Ok(()),
            count => take(&buffer[..count]),
        }
    }
}

/// Puts a question to the server of `place`.
pub(super) fn ask<T>(
    verb: &str,
    place: &Path,
    question: impl FnOnce(Object) -> io::Result<T>,
) -> Result<T> {
    let answer = Object::at(place).and_then(question);
    answer.map_err(Error::io(verb, place))
}

/// `path` with the symbolic links followed in as much of it as exists.
pub fn real(path: &Path) -> PathBuf {
    if is_remote(path) {
        return path.to_owned();
    }
    let resolved = path.ancestors().find_map(|above| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    });
    resolved.map_or_else(|| path.to_owned(), |path| path.components().collect())
}
