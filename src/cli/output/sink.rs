//! The bytes' destination: standard output, or a file that appears only when it is complete.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use tempfile::TempPath;

use crate::error::{Error, Result};

/// An unbuffered writer that discards what it is given once its pipe has closed. A script then
/// goes on to its later statements, so that `lalian sql -f job.sql | head` loses no INSERT.
pub struct Sink {
    file: File,
    path: PathBuf,
    /// What `file` is called until [`Sink::finish`] moves it to `path`.
    draft: Option<TempPath>,
    closed: bool,
}

impl Sink {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let name = path.unwrap_or(Path::new("standard output"));
        let opened = match path {
            Some(path) if path != Path::new("-") => Self::replace(path),
            _ => {
                (io::stdout().as_fd().try_clone_to_owned()).map(|fd| Self::direct(fd.into(), name))
            }
        };
        opened.map_err(Error::io("write", name))
    }

    fn direct(file: File, path: &Path) -> Self {
        Self {
            file,
            path: path.into(),
            draft: None,
            closed: false,
        }
    }

    fn replace(path: &Path) -> io::Result<Self> {
        let (path, permissions) = match fs::metadata(path) {
            // A device or a named pipe is written to, not replaced.
            Ok(old) if !old.is_file() => return Ok(Self::direct(File::create(path)?, path)),
            Ok(old) => (path.canonicalize()?, old.permissions()),
            Err(_) => (std::path::absolute(path)?, Permissions::from_mode(0o666)),
        };
        let folder = path.parent().unwrap_or(&path);
        // Asked first, because tempfile's own error would name the draft.
        fs::metadata(folder)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".lalian-").permissions(permissions);
        let (file, draft) = builder.tempfile_in(folder)?.into_parts();
        Ok(Self {
            draft: Some(draft),
            ..Self::direct(file, &path)
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Whether the reader has gone, so that computing more rows is useless.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.write_all(bytes);
        written.map_err(Error::io("write", &self.path))
    }

    /// Writes text with its ANSI styles, or without them where they are unwanted (`NO_COLOR`).
    pub fn put_styled(&mut self, text: &str) -> Result<()> {
        match AutoStream::choice(&self.file) {
            ColorChoice::Never => {
                self.put(anstream::adapter::strip_str(text).to_string().as_bytes())
            }
            _ => self.put(text.as_bytes()),
        }
    }

    pub fn finish(self) -> Result<()> {
        // Else a power cut could leave neither the old contents nor the new.
        if self.draft.is_some() && self.path.exists() {
            (self.file.sync_all()).map_err(Error::io("write", &self.path))?;
        }
        let moved = self.draft.map_or(Ok(()), |draft| draft.persist(&self.path));
        moved.map_err(Error::io("write", &self.path))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.file.write(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.closed = true;
                Ok(bytes.len())
            }
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
