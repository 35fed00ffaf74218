//! ALTER DATABASE, TABLE and VIEW.
//!
//! A table has one definition for all its partitions. So a change of columns acts as if it said
//! CASCADE, and a change of format, which Hive applies only to later partitions, is refused while
//! there are earlier ones.

use super::create::{check_columns, exists, set_file_format, set_properties};
use super::{Context, declared, partitions, require_database};
use crate::error::{Error, Result};
use crate::hiveql::{Alter, AlterAction, Name, Position, Properties, StoredAs, TableRef};
use crate::types::{Column, HiveType, TableName};
use crate::warehouse::{self, Format, Table, View};

pub(super) fn database(name: &Name, properties: &Properties, context: &Context) -> Result<()> {
    let (txn, here) = (context.txn, |error: Error| error.at(name.place.clone()));
    let mut database = require_database(txn, &name.text).map_err(here)?;
    if txn.declared().databases.contains_key(&name.text) {
        return Err(here(declared(&name.text)));
    }
    database.properties.extend(properties.iter().cloned());
    txn.put_database(&name.text, database)
}

pub(super) fn table_or_view(alter: &Alter, context: &Context) -> Result<()> {
    let name = alter.table.resolve(context.database);
    match context.txn.view(&name) {
        Some(_) if context.txn.declared().views.contains_key(&name) => Err(declared(name)),
        Some(known) if alter.view => view((*known).clone(), &alter.action, context),
        None if alter.view => Err(Error::invalid(format!("there is no view {name}"))),
        _ => table(&*context.table(&alter.table)?, alter, context),
    }
}

fn view(mut view: View, action: &AlterAction, context: &Context) -> Result<()> {
    match action {
        AlterAction::Rename(new) => {
            let old = std::mem::replace(&mut view.name, free_name(new, context)?);
            context.txn.drop_view(&old)?;
        }
        AlterAction::SetProperties(properties) => {
            view.properties.extend(properties.iter().cloned());
            view.comment = view.properties.remove("comment").or(view.comment);
        }
        AlterAction::UnsetProperties { keys, if_exists } => {
            unset(&mut view.properties, &mut view.comment, keys, *if_exists)?
        }
        _ => return Err(Error::unsupported("this change to a view")),
    }
    context.txn.put_view(view)
}

fn free_name(new: &TableRef, context: &Context) -> Result<TableName> {
    let (txn, name) = (context.txn, new.resolve(context.database));
    require_database(txn, &name.database).map_err(super::at(new))?;
    if txn.table(&name).is_some() || txn.view(&name).is_some() {
        return Err(exists(&name).at(new.place.clone()));
    }
    Ok(name)
}

fn table(old: &Table, alter: &Alter, context: &Context) -> Result<()> {
    let txn = context.txn;
    match &alter.action {
        AlterAction::AddPartitions {
            if_not_exists,
            partitions,
        } => partitions.iter().try_for_each(|(values, location)| {
            partitions::add(old, values, location.as_deref(), *if_not_exists, txn)
        }),
        AlterAction::DropPartitions { partitions, .. } => partitions
            .iter()
            .try_for_each(|conditions| partitions::drop(old, conditions, txn)),
        _ if old.declared => Err(declared(&old.name)),
        AlterAction::RenamePartition(new) => partitions::rename(old, &alter.partition, new, txn),
        AlterAction::SetLocation(location) if !alter.partition.is_empty() => {
            let spec = partitions::whole_spec(old, &alter.partition)?;
            partitions::require(old, &spec, txn)?;
            txn.add_partition(old, &spec, Some(location.clone()))
        }
        _ if !alter.partition.is_empty() => Err(Error::unsupported(
            "giving one partition its own columns or format",
        )),
        AlterAction::Rename(new) => txn.rename_table(old, free_name(new, context)?),
        AlterAction::SetLocation(location) => {
            // As in Hive, the partitions that exist stay where they are.
            for spec in txn
                .partition_specs(old)?
                .iter()
                .filter(|spec| !spec.is_empty())
            {
                txn.add_partition(
                    old,
                    spec,
                    Some(txn.locations().spell(&txn.directory(old, spec)?)),
                )?;
            }
            txn.create_table(Table {
                location: Some(location.clone()),
                ..old.clone()
            })
            .map(|_| ())
        }
        action => {
            let new = redefined(old, action)?;
            let reformats = new.storage != old.storage && new.format != old.format;
            if reformats && old.is_partitioned() && !txn.partition_specs(old)?.is_empty() {
                return Err(
                    Error::unsupported("a table whose partitions differ in format")
                        .help("create a table in the new format, and INSERT into it"),
                );
            }
            txn.create_table(new).map(|_| ())
        }
    }
}

/// The table after a change to its columns, properties or format.
fn redefined(old: &Table, action: &AlterAction) -> Result<Table> {
    let mut table = old.clone();
    match action {
        AlterAction::AddColumns { columns, .. } => table.columns.extend(columns.iter().cloned()),
        AlterAction::ReplaceColumns { columns, .. } => table.columns.clone_from(columns),
        AlterAction::ChangeColumn {
            old,
            column,
            position,
            ..
        } => change_column(&mut table, old, column, position.as_ref())?,
        AlterAction::SetProperties(properties) => set_properties(&mut table, properties)?,
        AlterAction::UnsetProperties { keys, if_exists } => {
            unset(&mut table.properties, &mut table.comment, keys, *if_exists)?
        }
        AlterAction::SetSerde { serde, properties } => {
            table.storage.serde = serde.clone().or(table.storage.serde);
            table
                .storage
                .serde_properties
                .extend(properties.iter().cloned());
        }
        AlterAction::SetFileFormat(stored_as) => {
            set_file_format(&mut table.storage, stored_as);
            if matches!(stored_as, StoredAs::Named(_)) {
                table.storage.serde = None;
            }
        }
        _ => return Err(Error::unsupported("this change to a table")),
    }
    if table.format == Format::Orc && table.columns.len() < old.columns.len() {
        return Err(Error::invalid(
            "REPLACE COLUMNS cannot drop columns of an ORC table",
        ));
    }
    let mut pairs = old.columns.iter().zip(&table.columns);
    if let Some((before, after)) = pairs.find(|(before, after)| !converts(&before.ty, &after.ty)) {
        return Err(Error::invalid(format!(
            "the column {} of type {} cannot take the place of {} of type {}",
            after.name, after.ty, before.name, before.ty
        ))
        .help("create a new table, and INSERT into it with a CAST"));
    }
    let table = table.with_format()?;
    check_columns(&table)?;
    Ok(table)
}

fn change_column(
    table: &mut Table,
    old: &Name,
    new: &Column,
    position: Option<&Position>,
) -> Result<()> {
    let find = |table: &Table, name: &Name| {
        table
            .columns
            .iter()
            .position(|column| column.name == name.text)
            .ok_or_else(|| {
                Error::invalid(format!(
                    "the files of {} have no column {}",
                    table.name, name.text
                ))
                .suggest(&name.text, table.columns.iter().map(|column| &column.name))
                .at(name.place.clone())
            })
    };
    let index = find(table, old)?;
    let comment = new.comment.clone().or(table.columns.remove(index).comment);
    let index = match position {
        None => index,
        Some(Position::First) => 0,
        Some(Position::After(other)) => find(table, other)? + 1,
    };
    table.columns.insert(
        index,
        Column {
            comment,
            ..new.clone()
        },
    );
    Ok(())
}

/// Whether Hive's metastore lets a column of type `from` become one of type `to`.
fn converts(from: &HiveType, to: &HiveType) -> bool {
    use HiveType as T;
    let is_text = |ty: &T| matches!(ty, T::String | T::Varchar(_) | T::Char(_));
    let width = |ty: &T| match ty {
        T::TinyInt => Some(1),
        T::SmallInt => Some(2),
        T::Int => Some(3),
        T::BigInt => Some(4),
        T::Decimal(..) => Some(5),
        T::Float => Some(6),
        T::Double => Some(7),
        _ => None,
    };
    match (width(from), width(to)) {
        (Some(from), Some(to)) => from <= to,
        (Some(_), None) => is_text(to),
        _ if is_text(from) => is_text(to) || matches!(to, T::Double | T::Decimal(..)),
        _ => from == to || (matches!(from, T::Date | T::Timestamp) && is_text(to)),
    }
}

fn unset(
    properties: &mut warehouse::Properties,
    comment: &mut Option<String>,
    keys: &[String],
    if_exists: bool,
) -> Result<()> {
    for key in keys {
        let removed = if key == "comment" {
            comment.take()
        } else {
            properties.remove(key)
        };
        if removed.is_none() && !if_exists {
            return Err(Error::invalid(format!("there is no property {key}"))
                .help("write UNSET TBLPROPERTIES IF EXISTS"));
        }
    }
    Ok(())
}
