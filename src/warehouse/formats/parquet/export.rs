//! One file that belongs to no table, whose row groups can be encoded side by side.
//!
//! Its timestamps are 64-bit, since pandas and Polars read an INT96 after 2262 wrongly.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Fields;
use datafusion::parquet::file::metadata::RowGroupMetaData;

use super::file::byte_range;
use super::schema::{Timestamps, for_writing};
use super::write::Writer;
use crate::error::Result;
use crate::warehouse::formats::Properties;
use crate::warehouse::formats::columnar::{GroupWriter, size_of_rows};

/// A row group in memory.
pub struct EncodedGroup {
    bytes: Vec<u8>,
    groups: Vec<RowGroupMetaData>,
}

impl EncodedGroup {
    /// Encodes `batches`, which hold `columns` and at least one row.
    pub fn new(columns: &Fields, batches: &[RecordBatch]) -> Result<Self> {
        let size = batches.iter().map(size_of_rows).sum();
        let mut writer = writer(columns, Vec::with_capacity(size))?;
        writer.write_group(batches)?;
        let (bytes, groups) = writer.into_parts()?;
        Ok(Self { bytes, groups })
    }
}

/// The file.
pub struct Export<W: Write>(Writer<W>);

impl<W: Write + Send> Export<W> {
    /// Starts a file of `columns`.
    pub fn new(columns: &Fields, sink: W) -> Result<Self> {
        writer(columns, sink).map(Self)
    }

    /// Appends a row group of the same columns.
    pub fn append(&mut self, encoded: &EncodedGroup) -> Result<()> {
        for group in &encoded.groups {
            for chunk in group.columns() {
                let range = byte_range(chunk);
                let pages = &encoded.bytes[range.start as usize..range.end as usize];
                self.0.copy_leaf(chunk, pages, &[])?;
            }
            self.0.end_group(group.num_rows() as usize)?;
        }
        Ok(())
    }

    /// Where the bytes go.
    pub fn sink(&self) -> &W {
        self.0.sink()
    }

    /// Writes the footer.
    pub fn finish(self) -> Result<()> {
        self.0.finish()
    }
}

fn writer<W: Write + Send>(columns: &Fields, sink: W) -> Result<Writer<W>> {
    Writer::new(
        for_writing(columns, Timestamps::Int64)?,
        &Properties::new(),
        sink,
    )
}
