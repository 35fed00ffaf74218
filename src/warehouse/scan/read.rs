//! From one piece of a file to batches with a query's columns.
//!
//! The format supplies the data columns; a partition column is one constant for the whole file.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, stream};
use tokio::sync::mpsc;

use super::prune;
use crate::error::{Error, Result};
use crate::types::{PartitionSpec, Zone};
use crate::warehouse::formats::{Batches, Piece, ReadRequest};
use crate::warehouse::{DataFile, Table};

/// How many batches of one piece may wait for a reader that is still busy with earlier pieces.
const BATCHES_AHEAD: usize = 16;

/// What a scan makes of each file.
#[derive(Debug, Clone)]
pub(super) struct Reading {
    pub request: Arc<ReadRequest>,
    /// The schema of the scan's batches.
    pub schema: SchemaRef,
    /// Positions among the columns of `SELECT *`.
    projection: Vec<usize>,
}

/// Where a column of the output comes from.
enum Origin {
    File(usize),
    /// The value, and the longest array of it that was needed so far.
    Constant(ScalarValue, ArrayRef),
}

impl Reading {
    pub fn new(
        table: Arc<Table>,
        projection: Vec<usize>,
        predicate: Option<Arc<dyn PhysicalExpr>>,
        strict: bool,
        zone: Zone,
        batch_rows: usize,
    ) -> Result<Self> {
        let whole = table.schema();
        let stored = (0..table.columns.len()).filter(|column| projection.contains(column));
        let stored: Vec<_> = stored.collect();
        Ok(Self {
            schema: Arc::new(whole.project(&projection)?),
            projection,
            request: Arc::new(ReadRequest {
                schema: Arc::new(whole.project(&stored)?),
                projection: stored,
                table,
                predicate,
                strict,
                zone,
                batch_rows,
            }),
        })
    }

    /// The rows of the bytes `range` of `file`, which is in the partition `spec`.
    pub fn open(
        &self,
        spec: &PartitionSpec,
        file: &DataFile,
        range: Range<u64>,
        context: &TaskContext,
    ) -> Result<Batches> {
        let piece = Piece {
            store: context.runtime_env().object_store(&file.store)?,
            path: file.path.clone(),
            shown: file.place().display().to_string(),
            size: file.size,
            own: file.rows.is_some(),
            range,
        };
        let origins = self
            .projection
            .iter()
            .map(|&column| self.origin(column, spec));
        let mut origins = origins.collect::<Result<Vec<_>>>()?;
        let schema = Arc::clone(&self.schema);
        let batches = self
            .request
            .table
            .format
            .read(piece, Arc::clone(&self.request));
        Ok(batches
            .map(move |batch| {
                let batch = batch?;
                let columns = origins.iter_mut().map(|origin| origin.column(&batch));
                Ok(RecordBatch::try_new_with_options(
                    Arc::clone(&schema),
                    columns.collect::<Result<_>>()?,
                    &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
                )?)
            })
            .boxed())
    }

    fn origin(&self, column: usize, spec: &PartitionSpec) -> Result<Origin> {
        let ReadRequest {
            table,
            projection,
            strict,
            ..
        } = &*self.request;
        if let Ok(at) = projection.binary_search(&column) {
            return Ok(Origin::File(at));
        }
        let column = &table.partition_columns[column - table.columns.len()];
        let array = prune::values(table, column, &[spec], *strict)?;
        Ok(Origin::Constant(
            ScalarValue::try_from_array(&array, 0)?,
            array,
        ))
    }
}

impl Origin {
    fn column(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::File(at) => Ok(Arc::clone(batch.column(*at))),
            Self::Constant(value, array) => {
                if array.len() < batch.num_rows() {
                    *array = value.to_array_of_size(batch.num_rows())?;
                }
                Ok(array.slice(0, batch.num_rows()))
            }
        }
    }
}

/// The same batches, decoded from now on by a task of their own, which ends when they are dropped.
pub(super) fn ahead(mut batches: Batches) -> Batches {
    let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
    let task = SpawnedTask::spawn(async move {
        while let Some(batch) = batches.next().await {
            if sender.send(batch).await.is_err() {
                break;
            }
        }
    });
    // A task that was cancelled must not look like the end of its rows.
    let outcome = stream::once(task.join_unwind())
        .filter_map(|joined| async move { joined.err().map(|_| Err(Error::Interrupted)) });
    stream::poll_fn(move |context| receiver.poll_recv(context))
        .chain(outcome)
        .boxed()
}
