//! File formats: which one a table's DDL names, and how each is read and written.
//!
//! A file is read in [`Piece`]s, byte ranges that are cut without looking inside it. Every row
//! belongs to exactly one piece, so the pieces in order give the file's rows in order.

pub(super) mod charset;
pub(super) mod columnar;
mod options;
mod orc;
pub mod parquet;
mod storage;
mod text;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::object_store::ObjectStore;
use datafusion::object_store::path::Path;
use datafusion::physical_expr::PhysicalExpr;
use futures::stream::BoxStream;

pub use self::options::{CsvOptions, JsonOptions, TextOptions};
pub use self::storage::{Properties, Storage};
pub(super) use self::text::parse_values;
use super::Table;
use crate::error::{Error, Result};
use crate::types::{Column, HiveType, Zone};

/// How a table's rows lie in its files. [`Format::new`] reads it from DDL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Format {
    /// Hive's delimited text, in which quotes are ordinary characters.
    Text(TextOptions),
    /// Text with quoted fields.
    OpenCsv(CsvOptions),
    /// One JSON object on each line.
    Json(JsonOptions),
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
}

/// A byte range of one file.
///
/// It holds the lines, row groups or stripes that begin within the range, so it may hold none.
#[derive(Debug, Clone)]
pub struct Piece {
    /// The store that has the file.
    pub store: Arc<dyn ObjectStore>,
    /// The file's path in the store.
    pub path: Path,
    /// The file as an error names it.
    pub shown: String,
    /// The size of the whole file.
    pub size: u64,
    /// Whether lalian wrote the file, so that no line of it is a stray header or a stray blank.
    pub own: bool,
    /// The part to read.
    pub range: Range<u64>,
}

/// What a scan wants from each of its pieces.
#[derive(Debug, Clone)]
pub struct ReadRequest {
    /// The table that the files belong to.
    pub table: Arc<Table>,
    /// Positions in `table.columns`, ascending. With none, batches carry only a row count.
    pub projection: Vec<usize>,
    /// The schema of every batch: the projected columns.
    pub schema: SchemaRef,
    /// A condition over all of `table.columns`, projected or not, that every row returned meets.
    /// Only a format that [applies predicates](Format::applies_predicates) is given one.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    /// Whether what Hive would turn into wrong rows is an error.
    pub strict: bool,
    /// The session's zone, in which an instant is read if its file names no zone.
    pub zone: Zone,
    /// The number of rows to aim at in a batch.
    pub batch_rows: usize,
}

impl ReadRequest {
    /// Refuses a file that `has` none of the table's columns, which would give rows of NULLs.
    fn check_fits(&self, has: impl Fn(usize) -> bool) -> Result<()> {
        if self.strict && !(0..self.table.columns.len()).any(has) {
            return Err(crate::Error::Data(format!(
                "it has none of the columns of {}; declare them by the names that the file has",
                self.table.name
            )));
        }
        Ok(())
    }
}

/// The rows of a piece, in order. Nothing is read until the stream is polled.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Where an [`Encoder`] puts its bytes.
pub type Sink = Box<dyn Write + Send>;

/// Turns batches of a table's data columns into one file.
pub trait Encoder: Send {
    /// Appends rows.
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Hands the rows so far to the sink, and frees their memory.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Completes the file and flushes the sink.
    fn finish(self: Box<Self>) -> Result<()>;
}

impl Format {
    /// Whether the reader applies [`ReadRequest::predicate`].
    pub fn applies_predicates(&self) -> bool {
        matches!(self, Self::Parquet)
    }

    /// Whether a file's values go to the columns of their names, and not by position.
    pub fn matches_by_name(&self) -> bool {
        match self {
            Self::Text(_) => false,
            Self::OpenCsv(options) => options.by_name,
            Self::Json(_) | Self::Parquet | Self::Orc => true,
        }
    }

    /// Refuses a table whose files cannot be written as its definition says.
    pub fn check_encodable(&self, table: &Table) -> Result<()> {
        // Hive takes the nth file of such a table for its nth bucket. Only one that a script made
        // in its default place is sure to be in no metastore.
        if table.buckets.is_some() && (table.declared || table.location.is_some()) {
            let help = format!(
                "lalian's files are not buckets, so Hive would sample and join them wrongly; remove \
                 CLUSTERED BY from {0}, and in Hive run ALTER TABLE {0} NOT CLUSTERED",
                table.name
            );
            return Err(Error::unsupported("writing a table with CLUSTERED BY").help(help));
        }
        match self {
            Self::Parquet => parquet::compression(&table.properties).map(drop),
            Self::Orc => orc::compression(table).map(drop),
            _ => Ok(()),
        }
    }

    /// Gives `columns` the types that the format reads: to OpenCSVSerde every column is a STRING.
    pub fn adapt_columns(&self, columns: &mut [Column]) {
        if let Self::OpenCsv(_) = self {
            for column in columns {
                column.ty = HiveType::String;
            }
        }
    }

    /// Cuts the file called `name` into ranges that can be read side by side.
    pub fn split(&self, name: &str, size: u64) -> Vec<Range<u64>> {
        const MIB: u64 = 1 << 20;
        let step = match self {
            Self::Parquet | Self::Orc => 16 * MIB,
            _ if text::is_splittable(self, name) => 4 * MIB,
            _ => u64::MAX,
        };
        let count = size.div_ceil(step);
        let step = size.div_ceil(count.max(1));
        (0..count)
            .map(|index| index * step..size.min((index + 1) * step))
            .collect()
    }

    /// Reads the rows of `piece`.
    pub fn read(&self, piece: Piece, request: Arc<ReadRequest>) -> Batches {
        match self {
            Self::Parquet => parquet::read(piece, request),
            Self::Orc => orc::read(piece, request),
            Self::Text(options) => text::read_delimited(options, piece, request),
            Self::OpenCsv(options) => text::read_csv(options, piece, request),
            Self::Json(options) => text::read_json(options, piece, request),
        }
    }

    /// Starts a file of `table`. Where `strict`, a value that would not read back is an error.
    pub fn encoder(&self, table: &Table, strict: bool, sink: Sink) -> Result<Box<dyn Encoder>> {
        match self {
            Self::Parquet => parquet::encoder(table, sink),
            Self::Orc => orc::encoder(table, sink),
            Self::Text(options) => text::delimited_encoder(options, table, strict, sink),
            Self::OpenCsv(options) => text::csv_encoder(options, table, strict, sink),
            Self::Json(options) => text::json_encoder(options, table, strict, sink),
        }
    }

    /// The extension of the files that lalian writes, without its dot.
    pub fn extension(&self) -> &'static str {
        match self {
            Self::Text(_) => "txt",
            Self::OpenCsv(_) => "csv",
            Self::Json(_) => "json",
            Self::Parquet => "parquet",
            Self::Orc => "orc",
        }
    }
}
