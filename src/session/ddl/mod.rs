//! The statements that define, change and list databases, tables and partitions.
//!
//! Each does to a [`Transaction`] what it does in Hive, and gives Hive's rows. The exception is
//! what the project declares ([`declare_all`]): a statement that would only repeat a declaration passes, so that
//! a whole script can be pasted, and one that would contradict it is refused.

mod alter;
mod create;
mod declare;
mod describe;
mod drop;
mod load;
mod partitions;
mod show;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};

pub use self::create::create_table_as;
pub use self::declare::declare_all;
pub use self::partitions::partition_value;
use crate::error::{Error, Result};
use crate::hiveql::{Name, Planned, Query, Statement, TableRef};
use crate::warehouse::{Database, Table, Transaction};

/// What a statement runs in.
pub struct Context<'a> {
    /// The transaction that it reads and changes.
    pub txn: &'a Transaction,
    /// The database in use.
    pub database: &'a str,
    /// Plans a query, to check a view and learn its columns.
    pub plan: &'a dyn Fn(&Query) -> Result<Planned>,
}

impl Context<'_> {
    fn table(&self, table: &TableRef) -> Result<Arc<Table>> {
        self.txn
            .require_table(&table.resolve(self.database))
            .map_err(at(table))
    }
}

/// For `map_err`: points an error at the name of a table.
fn at(table: &TableRef) -> impl FnOnce(Error) -> Error {
    |error| error.at(table.place.clone())
}

/// Whether [`execute`] needs a transaction that can write for `statement`.
pub fn writes(statement: &Statement) -> bool {
    match statement {
        Statement::CreateTable(create) => !create.temporary || create.location.is_some(),
        Statement::Msck { add, drop, .. } => *add || *drop,
        Statement::CreateDatabase(_)
        | Statement::DropDatabase { .. }
        | Statement::AlterDatabase { .. }
        | Statement::DropTable { .. }
        | Statement::CreateView(_)
        | Statement::DropView { .. }
        | Statement::Alter(_)
        | Statement::Truncate { .. }
        | Statement::Load(_) => true,
        _ => false,
    }
}

/// Runs any statement that runs no query and changes no setting, and returns its rows if it has any.
pub fn execute(statement: &Statement, context: &Context) -> Result<Option<RecordBatch>> {
    let silent = |done: Result<()>| done.map(|()| None);
    match statement {
        Statement::CreateDatabase(create) => silent(create::database(create, context)),
        Statement::CreateTable(create) => {
            silent(create::table(create, context).map_err(at(&create.name)))
        }
        Statement::CreateView(create) => {
            silent(create::view(create, context).map_err(at(&create.name)))
        }
        Statement::DropDatabase {
            name,
            if_exists,
            cascade,
        } => silent(
            drop::database(name, *if_exists, *cascade, context)
                .map_err(|error| error.at(name.place.clone())),
        ),
        Statement::DropTable { table, if_exists } => {
            silent(drop::table(table, *if_exists, context).map_err(at(table)))
        }
        Statement::DropView { view, if_exists } => {
            silent(drop::view(view, *if_exists, context).map_err(at(view)))
        }
        Statement::Truncate { table, partition } => {
            silent(drop::truncate(table, partition, context).map_err(at(table)))
        }
        Statement::AlterDatabase { name, properties } => {
            silent(alter::database(name, properties, context))
        }
        Statement::Alter(alter) => {
            silent(alter::table_or_view(alter, context).map_err(at(&alter.table)))
        }
        Statement::Msck { table, add, drop } => {
            partitions::check(&*context.table(table)?, *add, *drop, context.txn)
        }
        Statement::Analyze(table) => silent(context.table(table).map(|_| ())),
        Statement::Load(load) => silent(load::load(load, context).map_err(at(&load.table))),
        Statement::Show(show) => show::show(show, context).map(Some),
        Statement::Describe(describe) => describe::table(describe, context).map(Some),
        Statement::DescribeDatabase { name, extended } => {
            describe::database(name, *extended, context).map(Some)
        }
        Statement::DescribeFunction(name) => describe::function(name).map(Some),
        _ => Err(Error::unsupported("this statement, here,")),
    }
}

/// Refuses a database that does not exist.
pub fn check_database(txn: &Transaction, name: &Name) -> Result<()> {
    require_database(txn, &name.text)
        .map(|_| ())
        .map_err(|error| error.at(name.place.clone()))
}

fn require_database(txn: &Transaction, name: &str) -> Result<Database> {
    txn.database(name).ok_or_else(|| {
        Error::invalid(format!("there is no database {name}")).suggest(name, txn.databases())
    })
}

/// The refusal of a change to something that the project declares.
fn declared(name: impl std::fmt::Display) -> Error {
    Error::invalid(format!(
        "a script cannot drop or change {name}, which the project declares"
    ))
    .help("edit its declaration in sql/ instead")
}

/// A result of text columns with these `names`.
fn rows<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<RecordBatch> {
    let rows: Vec<_> = rows.into_iter().collect();
    let columns = names.into_iter().enumerate().map(|(index, name)| {
        let values = StringArray::from_iter_values(rows.iter().map(|row| &row[index]));
        (name, Arc::new(values) as ArrayRef, true)
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// A result of one text column.
fn lines(name: &str, lines: impl IntoIterator<Item = String>) -> Result<RecordBatch> {
    rows([name], lines.into_iter().map(|line| [line]))
}
