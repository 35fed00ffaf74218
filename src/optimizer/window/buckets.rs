//! A window over rows in any order.
//!
//! Every input stream deals its rows into buckets by a hash of the key, spilling them if memory runs
//! out. Each output stream then takes one bucket at a time, which is small enough to stay in cache.

use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, mem};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{concat_batches, interleave_record_batch};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::{SpillManager, get_record_batch_memory_size};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Spec, values};
use crate::optimizer::hash_keys;
use crate::warehouse::write::joined;

/// Rows are dealt once there are about this many for each bucket.
const ROWS_PER_PIECE: usize = 256;

/// One run of the operator.
#[derive(Clone)]
pub(super) struct Execution(Shared<BoxFuture<'static, Result<Arc<Dealt>, Arc<DataFusionError>>>>);

/// Some of the rows of the keys with like hashes.
#[derive(Default)]
struct Bucket {
    pieces: Vec<RecordBatch>,
    spills: Vec<Arc<dyn SpillFile>>,
}

/// All the input, in buckets that have not been taken yet.
struct Dealt {
    spec: Arc<Spec>,
    context: Arc<TaskContext>,
    spiller: SpillManager,
    buckets: Mutex<Vec<Bucket>>,
    /// The whole input is one small bucket, so it may as well come out in Hive's order.
    is_small: bool,
    memory: MemoryReservation,
}

/// The work of one input stream.
struct Dealer {
    spec: Arc<Spec>,
    spiller: SpillManager,
    buckets: Vec<Bucket>,
    waiting: Vec<RecordBatch>,
    rows: usize,
    memory: MemoryReservation,
}

impl Execution {
    /// A run over all streams of `input`, or over `only` one that has every row of its keys.
    pub fn new(
        spec: Arc<Spec>,
        input: Arc<dyn ExecutionPlan>,
        only: Option<usize>,
        count: usize,
        context: Arc<TaskContext>,
    ) -> Self {
        Self(
            deal(spec, input, only, count, context)
                .map(|dealt| dealt.map(Arc::new).map_err(Arc::new))
                .boxed()
                .shared(),
        )
    }

    /// One of the output streams.
    pub fn stream(&self) -> BoxStream<'static, Result<RecordBatch>> {
        let buckets = stream::try_unfold(self.clone(), async |execution| {
            let dealt = execution.0.clone().await.map_err(DataFusionError::Shared)?;
            Ok::<_, DataFusionError>(
                dealt
                    .next()
                    .await?
                    .map(|batches| (stream::iter(batches).map(Ok), execution)),
            )
        });
        buckets.try_flatten().boxed()
    }
}

impl fmt::Debug for Execution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Execution")
    }
}

async fn deal(
    spec: Arc<Spec>,
    input: Arc<dyn ExecutionPlan>,
    only: Option<usize>,
    count: usize,
    context: Arc<TaskContext>,
) -> Result<Dealt> {
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let spiller = SpillManager::new(context.runtime_env(), metrics, input.schema());
    let memory = MemoryConsumer::new("NeighbourExec")
        .with_can_spill(true)
        .register(context.memory_pool());
    let batch_rows = context.session_config().batch_size();
    let streams = match only {
        Some(stream) => vec![input.execute(stream, Arc::clone(&context))?],
        None => execute_stream_partitioned(input, Arc::clone(&context))?,
    };
    let dealers = streams.into_iter().map(|stream| {
        let dealer = Dealer {
            spec: Arc::clone(&spec),
            spiller: spiller.clone(),
            buckets: (0..count).map(|_| Bucket::default()).collect(),
            waiting: Vec::new(),
            rows: 0,
            memory: MemoryConsumer::new("NeighbourExec")
                .with_can_spill(true)
                .register(context.memory_pool()),
        };
        joined(SpawnedTask::spawn(async move {
            Ok(dealer.run(stream, batch_rows).await?)
        }))
    });
    let dealers = try_join_all(dealers).await?;

    let is_small = dealers.iter().map(|dealer| dealer.rows).sum::<usize>() <= batch_rows;
    let has_spilled = dealers
        .iter()
        .flat_map(|dealer| &dealer.buckets)
        .any(|bucket| !bucket.spills.is_empty());
    let mut buckets: Vec<_> = (0..if is_small { 1 } else { count })
        .map(|_| Bucket::default())
        .collect();
    for mut dealer in dealers {
        if is_small {
            buckets[0].pieces.append(&mut dealer.waiting);
            continue;
        }
        dealer.deal()?;
        // What comes next needs room too.
        if has_spilled {
            dealer.spill()?;
        }
        memory.grow(dealer.memory.free());
        for (all, part) in buckets.iter_mut().zip(dealer.buckets) {
            all.pieces.extend(part.pieces);
            all.spills.extend(part.spills);
        }
    }
    Ok(Dealt {
        spec,
        context,
        spiller,
        buckets: Mutex::new(buckets),
        is_small,
        memory,
    })
}

impl Dealer {
    async fn run(
        mut self,
        mut input: SendableRecordBatchStream,
        batch_rows: usize,
    ) -> Result<Self> {
        let mut dealt = 0;
        while let Some(batch) = input.try_next().await? {
            self.rows += batch.num_rows();
            self.waiting.push(batch);
            if self.rows - dealt > batch_rows.max(self.buckets.len() * ROWS_PER_PIECE) {
                self.deal()?;
                dealt = self.rows;
            }
        }
        Ok(self)
    }

    fn deal(&mut self) -> Result<()> {
        let batches = mem::take(&mut self.waiting);
        let count = self.buckets.len();
        let mut rows = vec![Vec::with_capacity(2 * ROWS_PER_PIECE); count];
        for (index, batch) in batches.iter().enumerate() {
            for (row, hash) in hash_keys(&self.spec.keys(batch), 0)?
                .into_iter()
                .enumerate()
            {
                rows[(((hash >> 32) * count as u64) >> 32) as usize].push((index, row));
            }
        }
        let (batches, mut bytes): (Vec<_>, _) = (batches.iter().collect(), 0);
        for (bucket, rows) in self
            .buckets
            .iter_mut()
            .zip(rows)
            .filter(|(_, rows)| !rows.is_empty())
        {
            let piece = interleave_record_batch(&batches, &rows)?;
            bytes += piece.get_array_memory_size();
            bucket.pieces.push(piece);
        }
        self.memory.try_grow(bytes).or_else(|_| self.spill())
    }

    fn spill(&mut self) -> Result<()> {
        for bucket in self
            .buckets
            .iter_mut()
            .filter(|bucket| !bucket.pieces.is_empty())
        {
            let rows = concat_batches(self.spiller.schema(), &mem::take(&mut bucket.pieces))?;
            bucket.spills.extend(
                self.spiller
                    .spill_record_batch_and_finish(&[rows], "a window's rows")?,
            );
        }
        self.memory.free();
        Ok(())
    }
}

impl Dealt {
    /// The output for one more bucket, if one is left.
    async fn next(&self) -> Result<Option<Vec<RecordBatch>>> {
        let Some(Bucket { mut pieces, spills }) = self
            .buckets
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop()
        else {
            return Ok(None);
        };
        let held: usize = pieces.iter().map(RecordBatch::get_array_memory_size).sum();
        if !self.is_small {
            self.memory.shrink(held);
        }
        // A key with more rows than fit is an error here, upon which the plain plan takes over.
        let working = MemoryConsumer::new("NeighbourExec").register(self.context.memory_pool());
        for spill in spills {
            let mut rows = self.spiller.read_spill_as_stream_unbuffered(spill, None)?;
            while let Some(piece) = rows.try_next().await? {
                working.try_grow(2 * get_record_batch_memory_size(&piece))?;
                pieces.push(piece);
            }
        }
        let mut rows = concat_batches(self.spiller.schema(), &mem::take(&mut pieces))?;
        if self.is_small {
            rows = values::sorted(&self.spec, &rows)?;
        }
        let output = values::evaluate(&self.spec, &rows)?;
        let size = self.context.session_config().batch_size();
        let slices = (0..output.num_rows())
            .step_by(size)
            .map(|first| output.slice(first, size.min(output.num_rows() - first)));
        Ok(Some(slices.collect()))
    }
}
