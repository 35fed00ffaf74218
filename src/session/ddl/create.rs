//! CREATE DATABASE, TABLE and VIEW.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Context, at, declared, require_database};
use crate::error::{Error, Result};
use crate::hiveql::{self, CreateDatabase, CreateTable, CreateView, Planned, StoredAs};
use crate::types::{Column, HiveType, TableName};
use crate::warehouse::{Buckets, Database, Properties, Storage, Table, View};

pub(super) fn database(create: &CreateDatabase, context: &Context) -> Result<()> {
    let (txn, name) = (context.txn, &create.name);
    let created = match txn.database(&name.text) {
        None => txn.put_database(&name.text, database_of(create)),
        Some(_) if create.if_not_exists || txn.declared().databases.contains_key(&name.text) => {
            Ok(())
        }
        Some(_) => Err(Error::invalid(format!(
            "the database {} already exists",
            name.text
        ))),
    };
    created.map_err(|error| error.at(name.place.clone()))
}

pub(super) fn database_of(create: &CreateDatabase) -> Database {
    Database {
        comment: create.comment.clone(),
        location: create.location.clone(),
        properties: create.properties.iter().cloned().collect(),
    }
}

pub(super) fn table(create: &CreateTable, context: &Context) -> Result<()> {
    let txn = context.txn;
    let name = create.name.resolve(context.database);
    let table = match &create.like {
        None => table_of(create, name, create.columns.clone(), None)?,
        Some(like) => match txn.view(&like.resolve(context.database)) {
            Some(view) => table_of(create, name, view_columns(&view, context)?, None)?,
            None => table_of(create, name, Vec::new(), Some(&*context.table(like)?))?,
        },
    };
    match txn
        .table(&table.name)
        .filter(|known| known.declared && !create.if_not_exists)
    {
        Some(known) => repeats(&table, &known, context),
        None if is_wanted(create, context)? => txn.create_table(table).map(|_| ()),
        None => Ok(()),
    }
}

/// Creates the table for the rows of `planned`, unless IF NOT EXISTS finds that it is there.
pub fn create_table_as(
    create: &CreateTable,
    planned: &Planned,
    context: &Context,
) -> Result<Option<Arc<Table>>> {
    let created = || {
        if !is_wanted(create, context)? {
            return Ok(None);
        }
        if !create.partition_columns.is_empty() {
            return Err(
                Error::invalid("CREATE TABLE .. AS SELECT cannot have partitions")
                    .help("create the table, then INSERT into it"),
            );
        }
        let name = create.name.resolve(context.database);
        context
            .txn
            .create_table(table_of(create, name, columns_of(planned)?, None)?)
            .map(Some)
    };
    created().map_err(at(&create.name))
}

/// Whether the name is free. A temporary table may hide one that a script made.
fn is_wanted(create: &CreateTable, context: &Context) -> Result<bool> {
    let (txn, name) = (context.txn, create.name.resolve(context.database));
    require_database(txn, &name.database)?;
    match txn.table(&name) {
        None if txn.view(&name).is_none() => Ok(true),
        _ if create.if_not_exists => Ok(false),
        Some(known) if known.declared => Err(declared(name)),
        Some(known) if create.temporary && !known.temporary => Ok(true),
        _ => Err(exists(&name)),
    }
}

pub(super) fn exists(name: &TableName) -> Error {
    Error::invalid(format!("{name} already exists"))
}

/// Lets a CREATE TABLE pass that says what the project has declared.
fn repeats(table: &Table, known: &Table, context: &Context) -> Result<()> {
    let directory = |table| context.txn.directory(table, &Default::default());
    let difference = if table.temporary {
        "lifetime"
    } else if !Table::same_shape(&table.columns, &known.columns) {
        "columns"
    } else if !Table::same_shape(&table.partition_columns, &known.partition_columns) {
        "partition columns"
    } else if table.format != known.format {
        "format"
    } else if table.location.is_some() && directory(table)? != directory(known)? {
        "location"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "the project declares {}, and this statement differs in its {difference}",
        table.name
    ))
    .help("edit its declaration in sql/ instead"))
}

/// The table that `create` defines, with `columns` or else with the columns and storage of `like`.
pub(super) fn table_of(
    create: &CreateTable,
    name: TableName,
    columns: Vec<Column>,
    like: Option<&Table>,
) -> Result<Table> {
    let buckets = create.buckets.as_ref().map(|buckets| Buckets {
        columns: buckets
            .columns
            .iter()
            .map(|column| column.text.clone())
            .collect(),
        count: buckets.count,
    });
    let mut table = Table {
        partition_columns: create.partition_columns.clone(),
        location: create.location.clone(),
        external: create.external,
        temporary: create.temporary,
        comment: create.comment.clone(),
        buckets,
        ..Table::new(name, columns, Storage::default())?
    };
    if let Some(like) = like {
        table.columns.clone_from(&like.columns);
        table.partition_columns.clone_from(&like.partition_columns);
        table.buckets.clone_from(&like.buckets);
    }
    table.storage = match like.filter(|_| create.storage.place.is_none()) {
        Some(like) => like.storage.clone(),
        None => storage_of(&create.storage),
    };
    set_properties(&mut table, &create.properties)?;
    let table = table
        .with_format()
        .map_err(|error| match &create.storage.place {
            Some(place) => error.at(place.clone()),
            None => error,
        })?;
    check_columns(&table)?;
    Ok(table)
}

fn storage_of(clauses: &hiveql::Storage) -> Storage {
    let mut storage = Storage::default();
    if let Some(stored_as) = &clauses.stored_as {
        set_file_format(&mut storage, stored_as);
    }
    storage.serde.clone_from(&clauses.serde);
    storage.serde_properties = clauses.serde_properties.iter().cloned().collect();
    storage
}

pub(super) fn set_file_format(storage: &mut Storage, stored_as: &StoredAs) {
    (
        storage.stored_as,
        storage.input_format,
        storage.output_format,
    ) = match stored_as.clone() {
        StoredAs::Named(word) => (Some(word), None, None),
        StoredAs::Classes { input, output } => (None, Some(input), Some(output)),
    };
}

/// Sets TBLPROPERTIES. Hive keeps a table's comment, and whether it is external, among them.
pub(super) fn set_properties(table: &mut Table, properties: &hiveql::Properties) -> Result<()> {
    for (key, value) in properties {
        let is_true = value.eq_ignore_ascii_case("true");
        match key.as_str() {
            "comment" => table.comment = Some(value.clone()),
            "EXTERNAL" => table.external = is_true,
            "transactional" if is_true && table.location.is_some() => {
                return Err(Error::unsupported(
                    "reading the files of a transactional table",
                ));
            }
            _ => drop(table.properties.insert(key.clone(), value.clone())),
        }
    }
    Ok(())
}

pub(super) fn check_columns(table: &Table) -> Result<()> {
    if table.columns.is_empty() {
        return Err(Error::invalid(format!("{} has no columns", table.name)));
    }
    if table.temporary && table.is_partitioned() {
        return Err(Error::invalid("a temporary table cannot have partitions"));
    }
    check_distinct(table.all_columns())?;
    if let Some(column) = table
        .columns
        .iter()
        .find(|column| column.ty == HiveType::Void)
    {
        return Err(
            Error::invalid(format!("the column {} has no type", column.name))
                .help("write CAST(NULL AS STRING)"),
        );
    }
    let is_nested = |column: &&Column| column.ty.to_arrow().is_nested();
    if let Some(column) = table.partition_columns.iter().find(is_nested) {
        return Err(Error::invalid(format!(
            "the partition column {} cannot be of type {}",
            column.name, column.ty
        )));
    }
    let mut clustered = table.buckets.iter().flat_map(|buckets| &buckets.columns);
    match clustered.find(|name| !table.columns.iter().any(|column| column.name == **name)) {
        Some(name) => Err(Error::invalid(format!(
            "{} is clustered by {name}, which is not among its columns",
            table.name
        ))),
        None => Ok(()),
    }
}

fn check_distinct<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Result<()> {
    let mut names = HashSet::new();
    match columns
        .into_iter()
        .find(|column| !names.insert(&column.name))
    {
        Some(column) => Err(Error::invalid(format!(
            "there are two columns called {}",
            column.name
        ))),
        None => Ok(()),
    }
}

fn columns_of(planned: &Planned) -> Result<Vec<Column>> {
    let fields = planned.names.iter().zip(planned.plan.schema().fields());
    (fields.zip(&planned.declared))
        .map(|((name, field), declared)| {
            let plain = || HiveType::from_arrow(field.data_type());
            Ok(Column {
                name: name.to_lowercase(),
                ty: declared.clone().map_or_else(plain, Ok)?,
                comment: None,
            })
        })
        .collect()
}

pub(super) fn view(create: &CreateView, context: &Context) -> Result<()> {
    let (txn, name) = (context.txn, create.name.resolve(context.database));
    require_database(txn, &name.database)?;
    let mut view = view_of(create, context.database);
    if let Some(known) = txn.declared().views.get(&name) {
        let same = known.sql.split_whitespace().eq(view.sql.split_whitespace());
        return if same || create.if_not_exists {
            Ok(())
        } else {
            Err(declared(name))
        };
    }
    if txn.table(&name).is_some() || (txn.view(&name).is_some() && !create.or_replace) {
        return if create.if_not_exists {
            Ok(())
        } else {
            Err(exists(&name))
        };
    }
    view.columns = named(columns_of(&(context.plan)(&create.query)?)?, &view)?;
    check_distinct(&view.columns)?;
    refuse_cycle(&name, &create.query, context.database, context)?;
    txn.put_view(view)
}

/// Refuses a new definition of the view `name` that reads the view itself. It has been planned,
/// so the views that it reads hold no other cycle.
fn refuse_cycle(
    name: &TableName,
    query: &hiveql::Query,
    database: &str,
    context: &Context,
) -> Result<()> {
    for read in query.tables().iter().map(|table| table.resolve(database)) {
        if read == *name {
            return Err(Error::invalid(format!("the view {name} would read itself")));
        }
        if let Some(view) = context.txn.view(&read) {
            refuse_cycle(
                name,
                &hiveql::Query::parse(&read.to_string(), &view.sql)?,
                &view.database,
                context,
            )?;
        }
    }
    Ok(())
}

/// The view that `create` defines, with only the columns that it names.
pub(super) fn view_of(create: &CreateView, database: &str) -> View {
    let columns = create.columns.iter().map(|(name, comment)| Column {
        name: name.text.clone(),
        ty: HiveType::Void,
        comment: comment.clone(),
    });
    View {
        name: create.name.resolve(database),
        sql: create.sql.clone(),
        database: database.to_owned(),
        columns: columns.collect(),
        comment: create.comment.clone(),
        properties: Properties::from_iter(create.properties.iter().cloned()),
    }
}

/// The columns of a view. A declared one must be planned for them.
pub(super) fn view_columns(view: &View, context: &Context) -> Result<Vec<Column>> {
    if !context.txn.declared().views.contains_key(&view.name) {
        return Ok(view.columns.clone());
    }
    let [database, table] =
        [&view.name.database, &view.name.table].map(|name| hiveql::quote_name(name));
    let query = hiveql::Query::parse(
        &view.name.to_string(),
        &format!("SELECT * FROM {database}.{table}"),
    )?;
    named(columns_of(&(context.plan)(&query)?)?, view)
}

/// The `columns` of a view's query, under the names that the view gives them, if it gives any.
fn named(columns: Vec<Column>, view: &View) -> Result<Vec<Column>> {
    if view.columns.is_empty() {
        return Ok(columns);
    }
    if view.columns.len() != columns.len() {
        return Err(Error::invalid(format!(
            "the view names {} columns, and its query has {}",
            view.columns.len(),
            columns.len()
        )));
    }
    Ok(view
        .columns
        .iter()
        .zip(columns)
        .map(|(name, column)| Column {
            ty: column.ty,
            ..name.clone()
        })
        .collect())
}
