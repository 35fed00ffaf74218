//! The manifest, which says what is committed, and the layout of `_lalian/` around it.
//!
//! Manifests are numbered and never change. The one with the highest number is the truth, so
//! renaming the next into place commits a transaction. All that a manifest names is immutable too.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::file::entries;
use super::locations::Dir;
use crate::error::{Error, Result};

/// The version of everything under `_lalian/`. Any other is refused.
const FORMAT: u32 = 1;

/// The name of something immutable under `_lalian/data/`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Id(String);

impl Id {
    /// A name that no other transaction, finished or not, has used.
    pub fn fresh() -> Self {
        Self(format!("{:016x}", rand::random::<u64>()))
    }

    /// The owner of the entry `name` of `_lalian/data/`.
    pub fn of_entry(name: &str) -> Self {
        Self(name.strip_suffix(".json").unwrap_or(name).to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// One committed state of the warehouse.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    /// Counts commits; 0 is a warehouse that has seen none.
    pub generation: u64,
    /// What scripts have created.
    pub catalog: Catalog,
    /// The version of each directory that lalian has written.
    pub directories: BTreeMap<Dir, Id>,
    /// The documents of [`super::Transaction::set_state`].
    pub state: BTreeMap<String, Id>,
    /// The documents of [`super::Transaction::checkpoint`].
    pub checkpoints: BTreeMap<String, Id>,
    /// What this commit does to the visible directories.
    pub steps: Steps,
}

/// Changes to visible directories. In this order a directory comes before those below it.
pub(super) type Steps = BTreeMap<Dir, Step>;

/// A change to one visible directory. Making it twice does no harm.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Step {
    pub action: Action,
    /// Whether the directory held files that lalian had not put there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    /// Make it if it is missing.
    Create,
    /// Give it the files of its version, and keep whatever else it holds.
    Extend,
    /// Give it the files of its version and nothing else. With no version it is empty.
    Replace,
    /// Remove it with all that is below it.
    Remove,
}

/// The step among `steps` that decides which files `dir` holds.
pub(super) fn deciding(steps: &Steps, dir: &Dir) -> Option<Step> {
    if steps.is_empty() {
        return None;
    }
    let around = dir.lineage().filter_map(|above| steps.get(&above).copied());
    around.filter(|step| step.action != Action::Create).last()
}

impl Manifest {
    /// Reads the manifest at `path` from its open `file`.
    pub fn read(mut file: &fs::File, path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)
            .map_err(Error::io("read", path))?;
        let parsed = decode::<Self>(&bytes, path);
        let format = match &parsed {
            Ok(manifest) => manifest.format,
            Err(_) => decode::<Head>(&bytes, path)?.format,
        };
        if format != FORMAT {
            return Err(Error::Usage(format!(
                "{} has format {format}, and this lalian knows only format {FORMAT}; \
                 use the lalian that wrote it, or a newer one",
                path.display()
            )));
        }
        parsed
    }

    /// Makes this the manifest of the next commit, which takes `steps`.
    pub fn advance(&mut self, steps: Steps) {
        self.format = FORMAT;
        self.generation += 1;
        self.steps = steps;
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|error| Error::Data(format!("cannot record the state: {error}")))
}

/// Parses `bytes`, which are the file `path`.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| damaged(path, error))
}

/// The error for a file of `_lalian/` that is not as it was written.
pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Data(format!(
        "{} is damaged ({cause}); restore it from a backup, or move _lalian away: \
         the tables' own directories keep their data",
        path.display()
    ))
}

/// `_lalian/`, and the place of everything in it.
#[derive(Debug, Clone)]
pub(super) struct StateDir(PathBuf);

impl StateDir {
    pub fn within(warehouse: &Path) -> Self {
        Self(warehouse.join("_lalian"))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The file that the one writer locks.
    pub fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// Stages and other things that last no longer than their writer.
    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// The directory with the files of a version.
    pub fn version(&self, id: &Id) -> PathBuf {
        self.data().join(&id.0)
    }

    /// A version's list of files, a ledger or a checkpoint.
    pub fn document(&self, id: &Id) -> PathBuf {
        self.data().join(format!("{}.json", id.0))
    }

    pub fn read_document<T: DeserializeOwned>(&self, id: &Id) -> Result<T> {
        let path = self.document(id);
        decode(&fs::read(&path).map_err(Error::io("read", &path))?, &path)
    }

    pub fn manifests(&self) -> PathBuf {
        self.0.join("manifests")
    }

    pub fn manifest(&self, generation: u64) -> PathBuf {
        self.manifests().join(format!("{generation:010}.json"))
    }

    /// An empty file that says that the steps of a commit have all been taken.
    pub fn published(&self, generation: u64) -> PathBuf {
        self.manifest(generation).with_extension("published")
    }

    /// The numbers of the manifests that exist, ascending.
    pub fn generations(&self) -> Result<Vec<u64>> {
        let mut found: Vec<u64> = entries(&self.manifests())?
            .iter()
            .filter_map(|entry| {
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".json")?
                    .parse()
                    .ok()
            })
            .collect();
        found.sort_unstable();
        Ok(found)
    }
}
