//! The manifest, which says what is committed.
//!
//! Manifests are numbered and never change. The one with the highest number is the truth, so
//! putting the next in place commits a transaction. All that a manifest names is immutable too.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::listing;
use super::locations::Dir;
use super::state::Id;
use crate::error::{Error, Result};

/// The version of everything under `_lalian/`. Any other is refused.
const FORMAT: u32 = 1;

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
    /// Reads the manifest at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let bytes = listing::read(path)?;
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
