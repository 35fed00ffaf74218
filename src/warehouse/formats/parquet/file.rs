//! An open Parquet file: its footer, where the table's columns are in it, and their decoding.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use datafusion::parquet::arrow::{
    ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema,
};
use datafusion::parquet::column::page::{PageIterator, PageReader};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use datafusion::parquet::file::serialized_reader::SerializedPageReader;
use datafusion::parquet::schema::types::{SchemaDescriptor, Type};

use super::schema::with_raw_int96;
use super::write::PROLEPTIC;
use crate::error::{Error, Result};
use crate::types::{Column, Zone};
use crate::warehouse::formats::Piece;
use crate::warehouse::formats::columnar::conform::conform;
use crate::warehouse::formats::columnar::fetch::Fetched;
use crate::warehouse::formats::columnar::time::Clock;

/// A file whose footer has been read.
pub struct File {
    /// The end of the file, to which a reader adds the chunks that it needs.
    pub fetched: Fetched,
    /// The footer.
    pub metadata: ParquetMetaData,
    /// How its dates and INT96 timestamps were stored.
    pub clock: Clock,
    /// The top-level columns, by their names in lower case.
    stored: HashMap<String, Stored>,
}

/// The place of a top-level column in a file.
pub struct Stored {
    root: usize,
    /// Its primitive columns.
    pub leaves: Range<usize>,
}

impl File {
    /// Reads the footer of the file that `piece` is of, for a reader in the zone `local`.
    pub async fn open(piece: Piece, local: Zone) -> Result<Self> {
        let mut fetched = Fetched::with_tail(piece).await?;
        let end = fetched.tail(8.min(fetched.piece().size)).await?;
        let length = match end.split_first_chunk() {
            Some((length, b"PAR1")) => u32::from_le_bytes(*length),
            Some((_, b"PARE")) => return Err(Error::Data("it is encrypted".into())),
            _ => {
                let cause = "it does not end as Parquet does; it is cut short, or the table's \
                             STORED AS is not the format of its files";
                return Err(Error::Data(cause.into()));
            }
        };
        let footer = fetched.tail(u64::from(length) + 8).await?;
        let metadata = ParquetMetaDataReader::decode_metadata(&footer[..length as usize])?;
        Ok(Self {
            fetched,
            clock: clock(metadata.file_metadata(), local),
            stored: places(metadata.file_metadata().schema_descr()),
            metadata,
        })
    }

    /// Where `column` is, unless the file lacks it.
    pub fn find(&self, column: &Column) -> Option<&Stored> {
        self.stored.get(&column.name.to_lowercase())
    }

    /// The leaf of a `column` that is not nested in the file, and the type that it decodes to.
    pub fn flat(&self, column: &Column) -> Option<(usize, DataType)> {
        let stored = self.find(column)?;
        let schema = parquet_to_arrow_schema(&self.schema_of(&[stored]).ok()?, None).ok()?;
        let ty = schema.fields().first()?.data_type();
        (!ty.is_nested()).then(|| (stored.leaves.start, ty.clone()))
    }

    /// The byte ranges of `columns` in a row group.
    pub fn ranges(&self, group: usize, columns: &[Column]) -> Vec<Range<u64>> {
        (columns.iter().filter_map(|column| self.find(column)))
            .flat_map(|stored| stored.leaves.clone())
            .map(|leaf| byte_range(self.metadata.row_group(group).column(leaf)))
            .collect()
    }

    fn schema_of(&self, columns: &[&Stored]) -> Result<SchemaDescriptor> {
        let roots = self.metadata.file_metadata().schema().get_fields();
        let fields = columns.iter().map(|c| with_raw_int96(&roots[c.root]));
        let root = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?);
        Ok(SchemaDescriptor::new(Arc::new(root.build()?)))
    }
}

/// The bytes of a column chunk's pages.
pub fn byte_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = (chunk.dictionary_page_offset()).unwrap_or(chunk.data_page_offset()) as u64;
    start..start.saturating_add(chunk.compressed_size() as u64)
}

/// The bytes of a column chunk's bloom filter, if the footer tells them.
pub fn bloom_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = chunk.bloom_filter_offset()? as u64;
    Some(start..start.saturating_add(chunk.bloom_filter_length()? as u64))
}

/// Of two names that differ only in case, the one in lower case counts, or else the first.
fn places(schema: &SchemaDescriptor) -> HashMap<String, Stored> {
    let roots: Vec<usize> = (0..schema.num_columns())
        .map(|leaf| schema.get_column_root_idx(leaf))
        .collect();
    let mut places = HashMap::new();
    let mut start = 0;
    for same in roots.chunk_by(|a, b| a == b) {
        let name = schema.get_column_root(start).name();
        let (root, leaves) = (same[0], start..start + same.len());
        start = leaves.end;
        let key = name.to_lowercase();
        if key == name || !places.contains_key(&key) {
            places.insert(key, Stored { root, leaves });
        }
    }
    places
}

/// Hive and Spark, which write with `parquet-mr`, convert INT96 timestamps to UTC.
fn clock(file: &FileMetaData, local: Zone) -> Clock {
    if !file
        .created_by()
        .is_some_and(|by| by.starts_with("parquet-mr"))
    {
        return Clock::plain(local);
    }
    let entry = |key: &str| file.key_value_metadata()?.iter().find(|e| e.key == key);
    let value = |key| entry(key)?.value.as_deref();
    let legacy = match file.schema().name() {
        "hive_schema" => value(PROLEPTIC) != Some("true"),
        "spark_schema" => {
            entry("org.apache.spark.legacyDateTime").is_some()
                || value("org.apache.spark.version").is_none_or(|v| v.starts_with("2."))
        }
        _ => false,
    };
    let zone = value("writer.time.zone").and_then(|zone| zone.parse().ok());
    Clock {
        zone: Some(zone.unwrap_or(local)),
        legacy,
        local,
    }
}

/// One row group, with the chunks that have been fetched.
pub struct Group {
    /// The file.
    pub file: Arc<File>,
    /// The row group's position in it.
    pub index: usize,
    fetched: Arc<Fetched>,
}

impl Group {
    /// Row group `index` of `file`, with nothing fetched.
    pub fn new(file: Arc<File>, index: usize) -> Self {
        let fetched = Arc::new(file.fetched.clone());
        Self {
            file,
            index,
            fetched,
        }
    }

    /// The row group's part of the footer.
    pub fn metadata(&self) -> &RowGroupMetaData {
        self.file.metadata.row_group(self.index)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.metadata().num_rows().max(0) as usize
    }

    /// Fetches the chunks of `columns`.
    pub async fn fetch(&mut self, columns: &[Column]) -> Result<()> {
        let ranges = self.file.ranges(self.index, columns);
        Arc::make_mut(&mut self.fetched).fetch(ranges).await
    }

    /// Decodes fetched `columns` to their table's types: all rows, or the `selected` ones.
    /// Each item is a number of rows and their arrays.
    pub fn decode(
        &self,
        columns: &[Column],
        selected: Option<&BooleanBuffer>,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<(usize, Vec<ArrayRef>)>> + Send + use<>> {
        let found: Vec<_> = columns.iter().map(|c| self.file.find(c)).collect();
        let stored: Vec<_> = found.iter().flatten().copied().collect();
        let mut reader = match stored.is_empty() {
            true => None,
            false => Some(self.reader(&stored, None, selected, batch_rows)?),
        };
        let present: Vec<bool> = found.iter().map(Option::is_some).collect();
        let (columns, clock) = (columns.to_vec(), self.file.clock);
        let mut left = selected.map_or(self.rows(), BooleanBuffer::count_set_bits);
        let mut next = move || -> Result<Option<_>> {
            let (rows, arrays) = match reader.as_mut().map(Iterator::next) {
                _ if left == 0 => return Ok(None),
                None => (left.min(batch_rows), Vec::new()),
                Some(None) => return Err(Error::Data("a column has too few rows".into())),
                Some(Some(batch)) => batch.map(|b| (b.num_rows(), b.columns().to_vec()))?,
            };
            left = left.saturating_sub(rows);
            let mut arrays = arrays.into_iter();
            let arrays = (columns.iter().zip(&present)).map(|(column, present)| {
                match present.then(|| arrays.next()).flatten() {
                    Some(array) => conform(&array, column, clock),
                    None => Ok(new_null_array(&column.ty.to_arrow(), rows)),
                }
            });
            Ok(Some((rows, arrays.collect::<Result<_>>()?)))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    /// Decodes a fetched column of `values` as codes into its dictionary.
    pub fn codes(
        &self,
        column: &Stored,
        values: DataType,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let root = &self.file.metadata.file_metadata().schema().get_fields()[column.root];
        let field = Field::new_dictionary(root.name(), DataType::Int32, values, true);
        self.reader(&[column], Some(&vec![field].into()), None, batch_rows)
    }

    fn reader(
        &self,
        columns: &[&Stored],
        types: Option<&Fields>,
        selected: Option<&BooleanBuffer>,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let schema = self.file.schema_of(columns)?;
        let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), types)?;
        let chunks = Chunks {
            group: self,
            leaves: columns.iter().flat_map(|c| c.leaves.clone()).collect(),
        };
        let selection = selected.cloned().map(RowSelection::from_boolean_buffer);
        let rows = batch_rows.min(self.rows()).max(1);
        Ok(ParquetRecordBatchReader::try_new_with_row_groups(
            &levels, &chunks, rows, selection,
        )?)
    }
}

/// Some leaves of a row group, as the parquet crate's reader asks for them.
struct Chunks<'a> {
    group: &'a Group,
    leaves: Vec<usize>,
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.group.rows()
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let chunk = self.group.metadata().column(self.leaves[leaf]);
        let fetched = self.group.fetched.clone();
        let pages = SerializedPageReader::new(fetched, chunk, self.num_rows(), None)?;
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group.metadata()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.group.file.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
