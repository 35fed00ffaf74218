//! Statements as plain data.
//!
//! Names are in lower case, as Hive folds them, and keep their [`Place`] so that whoever runs a
//! statement can point at the word that is wrong. Nothing here has been checked against a catalog.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;

use super::Query;
use crate::error::{Error, Place, Result};
use crate::types::{Column, TableName};

/// Keys and values, as TBLPROPERTIES and its like give them, in the order written.
pub type Properties = Vec<(String, String)>;

/// One statement of a script.
#[derive(Debug, Clone)]
pub enum Statement {
    /// `SET key=value`. The key keeps its prefix, such as `hivevar:`.
    Set { key: String, value: String },
    /// `SET key`, or a bare `SET`, which lists every variable.
    ShowVariable(Option<String>),
    /// `RESET [key ...]`; no key means every setting.
    Reset(Vec<String>),
    /// `USE database`.
    Use(Name),
    /// `EXIT` or `QUIT`: the script ends here, successfully.
    Quit,
    /// `CREATE DATABASE`.
    CreateDatabase(CreateDatabase),
    /// `DROP DATABASE`.
    DropDatabase {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    /// `ALTER DATABASE name SET DBPROPERTIES (..)`.
    AlterDatabase { name: Name, properties: Properties },
    /// `CREATE TABLE`, in all its forms.
    CreateTable(Box<CreateTable>),
    /// `DROP TABLE`.
    DropTable { table: TableRef, if_exists: bool },
    /// `CREATE VIEW`, and `ALTER VIEW .. AS`, which is `or_replace`.
    CreateView(Box<CreateView>),
    /// `DROP VIEW`.
    DropView { view: TableRef, if_exists: bool },
    /// `ALTER TABLE` or `ALTER VIEW`.
    Alter(Box<Alter>),
    /// `TRUNCATE TABLE t [PARTITION (..)]`.
    Truncate {
        table: TableRef,
        partition: PartitionValues,
    },
    /// `MSCK [REPAIR] TABLE t [ADD|DROP|SYNC PARTITIONS]`, or `ALTER TABLE t RECOVER PARTITIONS`.
    /// Without REPAIR both flags are false, and the differences are only reported.
    Msck {
        table: TableRef,
        add: bool,
        drop: bool,
    },
    /// `ANALYZE TABLE t .. COMPUTE STATISTICS`, which changes no result.
    Analyze(TableRef),
    /// `LOAD DATA`.
    Load(Load),
    /// `SHOW ..`.
    Show(Show),
    /// `DESCRIBE [EXTENDED|FORMATTED] t [PARTITION (..)] [column]`.
    Describe(Describe),
    /// `DESCRIBE DATABASE [EXTENDED] name`.
    DescribeDatabase { name: Name, extended: bool },
    /// `DESCRIBE FUNCTION [EXTENDED] name`.
    DescribeFunction(Name),
    /// `EXPLAIN statement`.
    Explain(Box<Statement>),
    /// A query whose rows are printed.
    Query(Query),
    /// One INSERT, or the several of a multi-insert, which all read the tables as they were before.
    Insert(Vec<Insert>),
}

/// A name in lower case, and where it stands.
#[derive(Debug, Clone)]
pub struct Name {
    /// The name, without backticks.
    pub text: String,
    /// Where it was written.
    pub place: Place,
}

impl Name {
    /// Refuses the second of two equal names.
    pub(super) fn check_distinct<'a>(names: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let mut seen = HashSet::new();
        match names.into_iter().find(|name| !seen.insert(&name.text)) {
            Some(name) => {
                Err(Error::invalid(format!("`{name}` is given twice")).at(name.place.clone()))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A table or view as a statement names it.
#[derive(Debug, Clone)]
pub struct TableRef {
    /// The database, if one was written.
    pub database: Option<String>,
    /// The table.
    pub table: String,
    /// Where it was written.
    pub place: Place,
}

impl TableRef {
    /// The full name, where `current` is the database in use.
    pub fn resolve(&self, current: &str) -> TableName {
        TableName::new(self.database.as_deref().unwrap_or(current), &self.table)
    }
}

impl fmt::Display for TableRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(database) = &self.database {
            write!(f, "{database}.")?;
        }
        f.write_str(&self.table)
    }
}

/// `PARTITION (a='x', b)` in the order written; empty where there is no such clause.
/// Only INSERT leaves a value out, for a dynamic column.
pub type PartitionValues = Vec<(Name, Option<String>)>;

/// `CREATE DATABASE`.
#[derive(Debug, Clone)]
pub struct CreateDatabase {
    pub name: Name,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub properties: Properties,
}

/// `CREATE TABLE`. At most one of `columns`, `like` and `query` is given, and no column name repeats.
#[derive(Debug, Clone)]
pub struct CreateTable {
    pub name: TableRef,
    pub external: bool,
    pub temporary: bool,
    pub if_not_exists: bool,
    pub columns: Vec<Column>,
    /// `LIKE other`.
    pub like: Option<TableRef>,
    /// `AS SELECT ..`.
    pub query: Option<Query>,
    pub comment: Option<String>,
    pub partition_columns: Vec<Column>,
    /// `CLUSTERED BY (..) INTO n BUCKETS`.
    pub buckets: Option<Buckets>,
    pub storage: Storage,
    pub location: Option<String>,
    pub properties: Properties,
}

/// `CLUSTERED BY (columns) [SORTED BY (..)] INTO count BUCKETS`.
#[derive(Debug, Clone)]
pub struct Buckets {
    pub columns: Vec<Name>,
    pub count: u32,
}

/// `ROW FORMAT` and `STORED AS`, as written.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    /// The class of `ROW FORMAT SERDE`.
    pub serde: Option<String>,
    /// `WITH SERDEPROPERTIES`, or `ROW FORMAT DELIMITED` under the keys that Hive stores it by:
    /// `field.delim`, `serialization.format`, `escape.delim`, `colelction.delim` (Hive's spelling),
    /// `mapkey.delim`, `line.delim` and `serialization.null.format`.
    pub serde_properties: Properties,
    /// `STORED AS`.
    pub stored_as: Option<StoredAs>,
    /// The clauses, if there are any.
    pub place: Option<Place>,
}

/// What follows `STORED AS`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoredAs {
    /// A word in lower case, such as `textfile`.
    Named(String),
    /// `INPUTFORMAT 'class' OUTPUTFORMAT 'class'`.
    Classes { input: String, output: String },
}

/// `CREATE VIEW`.
#[derive(Debug, Clone)]
pub struct CreateView {
    pub name: TableRef,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// Names for the query's columns, with their comments; empty to keep the query's own.
    pub columns: Vec<(Name, Option<String>)>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub query: Query,
    /// The query's text with variables filled in, which is what the catalog keeps.
    pub sql: String,
}

/// `ALTER TABLE table [PARTITION (..)] action`.
#[derive(Debug, Clone)]
pub struct Alter {
    pub table: TableRef,
    /// Whether the statement said `ALTER VIEW`.
    pub view: bool,
    pub partition: PartitionValues,
    pub action: AlterAction,
}

/// What an [`Alter`] does.
#[derive(Debug, Clone)]
pub enum AlterAction {
    /// `RENAME TO name`.
    Rename(TableRef),
    /// `RENAME TO PARTITION (..)`.
    RenamePartition(PartitionValues),
    /// `ADD PARTITION (..) [LOCATION '..'] ..`.
    AddPartitions {
        if_not_exists: bool,
        partitions: Vec<(PartitionValues, Option<String>)>,
    },
    /// `DROP PARTITION (..), ..`: a partition goes if it meets all the conditions of one list.
    DropPartitions {
        if_exists: bool,
        partitions: Vec<Vec<PartitionCondition>>,
    },
    /// `ADD COLUMNS (..)`.
    AddColumns { columns: Vec<Column>, cascade: bool },
    /// `REPLACE COLUMNS (..)`.
    ReplaceColumns { columns: Vec<Column>, cascade: bool },
    /// `CHANGE COLUMN old new type [FIRST | AFTER other]`.
    ChangeColumn {
        old: Name,
        column: Column,
        position: Option<Position>,
        cascade: bool,
    },
    /// `SET TBLPROPERTIES (..)`.
    SetProperties(Properties),
    /// `UNSET TBLPROPERTIES [IF EXISTS] (..)`.
    UnsetProperties { keys: Vec<String>, if_exists: bool },
    /// `SET SERDE 'class' [WITH SERDEPROPERTIES (..)]`, or `SET SERDEPROPERTIES (..)` with no class.
    SetSerde {
        serde: Option<String>,
        properties: Properties,
    },
    /// `SET FILEFORMAT ..`.
    SetFileFormat(StoredAs),
    /// `SET LOCATION '..'`.
    SetLocation(String),
}

/// Where `CHANGE COLUMN` moves a column.
#[derive(Debug, Clone)]
pub enum Position {
    First,
    After(Name),
}

/// `dt < '2024-01-01'` in DROP PARTITION.
#[derive(Debug, Clone)]
pub struct PartitionCondition {
    pub column: Name,
    pub comparison: Comparison,
    pub value: String,
}

/// The operator of a [`PartitionCondition`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// Whether a partition's value that stands in this `order` to the condition's meets it.
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// `LOAD DATA [LOCAL] INPATH 'path' [OVERWRITE] INTO TABLE table [PARTITION (..)]`.
#[derive(Debug, Clone)]
pub struct Load {
    pub local: bool,
    pub path: String,
    /// Where the path was written.
    pub path_place: Place,
    pub overwrite: bool,
    pub table: TableRef,
    pub partition: PartitionValues,
}

/// `SHOW ..`. A pattern is Hive's: `*` for any text and `|` between choices.
#[derive(Debug, Clone)]
pub enum Show {
    Databases {
        pattern: Option<String>,
    },
    Tables {
        database: Option<Name>,
        pattern: Option<String>,
    },
    Views {
        database: Option<Name>,
        pattern: Option<String>,
    },
    Partitions {
        table: TableRef,
        partition: PartitionValues,
    },
    Columns(TableRef),
    CreateTable(TableRef),
    Properties {
        table: TableRef,
        key: Option<String>,
    },
    Functions {
        pattern: Option<String>,
    },
}

/// `DESCRIBE` of a table or view.
#[derive(Debug, Clone)]
pub struct Describe {
    pub table: TableRef,
    pub partition: PartitionValues,
    pub column: Option<Name>,
    /// EXTENDED or FORMATTED.
    pub detailed: bool,
}

/// One `INSERT`, with a query that is complete in itself.
#[derive(Debug, Clone)]
pub struct Insert {
    pub table: TableRef,
    pub overwrite: bool,
    /// `PARTITION (..) IF NOT EXISTS`.
    pub if_not_exists: bool,
    pub partition: PartitionValues,
    /// `INSERT INTO t (a, b)`; empty for all columns.
    pub columns: Vec<Name>,
    pub query: Query,
}
