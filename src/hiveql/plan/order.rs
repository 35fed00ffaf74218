//! The order in which a sorted subquery hands on its rows.
//!
//! In `SELECT k, collect_list(v) FROM (SELECT .. DISTRIBUTE BY k SORT BY k, t) q GROUP BY k`, Hive
//! collects in the order of `t`. DataFusion drops a sort that nothing asks for, so the sort keys
//! are brought up as extra columns, for the call to ask for by name.

use datafusion::common::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, SortExpr};

use super::scope::columns;

/// If `plan` yields sorted rows: the same plan with the keys as further columns, and that order.
pub(super) fn expose_order(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let (builder, order) = match plan {
        LogicalPlan::Sort(sort) => {
            let keys = sort
                .expr
                .iter()
                .enumerate()
                .map(|(n, key)| key.expr.clone().alias(format!("input order {n}")));
            (
                LogicalPlanBuilder::from(plan.clone())
                    .project(columns(plan).into_iter().chain(keys))?,
                sort.expr.clone(),
            )
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_) => {
            let Some((input, order)) = expose_order(plan.inputs()[0])? else {
                return Ok(None);
            };
            let builder = match plan {
                LogicalPlan::Projection(projection) => {
                    let exprs = projection
                        .expr
                        .iter()
                        .chain(order.iter().map(|key| &key.expr));
                    LogicalPlanBuilder::from(input).project(exprs.cloned())?
                }
                _ => plan.with_new_exprs(plan.expressions(), vec![input])?.into(),
            };
            (builder, order)
        }
        _ => return Ok(None),
    };
    let plan = builder.build()?;
    let keys = columns(&plan).split_off(plan.schema().fields().len() - order.len());
    let order = order
        .iter()
        .zip(keys)
        .map(|(key, column)| key.with_expr(column))
        .collect();
    Ok(Some((plan, order)))
}
