//! A table's partitions and their files.
//!
//! The partitions of a declared table are its directories, `dt=20180101` or a bare `20180101`.
//! Those of a table that a script made are the ones that the catalog lists, as in Hive.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::listing::{is_hidden, names};
use super::locations::Dir;
use super::manifest::Action;
use super::snapshot::Contents;
use super::transaction::Draft;
use super::{DataFile, Mark, Seal, Table, Transaction, disk, is_remote};
use crate::error::{Error, Result};
use crate::types::{PartitionSpec, day_in_name};

impl Transaction {
    /// The table's partitions, in order. An unpartitioned table has one, with an empty spec.
    pub fn partition_specs(&self, table: &Table) -> Result<Vec<PartitionSpec>> {
        self.draft().specs(table)
    }

    /// Whether the table has this partition, with files or without.
    pub fn has_partition(&self, table: &Table, spec: &PartitionSpec) -> Result<bool> {
        Ok(table.is_scratch() || self.draft().existing_dir(table, spec)?.is_some())
    }

    /// A partition's files, in order of name; none if there is no such partition.
    pub fn files(&self, table: &Table, spec: &PartitionSpec) -> Result<Vec<DataFile>> {
        Ok(self.contents(table, spec)?.files.clone())
    }

    /// Lists those of these partitions that are on a server side by side, so that [`Self::files`]
    /// does not wait for each in turn.
    pub fn list_ahead(&self, table: &Table, specs: &[&PartitionSpec]) -> Result<()> {
        if specs.len() < 2 || !is_remote(&self.draft().root(table)?) {
            return Ok(());
        }
        disk::side_by_side(specs, |spec| self.contents(table, spec)).map(drop)
    }

    /// The paths within a partition of what is not data, such as `_SUCCESS` or `a._COPYING_`.
    pub fn hidden_entries(&self, table: &Table, spec: &PartitionSpec) -> Result<Vec<String>> {
        Ok(self.contents(table, spec)?.hidden.clone())
    }

    /// The names of what is not data directly in the first-level directory above a partition,
    /// such as `dt=1/_SUCCESS` for `dt=1/hour=0`.
    pub fn hidden_above(&self, table: &Table, spec: &PartitionSpec) -> Result<Vec<String>> {
        let directory = self.directory(table, spec)?;
        let above = directory
            .ancestors()
            .nth(spec.pairs().len().saturating_sub(1));
        let mut found = names(above.unwrap_or(&directory))?;
        found.retain(|name| is_hidden(name));
        Ok(found)
    }

    /// The digest of a partition that is exactly as a transaction left it. There is none if the
    /// partition is missing, or if another program wrote or changed it.
    pub fn seal(&self, table: &Table, spec: &PartitionSpec) -> Result<Option<Seal>> {
        let contents = self.contents(table, spec)?;
        contents
            .version
            .as_ref()
            .map(|_| Seal::of(&contents.files))
            .transpose()
    }

    /// The partitions that have been overwritten or added to since `mark`.
    pub fn written_since(&self, mark: &Mark, table: &Table) -> Result<Vec<PartitionSpec>> {
        let mut draft = self.draft();
        let mut written = Vec::new();
        for spec in draft.specs(table)? {
            let dir = draft.dir(table, &spec)?;
            if draft.manifest.directories.get(&dir) != mark.0.directories.get(&dir) {
                written.push(spec);
            }
        }
        Ok(written)
    }

    /// Where other programs see a partition, or would. The empty spec gives the table's directory.
    pub fn directory(&self, table: &Table, spec: &PartitionSpec) -> Result<PathBuf> {
        let mut draft = self.draft();
        if spec.is_empty() {
            return draft.root(table);
        }
        let dir = draft.dir(table, spec)?;
        Ok(draft.locations().path(&dir))
    }

    fn contents(&self, table: &Table, spec: &PartitionSpec) -> Result<Arc<Contents>> {
        let mut draft = self.draft();
        if table.is_scratch() {
            let files = draft
                .temporaries
                .files
                .get(&table.name)
                .cloned()
                .unwrap_or_default();
            return Ok(Arc::new(Contents {
                files,
                ..Contents::default()
            }));
        }
        let Some(dir) = draft.existing_dir(table, spec)? else {
            return Ok(Arc::default());
        };
        if let Some(contents) = draft.changed_contents(&dir) {
            return Ok(contents);
        }
        let snapshot = draft.snapshot.clone();
        drop(draft);
        let contents = snapshot.contents(&dir)?;
        Ok(if table.has_days_in_names() {
            Arc::new(of_day(table, &contents, spec))
        } else {
            contents
        })
    }

    /// Makes `files` the only files of a partition, which is created if need be.
    ///
    /// They may be staged, or be files of any partition; they keep their rows and notes.
    pub fn replace(&self, table: &Table, spec: &PartitionSpec, files: Vec<DataFile>) -> Result<()> {
        self.draft().set_files(table, spec, files, Action::Replace)
    }

    /// Adds `files` to a partition, which is created if need be.
    pub fn append(&self, table: &Table, spec: &PartitionSpec, files: Vec<DataFile>) -> Result<()> {
        self.draft().set_files(table, spec, files, Action::Extend)
    }

    /// Removes a partition with its files, even from an external table.
    pub fn drop_partition(&self, table: &Table, spec: &PartitionSpec) -> Result<()> {
        self.draft().drop_partition(table, spec)
    }

    /// Removes `file` from where it lies when the transaction commits, to complete a move.
    pub fn take_away(&self, file: &DataFile) -> Result<()> {
        let (mut draft, path) = (self.draft(), file.place());
        draft.check_not_ours(&path)?;
        let dir = draft.locations().dir(&path);
        draft.remove(&dir)
    }

    /// Lists a partition of a table that a script made, in place of any with that spec.
    /// The files that its directory already holds become its rows.
    pub fn add_partition(
        &self,
        table: &Table,
        spec: &PartitionSpec,
        location: Option<String>,
    ) -> Result<()> {
        let mut draft = self.draft();
        let dir = draft.located(table, spec, location.as_deref())?;
        draft.create(&dir)?;
        draft.register(table, spec, location)
    }

    /// Takes a partition out of the catalog, and leaves its files.
    pub fn forget_partition(&self, table: &Table, spec: &PartitionSpec) -> Result<()> {
        self.draft().unregister(table, spec)
    }

    /// The directory that `ADD PARTITION .. LOCATION location` means.
    pub fn partition_location(&self, table: &Table, location: &str) -> Result<PathBuf> {
        let draft = self.draft();
        draft
            .locations()
            .resolve_under(&draft.root(table)?, location)
    }

    /// The partitions that have a `column=value` directory, whether the catalog lists them or not.
    pub fn partitions_on_disk(&self, table: &Table) -> Result<Vec<PartitionSpec>> {
        self.draft().on_disk(table)
    }
}

impl Draft {
    pub fn specs(&mut self, table: &Table) -> Result<Vec<PartitionSpec>> {
        Ok(if !table.is_partitioned() {
            vec![PartitionSpec::default()]
        } else if table.declared {
            self.discover(table)?.keys().cloned().collect()
        } else {
            self.registered(table)
                .map(|(spec, _)| spec.clone())
                .collect()
        })
    }

    /// The partitions that the catalog lists, each with its LOCATION if it was given one.
    pub fn registered(
        &self,
        table: &Table,
    ) -> impl Iterator<Item = (&PartitionSpec, &Option<String>)> + use<'_> {
        self.manifest
            .catalog
            .partitions
            .get(&table.name)
            .into_iter()
            .flatten()
    }

    /// The entry of `spec` in the catalog: its LOCATION, if it has one.
    pub fn registration(&self, table: &Table, spec: &PartitionSpec) -> Option<&Option<String>> {
        self.manifest
            .catalog
            .partitions
            .get(&table.name)
            .filter(|_| !table.declared)?
            .get(spec)
    }

    /// The directory of a partition that exists.
    fn existing_dir(&mut self, table: &Table, spec: &PartitionSpec) -> Result<Option<Dir>> {
        if !table.is_partitioned() {
            return self.located(table, spec, None).map(Some);
        }
        if table.declared {
            return Ok(self.discover(table)?.get(spec).cloned());
        }
        let location = self.registration(table, spec);
        location
            .map(|location| self.located(table, spec, location.as_deref()))
            .transpose()
    }

    /// The directory of a partition, or the one that it would get.
    pub fn dir(&mut self, table: &Table, spec: &PartitionSpec) -> Result<Dir> {
        self.existing_dir(table, spec)?
            .map_or_else(|| self.located(table, spec, None), Ok)
    }

    fn located(&self, table: &Table, spec: &PartitionSpec, location: Option<&str>) -> Result<Dir> {
        let columns = table.partition_columns.iter().map(|column| &column.name);
        if !columns.eq(spec.pairs().iter().map(|(column, _)| column)) {
            return Err(Error::invalid(format!(
                "({spec}) is not a whole partition of {}",
                table.name
            )));
        }
        let (locations, root) = (self.locations(), self.root(table)?);
        Ok(match location {
            Some(location) => locations.dir(&locations.resolve_under(&root, location)?),
            None => locations.dir(&root).join(&spec.to_path()),
        })
    }

    pub fn on_disk(&self, table: &Table) -> Result<Vec<PartitionSpec>> {
        let root = self.locations().dir(&self.root(table)?);
        let found = self.directories(&root, table.partition_columns.len())?;
        let usual = |dir: &Dir| {
            spec_of(table, &root, dir).filter(|spec| root.join(&spec.to_path()) == *dir)
        };
        let mut specs: Vec<_> = found.iter().filter_map(usual).collect();
        specs.sort();
        Ok(specs)
    }

    /// The partitions of a declared table.
    fn discover(&mut self, table: &Table) -> Result<Arc<BTreeMap<PartitionSpec, Dir>>> {
        if let Some(known) = self.discovered.get(&table.name) {
            return Ok(known.clone());
        }
        let root = self.locations().dir(&self.root(table)?);
        let mut partitions = BTreeMap::new();
        if table.has_days_in_names() {
            let contents = self.contents(&root)?;
            let days = contents
                .files
                .iter()
                .filter_map(|file| day_spec(table, &file.name));
            partitions.extend(days.map(|spec| (spec, root.clone())));
        } else {
            let shown = |dir: &Dir| self.locations().path(dir).display().to_string();
            for dir in self.directories(&root, table.partition_columns.len())? {
                let spec = spec_of(table, &root, &dir).ok_or_else(|| {
                    let columns: Vec<_> = table
                        .partition_columns
                        .iter()
                        .map(|column| column.name.as_str())
                        .collect();
                    Error::Data(format!(
                        "{} is not a partition of {}, which is partitioned by {}; correct the \
                         declaration, or move the directory away",
                        shown(&dir),
                        table.name,
                        columns.join(", ")
                    ))
                })?;
                if let Some(twin) = partitions.insert(spec.clone(), dir.clone()) {
                    return Err(Error::Data(format!(
                        "{} and {} are both the partition {spec} of {}; move one of them away",
                        shown(&twin),
                        shown(&dir),
                        table.name
                    )));
                }
            }
        }
        Ok(self
            .discovered
            .entry(table.name.clone())
            .or_insert(Arc::new(partitions))
            .clone())
    }

    pub fn set_files(
        &mut self,
        table: &Table,
        spec: &PartitionSpec,
        new: Vec<DataFile>,
        action: Action,
    ) -> Result<()> {
        let extend = action == Action::Extend;
        if table.is_scratch() {
            let old = self.temporaries.files.get(&table.name).filter(|_| extend);
            let files = old.into_iter().flatten().cloned().chain(new).collect();
            let files = self.held(files)?;
            self.temporaries.files.insert(table.name.clone(), files);
            return Ok(());
        }
        let dir = self.writable_dir(table, spec)?;
        let old = if extend {
            self.contents(&dir)?
        } else {
            Arc::default()
        };
        let id = self.add_version(
            old.files.iter().cloned().chain(new).collect(),
            old.hidden.clone(),
        )?;
        self.put(&dir, id, action)?;
        self.enlist(table, spec, dir)
    }

    /// Notes that the partition `spec` exists, at `dir`.
    pub fn enlist(&mut self, table: &Table, spec: &PartitionSpec, dir: Dir) -> Result<()> {
        if let Some(known) = self
            .discovered
            .get_mut(&table.name)
            .filter(|_| table.declared)
        {
            Arc::make_mut(known).insert(spec.clone(), dir);
        }
        if self.registration(table, spec).is_none() {
            self.register(table, spec, None)?;
        }
        Ok(())
    }

    pub fn drop_partition(&mut self, table: &Table, spec: &PartitionSpec) -> Result<()> {
        if !table.is_partitioned() {
            return self.set_files(table, spec, Vec::new(), Action::Replace);
        }
        if self.existing_dir(table, spec)?.is_some() {
            let dir = self.writable_dir(table, spec)?;
            self.remove(&dir)?;
            self.unregister(table, spec)?;
        }
        Ok(())
    }

    pub fn register(
        &mut self,
        table: &Table,
        spec: &PartitionSpec,
        location: Option<String>,
    ) -> Result<()> {
        if table.is_partitioned() && !table.declared {
            let listed = self
                .edit()?
                .catalog
                .partitions
                .entry(table.name.clone())
                .or_default();
            listed.insert(spec.clone(), location);
        }
        Ok(())
    }

    fn unregister(&mut self, table: &Table, spec: &PartitionSpec) -> Result<()> {
        if table.declared {
            self.discovered
                .get_mut(&table.name)
                .map(|known| Arc::make_mut(known).remove(spec));
        } else if let Some(listed) = self.edit()?.catalog.partitions.get_mut(&table.name) {
            listed.remove(spec);
        }
        Ok(())
    }
}

/// The partition that `dir` is, unless one of its names is of another column.
fn spec_of(table: &Table, root: &Dir, dir: &Dir) -> Option<PartitionSpec> {
    let pairs = table
        .partition_columns
        .iter()
        .zip(dir.below(root))
        .map(|(column, name)| {
            let value = match name.split_once('=') {
                Some((key, value)) => (PartitionSpec::unescape(key)?.to_lowercase() == column.name)
                    .then_some(value)?,
                None => name,
            };
            Some((column.name.clone(), PartitionSpec::unescape(value)))
        });
    pairs.collect()
}

/// The partition of the entry at `path`, in a table that [`Table::has_days_in_names`].
fn day_spec(table: &Table, path: &str) -> Option<PartitionSpec> {
    let day = day_in_name(path.split('/').next()?)?;
    Some(PartitionSpec::new([(
        table.partition_columns.first()?.name.clone(),
        Some(day.to_string()),
    )]))
}

/// The part of such a table's directory that is the partition `spec`.
fn of_day(table: &Table, all: &Contents, spec: &PartitionSpec) -> Contents {
    let belongs = |path: &str| day_spec(table, path).as_ref() == Some(spec);
    let hidden = all.hidden.iter().filter(|path| belongs(path));
    Contents {
        files: all
            .files
            .iter()
            .filter(|file| belongs(&file.name))
            .cloned()
            .collect(),
        hidden: hidden
            .map(|path| {
                path.split_once('/')
                    .map_or(path.as_str(), |(_, rest)| rest)
                    .to_owned()
            })
            .collect(),
        version: None,
    }
}
