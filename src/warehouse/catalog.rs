//! Databases, tables and views.
//!
//! A name is looked up among the session's temporary tables, then in what the project declares,
//! then in what scripts have made. What is declared cannot be dropped or changed here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::manifest::Action;
use super::transaction::Draft;
use super::{Properties, Table, Transaction};
use crate::error::{Error, Result};
use crate::types::{Column, DEFAULT_DATABASE, PartitionSpec, TableName};

/// A set of definitions: those that a project declares, or those that scripts have made.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The databases, by name. `default` exists without being listed.
    pub databases: BTreeMap<String, Database>,
    /// The tables.
    pub tables: BTreeMap<TableName, Arc<Table>>,
    /// The views.
    pub views: BTreeMap<TableName, Arc<View>>,
    /// The partitions of tables that scripts made, each with its LOCATION if it was given one.
    pub(super) partitions: BTreeMap<TableName, BTreeMap<PartitionSpec, Option<String>>>,
}

/// A database's definition.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Database {
    /// `COMMENT`.
    pub comment: Option<String>,
    /// `LOCATION`, as written. Without one, it is `NAME.db` in the warehouse.
    pub location: Option<String>,
    /// `DBPROPERTIES`.
    pub properties: Properties,
}

/// A view's definition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// Its database and name.
    pub name: TableName,
    /// Its query.
    pub sql: String,
    /// The database that was in use, in which the query's bare names are looked up.
    pub database: String,
    /// Its columns. A declared view is not planned until it is used, so it has only the columns
    /// that its statement names, of type void.
    pub columns: Vec<Column>,
    /// `COMMENT`.
    pub comment: Option<String>,
    /// `TBLPROPERTIES`.
    pub properties: Properties,
}

impl Transaction {
    /// The names of the databases, in order.
    pub fn databases(&self) -> Vec<String> {
        let draft = self.draft();
        let listed = draft
            .catalogs()
            .into_iter()
            .flat_map(|catalog| catalog.databases.keys().cloned());
        listed
            .chain([DEFAULT_DATABASE.to_owned()])
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// The database called `name`.
    pub fn database(&self, name: &str) -> Option<Database> {
        self.draft().database(name)
    }

    /// The directory of the database called `name`.
    pub fn database_directory(&self, name: &str) -> Result<PathBuf> {
        self.draft().database_root(name)
    }

    /// The names of the tables and views in `database`, in order.
    pub fn names(&self, database: &str) -> Vec<String> {
        let draft = self.draft();
        let views = draft
            .catalogs()
            .into_iter()
            .flat_map(|catalog| catalog.views.keys());
        let names = draft.tables().map(|table| &table.name).chain(views);
        let names: BTreeSet<_> = names
            .filter(|name| name.database == database)
            .map(|name| &name.table)
            .collect();
        names.into_iter().cloned().collect()
    }

    /// The table called `name`.
    pub fn table(&self, name: &TableName) -> Option<Arc<Table>> {
        self.draft().table(name)
    }

    /// The table called `name`, or an error that suggests another.
    pub fn require_table(&self, name: &TableName) -> Result<Arc<Table>> {
        self.table(name).ok_or_else(|| match self.view(name) {
            Some(_) => Error::invalid(format!("{name} is a view, not a table")),
            None => Error::invalid(format!("there is no table {name}"))
                .suggest(&name.table, self.names(&name.database)),
        })
    }

    /// The view called `name`.
    pub fn view(&self, name: &TableName) -> Option<Arc<View>> {
        let draft = self.draft();
        let found = draft
            .catalogs()
            .into_iter()
            .find_map(|catalog| catalog.views.get(name));
        found.filter(|_| draft.table(name).is_none()).cloned()
    }

    /// What the project declares.
    pub fn declared(&self) -> Arc<Catalog> {
        self.draft().warehouse.declared.clone()
    }

    /// Creates a database, or changes its definition.
    pub fn put_database(&self, name: &str, database: Database) -> Result<()> {
        check_name(name)?;
        self.draft()
            .edit()?
            .catalog
            .databases
            .insert(name.to_owned(), database);
        self.database_directory(name).map(drop)
    }

    /// Forgets a database whose tables and views have been dropped. Its directory goes too if
    /// it is lalian's choice and holds nothing else.
    pub fn drop_database(&self, name: &str) -> Result<()> {
        let mut draft = self.draft();
        let root = draft.locations().dir(&draft.database_root(name)?);
        let dropped = draft.edit()?.catalog.databases.remove(name);
        let entries = super::listing::names(&draft.locations().path(&root))?;
        let going = |name: &String| {
            let step = draft.steps.get(&root.join(name));
            step.is_some_and(|step| step.action == Action::Remove)
        };
        let staying = draft
            .steps
            .iter()
            .any(|(dir, step)| root.contains(dir) && step.action != Action::Remove);
        if dropped.is_some_and(|database| database.location.is_none())
            && !staying
            && entries.iter().all(going)
        {
            draft.remove(&root)?;
        }
        Ok(())
    }

    /// Creates a view, or replaces it.
    pub fn put_view(&self, view: View) -> Result<()> {
        check_name(&view.name.table)?;
        self.draft()
            .edit()?
            .catalog
            .views
            .insert(view.name.clone(), Arc::new(view));
        Ok(())
    }

    /// Forgets a view.
    pub fn drop_view(&self, name: &TableName) -> Result<()> {
        self.draft().edit()?.catalog.views.remove(name);
        Ok(())
    }

    /// Creates a table, or changes its definition. Files already at its location become its rows.
    pub fn create_table(&self, table: Table) -> Result<Arc<Table>> {
        check_name(&table.name.table)?;
        let table = Arc::new(table);
        self.draft().define(table.clone())?;
        Ok(table)
    }

    /// Forgets a table, and removes its files unless it is external.
    pub fn drop_table(&self, table: &Table) -> Result<()> {
        self.draft().drop_table(table)
    }

    /// Forgets the temporary tables, as the end of a session does.
    pub fn drop_temporary_tables(&self) {
        let temporaries = &mut self.draft().temporaries;
        temporaries.tables.clear();
        temporaries.files.clear();
    }

    /// Renames a table. As in Hive, a managed one without a LOCATION moves to a new directory.
    pub fn rename_table(&self, old: &Table, name: TableName) -> Result<()> {
        check_name(&name.table)?;
        let mut new = Table {
            name,
            ..old.clone()
        };
        let moves = old.is_scratch() || (!old.external && old.location.is_none());
        let mut contents = Vec::new();
        if moves {
            for spec in self.partition_specs(old)? {
                contents.push((self.files(old, &spec)?, spec));
            }
        }
        let mut draft = self.draft();
        let listed: Vec<_> = draft
            .registered(old)
            .filter(|_| !old.temporary)
            .map(|(spec, at)| (spec.clone(), at.clone()))
            .collect();
        if !moves && new.location.is_none() {
            new.location = Some(draft.locations().spell(&draft.root(old)?));
        }
        if moves && !old.is_scratch() {
            draft.check_movable(old, &new)?;
        }
        draft.drop_table(&Table {
            external: !moves,
            ..old.clone()
        })?;
        draft.define(Arc::new(new.clone()))?;
        for (spec, location) in listed {
            draft.register(&new, &spec, location)?;
        }
        contents
            .into_iter()
            .try_for_each(|(files, spec)| draft.set_files(&new, &spec, files, Action::Replace))
    }
}

impl Draft {
    fn catalogs(&self) -> [&Catalog; 2] {
        [&self.warehouse.declared, &self.manifest.catalog]
    }

    fn database(&self, name: &str) -> Option<Database> {
        let listed = self
            .catalogs()
            .into_iter()
            .find_map(|catalog| catalog.databases.get(name));
        listed
            .cloned()
            .or_else(|| (name == DEFAULT_DATABASE).then(Database::default))
    }

    pub fn table(&self, name: &TableName) -> Option<Arc<Table>> {
        let [declared, made] = self.catalogs();
        let made = || {
            made.tables
                .get(name)
                .filter(|_| !declared.views.contains_key(name))
        };
        self.temporaries
            .tables
            .get(name)
            .or_else(|| declared.tables.get(name))
            .or_else(made)
            .cloned()
    }

    /// Every table, including any that another of its name hides.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        let lasting = self
            .catalogs()
            .into_iter()
            .flat_map(|catalog| catalog.tables.values());
        self.temporaries.tables.values().chain(lasting)
    }

    fn database_root(&self, name: &str) -> Result<PathBuf> {
        let locations = self.locations();
        match self.database(name).and_then(|database| database.location) {
            Some(location) => locations.resolve(&location),
            None if name == DEFAULT_DATABASE => Ok(locations.warehouse().to_owned()),
            None => check_name(name).map(|()| locations.warehouse().join(format!("{name}.db"))),
        }
    }

    /// The table's directory.
    pub fn root(&self, table: &Table) -> Result<PathBuf> {
        match &table.location {
            Some(location) => self.locations().resolve(location),
            None => {
                check_name(&table.name.table)?;
                Ok(self
                    .database_root(&table.name.database)?
                    .join(&table.name.table))
            }
        }
    }

    pub fn define(&mut self, table: Arc<Table>) -> Result<()> {
        self.guarded.clear();
        if table.temporary {
            self.root(&table)?;
            self.temporaries.tables.insert(table.name.clone(), table);
            return Ok(());
        }
        refuse_declared(&table)?;
        self.create(&self.locations().dir(&self.root(&table)?))?;
        self.edit()?
            .catalog
            .tables
            .insert(table.name.clone(), table);
        Ok(())
    }

    pub fn drop_table(&mut self, table: &Table) -> Result<()> {
        refuse_declared(table)?;
        if !table.external && !table.is_scratch() {
            self.guard(table)?;
            if table.is_partitioned() {
                for spec in self.specs(table)? {
                    self.drop_partition(table, &spec)?;
                }
            }
            self.remove(&self.locations().dir(&self.root(table)?))?;
        }
        self.guarded.clear();
        if table.temporary {
            self.temporaries.tables.remove(&table.name);
            self.temporaries.files.remove(&table.name);
        } else {
            let catalog = &mut self.edit()?.catalog;
            catalog.tables.remove(&table.name);
            catalog.partitions.remove(&table.name);
        }
        Ok(())
    }

    /// Refuses a move that would leave files behind, or land on others.
    fn check_movable(&self, old: &Table, new: &Table) -> Result<()> {
        let target = self.root(new)?;
        if !self
            .contents(&self.locations().dir(&target))?
            .files
            .is_empty()
        {
            return Err(Error::invalid(format!(
                "cannot rename {}: {} already holds files",
                old.name,
                target.display()
            )));
        }
        let on_disk = if old.is_partitioned() {
            self.on_disk(old)?
        } else {
            Vec::new()
        };
        match on_disk
            .iter()
            .find(|spec| self.registration(old, spec).is_none())
        {
            Some(spec) => Err(Error::invalid(format!(
                "cannot rename {}: the catalog does not list its directory {spec}",
                old.name
            ))
            .help(format!("run MSCK REPAIR TABLE {} first", old.name))),
            None => Ok(()),
        }
    }
}

fn refuse_declared(table: &Table) -> Result<()> {
    if table.declared {
        return Err(Error::invalid(format!(
            "a script cannot drop or change {}, which the project declares",
            table.name
        ))
        .help("edit its CREATE TABLE in sql/ instead"));
    }
    Ok(())
}

/// Refuses a name that could not be a directory's, as Hive does.
fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err(Error::invalid(format!("`{name}` is not a valid name"))
            .help("use letters, digits and underscores"));
    }
    Ok(())
}
