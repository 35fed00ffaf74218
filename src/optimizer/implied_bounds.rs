//! Carries a constant bound across a join's inequality, so that the other side is pruned by it.
//!
//! ```sql
//! FROM facts f JOIN history h ON f.id = h.id AND f.dt BETWEEN h.start AND h.end
//! WHERE f.dt BETWEEN 'a' AND 'b'
//! -- also: h.start <= 'b' AND h.end >= 'a'
//! ```
//!
//! What is added to the join's condition already holds for every pair that meets it, so no kind of
//! join changes its result. DataFusion then pushes it down where that kind allows.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// The rule.
#[derive(Debug)]
pub(super) struct ImpliedBounds;

impl OptimizerRule for ImpliedBounds {
    fn name(&self) -> &str {
        "implied_bounds"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Join(mut join) = plan else {
            return Ok(Transformed::no(plan));
        };
        let implied = implied(&join);
        let is_changed = !implied.is_empty();
        join.filter = conjunction(join.filter.take().into_iter().chain(implied));
        Ok(Transformed::new_transformed(
            LogicalPlan::Join(join),
            is_changed,
        ))
    }
}

/// The bounds that follow from the join's condition and are not yet in the plan.
fn implied(join: &Join) -> Vec<Expr> {
    let bounds_of = |column: &Column, op| {
        let sides = [&join.left, &join.right].into_iter();
        let bounds = sides.filter_map(|side| {
            Some(bounds(
                side,
                side.schema().maybe_index_of_column(column)?,
                op,
            ))
        });
        bounds.flatten().collect::<Vec<_>>()
    };
    let terms: Vec<_> = join.filter.iter().flat_map(split_conjunction).collect();
    let mut implied = Vec::new();
    for (column, op, other) in terms.iter().flat_map(|term| comparisons(term)) {
        let Expr::Column(other) = other else { continue };
        let known = bounds_of(column, op);
        for bound in bounds_of(other, op) {
            let term = binary_expr(column.clone().into(), op, lit(bound.clone()));
            if !known.contains(&bound) && !terms.contains(&&term) {
                implied.push(term);
            }
        }
    }
    implied
}

/// Each `column <= other` and `column >= other` that is true wherever `term` is.
fn comparisons(term: &Expr) -> Vec<(&Column, Operator, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else {
        return Vec::new();
    };
    let ascending = match op {
        Operator::Lt | Operator::LtEq => vec![(left, right)],
        Operator::Gt | Operator::GtEq => vec![(right, left)],
        Operator::Eq => vec![(left, right), (right, left)],
        _ => Vec::new(),
    };
    let both_ways = (ascending.into_iter())
        .flat_map(|(low, high)| [(low, Operator::LtEq, high), (high, Operator::GtEq, low)]);
    both_ways
        .filter_map(|(column, op, other)| Some((column.try_as_col()?, op, &**other)))
        .collect()
}

/// The constants for which `column op constant` holds in every row of `plan`, where the column is
/// the one at `position`.
fn bounds(plan: &LogicalPlan, position: usize, op: Operator) -> Vec<&ScalarValue> {
    let column = Column::from(plan.schema().qualified_field(position));
    let (filters, below) = match plan {
        LogicalPlan::TableScan(scan) => (&scan.filters[..], Vec::new()),
        LogicalPlan::Filter(filter) => (
            std::slice::from_ref(&filter.predicate),
            bounds(&filter.input, position, op),
        ),
        LogicalPlan::SubqueryAlias(alias) => return bounds(&alias.input, position, op),
        LogicalPlan::Projection(projection) => {
            let source = projection.expr[position].clone().unalias();
            let input = &projection.input;
            let position = source
                .try_as_col()
                .and_then(|it| input.schema().maybe_index_of_column(it));
            return position.map_or_else(Vec::new, |position| bounds(input, position, op));
        }
        _ => return Vec::new(),
    };
    let terms = filters
        .iter()
        .flat_map(split_conjunction)
        .flat_map(comparisons);
    let own = terms.filter(|term| *term.0 == column && term.1 == op);
    own.filter_map(|term| term.2.as_literal())
        .chain(below)
        .collect()
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::{DataType, Field, Schema};
    use datafusion::logical_expr::{JoinType, col, table_scan};
    use datafusion::optimizer::OptimizerContext;

    use super::*;

    #[test]
    fn a_bound_crosses_an_inequality_in_its_own_direction_and_once() {
        let fields = ["a", "b"].map(|name| Field::new(name, DataType::Int32, true));
        let scan = |name| table_scan(Some(name), &Schema::new(fields.to_vec()), None).unwrap();
        let facts = scan("f")
            .filter(col("a").lt(lit(9)).and(col("b").gt(lit(1))))
            .unwrap();
        let on = col("h.a").lt_eq(col("f.a")).and(col("f.a").lt(col("h.b")));
        let join = facts.join_on(scan("h").build().unwrap(), JoinType::Left, [on.clone()]);

        let rewrite = |plan| {
            ImpliedBounds
                .rewrite(plan, &OptimizerContext::new())
                .unwrap()
        };
        let plan = rewrite(join.unwrap().build().unwrap()).data;
        assert_eq!(plan.expressions(), [on.and(col("h.a").lt_eq(lit(9)))]);
        assert!(!rewrite(plan).transformed);
    }
}
