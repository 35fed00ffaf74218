//! A transaction: a snapshot, and in memory the changes made on top of it.
//!
//! Until [`Transaction::commit`] it writes nowhere but in its [`Stage`]. Its other methods are in
//! the modules that they concern: [`super::catalog`], [`super::partitions`], [`super::checkpoint`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::locations::Dir;
use super::manifest::{Manifest, Steps, damaged, decode, encode};
use super::snapshot::{Contents, Snapshot};
use super::state::Id;
use super::{DataFile, Locations, Lock, Stage, Table, Warehouse, commit, disk, locked};
use crate::error::{Error, Result};
use crate::types::{PartitionSpec, TableName};

/// A consistent view of the warehouse that sees its own changes. Dropping it discards them.
#[derive(Debug)]
pub struct Transaction {
    draft: Mutex<Draft>,
}

/// A moment in a transaction, after which [`Transaction::written_since`] looks for changes.
#[derive(Debug)]
pub struct Mark(pub(super) Arc<Manifest>);

/// What a transaction may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Change only temporary tables.
    Read,
    /// Change anything, but never commit.
    Rehearse,
    /// Change anything, under the lock.
    Write,
}

/// The tables that last for a session.
#[derive(Debug, Clone, Default)]
pub(super) struct Temporaries {
    pub tables: BTreeMap<TableName, Arc<Table>>,
    /// The files of those that have no LOCATION.
    pub files: BTreeMap<TableName, Vec<DataFile>>,
    /// Where those files lie between transactions.
    pub home: Option<Stage>,
}

/// The state that a commit would bring about.
#[derive(Debug)]
pub(super) struct Draft {
    pub warehouse: Warehouse,
    pub access: Access,
    pub snapshot: Arc<Snapshot>,
    /// The snapshot's manifest itself until something changes.
    pub manifest: Arc<Manifest>,
    pub steps: Steps,
    /// The versions that the draft has brought in, by this transaction or from a checkpoint.
    pub versions: HashMap<Id, Arc<Contents>>,
    /// The documents that are not on disk yet.
    pub documents: HashMap<Id, Vec<u8>>,
    pub temporaries: Temporaries,
    pub stage: Option<Stage>,
    /// The partitions of the declared tables that have been listed.
    pub discovered: HashMap<TableName, Arc<BTreeMap<PartitionSpec, Dir>>>,
    /// The tables whose locations have been found safe to write.
    pub guarded: HashSet<TableName>,
    /// The writer's lock. It is the last field, so the stage is gone before another writer starts.
    pub lock: Option<Arc<Lock>>,
}

impl Transaction {
    pub(super) fn begin(
        warehouse: Warehouse,
        access: Access,
        lock: Option<Arc<Lock>>,
    ) -> Result<Self> {
        let draft = Mutex::new(Draft::begin(warehouse, access, lock)?);
        Ok(Self { draft })
    }

    pub(super) fn draft(&self) -> MutexGuard<'_, Draft> {
        locked(&self.draft)
    }

    /// Where the warehouse is, and what its LOCATIONs mean.
    pub fn locations(&self) -> Arc<Locations> {
        self.draft().warehouse.locations.clone()
    }

    /// The directory for this transaction's new files.
    pub fn stage(&self) -> Result<Stage> {
        self.draft().stage()
    }

    /// Whether other machines that see the warehouse can be expected to see `place` too.
    #[cfg(feature = "cluster")]
    pub fn is_shared(&self, place: &std::path::Path) -> bool {
        super::is_remote(place) || !self.locations().state().is_remote()
    }

    /// This moment.
    pub fn mark(&self) -> Mark {
        Mark(self.draft().manifest.clone())
    }

    /// The document last stored under `key`, such as a pipeline's ledger.
    pub fn state<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let draft = self.draft();
        draft
            .manifest
            .state
            .get(key)
            .map(|id| draft.document(id))
            .transpose()
    }

    /// Stores a document under `key`, to be committed together with the tables.
    pub fn set_state(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let mut draft = self.draft();
        let id = draft.add_document(value)?;
        if let Some(old) = draft.edit()?.state.insert(key.to_owned(), id) {
            draft.documents.remove(&old);
        }
        Ok(())
    }

    /// Makes every change durable at once, then shows it in the visible directories.
    ///
    /// The transaction goes on from the new state, under the same lock. The [`DataFile`]s that it
    /// gave out before are no longer valid.
    pub fn commit(&self) -> Result<()> {
        commit::commit(&mut self.draft())
    }

    /// Discards every change since the last commit, and goes on under the same lock.
    pub fn rollback(&self) -> Result<()> {
        self.draft().restart()
    }
}

impl Draft {
    fn begin(warehouse: Warehouse, access: Access, lock: Option<Arc<Lock>>) -> Result<Self> {
        let mut snapshot = Snapshot::take(warehouse.locations.clone(), access == Access::Write)?;
        if let Some(lock) = &lock {
            commit::settle(&warehouse.locations, &mut snapshot, lock)?;
        }
        let temporaries = locked(&warehouse.temporaries).clone();
        Ok(Self {
            warehouse,
            access,
            manifest: snapshot.manifest.clone(),
            snapshot: Arc::new(snapshot),
            steps: Steps::new(),
            versions: HashMap::new(),
            documents: HashMap::new(),
            temporaries,
            stage: None,
            discovered: HashMap::new(),
            guarded: HashSet::new(),
            lock,
        })
    }

    /// Starts afresh from the last committed state.
    pub fn restart(&mut self) -> Result<()> {
        self.stage = None;
        *self = Self::begin(self.warehouse.clone(), self.access, self.lock.clone())?;
        Ok(())
    }

    pub fn locations(&self) -> &Locations {
        &self.warehouse.locations
    }

    /// The manifest, to be changed.
    pub fn edit(&mut self) -> Result<&mut Manifest> {
        if self.access == Access::Read {
            return Err(Error::Usage(
                "a read-only transaction cannot change the warehouse".into(),
            ));
        }
        Ok(Arc::make_mut(&mut self.manifest))
    }

    pub fn stage(&mut self) -> Result<Stage> {
        if let Some(stage) = &self.stage {
            return Ok(stage.clone());
        }
        let generation = self.manifest.generation + 1;
        let stage = if self.access == Access::Write {
            let work = self.locations().state().work();
            disk::create_dirs(&work)?;
            Stage::create(&work, generation)?
        } else {
            Stage::create(&std::env::temp_dir(), generation)?
        };
        Ok(self.stage.insert(stage).clone())
    }

    pub fn document<T: DeserializeOwned>(&self, id: &Id) -> Result<T> {
        let state = self.locations().state();
        match self.documents.get(id) {
            Some(bytes) => decode(bytes, &state.document(id)),
            None => state.read_document(id).map_err(|error| {
                if disk::failed_with(&error, ErrorKind::NotFound) {
                    damaged(&state.document(id), "it is missing")
                } else {
                    error
                }
            }),
        }
    }

    pub fn fresh_id(&self) -> Id {
        Id::fresh(self.manifest.generation + 1)
    }

    pub fn add_document(&mut self, value: &impl Serialize) -> Result<Id> {
        let id = self.fresh_id();
        self.documents.insert(id.clone(), encode(value)?);
        Ok(id)
    }
}
