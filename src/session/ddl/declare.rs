//! Reads a project's `sql/*.sql`, which declare tables and are never executed.
//!
//! CREATE and USE declare, DROP and SET are ignored, and anything else is an error. Each file starts
//! in the default database, and a database is declared by being named.

use std::sync::Arc;

use super::at;
use super::create::{database_of, table_of, view_of};
use crate::error::{Error, Result, Source};
use crate::hiveql::{CreateTable, Parsed, Script, Statement, TableRef, Variables};
use crate::types::{DEFAULT_DATABASE, TableName};
use crate::warehouse::{Catalog, Table};

/// What the sound statements of `sources` declare, and an error for each of the others.
pub fn declare_all(sources: &[Arc<Source>], variables: &Variables) -> (Catalog, Vec<Error>) {
    let (mut catalog, mut errors) = (Catalog::default(), Vec::new());
    for source in sources {
        let mut database = DEFAULT_DATABASE.to_owned();
        let mut script = Script::new(source.clone());
        while let Some(parsed) = script.next_statement(variables) {
            errors.extend(
                parsed
                    .and_then(|parsed| add(&parsed, &mut database, &mut catalog))
                    .err(),
            );
        }
    }
    (catalog, errors)
}

fn add(parsed: &Parsed, database: &mut String, catalog: &mut Catalog) -> Result<()> {
    match &parsed.statement {
        Statement::Use(name) => {
            database.clone_from(&name.text);
            catalog.databases.entry(name.text.clone()).or_default();
        }
        Statement::CreateDatabase(create) => {
            let known = catalog
                .databases
                .entry(create.name.text.clone())
                .or_default();
            if *known == Default::default() {
                *known = database_of(create);
            }
        }
        Statement::CreateTable(create) if create.query.is_none() && !create.temporary => {
            if let Some(name) = claim(&create.name, create.if_not_exists, database, catalog)? {
                let table =
                    table(create, name.clone(), database, catalog).map_err(at(&create.name))?;
                catalog.tables.insert(name, Arc::new(table));
            }
        }
        Statement::CreateView(create) => {
            if let Some(name) = claim(&create.name, create.if_not_exists, database, catalog)? {
                catalog
                    .views
                    .insert(name, Arc::new(view_of(create, database)));
            }
        }
        Statement::DropDatabase { .. }
        | Statement::DropTable { .. }
        | Statement::DropView { .. }
        | Statement::Set { .. }
        | Statement::ShowVariable(_)
        | Statement::Reset(_) => {}
        other => {
            let help = match other {
                Statement::Alter(_) | Statement::Msck { .. } => {
                    "say it all in the CREATE TABLE; a declared table's partitions are its directories"
                }
                _ => "move it to a pipeline's init.sql or merge.sql, or run it with `lalian sql`",
            };
            let message = "a file directly in sql/ only declares tables, and this statement would have to be run";
            return Err(Error::invalid(message).help(help).at(parsed.place.clone()));
        }
    }
    Ok(())
}

/// The full name of a new table or view, or none if IF NOT EXISTS finds it taken.
fn claim(
    table: &TableRef,
    if_not_exists: bool,
    database: &str,
    catalog: &mut Catalog,
) -> Result<Option<TableName>> {
    let name = table.resolve(database);
    catalog.databases.entry(name.database.clone()).or_default();
    match catalog.tables.contains_key(&name) || catalog.views.contains_key(&name) {
        false => Ok(Some(name)),
        true if if_not_exists => Ok(None),
        true => Err(Error::invalid(format!("{name} is declared twice")).at(table.place.clone())),
    }
}

fn table(
    create: &CreateTable,
    name: TableName,
    database: &str,
    catalog: &Catalog,
) -> Result<Table> {
    let like = create.like.as_ref().map(|like| {
        catalog.tables.get(&like.resolve(database)).ok_or_else(|| {
            Error::invalid(format!("no table {like} is declared before this one"))
                .suggest(&like.table, catalog.tables.keys().map(|name| &name.table))
                .at(like.place.clone())
        })
    });
    let table = table_of(
        create,
        name,
        create.columns.clone(),
        like.transpose()?.map(Arc::as_ref),
    )?;
    Ok(Table {
        declared: true,
        ..table
    })
}
