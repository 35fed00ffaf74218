//! Lays out a Parquet file: column chunks, each row group's bloom filters, and the footer.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};

use datafusion::parquet::basic::Compression;
use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::column::writer::get_column_writer;
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter,
    RowGroupMetaData,
};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use datafusion::parquet::schema::types::{ColumnDescPtr, SchemaDescPtr, SchemaDescriptor};

use super::{leaves, schema, strings};
use crate::error::{Error, Result};
use crate::warehouse::Table;
use crate::warehouse::formats::Properties;
use crate::warehouse::formats::columnar::dictionary::as_bytes;
use crate::warehouse::formats::columnar::{GROUP_ROWS, GroupWriter, chunks, joined, sink_error};

/// How a footer names its writer. Hive shifts timestamps by its zone only for `parquet-mr`.
pub const CREATED_BY: &str = "lalian version ";
/// The footer key by which Hive says that dates are Gregorian in every year.
pub const PROLEPTIC: &str = "writer.date.proleptic";
/// The table property that lists the columns with bloom filters, separated by commas.
pub const BLOOM_FILTER_COLUMNS: &str = "parquet.bloom.filter.columns";

/// A Parquet file being written, one row group at a time and each column after the one before.
pub struct Writer<W: Write> {
    out: TrackedWrite<W>,
    schema: SchemaDescPtr,
    compression: Compression,
    bloom_columns: Vec<String>,
    groups: Vec<RowGroupMetaData>,
    /// The chunks of the row group in progress, each with its bloom filter as bytes, if any.
    chunks: Vec<(ColumnChunkMetaData, Vec<u8>)>,
}

impl<W: Write + Send> Writer<W> {
    /// Starts a file of `schema`, as the table `properties` ask.
    pub fn new(schema: SchemaDescriptor, properties: &Properties, sink: W) -> Result<Self> {
        let names = properties.get(BLOOM_FILTER_COLUMNS).into_iter();
        let mut writer = Self {
            out: TrackedWrite::new(sink),
            schema: Arc::new(schema),
            compression: compression(properties)?,
            bloom_columns: (names.flat_map(|names| names.split(',')))
                .map(|name| name.trim().to_lowercase())
                .collect(),
            groups: Vec::new(),
            chunks: Vec::new(),
        };
        writer.put(b"PAR1")?;
        Ok(writer)
    }

    /// Starts a file of `table`.
    pub fn of_table(table: &Table, sink: W) -> Result<Self> {
        Self::new(schema::of_table(table)?, &table.properties, sink)
    }

    /// Where the bytes go.
    pub fn sink(&self) -> &W {
        self.out.inner()
    }

    /// The sink and the row groups in it, without a footer.
    pub fn into_parts(self) -> Result<(W, Vec<RowGroupMetaData>)> {
        Ok((self.out.into_inner()?, self.groups))
    }

    /// Encodes the next top-level column of the row group from `chunks`.
    pub fn encode_column(&mut self, chunks: &[ArrayRef]) -> Result<()> {
        let text: Option<Vec<_>> = chunks.iter().map(as_bytes).collect();
        if let Some(text) = text.filter(|_| strings::supports(self.compression)) {
            let column = self.next_leaf()?;
            let bloom = self.has_bloom_filter(&column);
            let (metadata, filter) =
                strings::write(&mut self.out, column, &text, self.compression, bloom)?;
            return self.add_chunk(metadata, filter);
        }
        for leaf in leaves::leaves(&joined(chunks)?)? {
            let column = self.next_leaf()?;
            let properties = Arc::new(self.leaf_properties(&column));
            let pages = Box::new(SerializedPageWriter::new(&mut self.out));
            let mut writer = get_column_writer(column, properties, pages);
            leaf.write(&mut writer)?;
            let written = writer.close()?;
            self.add_chunk(written.metadata, written.bloom_filter)?;
        }
        Ok(())
    }

    /// Takes the next leaf of the row group from another file: its `pages` and its bloom `filter`.
    pub fn copy_leaf(
        &mut self,
        chunk: &ColumnChunkMetaData,
        pages: &[u8],
        filter: &[u8],
    ) -> Result<()> {
        let start = chunk
            .dictionary_page_offset()
            .unwrap_or(chunk.data_page_offset());
        let shift = self.out.bytes_written() as i64 - start;
        let moved = (chunk.clone().into_builder())
            .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|at| at + shift))
            .set_data_page_offset(chunk.data_page_offset() + shift);
        self.chunks.push((moved.build()?, filter.to_vec()));
        self.put(pages)
    }

    /// Ends the row group, which has `rows` rows in each column.
    pub fn end_group(&mut self, rows: usize) -> Result<()> {
        let mut columns = Vec::with_capacity(self.chunks.len());
        for (chunk, filter) in std::mem::take(&mut self.chunks) {
            let place = (self.out.bytes_written() as i64, filter.len() as i32);
            let (offset, length) = (!filter.is_empty()).then_some(place).unzip();
            self.put(&filter)?;
            let statistics = chunk.statistics().cloned().map(readable_by_hive);
            let mut chunk = chunk.into_builder().set_bloom_filter_offset(offset);
            if let Some(statistics) = statistics {
                chunk = chunk.set_statistics(statistics);
            }
            columns.push(chunk.set_bloom_filter_length(length).build()?);
        }
        let bytes = columns.iter().map(|c| c.uncompressed_size()).sum();
        let group = RowGroupMetaData::builder(self.schema.clone())
            .set_num_rows(rows as i64)
            .set_total_byte_size(bytes)
            .set_column_metadata(columns);
        self.groups.push(group.build()?);
        Ok(())
    }

    fn next_leaf(&self) -> Result<ColumnDescPtr> {
        let next = self.schema.columns().get(self.chunks.len()).cloned();
        next.ok_or_else(|| Error::Data("the rows have more columns than their table".into()))
    }

    fn has_bloom_filter(&self, column: &ColumnDescPtr) -> bool {
        matches!(column.path().parts(), [name] if self.bloom_columns.contains(name))
    }

    fn leaf_properties(&self, column: &ColumnDescPtr) -> WriterProperties {
        // INT96 has no order that readers agree on.
        let statistics = match column.physical_type() {
            Physical::INT96 => EnabledStatistics::None,
            _ => EnabledStatistics::Chunk,
        };
        let properties = WriterProperties::builder()
            .set_compression(self.compression)
            .set_statistics_enabled(statistics)
            .set_offset_index_disabled(true)
            // A column of many values outgrows this in its first few thousand rows.
            .set_dictionary_page_size_limit(64 << 10);
        match self.has_bloom_filter(column) {
            true => (properties.set_bloom_filter_max_ndv(GROUP_ROWS as u64))
                .set_bloom_filter_fpp(0.03)
                .build(),
            false => properties.build(),
        }
    }

    fn add_chunk(&mut self, metadata: ColumnChunkMetaData, filter: Option<Sbbf>) -> Result<()> {
        let mut bytes = Vec::new();
        if let Some(filter) = filter {
            filter.write(&mut bytes)?;
        }
        self.chunks.push((metadata, bytes));
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(sink_error)
    }
}

impl<W: Write + Send> GroupWriter for Writer<W> {
    fn write_group(&mut self, batches: &[RecordBatch]) -> Result<()> {
        for column in 0..self.schema.root_schema().get_fields().len() {
            self.encode_column(&chunks(batches, column))?;
        }
        self.end_group(batches.iter().map(RecordBatch::num_rows).sum())
    }

    fn finish(mut self) -> Result<()> {
        let file = FileMetaData::new(
            1,
            self.groups.iter().map(RowGroupMetaData::num_rows).sum(),
            Some(format!("{CREATED_BY}{}", env!("CARGO_PKG_VERSION"))),
            Some(vec![KeyValue::new(PROLEPTIC.into(), "true".to_owned())]),
            self.schema.clone(),
            None,
        );
        let metadata = ParquetMetaData::new(file, std::mem::take(&mut self.groups));
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &metadata).finish()?;
        self.put(&footer)?;
        self.out.flush().map_err(sink_error)
    }
}

/// Hive 2.3 knows only the old fields for the bounds of numbers and booleans, and takes a missing
/// bound for zero.
fn readable_by_hive(statistics: Statistics) -> Statistics {
    match statistics {
        Statistics::Boolean(s) => s.with_backwards_compatible_min_max(true).into(),
        Statistics::Int32(s) => s.with_backwards_compatible_min_max(true).into(),
        Statistics::Int64(s) => s.with_backwards_compatible_min_max(true).into(),
        Statistics::Float(s) => s.with_backwards_compatible_min_max(true).into(),
        Statistics::Double(s) => s.with_backwards_compatible_min_max(true).into(),
        other => other,
    }
}

/// The codec that a table's `properties` ask for.
pub fn compression(properties: &Properties) -> Result<Compression> {
    let name = properties.get("parquet.compression");
    match name.map(|name| name.trim().to_uppercase()).as_deref() {
        None | Some("SNAPPY") => Ok(Compression::SNAPPY),
        Some("UNCOMPRESSED" | "NONE") => Ok(Compression::UNCOMPRESSED),
        Some("GZIP") => Ok(Compression::GZIP(Default::default())),
        Some("ZSTD") => Ok(Compression::ZSTD(Default::default())),
        Some(other) => Err(
            Error::unsupported(format!("writing with parquet.compression={other}"))
                .help("choose SNAPPY, GZIP, ZSTD or UNCOMPRESSED"),
        ),
    }
}
