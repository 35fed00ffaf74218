//! Sorts the rows of one stream into outlets, and keeps what they hold within a budget.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use datafusion::arrow::compute::{cast, interleave_record_batch, partition, take_record_batch};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::execution::SendableRecordBatchStream;
use foldhash::HashMap;
use futures::TryStreamExt;

use super::{Destination, Outlet};
use crate::error::Result;
use crate::types::text::Printer;
use crate::types::{Column, PartitionSpec};
use crate::warehouse::formats::columnar::{SLICE_ROWS, size_of_rows, slices};

/// A batch in which the partition changes more often than this is sorted together with others.
const FEW_RUNS: usize = 8;
/// So many bytes of such batches are sorted at once; idle outlets are looked for as often.
const ROUND_BYTES: usize = 16 << 20;
/// An outlet that got none of so many bytes of input is taken to be done.
const IDLE_BYTES: usize = 3 * ROUND_BYTES;
/// With fewer rows an idle outlet stays open, since more rows would make another small file.
const WORTH_CLOSING_ROWS: usize = 20_000;
/// What an open file keeps for each column chunk. Once those outgrow the budget, files close early.
const CHUNK_BYTES: usize = 512;

/// A partition, and a group of the layout.
pub(super) type Key = (PartitionSpec, u32);

pub(super) struct Router {
    to: Arc<Destination>,
    outlets: BTreeMap<Key, Outlet>,
    /// Batches with rows of many partitions, and their size.
    mixed: Vec<RecordBatch>,
    mixed_bytes: usize,
    /// Long arrays of the fixed partition values, of which batches get slices.
    constants: Vec<ArrayRef>,
    /// The bytes that outlets have been given, that they still hold, and that had been given when
    /// idle ones were last looked for.
    seen: usize,
    held: usize,
    swept: usize,
    open_groups: usize,
}

impl Router {
    pub fn new(to: Arc<Destination>) -> Self {
        Self {
            to,
            outlets: BTreeMap::new(),
            mixed: Vec::new(),
            mixed_bytes: 0,
            constants: Vec::new(),
            seen: 0,
            held: 0,
            swept: 0,
            open_groups: 0,
        }
    }

    /// Routes all of `stream`. The outlets may still hold rows and open files.
    pub async fn run(
        mut self,
        mut stream: SendableRecordBatchStream,
    ) -> Result<BTreeMap<Key, Outlet>> {
        while let Some(batch) = stream.try_next().await? {
            for slice in slices(&batch) {
                self.route(slice).await?;
            }
        }
        self.scatter().await?;
        Ok(self.outlets)
    }

    /// The partition columns that `batch` has.
    fn varying<'a>(&self, batch: &'a RecordBatch) -> &'a [ArrayRef] {
        let columns = batch.columns().get(self.to.table.columns.len()..);
        columns.unwrap_or_default()
    }

    async fn route(&mut self, batch: RecordBatch) -> Result<()> {
        let runs = match self.varying(&batch) {
            [] => return self.deliver(batch).await,
            columns => partition(columns)?,
        };
        if runs.len() > FEW_RUNS {
            self.mixed_bytes += size_of_rows(&batch);
            self.mixed.push(batch);
            if self.mixed_bytes >= ROUND_BYTES {
                self.scatter().await?;
            }
            return Ok(());
        }
        self.scatter().await?;
        for run in runs.ranges() {
            // A slice would keep the whole batch in memory for as long as its few rows wait.
            let rows = match run.len() == batch.num_rows() {
                true => batch.clone(),
                false => {
                    let rows = UInt32Array::from_iter_values(run.start as u32..run.end as u32);
                    take_record_batch(&batch, &rows)?
                }
            };
            self.deliver(rows).await?;
        }
        Ok(())
    }

    /// Delivers the mixed batches, with one copy of each partition's rows.
    async fn scatter(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.mixed);
        self.mixed_bytes = 0;
        let sources: Vec<&RecordBatch> = batches.iter().collect();
        for places in self.places(&batches)? {
            for places in places.chunks(SLICE_ROWS) {
                self.deliver(interleave_record_batch(&sources, places)?)
                    .await?;
            }
        }
        Ok(())
    }

    /// For each partition in `batches`, the batch and the row of each of its rows.
    fn places(&self, batches: &[RecordBatch]) -> Result<Vec<Vec<(usize, usize)>>> {
        let Some(first) = batches.first() else {
            return Ok(Vec::new());
        };
        let types = self.varying(first).iter().map(|c| c.data_type().clone());
        let converter = RowConverter::new(types.map(SortField::new).collect())?;
        let keys = (batches
            .iter()
            .map(|batch| converter.convert_columns(self.varying(batch))))
        .collect::<Result<Vec<_>, _>>()?;
        let mut numbers = HashMap::default();
        let mut places: Vec<Vec<_>> = Vec::new();
        for (batch, keys) in keys.iter().enumerate() {
            for (row, key) in keys.iter().enumerate() {
                let number = *numbers.entry(key).or_insert_with(|| {
                    places.push(Vec::new());
                    places.len() - 1
                });
                places[number].push((batch, row));
            }
        }
        Ok(places)
    }

    /// Hands on rows of one partition; there is at least one.
    async fn deliver(&mut self, batch: RecordBatch) -> Result<()> {
        let values = (self.varying(&batch).iter()).map(|c| Ok(Printer::new(c.as_ref())?.text(0)));
        let spec = self.to.spec(values.collect::<Result<Vec<_>>>()?);
        let groups = match self.to.layout.clone() {
            Some(layout) => layout.split(&self.with_fixed_columns(&batch)?)?,
            None => vec![(0, batch)],
        };
        for (group, rows) in groups.into_iter().filter(|(_, rows)| rows.num_rows() > 0) {
            let key = (spec.clone(), group);
            let outlet = self.outlets.entry(key.clone()).or_default();
            let bytes = outlet.push(rows);
            self.seen += bytes;
            self.held += bytes;
            outlet.last_used = self.seen;
            if outlet.is_full() {
                self.flush(&key, false).await?;
            }
        }
        if self.seen - self.swept >= ROUND_BYTES {
            self.close_idle().await?;
        }
        if self.held > self.to.budget {
            self.make_room().await?;
        }
        Ok(())
    }

    /// `batch` with the schema of the whole table.
    fn with_fixed_columns(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (table, rows) = (&self.to.table, batch.num_rows());
        let is_fixed = |column: &&Column| self.to.is_fixed(&column.name);
        if self
            .constants
            .first()
            .is_none_or(|constant| constant.len() < rows)
        {
            let constants = table
                .partition_columns
                .iter()
                .filter(is_fixed)
                .map(|column| {
                    let values = std::iter::repeat_n(self.to.fixed.get(&column.name), rows);
                    cast(&values.collect::<StringArray>(), &column.ty.to_arrow())
                });
            self.constants = constants.collect::<Result<_, _>>()?;
        }
        let mut constants = self
            .constants
            .iter()
            .map(|constant| constant.slice(0, rows));
        let mut given = batch.columns().iter().cloned();
        let columns = table
            .all_columns()
            .filter_map(|column| match is_fixed(&column) {
                true => constants.next(),
                false => given.next(),
            });
        Ok(RecordBatch::try_new(table.schema(), columns.collect())?)
    }

    /// Closes the files of partitions that the input has left behind, so that they reach the disk
    /// while the query runs.
    async fn close_idle(&mut self) -> Result<()> {
        self.swept = self.seen;
        let idle = |outlet: &Outlet| {
            self.seen - outlet.last_used >= IDLE_BYTES && outlet.unclosed_rows >= WORTH_CLOSING_ROWS
        };
        for key in self.oldest_first(idle) {
            self.flush(&key, true).await?;
        }
        Ok(())
    }

    /// Writes out the rows that have waited longest.
    async fn make_room(&mut self) -> Result<()> {
        for key in self.oldest_first(|outlet| outlet.bytes > 0) {
            if self.held <= self.to.budget / 4 * 3 {
                break;
            }
            self.flush(&key, false).await?;
        }
        Ok(())
    }

    fn oldest_first(&self, wanted: impl Fn(&Outlet) -> bool) -> Vec<Key> {
        let mut outlets: Vec<_> = self.outlets.iter().filter(|(_, o)| wanted(o)).collect();
        outlets.sort_by_key(|(_, outlet)| outlet.last_used);
        outlets.into_iter().map(|(key, _)| key.clone()).collect()
    }

    async fn flush(&mut self, key: &Key, close: bool) -> Result<()> {
        let crowded = self.open_groups * self.to.table.columns.len() * CHUNK_BYTES > self.to.budget;
        if let Some(outlet) = self.outlets.get_mut(key) {
            self.held -= outlet.bytes;
            self.open_groups -= outlet.unclosed_groups;
            outlet.flush(&self.to, close || crowded).await?;
            self.open_groups += outlet.unclosed_groups;
        }
        Ok(())
    }
}
