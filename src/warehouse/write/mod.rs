//! Writes the rows of a query to staged files, without touching the catalog.
//!
//! [`write_rows`] gives each of the plan's streams a router, which sorts rows by partition and by
//! [`Layout`] group and hands them to a [`FileWriter`] a row group at a time, on another thread.
//! Rows of one stream keep their order within a partition and group. Memory is bounded whatever
//! the number of rows, columns or partitions, and a file has a descriptor only while it is written.

mod file;
mod outlet;
mod router;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinError;

pub use self::file::FileWriter;
use self::outlet::Outlet;
use self::router::Router;
use super::{Partition, Stage, Table, Transaction};
use crate::error::{Error, Result};
use crate::types::PartitionSpec;

/// Decides which rows may share a file, and what is recorded about each file.
///
/// Its batches have the table's data columns and then all its partition columns.
pub trait Layout: Send + Sync {
    /// The rows of `batch`, which are of one partition, by group. Groups get files of their own.
    fn split(&self, batch: &RecordBatch) -> Result<Vec<(u32, RecordBatch)>>;

    /// A noter for one new file.
    fn noter(&self) -> Box<dyn Noter>;

    /// What a [`Revive`] in another process needs to make the same layout.
    #[cfg(feature = "cluster")]
    fn describe(&self) -> Result<Value> {
        Err(Error::Data("this layout stays in its process".to_owned()))
    }
}

/// Makes a layout of its [description](Layout::describe).
#[cfg(feature = "cluster")]
pub type Revive = fn(&Value) -> Result<Arc<dyn Layout>>;

/// Sees every row of one file, and makes the file's note.
pub trait Noter: Send {
    /// Takes in the next rows.
    fn see(&mut self, batch: &RecordBatch) -> Result<()>;

    /// The note.
    fn finish(self: Box<Self>) -> Value;
}

/// What all routers of one query share.
struct Destination {
    stage: Stage,
    table: Arc<Table>,
    /// The partition columns that have one value for all rows.
    fixed: PartitionSpec,
    layout: Option<Arc<dyn Layout>>,
    strict: bool,
    /// One permit for each row group that may be encoded at a time.
    encoders: Arc<Semaphore>,
    /// The bytes of rows that one router may hold.
    budget: usize,
}

/// Runs `plan` and returns the partitions of `table` that its rows make, in order.
///
/// The plan gives the table's data columns and then the partition columns that are not in `fixed`,
/// each in the table's type. If `fixed` names them all, that partition is returned even without
/// rows, and then has no files. Where `strict`, text that would not read back is an error.
pub async fn write_rows(
    txn: &Transaction,
    table: &Arc<Table>,
    fixed: &PartitionSpec,
    plan: Arc<dyn ExecutionPlan>,
    ctx: Arc<TaskContext>,
    layout: Option<Arc<dyn Layout>>,
    strict: bool,
) -> Result<Vec<Partition>> {
    let streams = execute_stream_partitioned(plan, Arc::clone(&ctx))?;
    write_streams(txn.stage()?, table, fixed, streams, &ctx, layout, strict).await
}

/// The same for `streams` that have been started, with their files in `stage`.
pub async fn write_streams(
    stage: Stage,
    table: &Arc<Table>,
    fixed: &PartitionSpec,
    streams: Vec<SendableRecordBatchStream>,
    ctx: &TaskContext,
    layout: Option<Arc<dyn Layout>>,
    strict: bool,
) -> Result<Vec<Partition>> {
    const MIB: usize = 1 << 20;
    let memory = match ctx.memory_pool().memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        _ => usize::MAX,
    };
    let threads = tokio::runtime::Handle::current().metrics().num_workers();
    let destination = Arc::new(Destination {
        stage,
        table: table.clone(),
        fixed: fixed.clone(),
        layout,
        strict,
        encoders: Arc::new(Semaphore::new(threads)),
        budget: (memory / 4 / streams.len().max(1)).clamp(16 * MIB, 96 * MIB),
    });
    let routers = streams.into_iter().map(|stream| {
        let router = Router::new(destination.clone());
        joined(SpawnedTask::spawn(router.run(stream)))
    });

    // What the routers still hold is put together, so that a small result is one file.
    let mut outlets = BTreeMap::<_, Vec<Outlet>>::new();
    for (key, outlet) in try_join_all(routers).await?.into_iter().flatten() {
        let same = outlets.entry(key).or_default();
        match same.last_mut() {
            Some(last) if last.can_absorb(&outlet) => last.absorb(outlet),
            _ => same.push(outlet),
        }
    }
    for outlet in outlets.values_mut().flatten() {
        outlet.flush(&destination, true).await?;
    }

    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    if fixed.pairs().len() == table.partition_columns.len() {
        partitions.insert(destination.spec([]), Vec::new());
    }
    for ((spec, _), outlets) in outlets {
        let files = partitions.entry(spec).or_default();
        for outlet in outlets {
            files.extend(outlet.into_files().await?);
        }
    }
    let partitions = partitions.into_iter().map(|(spec, mut files)| {
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Partition { spec, files }
    });
    Ok(partitions.collect())
}

impl Destination {
    /// Whether the partition column `name` has one value for all rows.
    fn is_fixed(&self, name: &str) -> bool {
        self.fixed.pairs().iter().any(|(fixed, _)| fixed == name)
    }

    /// The partition that has these values in the columns that are not fixed.
    fn spec(&self, varying: impl IntoIterator<Item = Option<String>>) -> PartitionSpec {
        let mut varying = varying.into_iter();
        PartitionSpec::new(self.table.partition_columns.iter().map(|column| {
            let value = match self.is_fixed(&column.name) {
                true => self.fixed.get(&column.name).map(str::to_owned),
                false => varying.next().flatten(),
            };
            (column.name.clone(), value)
        }))
    }
}

/// Waits for a task, which is cancelled if the wait is.
pub async fn joined<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    let cancelled = |_: JoinError| Error::Interrupted;
    task.join_unwind().await.map_err(cancelled)?
}
