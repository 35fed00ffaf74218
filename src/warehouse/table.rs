//! What a table is: its columns, its format and where it lies.
//!
//! A table is stored as its DDL gave it, and its [`Format`] is always derived from that.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::formats::{Format, Properties, Storage};
use crate::error::Result;
use crate::types::{Column, TableName};

/// A table's definition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Table {
    /// Its database and name.
    pub name: TableName,
    /// The columns that its files hold.
    pub columns: Vec<Column>,
    /// The columns whose values are in the names of its directories.
    pub partition_columns: Vec<Column>,
    /// `ROW FORMAT` and `STORED AS`, as written.
    pub storage: Storage,
    /// What `storage` and `properties` come to; see [`Table::with_format`].
    #[serde(skip, default = "underived")]
    pub format: Format,
    /// `LOCATION`, as written. Without one, the table lies in its database's directory.
    pub location: Option<String>,
    /// Whether its files outlive it.
    pub external: bool,
    /// Whether it ends with the session.
    #[serde(skip)]
    pub temporary: bool,
    /// Whether the project's `sql/*.sql` declares it, so that its partitions are its directories.
    #[serde(skip)]
    pub declared: bool,
    /// `CLUSTERED BY`.
    pub buckets: Option<Buckets>,
    /// `TBLPROPERTIES`.
    pub properties: Properties,
    /// `COMMENT`.
    pub comment: Option<String>,
}

/// `CLUSTERED BY (columns) INTO count BUCKETS`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buckets {
    /// The columns that choose a row's bucket.
    pub columns: Vec<String>,
    /// How many buckets there are.
    pub count: u32,
}

fn underived() -> Format {
    Format::Parquet
}

impl Table {
    /// A managed, unpartitioned table in its database's directory.
    pub fn new(name: TableName, columns: Vec<Column>, storage: Storage) -> Result<Self> {
        Self {
            name,
            columns,
            partition_columns: Vec::new(),
            storage,
            format: underived(),
            location: None,
            external: false,
            temporary: false,
            declared: false,
            buckets: None,
            properties: Properties::new(),
            comment: None,
        }
        .with_format()
    }

    /// Derives the format again, after a change to the storage, the properties or the columns.
    pub fn with_format(mut self) -> Result<Self> {
        self.format = Format::new(&self.storage, &self.properties)?;
        self.format.adapt_columns(&mut self.columns);
        Ok(self)
    }

    /// The columns of `SELECT *`: those of the files, then the partition columns.
    pub fn all_columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().chain(&self.partition_columns)
    }

    /// The schema of `SELECT *`.
    pub fn schema(&self) -> SchemaRef {
        schema_of(self.all_columns())
    }

    /// The schema of the table's files.
    pub fn data_schema(&self) -> SchemaRef {
        schema_of(self.columns.iter())
    }

    /// Whether a file of `other` is, as it stands, a file of this table.
    pub fn stores_like(&self, other: &Self) -> bool {
        self.format == other.format && Self::same_shape(&self.columns, &other.columns)
    }

    /// Whether two lists of columns differ at most in their comments.
    pub fn same_shape(a: &[Column], b: &[Column]) -> bool {
        a.len() == b.len()
            && a.iter()
                .zip(b)
                .all(|(a, b)| a.name == b.name && a.ty == b.ty)
    }

    /// Whether the table has partition columns.
    pub fn is_partitioned(&self) -> bool {
        !self.partition_columns.is_empty()
    }

    /// Whether each of its partitions is the files and folders with one day in their names, such
    /// as `customers_2024-01-31.csv`. Such a table can only be read.
    pub fn has_days_in_names(&self) -> bool {
        let scheme = self.properties.get("lalian.partitions");
        self.declared
            && self.partition_columns.len() == 1
            && scheme.is_some_and(|scheme| scheme == "day-in-name")
    }

    /// Whether its files lie in no directory of its own, but go when the session ends.
    pub fn is_scratch(&self) -> bool {
        self.temporary && self.location.is_none()
    }
}

fn schema_of<'a>(columns: impl Iterator<Item = &'a Column>) -> SchemaRef {
    let fields = columns.map(|column| Field::new(&column.name, column.ty.to_arrow(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)?
            .with_format()
            .map_err(serde::de::Error::custom)
    }
}
