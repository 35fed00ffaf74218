//! Refuses to write where an overwrite or a drop would take more than the table with it.
//!
//! Paths are compared after their symbolic links are followed.

use std::path::{Path, PathBuf};

use super::listing::real;
use super::locations::Dir;
use super::remote::split;
use super::transaction::Draft;
use super::{Table, Transaction};
use crate::error::{Error, Result};
use crate::types::PartitionSpec;

impl Transaction {
    /// Refuses a table whose location holds the project, lalian's state or another table.
    pub fn check_writable(&self, table: &Table) -> Result<()> {
        self.draft().guard(table)
    }
}

impl Draft {
    /// The directory of a partition, once it is known to be safe to change.
    pub fn writable_dir(&mut self, table: &Table, spec: &PartitionSpec) -> Result<Dir> {
        self.guard(table)?;
        let dir = self.dir(table, spec)?;
        let path = self.locations().path(&dir);
        if path.is_symlink() || self.registration(table, spec).is_some_and(Option::is_some) {
            let path = real(&path);
            self.check_apart(table, &path)?;
            let siblings = self
                .located_partitions(table)
                .filter(|(other, _)| *other != spec);
            let mut others = siblings.map(|(_, path)| path).chain(self.root(table));
            if table.is_partitioned() && others.any(|other| real(&other).starts_with(&path)) {
                return Err(refusal(
                    table,
                    &path,
                    "contains other partitions of the table",
                ));
            }
        }
        Ok(dir)
    }

    pub fn guard(&mut self, table: &Table) -> Result<()> {
        if table.is_scratch() || self.guarded.contains(&table.name) {
            return Ok(());
        }
        if table.has_days_in_names() {
            return Err(Error::invalid(format!(
                "{} takes its days from the names of its files, so it can only be read",
                table.name
            )));
        }
        self.check_apart(table, &real(&self.root(table)?))?;
        self.guarded.insert(table.name.clone());
        Ok(())
    }

    /// Refuses to move a file out of lalian's own state.
    pub fn check_not_ours(&self, path: &Path) -> Result<()> {
        if real(path).starts_with(real(self.locations().state().root())) {
            return Err(Error::Usage(format!(
                "{} is part of lalian's own state, so it cannot be moved",
                path.display()
            )));
        }
        Ok(())
    }

    fn check_apart(&self, table: &Table, path: &Path) -> Result<()> {
        let locations = self.locations();
        let (state, sql) = (
            real(locations.state().root()),
            real(&locations.project().join("sql")),
        );
        let refuse = |reason: &str| Err(refusal(table, path, reason));
        if real(locations.project()).starts_with(path) {
            return refuse("contains the project");
        }
        // One HDFS goes by several names, so there only the paths are compared.
        let (ours, theirs) = (without_name_node(&state), without_name_node(path));
        if ours.starts_with(&theirs) || theirs.starts_with(&ours) {
            return refuse("contains lalian's own state");
        }
        if path.starts_with(&sql) {
            return refuse("contains the project's SQL");
        }
        for other in self
            .tables()
            .filter(|other| other.name != table.name && !other.is_scratch())
        {
            // A location that cannot be reached cannot be in the way.
            let Ok(root) = self.root(other).map(|root| real(&root)) else {
                continue;
            };
            let mut partitions = self.located_partitions(other);
            if root.starts_with(path) || partitions.any(|(_, other)| real(&other).starts_with(path))
            {
                return refuse(&format!("contains the table {}", other.name));
            }
            if other.declared && path.starts_with(&root) {
                return refuse(&format!("lies within the table {}", other.name));
            }
        }
        Ok(())
    }

    /// The partitions of `table` that were given a LOCATION, with its path.
    fn located_partitions<'a>(
        &'a self,
        table: &Table,
    ) -> impl Iterator<Item = (&'a PartitionSpec, PathBuf)> + use<'a> {
        let root = self.root(table).ok().filter(|_| !table.declared);
        self.registered(table).filter_map(move |(spec, location)| {
            Some((
                spec,
                self.locations()
                    .resolve_under(root.as_ref()?, location.as_ref()?)
                    .ok()?,
            ))
        })
    }
}

fn without_name_node(place: &Path) -> PathBuf {
    match split(place).filter(|_| place.starts_with("hdfs:")) {
        Some((_, key)) => Path::new("hdfs:").join(key),
        None => place.to_owned(),
    }
}

fn refusal(table: &Table, path: &Path, reason: &str) -> Error {
    Error::Usage(format!(
        "cannot change {}: its location {} {reason}. Nothing was removed. Give each table a \
         LOCATION of its own; one with TBLPROPERTIES ('EXTERNAL'='TRUE') can be dropped without \
         its files",
        table.name,
        path.display()
    ))
}
