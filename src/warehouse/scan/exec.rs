//! The operator that reads a fixed set of files.
//!
//! With several output streams, each takes the next piece from a shared queue, so none idles while
//! there is work. With one, rows come in the order of partitions, files and lines, and the next
//! pieces are decoded meanwhile.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytesize::ByteSize;
use datafusion::arrow::array::ArrayRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, future, stream};

use super::prune;
use super::read::{Reading, ahead};
use crate::types::Column;
use crate::warehouse::formats::Batches;
use crate::warehouse::{DataFile, Format, Partition, Table};

/// Up to so many bytes of files are read as one stream, which keeps their order.
const SMALL_TABLE: u64 = 2 << 20;

/// Reads the files of some partitions of a table.
#[derive(Debug)]
pub struct ScanExec {
    pub(super) reading: Arc<Reading>,
    partitions: Arc<[Partition]>,
    pub(super) pieces: Arc<[PieceOf]>,
    pub(super) limit: Option<usize>,
    threads: usize,
    properties: Arc<PlanProperties>,
    round: Mutex<Round>,
    metrics: ExecutionPlanMetricsSet,
}

/// A byte range of a file, by its positions in [`ScanExec::partitions`].
#[derive(Debug)]
pub(super) struct PieceOf {
    pub partition: usize,
    pub file: usize,
    pub range: Range<u64>,
}

/// One execution of the plan: the next piece to hand out, and the streams that have begun.
#[derive(Debug, Default)]
struct Round {
    next: Arc<AtomicUsize>,
    begun: Vec<usize>,
}

impl ScanExec {
    pub(super) fn new(
        reading: Reading,
        partitions: Vec<Partition>,
        limit: Option<usize>,
        threads: usize,
    ) -> Self {
        let bytes: u64 = files(&partitions).map(|file| file.size).sum();
        let stops_early = limit.is_some() && reading.request.predicate.is_none();
        let streams = if bytes <= SMALL_TABLE || stops_early {
            1
        } else {
            threads
        };
        Self::with_streams(
            Arc::new(reading),
            partitions.into(),
            limit,
            threads,
            streams,
        )
    }

    pub(super) fn with_streams(
        reading: Arc<Reading>,
        partitions: Arc<[Partition]>,
        limit: Option<usize>,
        threads: usize,
        streams: usize,
    ) -> Self {
        let mut pieces = Vec::new();
        for (partition, Partition { files, .. }) in partitions.iter().enumerate() {
            for (file, DataFile { name, size, .. }) in files.iter().enumerate() {
                let ranges = reading.request.table.format.split(name, *size).into_iter();
                pieces.extend(ranges.map(|range| PieceOf {
                    partition,
                    file,
                    range,
                }));
            }
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&reading.schema)),
            Partitioning::UnknownPartitioning(streams.min(pieces.len()).max(1)),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            reading,
            partitions,
            pieces: pieces.into(),
            limit,
            threads,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            round: Mutex::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// The table that is read.
    pub fn table(&self) -> &Arc<Table> {
        &self.reading.request.table
    }

    /// The partitions that are read, with their files.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// The value that the partition column `column` has in the rows of each of those partitions.
    pub fn partition_values(&self, column: &Column) -> Result<ArrayRef> {
        let specs: Vec<_> = self
            .partitions
            .iter()
            .map(|partition| &partition.spec)
            .collect();
        Ok(prune::values(
            self.table(),
            column,
            &specs,
            self.reading.request.strict,
        )?)
    }

    /// Whether every row of those files comes out: the scan has no predicate and no limit.
    pub fn reads_every_row(&self) -> bool {
        self.reading.request.predicate.is_none() && self.limit.is_none()
    }

    /// The same scan of `partitions`, as one stream that yields them one after another.
    ///
    /// No batch has rows of two files.
    pub fn in_order(&self, partitions: Vec<Partition>) -> Self {
        let reading = Arc::clone(&self.reading);
        Self::with_streams(reading, partitions.into(), self.limit, self.threads, 1)
    }

    pub(super) fn streams(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// The queue for `stream`. A stream that begins again begins a new execution.
    fn queue(&self, stream: usize) -> Arc<AtomicUsize> {
        let mut round = self.round.lock().unwrap_or_else(PoisonError::into_inner);
        if round.begun.contains(&stream) {
            *round = Round::default();
        }
        round.begun.push(stream);
        Arc::clone(&round.next)
    }

    fn batches(&self, stream: usize, context: Arc<TaskContext>) -> Batches {
        let (queue, reading) = (self.queue(stream), Arc::clone(&self.reading));
        let (partitions, pieces) = (Arc::clone(&self.partitions), Arc::clone(&self.pieces));
        let opened = stream::iter(std::iter::from_fn(move || {
            let piece = pieces.get(queue.fetch_add(1, Ordering::Relaxed))?;
            let Partition { spec, files } = &partitions[piece.partition];
            let batches = reading.open(spec, &files[piece.file], piece.range.clone(), &context);
            Some(batches.unwrap_or_else(|error| stream::iter([Err(error)]).boxed()))
        }));
        let at_once = self.pieces_at_once();
        if at_once <= 1 {
            return opened.flatten().boxed();
        }
        let started = opened.map(|batches| future::ready(ahead(batches)));
        started.buffered(at_once).flatten().boxed()
    }

    /// How many pieces a stream has under way. A tiny file is mostly waiting, so many of them overlap.
    fn pieces_at_once(&self) -> usize {
        if self.pieces.len() <= 1 || self.limit.is_some() {
            return 1;
        }
        let sizes = self
            .pieces
            .iter()
            .map(|piece| piece.range.end - piece.range.start);
        let mean = sizes.sum::<u64>().div_ceil(self.pieces.len() as u64);
        let busy = if self.streams() > 1 {
            1
        } else {
            self.threads + 1
        };
        busy.max(((256 << 10) / mean).min(32) as usize)
    }

    fn rows(&self) -> Precision<usize> {
        let request = &self.reading.request;
        let columnar = matches!(request.table.format, Format::Parquet | Format::Orc);
        let row_bytes = request.table.columns.len().max(1) as u64 * if columnar { 4 } else { 10 };
        let guess = |file: &DataFile| file.rows.unwrap_or(file.size.div_ceil(row_bytes));
        let rows = files(&self.partitions).map(guess).sum::<u64>() as usize;
        // How many rows a text file has depends on table properties, which can change.
        let counted = columnar && files(&self.partitions).all(|file| file.rows.is_some());
        match self.limit {
            _ if self.pieces.is_empty() => Precision::Exact(0),
            Some(limit) => Precision::Inexact(rows.min(limit)),
            None if request.predicate.is_some() => Precision::Inexact(rows.div_ceil(2)),
            None if counted => Precision::Exact(rows),
            None => Precision::Inexact(rows),
        }
    }
}

fn files(partitions: &[Partition]) -> impl Iterator<Item = &DataFile> {
    partitions.iter().flat_map(|partition| &partition.files)
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.reading.schema.fields().iter();
        let columns: Vec<_> = fields.map(|field| field.name().as_str()).collect();
        write!(
            f,
            "ScanExec: table={}, partitions={}, files={}, size={}, columns=[{}]",
            self.table().name,
            self.partitions.len(),
            files(&self.partitions).count(),
            ByteSize(files(&self.partitions).map(|file| file.size).sum()),
            columns.join(", ")
        )?;
        if let Some(predicate) = &self.reading.request.predicate {
            write!(f, ", predicate={predicate}")?;
        }
        self.limit
            .map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &'static str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let predicate = self.reading.request.predicate.as_ref();
        predicate.map_or(Ok(TreeNodeRecursion::Continue), visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::with_streams(
            Arc::clone(&self.reading),
            Arc::clone(&self.partitions),
            self.limit,
            self.threads,
            self.streams(),
        )))
    }

    fn execute(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.batches(stream, context).err_into();
        let batches = Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches));
        let metrics = BaselineMetrics::new(&self.metrics, stream);
        Ok(make_cooperative(Box::pin(LimitStream::new(
            batches, 0, self.limit, metrics,
        ))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut rows = self.rows();
        if args.partition().is_some() && self.streams() > 1 {
            rows = rows.map(|rows| rows.div_ceil(self.streams())).to_inexact();
        }
        let schema = &self.reading.schema;
        let widths = schema
            .fields()
            .iter()
            .map(|field| field.data_type().primitive_width());
        let width: usize = widths.map(|width| width.unwrap_or(16)).sum();
        let bytes = rows.map(|rows| rows.saturating_mul(width)).to_inexact();
        let statistics = Statistics::new_unknown(schema).with_num_rows(rows);
        Ok(Arc::new(statistics.with_total_byte_size(bytes)))
    }
}
