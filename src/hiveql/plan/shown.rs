//! What Hive does to a query's values only when it prints them.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use super::scope::{columns, named};
use super::{PlanOptions, Planned};
use crate::error::Result;
use crate::functions;
use crate::types::HiveType;

impl Planned {
    /// The plan whose rows are for a reader, not for a table. A CHAR is padded to its length, and
    /// a DECIMAL constant loses its trailing zeros if Hive would answer without starting a job.
    pub fn shown(&self, options: &PlanOptions) -> Result<LogicalPlan> {
        let (own, schema) = (columns(&self.plan), self.plan.schema());
        let is_fetched = needs_no_job(&self.plan)?;
        let mut exprs = own.clone();
        for (at, (expr, declared)) in exprs.iter_mut().zip(&self.declared).enumerate() {
            if let Some(HiveType::Char(length)) = declared {
                let args = vec![expr.clone(), lit(length.cast_signed()), lit(" ")];
                *expr = functions::call("rpad", args, schema, options)?;
            } else if is_fetched
                && let Some(trimmed) = constant(&self.plan, at).and_then(functions::trimmed)
            {
                *expr = trimmed;
            }
        }
        let plan = LogicalPlanBuilder::from(self.plan.clone());
        if exprs == own {
            return Ok(plan.build()?);
        }
        let names = schema.fields().iter().map(|field| field.name().as_str());
        Ok(plan.project(named(exprs, names))?.build()?)
    }
}

/// Whether `plan` reads one table row by row: it has no join, union, grouping, window or sort.
fn needs_no_job(plan: &LogicalPlan) -> Result<bool> {
    let visit = plan.apply_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::TableScan(_)
            | LogicalPlan::EmptyRelation(_) => TreeNodeRecursion::Continue,
            _ => TreeNodeRecursion::Stop,
        })
    })?;
    Ok(visit != TreeNodeRecursion::Stop)
}

/// The value of the column at `position`, if a SELECT gives it as a constant.
fn constant(plan: &LogicalPlan, position: usize) -> Option<&ScalarValue> {
    let LogicalPlan::Projection(projection) = plan else {
        return constant(plan.inputs().first()?, position);
    };
    let expr = match projection.expr.get(position)? {
        Expr::Alias(alias) => &alias.expr,
        other => other,
    };
    match expr {
        Expr::Column(column) => {
            let position = projection.input.schema().maybe_index_of_column(column)?;
            constant(&projection.input, position)
        }
        other => other.as_literal(),
    }
}
