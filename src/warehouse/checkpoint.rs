//! Checkpoints: tables as they were at one moment, to go back to.
//!
//! A checkpoint names versions, which share their files, so it costs only the files that later
//! commits replace. Taking, restoring and releasing one are part of the transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::manifest::Action;
use super::snapshot::Contents;
use super::state::Id;
use super::transaction::Draft;
use super::version::Version;
use super::{Table, Transaction};
use crate::error::{Error, Result};
use crate::types::{PartitionSpec, TableName};

/// Each table, or `None` for one that did not exist.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint(BTreeMap<TableName, Option<SavedTable>>);

#[derive(Debug, Serialize, Deserialize)]
struct SavedTable {
    /// Its definition, unless the project declares it.
    definition: Option<Arc<Table>>,
    partitions: BTreeMap<PartitionSpec, SavedPartition>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedPartition {
    version: Id,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    location: Option<String>,
}

impl Checkpoint {
    pub fn versions(&self) -> impl Iterator<Item = &Id> {
        let partitions = self
            .0
            .values()
            .flatten()
            .flat_map(|table| table.partitions.values());
        partitions.map(|partition| &partition.version)
    }
}

impl Transaction {
    /// Records `tables` as they are now under `label`. Temporary tables are left out.
    pub fn checkpoint(&self, label: &str, tables: &[TableName]) -> Result<()> {
        let mut draft = self.draft();
        let mut saved = BTreeMap::new();
        for name in tables {
            let table = draft.table(name);
            if !table.as_ref().is_some_and(|table| table.temporary) {
                saved.insert(
                    name.clone(),
                    table.map(|table| draft.save(table)).transpose()?,
                );
            }
        }
        let id = draft.add_document(&Checkpoint(saved))?;
        draft.edit()?.checkpoints.insert(label.to_owned(), id);
        Ok(())
    }

    /// Puts the tables of a checkpoint back as they were, except the `spared`. The checkpoint stays.
    pub fn restore(&self, label: &str, spared: &[TableName]) -> Result<()> {
        let mut draft = self.draft();
        let id = draft.manifest.checkpoints.get(label);
        let id = id.ok_or_else(|| Error::Data(format!("there is no checkpoint {label}")))?;
        let Checkpoint(tables) = draft.document(id)?;
        for (name, saved) in tables
            .into_iter()
            .filter(|(name, _)| !spared.contains(name))
        {
            match (saved, draft.table(&name)) {
                (Some(saved), now) => draft.bring_back(now, saved)?,
                (None, Some(table)) if !table.declared => draft.drop_table(&table)?,
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// Gives up a checkpoint, if there is one of this label.
    pub fn release(&self, label: &str) -> Result<()> {
        let mut draft = self.draft();
        if draft.manifest.checkpoints.contains_key(label) {
            draft.edit()?.checkpoints.remove(label);
        }
        Ok(())
    }

    /// The labels of the checkpoints, in order.
    pub fn checkpoints(&self) -> Vec<String> {
        self.draft().manifest.checkpoints.keys().cloned().collect()
    }
}

impl Draft {
    fn save(&mut self, table: Arc<Table>) -> Result<SavedTable> {
        let mut partitions = BTreeMap::new();
        for spec in self.specs(&table)? {
            let dir = self.dir(&table, &spec)?;
            let contents = self.contents(&dir)?;
            let version = match &contents.version {
                Some(id) => id.clone(),
                None => self.add_version(contents.files.clone(), Vec::new())?,
            };
            let location = self.registration(&table, &spec).cloned().flatten();
            partitions.insert(spec, SavedPartition { version, location });
        }
        Ok(SavedTable {
            definition: (!table.declared).then_some(table),
            partitions,
        })
    }

    fn bring_back(&mut self, now: Option<Arc<Table>>, saved: SavedTable) -> Result<()> {
        if let Some(now) = &now {
            for spec in self.specs(now)? {
                if !saved.partitions.contains_key(&spec) {
                    self.drop_partition(now, &spec)?;
                }
            }
        }
        let declared = now.clone().filter(|table| table.declared);
        let Some(table) = declared.or(saved.definition).or(now) else {
            return Ok(());
        };
        if !table.declared {
            self.define(table.clone())?;
        }
        for (spec, SavedPartition { version, location }) in saved.partitions {
            self.register(&table, &spec, location)?;
            let dir = self.writable_dir(&table, &spec)?;
            if self
                .contents(&dir)
                .is_ok_and(|contents| contents.version.as_ref() == Some(&version))
            {
                continue;
            }
            if !self.versions.contains_key(&version) {
                let files = Version::kept_files(&self.locations().state(), &version)?;
                let contents = Contents {
                    files,
                    hidden: Vec::new(),
                    version: Some(version.clone()),
                };
                self.versions.insert(version.clone(), Arc::new(contents));
            }
            self.put(&dir, version, Action::Replace)?;
            self.enlist(&table, &spec, dir)?;
        }
        Ok(())
    }
}
