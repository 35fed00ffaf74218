//! Makes a plan fit for executors, which share no memory.
//!
//! ```text
//! before: ScanExec(all files)          after: StepExec(scan)
//!                                               DataSourceExec(a share of the files for each stream)
//! ```
//!
//! Ballista gives a task its own partitions of the leaves that it knows, so the files are the rows
//! of such a leaf. Only operators that are known to be right when each task runs one partition of
//! them may pass.

use std::sync::Arc;

use ballista_core::config::BallistaConfig;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};
use datafusion::prelude::SessionConfig;

use super::job::MESSAGE_BYTES;
use super::step::{self, Scanning, StepExec};
use crate::error::{Error, Result};
use crate::warehouse::scan::ScanExec;
use crate::warehouse::{DataFile, Transaction};

type Plan = Arc<dyn ExecutionPlan>;

/// The operators that go as they are.
const PLAIN: &str = "AggregateExec BoundedWindowAggExec CoalescePartitionsExec CooperativeExec \
    EmptyExec FilterExec GlobalLimitExec HashJoinExec LocalLimitExec NeighbourExec \
    PlaceholderRowExec ProjectionExec RepartitionExec SortExec SortExec(TopK) SortMergeJoinExec \
    SortPreservingMergeExec UnionExec UnnestExec WindowAggExec";

/// The most values that a plan takes along from the client's memory.
const MOST_VALUES: usize = 1_000_000;

/// Why a plan stays on the client.
pub(super) fn obstacle(reason: impl Into<String>) -> Error {
    Error::Data(reason.into())
}

/// `config`, changed to plan `query` in so many `partitions` and without state that streams share.
pub(super) fn config(
    config: SessionConfig,
    partitions: usize,
    query: &LogicalPlan,
) -> Result<SessionConfig> {
    let mut config = config
        .with_target_partitions(partitions)
        .with_option_extension(BallistaConfig::default())
        .with_repartition_file_scans(false)
        .with_prefer_existing_union(true)
        .with_sort_spill_reservation_bytes(4 << 20);
    let options = config.options_mut();
    // Every hash join is shuffled. Ballista would turn a broadcast into a shuffle, or the reverse,
    // beneath operators that rely on its partitioning. With a threshold of 0 it refuses NOT IN.
    options.optimizer.hash_join_single_partition_threshold = 0;
    options.optimizer.hash_join_single_partition_threshold_rows = 0;
    options.set("ballista.optimizer.broadcast_join_threshold_bytes", "1")?;
    options.set("ballista.scheduler.max_partitions_per_task", "1")?;
    options.set("ballista.client.io_retry_wait_time_ms", "300")?;
    let message_bytes = MESSAGE_BYTES.to_string();
    options.set("ballista.client.grpc_max_message_size", &message_bytes)?;
    let dynamic_filters = "datafusion.optimizer.enable_dynamic_filter_pushdown";
    options.set(dynamic_filters, "false")?;
    // A join can take a scalar subquery's place only if there is no second row to complain of.
    let optimizer = &mut options.optimizer;
    optimizer.enable_physical_uncorrelated_scalar_subquery = !subqueries_have_one_row(query)?;
    Ok(config)
}

fn subqueries_have_one_row(query: &LogicalPlan) -> Result<bool> {
    let may_have_more = |expr: &Expr| {
        Ok(matches!(expr, Expr::ScalarSubquery(scalar)
            if scalar.subquery.max_rows().is_none_or(|rows| rows > 1)))
    };
    let walk = query.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            Ok(match expr.exists(may_have_more)? {
                true => TreeNodeRecursion::Stop,
                false => TreeNodeRecursion::Continue,
            })
        })
    });
    Ok(walk? != TreeNodeRecursion::Stop)
}

fn files(scan: &ScanExec) -> impl Iterator<Item = &DataFile> {
    (scan.partitions().iter()).flat_map(|partition| &partition.files)
}

/// The size of the files that `plan` reads.
pub(super) fn bytes_read(plan: &Plan) -> u64 {
    match plan.downcast_ref::<ScanExec>() {
        Some(scan) => files(scan).map(|file| file.size).sum(),
        None => plan.children().into_iter().map(bytes_read).sum(),
    }
}

/// `plan` as executors can run it, or an [`obstacle`].
pub(super) fn for_executors(plan: Plan, transaction: &Transaction) -> Result<Plan> {
    let fitted = plan.transform_up(|node| Ok(Transformed::yes(fit(node, transaction)?)));
    Ok(fitted?.data)
}

fn fit(node: Plan, transaction: &Transaction) -> Result<Plan> {
    if let Some(scan) = node.downcast_ref::<ScanExec>() {
        if !files(scan).all(|file| transaction.is_shared(&file.place())) {
            let name = &scan.table().name;
            return Err(obstacle(format!(
                "it reads {name} on the client's own disk"
            )));
        }
        let shares = scan.shares();
        let shares = shares.iter().map(|share| Ok(vec![step::to_row(share)?]));
        let shares = shares.collect::<Result<Vec<_>>>()?;
        let shares = MemorySourceConfig::try_new_exec(&shares, step::json_schema(), None)?;
        return Ok(StepExec::over(
            shares,
            Arc::new(Scanning::new(scan.pack()?)?),
        ));
    }
    if let Some(source) = node.downcast_ref::<DataSourceExec>()
        && let Some(memory) = source.data_source().downcast_ref::<MemorySourceConfig>()
    {
        let batches = memory.partitions().iter().flatten();
        let values = batches.map(|batch| batch.num_rows() * batch.num_columns());
        return match values.sum::<usize>() <= MOST_VALUES {
            true => Ok(node),
            false => Err(obstacle("most of its rows are in the client's memory")),
        };
    }
    if node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>() || needs_one_task(&node) {
        return with_whole_left(node);
    }
    match node.name() {
        name if PLAIN.split(' ').any(|plain| plain == name) => Ok(node),
        "ScalarSubqueryExec" => Err(obstacle("a scalar subquery of it may have several rows")),
        name => Err(obstacle(format!("executors cannot run its {name}"))),
    }
}

/// Whether `node` is a join whose streams together keep track of the left rows that found a match.
pub(super) fn needs_one_task(node: &Plan) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let hashed = node.downcast_ref::<HashJoinExec>();
    let hashed = hashed.filter(|join| *join.partition_mode() != PartitionMode::Partitioned);
    let looped = node.downcast_ref().map(NestedLoopJoinExec::join_type);
    let kind = looped.or(hashed.map(HashJoinExec::join_type));
    kind.is_some_and(|kind| !matches!(kind, Inner | Right | RightAnti | RightMark | RightSemi))
}

/// A join in which each task meets the whole left side. Either there is one task, or that side
/// gets a stage of its own, so that all tasks see the same rows.
fn with_whole_left(join: Plan) -> Result<Plan> {
    let mut sides: Vec<_> = join.children().into_iter().cloned().collect();
    let gather = |side: &Plan| Arc::new(CoalescePartitionsExec::new(Arc::clone(side)));
    if sides[1].output_partitioning().partition_count() == 1 {
        return Ok(join);
    }
    if needs_one_task(&join) {
        // Ballista drops a gathering that no operator asks for. A limit, even of nothing, asks.
        sides[1] = Arc::new(GlobalLimitExec::new(gather(&sides[1]), 0, None));
    } else if !sides[0].is::<CoalescePartitionsExec>() || sides[0].fetch().is_some() {
        sides[0] = gather(&sides[0]);
    }
    Ok(replace_children_if_necessary(join, sides)?)
}
