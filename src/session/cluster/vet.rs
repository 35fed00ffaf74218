//! Rehearses on the client what becomes of a plan on its way to the executors.
//!
//! DataFusion's wire format does not hold everything. Ballista cuts a plan at its shuffles, which
//! forget what was known of the rows' order, and then optimises each stage again. Either could
//! change a result without a word, so a plan goes only if it comes through both.

use std::sync::Arc;

use ballista_core::execution_plans::{ShuffleWriter, UnresolvedShuffleExec};
use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_optimizer::sanity_checker::check_plan_sanity;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, displayable};

use super::codec::Codec;
use super::fit::{needs_one_task, obstacle};
use super::job::MESSAGE_BYTES;
use crate::error::Result;

type Plan = Arc<dyn ExecutionPlan>;

/// The bytes of `plan`, or the [`obstacle`] that keeps it on the client.
pub(super) fn encoded(plan: &Plan, options: &ConfigOptions) -> Result<Vec<u8>> {
    let codec = Codec::default();
    let bytes = codec.encode(Arc::clone(plan))?;
    if bytes.len() > MESSAGE_BYTES / 2 {
        return Err(obstacle("its plan is too large to send"));
    }
    let arrived = codec.decode(&bytes).map_err(|error| {
        match error.to_string().contains("recursion limit") {
            true => obstacle("its plan is nested too deeply to send"),
            false => error,
        }
    })?;
    let [sent, received] = [plan, &arrived].map(|plan| {
        let computing = nodes(plan).into_iter().filter(|node| !only_relabels(node));
        computing.map(line).collect::<Vec<_>>()
    });
    if sent != received {
        let changed = sent.iter().find(|line| !received.contains(line));
        let changed = changed.map_or("its plan", |line| line.trim());
        return Err(obstacle(format!(
            "this would not arrive unchanged: {changed}"
        )));
    }
    let stages = DefaultDistributedPlanner::new()
        .plan_query_stages(&"rehearsal".into(), arrived.clone(), options)
        .map_err(|error| obstacle(format!("Ballista cannot divide it: {error}")))?;
    match flaw(&arrived, &stages, options)? {
        None => Ok(bytes),
        Some(name) => Err(obstacle(format!(
            "its {name} needs rows in an order or a grouping that a shuffle would lose"
        ))),
    }
}

/// `plan` and all the operators beneath it.
fn nodes(plan: &Plan) -> Vec<&Plan> {
    let beneath = plan.children().into_iter().flat_map(nodes);
    [plan].into_iter().chain(beneath).collect()
}

fn line(node: &Plan) -> String {
    displayable(node.as_ref()).one_line().to_string()
}

/// Whether `node` changes only its columns' names or nullability. A union adds such a projection
/// to its inputs whenever it is decoded.
fn only_relabels(node: &Plan) -> bool {
    node.downcast_ref::<ProjectionExec>()
        .is_some_and(|projection| {
            let (from, to) = (projection.input().schema(), node.schema());
            from.fields().len() == to.fields().len()
                && projection.expr().iter().enumerate().all(|(at, item)| {
                    let value = item.expr.downcast_ref().map_or(&item.expr, CastExpr::expr);
                    value.downcast_ref().map(Column::index) == Some(at)
                        && from.field(at).data_type() == to.field(at).data_type()
                })
        })
}

/// The name of an operator that does not get in `stages` what it gets in `plan`.
fn flaw(
    plan: &Plan,
    stages: &[Arc<dyn ShuffleWriter>],
    options: &ConfigOptions,
) -> Result<Option<String>> {
    let roots: Vec<_> = stages.iter().flat_map(|stage| stage.children()).collect();
    let staged: Vec<_> = roots.iter().copied().flat_map(nodes).collect();
    for node in &staged {
        let input = node.children().into_iter().next();
        let shuffle = input.and_then(|input| input.downcast_ref::<UnresolvedShuffleExec>());
        let is_sound = match (node.downcast_ref::<SortPreservingMergeExec>(), shuffle) {
            // Such a shuffle hands on each stream as it was written.
            (Some(merge), Some(shuffle)) => {
                let mut sources = stages.iter().zip(&roots);
                match sources.find(|(stage, _)| stage.stage_id() == shuffle.stage_id) {
                    Some((stage, root)) if stage.shuffle_output_partitioning().is_none() => {
                        (root.equivalence_properties()).ordering_satisfy(merge.expr().clone())?
                    }
                    _ => false,
                }
            }
            // Within a stage it would see only one task's rows.
            _ if node.is::<RepartitionExec>() => input.is_some_and(|input| input.is::<EmptyExec>()),
            _ if needs_one_task(node) && node.output_partitioning().partition_count() > 1 => false,
            _ => check_plan_sanity(node, &options.optimizer).is_ok(),
        };
        if !is_sound {
            return Ok(Some(node.name().to_owned()));
        }
    }

    // A limit takes the first rows of a merge, but does not tell the optimiser that it needs one.
    let is_pick = |node: &&Plan| {
        let gathers = node.is::<SortPreservingMergeExec>() || node.is::<CoalescePartitionsExec>();
        node.is::<GlobalLimitExec>() || (gathers && node.fetch().is_some())
    };
    let mut kept: Vec<_> = staged.into_iter().filter(is_pick).map(line).collect();
    for node in nodes(plan).into_iter().filter(is_pick) {
        match kept.iter().position(|kept| *kept == line(node)) {
            Some(at) => drop(kept.swap_remove(at)),
            None => return Ok(Some(node.name().to_owned())),
        }
    }

    let is_one_stream = plan.output_partitioning().partition_count() == 1;
    if let (Some(order), Some(last)) = (plan.output_ordering(), roots.last())
        && is_one_stream
        && !(last.equivalence_properties()).ordering_satisfy(order.clone())?
    {
        return Ok(Some("result".to_owned()));
    }
    Ok(None)
}
