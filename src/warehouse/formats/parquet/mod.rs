//! Parquet: files that Hive 2.3, Spark and DuckDB read, and whatever those or pandas wrote.
//!
//! Writing goes from [`write`](mod@write), which lays out the file, to [`strings`] or [`leaves`]
//! for each column. Reading goes from [`read`](mod@read) through [`prune`](mod@prune) and
//! [`filter`] to [`file`](mod@file), which decodes. A value is read as it was written, or is an
//! error that names its file and column.

mod export;
mod file;
mod filter;
mod hybrid;
mod leaves;
mod patch;
mod prune;
mod read;
mod schema;
mod strings;
mod write;

pub use self::export::{EncodedGroup, Export};
pub use self::patch::patch;
pub(super) use self::read::read;
pub use self::write::BLOOM_FILTER_COLUMNS;
use self::write::Writer;
pub(super) use self::write::compression;
use super::columnar::Grouped;
use super::{Encoder, Sink};
use crate::error::Result;
use crate::warehouse::Table;

/// Starts a file of `table`.
pub(super) fn encoder(table: &Table, sink: Sink) -> Result<Box<dyn Encoder>> {
    Writer::of_table(table, sink).map(Grouped::encoder)
}
