//! The projects that `lalian init` writes, one for each common shape of zipper SQL.
//!
//! Each is a folder beside this file, embedded in the binary. Writing one never replaces a file.

use std::fmt;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use include_dir::{Dir, DirEntry, include_dir};

use crate::error::{Error, Result};

static LAG: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/pipeline/templates/lag");
static LEFT_JOIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/pipeline/templates/left-join");
static OPEN_PARTITION: Dir =
    include_dir!("$CARGO_MANIFEST_DIR/src/pipeline/templates/open-partition");
static EXPORT: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/pipeline/templates/export");

/// A working project with four days of sample data.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Template {
    /// End dates from LAG; each day's partition holds the whole history.
    #[default]
    Lag,
    /// One unpartitioned table that LEFT JOINs the day and overwrites itself.
    LeftJoin,
    /// Partitioned by end date, so that a day reads only the current rows.
    OpenPartition,
    /// Full daily exports, compared column by column; a key that is absent is closed.
    Export,
}

impl Template {
    /// Every template, the default first.
    pub const ALL: [Self; 4] = [Self::Lag, Self::LeftJoin, Self::OpenPartition, Self::Export];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lag => "lag",
            Self::LeftJoin => "left-join",
            Self::OpenPartition => "open-partition",
            Self::Export => "export",
        }
    }

    /// One line on when to choose it.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Lag => "Daily changes; each day's partition holds the whole history",
            Self::LeftJoin => "Daily changes; one unpartitioned table",
            Self::OpenPartition => "Daily changes; partitioned by end date",
            Self::Export => "Full daily exports; finds changes and deletes by comparing",
        }
    }

    /// Writes the project into `dir`, and returns the files' paths relative to it.
    pub fn write(self, dir: &Path) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let root = match self {
            Self::Lag => &LAG,
            Self::LeftJoin => &LEFT_JOIN,
            Self::OpenPartition => &OPEN_PARTITION,
            Self::Export => &EXPORT,
        };
        collect(root, &mut files);
        write_project(dir, &files)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Template {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL
            .into_iter()
            .find(|template| template.name() == name);
        found.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::Usage(format!(
                "there is no template `{name}`; choose one of {names}"
            ))
        })
    }
}

fn collect(dir: &'static Dir, files: &mut Vec<(PathBuf, &'static [u8])>) {
    for entry in dir.entries() {
        match entry {
            DirEntry::Dir(inner) => collect(inner, files),
            DirEntry::File(file) => files.push((file.path().to_owned(), file.contents())),
        }
    }
}

/// Writes `files` under `dir`, or none of them if one is already there.
pub(super) fn write_project(dir: &Path, files: &[(PathBuf, &[u8])]) -> Result<Vec<PathBuf>> {
    let mut paths = files.iter().map(|(name, _)| dir.join(name));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::Usage(format!(
            "{} already exists, so nothing was written; name a new folder: `lalian init DIR`",
            taken.display()
        )));
    }
    for (name, contents) in files {
        let path = dir.join(name);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
        }
        fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(contents))
            .map_err(Error::io("write", &path))?;
    }
    Ok(files.iter().map(|(name, _)| name.clone()).collect())
}
