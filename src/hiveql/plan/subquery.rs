//! EXISTS, IN and scalar subqueries.
//!
//! DataFusion makes joins of them, and most of those joins answer false where IN should give NULL.
//! That is harmless under AND and OR. Under NOT, the test is rewritten so that it stays right.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema, Spans};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr,
};

use super::expr::{Binder, Clause};
use super::scope::columns;
use crate::error::{Error, Result};
use crate::functions;
use crate::hiveql::syntax::{self, Block};
use crate::types::type_name;

/// The one column of an IN subquery, under a name that no outer column has.
const CANDIDATE: &str = "candidate of in";

impl Binder<'_, '_> {
    pub fn exists(&mut self, block: &Block) -> Result<Expr> {
        self.check_in_condition("EXISTS")?;
        Ok(Expr::Exists(Exists::new(
            subquery(self.inner_plan(block)?),
            false,
        )))
    }

    pub fn scalar_subquery(&mut self, block: &Block) -> Result<Expr> {
        if !matches!(self.clause, Clause::Where | Clause::Having | Clause::Select) {
            return Err(self.clause.refuse("a subquery"));
        }
        Ok(Expr::ScalarSubquery(subquery(self.one_column(block)?)))
    }

    /// Both sides get the type in which `=` would compare them.
    pub fn in_subquery(&mut self, value: &syntax::Expr, block: &Block) -> Result<Expr> {
        self.check_in_condition("IN (SELECT ..)")?;
        let (value, mut plan) = (self.bind(value)?, self.one_column(block)?);
        let (own, other) = (
            self.type_of(&value)?,
            plan.schema().field(0).data_type().clone(),
        );
        let ty = functions::comparison_type(&own, &other).ok_or_else(|| {
            Error::invalid(format!(
                "IN cannot compare {} with {}",
                type_name(&own),
                type_name(&other)
            ))
        })?;
        let zone = self.planner.env.zone;
        if other != ty {
            let column = functions::convert(columns(&plan).remove(0), &other, &ty, zone)?;
            plan = LogicalPlanBuilder::from(plan)
                .project([column.alias(CANDIDATE)])?
                .build()?;
        }
        let value = functions::convert(value, &own, &ty, zone)?;
        Ok(Expr::InSubquery(InSubquery::new(
            Box::new(value),
            subquery(plan),
            false,
        )))
    }

    fn check_in_condition(&self, what: &str) -> Result<()> {
        match self.clause {
            Clause::Where | Clause::Having => Ok(()),
            clause => Err(clause.refuse(what).help("use it in WHERE, or write a join")),
        }
    }

    fn inner_plan(&mut self, block: &Block) -> Result<LogicalPlan> {
        self.planner.names.outer.push(self.scope.clone());
        let output = self.planner.block(block);
        self.planner.names.outer.pop();
        Ok(output?.plan)
    }

    fn one_column(&mut self, block: &Block) -> Result<LogicalPlan> {
        let plan = self.inner_plan(block)?;
        match plan.schema().fields().len() {
            1 => Ok(plan),
            count => Err(Error::invalid(format!(
                "this subquery must have one column, but it has {count}"
            ))
            .at(block.place.clone())),
        }
    }
}

/// `expr`, whose columns are in `schema`, as a subquery refers to it.
pub(super) fn from_outside(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let correlate = |node| match node {
        Expr::Column(column) => {
            let field = Arc::clone(schema.field_from_column(&column)?);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(expr.transform(correlate).data()?)
}

/// Makes each IN subquery of a condition right about NULL.
pub(super) fn mind_nulls(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    rewrite(condition, false, true, schema)
}

/// `negated`: under an odd number of NOTs. `conjunct`: under no OR, once the NOTs are pushed down.
fn rewrite(expr: Expr, negated: bool, conjunct: bool, schema: &DFSchema) -> Result<Expr> {
    Ok(match expr {
        Expr::Not(inner) => !rewrite(*inner, !negated, conjunct, schema)?,
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::And | Operator::Or),
            right,
        }) => {
            let conjunct = conjunct && !negated && op == Operator::And;
            binary_expr(
                rewrite(*left, negated, conjunct, schema)?,
                op,
                rewrite(*right, negated, conjunct, schema)?,
            )
        }
        Expr::InSubquery(test) => {
            // The one shape for which DataFusion has a join that minds NULLs.
            let null_aware = conjunct
                && test.subquery.outer_ref_columns.is_empty()
                && test.expr.any_column_refs();
            if negated && !null_aware {
                may_be_in(test, schema)?
            } else {
                Expr::InSubquery(test)
            }
        }
        other if other.exists(|node| Ok(matches!(node, Expr::InSubquery(_))))? => {
            return Err(Error::invalid(
                "IN (SELECT ..) can be combined only by AND, OR and NOT",
            ));
        }
        other => other,
    })
}

/// `x IN (SELECT c ..)` is true or NULL where `EXISTS (SELECT c .. WHERE (x = c) IS NOT FALSE)`.
fn may_be_in(test: InSubquery, schema: &DFSchema) -> Result<Expr> {
    let plan = Arc::unwrap_or_clone(test.subquery.subquery);
    let candidate = columns(&plan).remove(0).alias(CANDIDATE);
    let equal =
        from_outside(*test.expr, schema)?.eq(Expr::Column(Column::new_unqualified(CANDIDATE)));
    let plan = LogicalPlanBuilder::from(plan)
        .project([candidate])?
        .filter(equal.is_not_false())?
        .build()?;
    Ok(Expr::Exists(Exists::new(subquery(plan), false)))
}

fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery {
        outer_ref_columns: plan.all_out_ref_exprs(),
        subquery: Arc::new(plan),
        spans: Spans::new(),
    }
}
