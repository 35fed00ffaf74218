//! A window whose order is that of a table's partitions, as in a first load.
//!
//! The partitions are read one after another, in such an order that the row which a call looks at
//! has already gone by. All that is kept is, for each key, the partition in which it last came.
//!
//! If the keys outgrow the memory, their hashes are halved and the input is read again for each
//! half, giving only the rows that have not been given yet.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{
    SortOptions, concat, filter_record_batch, partition, sort_to_indices, take,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Call, Spec};
use crate::optimizer::hash_keys;
use crate::optimizer::keys::{KeyTable, is_one_text};
use crate::warehouse::scan::ScanExec;

/// `input` with its partitions in the order of a sweep, if the window allows one: every call looks
/// one row in the same direction, at a value that follows from the partition column in ORDER BY.
pub(super) fn in_sweep_order(
    spec: &Spec,
    input: &Arc<dyn ExecutionPlan>,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let (mut directions, mut arguments) = (BTreeSet::new(), BTreeSet::new());
    for call in &spec.calls {
        let Call::Shift(column, shift) = call else {
            return Ok(None);
        };
        directions.insert(shift.rows);
        arguments.insert(*column);
    }
    match (spec.order.as_slice(), Vec::from_iter(directions).as_slice()) {
        (&[(column, options)], &[-1]) => reorder(input, column, options, arguments),
        (&[(column, options)], &[1]) => reorder(input, column, !options, arguments),
        _ => Ok(None),
    }
}

fn reorder(
    plan: &Arc<dyn ExecutionPlan>,
    mut order: usize,
    options: SortOptions,
    mut arguments: BTreeSet<usize>,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        let schema = scan.schema();
        let column = scan
            .table()
            .partition_columns
            .iter()
            .find(|column| column.name == *schema.field(order).name());
        let Some(column) = column.filter(|_| {
            !scan.partitions().is_empty() && arguments.iter().all(|used| *used == order)
        }) else {
            return Ok(None);
        };
        let sorted = sort_to_indices(&scan.partition_values(column)?, Some(options), None)?;
        let partitions = sorted
            .values()
            .iter()
            .map(|at| scan.partitions()[*at as usize].clone());
        return Ok(Some(Arc::new(scan.in_order(partitions.collect()))));
    }
    // The input may be read more than once, and has to be the same each time.
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let items = projection.expr();
        let Some(column) = items[order]
            .expr
            .downcast_ref::<Column>()
            .filter(|_| !items.iter().any(|item| is_volatile(&item.expr)))
        else {
            return Ok(None);
        };
        order = column.index();
        arguments = arguments
            .iter()
            .flat_map(|at| collect_columns(&items[*at].expr))
            .map(|column| column.index())
            .collect();
    } else if !plan
        .downcast_ref::<FilterExec>()
        .is_some_and(|filter| filter.projection().is_none() && !is_volatile(filter.predicate()))
    {
        return Ok(None);
    }
    let Some(input) = reorder(plan.children()[0], order, options, arguments)? else {
        return Ok(None);
    };
    Arc::clone(plan)
        .replace_children(
            vec![input],
            ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute),
        )
        .map(Some)
}

pub(super) fn run(
    spec: Arc<Spec>,
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let sweep = Sweep {
        spec,
        input,
        context,
        pass: None,
        due: vec![Share {
            hashes: 0..=u64::MAX,
            given: 0,
        }],
    };
    stream::try_unfold(sweep, async |mut sweep| {
        Ok(sweep.next().await?.map(|batch| (batch, sweep)))
    })
    .boxed()
}

struct Sweep {
    spec: Arc<Spec>,
    input: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    pass: Option<Pass>,
    due: Vec<Share>,
}

/// The keys that one reading of the input deals with.
#[derive(Clone)]
struct Share {
    hashes: RangeInclusive<u64>,
    /// The number of input rows among which this share's have already been given.
    given: usize,
}

/// One reading of the input.
struct Pass {
    share: Share,
    input: SendableRecordBatchStream,
    read: usize,
    keys: KeyTable,
    /// For each key, the position in `values` of the run of rows in which it last came.
    last: Vec<u32>,
    /// For each call, its default and then its argument in each run of rows that tie.
    values: Vec<ArrayRef>,
    /// The value in ORDER BY of the latest run.
    order: Option<ScalarValue>,
    memory: MemoryReservation,
}

impl Sweep {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let mut pass = match (self.pass.take(), self.due.last()) {
                (Some(pass), _) => pass,
                (None, None) => return Ok(None),
                (None, Some(share)) => {
                    let pass = self.begin(share.clone())?;
                    self.due.pop();
                    pass
                }
            };
            let Some(batch) = pass.input.try_next().await? else {
                continue;
            };
            // A batch is cut where the rows that were given end, since it may fall otherwise this time.
            let (old, rows) = (
                pass.share
                    .given
                    .saturating_sub(pass.read)
                    .min(batch.num_rows()),
                batch.num_rows(),
            );
            pass.take(&self.spec, batch.slice(0, old))?;
            let output = pass.take(&self.spec, batch.slice(old, rows - old))?;
            pass.read += rows;

            let (first, last) = pass.share.hashes.clone().into_inner();
            // Growing holds the old allocation and the new at once.
            let size = pass.keys.size() + pass.last.capacity() * size_of::<u32>();
            if pass.memory.try_resize(size + size / 4).is_ok() || pass.keys.len() <= rows {
                self.pass = Some(pass);
            } else {
                let (middle, given) = (first.midpoint(last), pass.read.max(pass.share.given));
                self.due.extend(
                    [middle + 1..=last, first..=middle].map(|hashes| Share { hashes, given }),
                );
            }
            if output.num_rows() > 0 {
                return Ok(Some(output));
            }
        }
    }

    fn begin(&self, share: Share) -> Result<Pass> {
        Ok(Pass {
            share,
            input: self.input.execute(0, Arc::clone(&self.context))?,
            read: 0,
            keys: KeyTable::default(),
            last: Vec::new(),
            values: shifts(&self.spec)
                .map(|(_, default)| default.to_array())
                .collect::<Result<_>>()?,
            order: None,
            memory: MemoryConsumer::new("NeighbourExec")
                .with_can_spill(true)
                .register(self.context.memory_pool()),
        })
    }
}

/// The argument and the default of each call.
fn shifts(spec: &Spec) -> impl Iterator<Item = (usize, &ScalarValue)> {
    spec.calls.iter().filter_map(|call| match call {
        Call::Shift(column, shift) => Some((*column, &shift.default)),
        _ => None,
    })
}

impl Pass {
    /// The output for those of `rows` that are of this share.
    fn take(&mut self, spec: &Spec, mut rows: RecordBatch) -> Result<RecordBatch> {
        if self.share.hashes != (0..=u64::MAX) {
            let hashes = hash_keys(&spec.keys(&rows), 0)?;
            let ours: Vec<_> = hashes
                .iter()
                .map(|hash| self.share.hashes.contains(hash))
                .collect();
            rows = filter_record_batch(&rows, &BooleanArray::from(ours))?;
        }
        let mut sources = self.keys.number(&spec.keys(&rows))?;
        self.last.resize(self.keys.len(), 0);
        let order = rows.column(spec.order[0].0);
        let runs = match is_one_text(order) {
            true => Vec::from_iter(std::iter::once(0..order.len())),
            false => partition(&[Arc::clone(order)])?.ranges(),
        };
        for run in runs {
            let value = Some(ScalarValue::try_from_array(order, run.start)?);
            if self.order != value {
                self.order = value;
                for (values, (column, _)) in self.values.iter_mut().zip(shifts(spec)) {
                    *values = concat(&[values, &rows.column(column).slice(run.start, 1)])?;
                }
            }
            let here = self.values[0].len() as u32 - 1;
            sources[run]
                .iter_mut()
                .for_each(|key| *key = std::mem::replace(&mut self.last[*key as usize], here));
        }
        let sources = UInt32Array::from(sources);
        spec.output(
            &rows,
            self.values
                .iter()
                .map(|values| take(values, &sources, None))
                .collect::<Result<_, _>>()?,
        )
    }
}
