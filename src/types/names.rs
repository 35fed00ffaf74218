//! The names of tables and partitions.
//!
//! A [`PartitionSpec`] and its directory are two spellings of one thing: any value survives
//! [`PartitionSpec::to_path`] and [`PartitionSpec::from_path`], and none can leave its table.

use std::fmt::{self, Write};
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The database in which a session starts.
pub const DEFAULT_DATABASE: &str = "default";
/// How a directory's name spells NULL.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A table's full name, in lower case. It is stored as `database.table`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TableName {
    /// The database that holds the table.
    pub database: String,
    /// The table's name within it.
    pub table: String,
}

impl TableName {
    /// The name from its two parts, in any case.
    pub fn new(database: impl AsRef<str>, table: impl AsRef<str>) -> Self {
        Self {
            database: database.as_ref().to_lowercase(),
            table: table.as_ref().to_lowercase(),
        }
    }

    /// Reads `db.table`, or `table` in `database`. Backticks are ignored.
    pub fn parse(text: &str, database: &str) -> Result<Self> {
        let bare = text.trim().replace('`', "");
        let (database, table) = bare.split_once('.').unwrap_or((database, &bare));
        if database.is_empty() || table.is_empty() || table.contains('.') {
            return Err(Error::invalid(format!("`{text}` is not a table's name"))
                .help("write TABLE or DATABASE.TABLE"));
        }
        Ok(Self::new(database, table))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, DEFAULT_DATABASE)
    }
}

impl TryFrom<String> for TableName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<TableName> for String {
    fn from(name: TableName) -> Self {
        name.to_string()
    }
}

/// The values of a partition's columns, in the table's order. It is stored as its path.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PartitionSpec(Vec<(String, Option<String>)>);

impl PartitionSpec {
    /// A spec from columns and their values. As in Hive, the empty string is NULL.
    pub fn new(pairs: impl IntoIterator<Item = (String, Option<String>)>) -> Self {
        pairs.into_iter().collect()
    }

    /// Adds a column after the others.
    pub fn push(&mut self, column: impl AsRef<str>, value: Option<String>) {
        let value = value.filter(|value| !value.is_empty() && value != DEFAULT_PARTITION);
        self.0.push((column.as_ref().to_lowercase(), value));
    }

    /// Each column with its value.
    pub fn pairs(&self) -> &[(String, Option<String>)] {
        &self.0
    }

    /// The values, in order.
    pub fn values(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(|(_, value)| value.as_deref())
    }

    /// The value of `column`, unless that is NULL or there is no such column.
    pub fn get(&self, column: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == column)?.1.as_deref()
    }

    /// Whether this is the spec of a table that has no partition columns.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every column of `part` has the same value here.
    pub fn contains(&self, part: &Self) -> bool {
        part.0.iter().all(|pair| self.0.contains(pair))
    }

    /// The directory under the table's: `dt=2018-01-01/hour=10%3A00`.
    pub fn to_path(&self) -> String {
        let mut path = String::new();
        for (column, value) in &self.0 {
            if !path.is_empty() {
                path.push('/');
            }
            escape(column, &mut path);
            path.push('=');
            escape(value.as_deref().unwrap_or(DEFAULT_PARTITION), &mut path);
        }
        path
    }

    /// The inverse of [`Self::to_path`]; `None` unless every step is `column=value`.
    pub fn from_path(path: &str) -> Option<Self> {
        path.split_terminator('/')
            .map(|step| {
                let (column, value) = step.split_once('=')?;
                Some((Self::unescape(column)?, Self::unescape(value)))
            })
            .collect()
    }

    /// The value that part of a directory's name stands for; `None` is NULL.
    pub fn unescape(text: &str) -> Option<String> {
        let decoded = percent_decode_str(text).decode_utf8();
        (!text.is_empty() && text != DEFAULT_PARTITION)
            .then(|| decoded.map_or_else(|_| text.to_owned(), String::from))
    }
}

fn escape(text: &str, path: &mut String) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            // Writing to a String cannot fail.
            let _ = write!(path, "%{:02X}", u32::from(c));
        } else {
            path.push(c);
        }
    }
}

impl FromIterator<(String, Option<String>)> for PartitionSpec {
    fn from_iter<I: IntoIterator<Item = (String, Option<String>)>>(pairs: I) -> Self {
        let mut spec = Self::default();
        for (column, value) in pairs {
            spec.push(column, value);
        }
        spec
    }
}

impl fmt::Display for PartitionSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_path())
    }
}

impl TryFrom<String> for PartitionSpec {
    type Error = Error;

    fn try_from(path: String) -> Result<Self> {
        Self::from_path(&path).ok_or_else(|| Error::Data(format!("`{path}` names no partition")))
    }
}

impl From<PartitionSpec> for String {
    fn from(spec: PartitionSpec) -> Self {
        spec.to_path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_escaped_as_in_hive() {
        let spec = PartitionSpec::new([
            ("A".into(), Some("../10:00 春%".into())),
            ("b".into(), Some(String::new())),
        ]);
        let path = "a=..%2F10%3A00 春%25/b=__HIVE_DEFAULT_PARTITION__";
        assert_eq!(spec.to_path(), path);
        assert_eq!(PartitionSpec::from_path(path), Some(spec));
        assert_eq!(PartitionSpec::from_path(""), Some(PartitionSpec::default()));
        assert_eq!(PartitionSpec::from_path("20180101"), None);
    }

    #[test]
    fn a_bare_table_is_in_the_given_database() {
        let parse = |text| TableName::parse(text, "ods").map(String::from).ok();
        assert_eq!(parse("Orders").as_deref(), Some("ods.orders"));
        assert_eq!(parse("`dw`.`order`").as_deref(), Some("dw.order"));
        assert_eq!(parse("a.b.c"), None);
    }
}
