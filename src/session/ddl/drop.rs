//! DROP and TRUNCATE. As in Hive, dropping a table or view that does not exist is no error, and
//! the files of an external table are never removed.

use super::partitions::{part_spec, require};
use super::{Context, declared, require_database};
use crate::error::{Error, Result};
use crate::hiveql::{Name, PartitionValues, TableRef};
use crate::types::{DEFAULT_DATABASE, TableName};

pub(super) fn database(
    name: &Name,
    if_exists: bool,
    cascade: bool,
    context: &Context,
) -> Result<()> {
    let (txn, name) = (context.txn, name.text.as_str());
    if if_exists && txn.database(name).is_none() {
        return Ok(());
    }
    require_database(txn, name)?;
    if name == DEFAULT_DATABASE {
        return Err(Error::invalid("the default database cannot be dropped"));
    }
    if txn.declared().databases.contains_key(name) {
        return Err(declared(name));
    }
    // Dropping a temporary table can bring to light one that it hid.
    while let Some(first) = txn.names(name).first() {
        if !cascade {
            return Err(
                Error::invalid(format!("the database {name} still holds {first}"))
                    .help("add CASCADE to drop its tables too"),
            );
        }
        let first = TableName::new(name, first);
        match txn.table(&first) {
            Some(table) => txn.drop_table(&table)?,
            None => txn.drop_view(&first)?,
        }
    }
    txn.drop_database(name)
}

pub(super) fn table(table: &TableRef, if_exists: bool, context: &Context) -> Result<()> {
    let (txn, name) = (context.txn, table.resolve(context.database));
    match txn.table(&name) {
        Some(table) if table.declared => Err(declared(name)),
        Some(table) => txn.drop_table(&table),
        None if txn.view(&name).is_some() && !if_exists => {
            Err(Error::invalid(format!("{name} is a view")).help("write DROP VIEW"))
        }
        None => Ok(()),
    }
}

pub(super) fn view(view: &TableRef, if_exists: bool, context: &Context) -> Result<()> {
    let (txn, name) = (context.txn, view.resolve(context.database));
    match txn.view(&name) {
        Some(_) if txn.declared().views.contains_key(&name) => Err(declared(name)),
        Some(_) => txn.drop_view(&name),
        None if txn.table(&name).is_some() && !if_exists => {
            Err(Error::invalid(format!("{name} is a table")).help("write DROP TABLE"))
        }
        None => Ok(()),
    }
}

pub(super) fn truncate(
    table: &TableRef,
    partition: &PartitionValues,
    context: &Context,
) -> Result<()> {
    let (txn, table) = (context.txn, context.table(table)?);
    if table.external {
        return Err(Error::invalid(format!(
            "the external table {} cannot be truncated",
            table.name
        )));
    }
    let part = part_spec(&table, partition)?;
    if part.pairs().len() == table.partition_columns.len() {
        require(&table, &part, txn)?;
    }
    let specs = txn.partition_specs(&table)?;
    specs
        .iter()
        .filter(|spec| spec.contains(&part))
        .try_for_each(|spec| txn.replace(&table, spec, Vec::new()))
}
