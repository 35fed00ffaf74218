//! The layout of `_lalian/`, and the names of what lies in it.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::manifest::decode;
use super::{listing, remote};
use crate::error::Result;

/// The name of something immutable under `_lalian/data/`, or of a stage.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Id(String);

impl Id {
    /// A name, for the commit `generation`, that no other transaction has used.
    pub fn fresh(generation: u64) -> Self {
        Self(format!("{generation}-{:016x}", rand::random::<u64>()))
    }

    /// The owner of the entry `name` of `_lalian/data/` or `_lalian/work/`.
    pub fn of_entry(name: &str) -> Self {
        // HDFS has a file as `.NAME.tmp.N` while it is written.
        let name = name.trim_start_matches('.');
        Self(name.split('.').next().unwrap_or(name).to_owned())
    }

    /// Whether it was made for the commit `generation` or an earlier one.
    pub fn is_for_at_most(&self, generation: u64) -> bool {
        let number = self.0.rsplit('-').nth(1).and_then(|text| text.parse().ok());
        number.is_some_and(|number: u64| number <= generation)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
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

    /// Whether it is on HDFS or S3.
    pub fn is_remote(&self) -> bool {
        remote::is_remote(&self.0)
    }

    /// On a server, the directory of the writers' leases.
    pub fn leases(&self) -> PathBuf {
        self.0.join("locks")
    }

    /// On a server, the directory with the files of all versions.
    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    /// What the visible copies of a version's files looked like when they were made.
    pub fn receipt(&self, id: &Id) -> PathBuf {
        self.data().join(format!("{}.shown", id.0))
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
        decode(&listing::read(&path)?, &path)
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
        let names = listing::names(&self.manifests())?;
        let mut found: Vec<_> = names
            .iter()
            .filter_map(|name| generation_of(name))
            .collect();
        found.sort_unstable();
        Ok(found)
    }
}

/// The number of the manifest whose file is called `name`.
pub(super) fn generation_of(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok()
}
