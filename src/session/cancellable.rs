//! Lets a query be cancelled in the middle of a join that multiplies its rows.
//!
//! DataFusion yields to the runtime as it reads its sources. A cross join of a few small batches
//! reads nothing more for hours, so nothing could drop it; here it yields as it gives rows.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;

/// Puts a [`CooperativeExec`] above each join.
#[derive(Debug)]
pub(super) struct CancellableJoins;

impl PhysicalOptimizerRule for CancellableJoins {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            Ok(match node.name().ends_with("JoinExec") {
                true => Transformed::yes(Arc::new(CooperativeExec::new(node)) as _),
                false => Transformed::no(node),
            })
        })
        .data()
    }

    fn name(&self) -> &str {
        "CancellableJoins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
