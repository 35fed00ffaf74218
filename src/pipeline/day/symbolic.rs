//! Working with a plan's expressions as formulas, without any data.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, Volatility, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::Verdict;
use super::proof::history_scan;
use crate::error::Result;
use crate::pipeline::zipper::Zipper;

/// Each column of `schema`, as an expression.
pub(super) fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema
        .iter()
        .map(|field| Expr::Column(Column::from(field)))
        .collect()
}

/// `expr` with `values` in place of the columns of `schema`, and without aliases.
pub(super) fn substitute(expr: &Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    let substituted = expr.clone().transform_up(|expr| match &expr {
        Expr::Column(column) => Ok(Transformed::yes(
            values[schema.index_of_column(column)?].clone(),
        )),
        _ => Ok(Transformed::no(expr)),
    });
    Ok(substituted?.data.unalias_nested().data)
}

/// `expr` with its constant parts worked out.
pub(super) fn simplify(expr: Expr, schema: DFSchema) -> Result<Expr> {
    let context = SimplifyContext::builder()
        .with_schema(Arc::new(schema))
        .build();
    let simple = ExprSimplifier::new(context).simplify(expr)?;
    Ok(simple
        .transform_up(|expr| Ok(without_null_guard(expr)))?
        .data)
}

/// `coalesce(x, NULL)` is `x`.
fn without_null_guard(expr: Expr) -> Transformed<Expr> {
    if let Expr::Case(Case {
        expr: None,
        when_then_expr,
        else_expr,
    }) = &expr
        && let [(when, then)] = when_then_expr.as_slice()
        && matches!(&**when, Expr::IsNotNull(tested) if tested == then)
        && else_expr
            .as_ref()
            .is_none_or(|other| other.as_literal().is_some_and(ScalarValue::is_null))
    {
        return Transformed::yes(Expr::clone(then));
    }
    Transformed::no(expr)
}

/// What is known of a column whose value is not.
#[derive(Debug)]
pub(super) struct Limits {
    /// The column, which is never NULL.
    pub column: Expr,
    /// A value that it never has.
    pub never: ScalarValue,
    /// A value that it never exceeds.
    pub at_most: Option<ScalarValue>,
}

impl Limits {
    /// `expr` with every comparison that these limits decide replaced by its answer.
    pub fn apply(&self, expr: Expr) -> Result<Expr> {
        let decided = expr.transform_up(|expr| {
            Ok(match self.decide(&expr) {
                Some(answer) => Transformed::yes(lit(answer)),
                None => Transformed::no(expr),
            })
        });
        Ok(decided?.data)
    }

    fn decide(&self, expr: &Expr) -> Option<bool> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else {
            return None;
        };
        let (op, value) = match () {
            () if **left == self.column => (*op, right.as_literal()?),
            () if **right == self.column => (op.swap()?, left.as_literal()?),
            () => return None,
        };
        let is_less = !value.is_null() && self.at_most.as_ref().is_some_and(|most| most < value);
        let differs = is_less || (!value.is_null() && *value == self.never);
        match op {
            Operator::Eq | Operator::IsNotDistinctFrom if differs => Some(false),
            Operator::NotEq | Operator::IsDistinctFrom if differs => Some(true),
            Operator::Lt | Operator::LtEq if is_less => Some(true),
            Operator::Gt | Operator::GtEq if is_less => Some(false),
            _ => None,
        }
    }
}

/// The call that one of a window's expressions makes.
pub(super) fn window_function(expr: &Expr) -> Option<&WindowFunction> {
    match expr {
        Expr::Alias(alias) => window_function(&alias.expr),
        Expr::WindowFunction(function) => Some(function),
        _ => None,
    }
}

/// Whether `plan`, which is not yet optimised, gives the same rows each time that its statement runs
/// it, and treats the history alike on any day. So `current_date` may go into the day's rows.
pub(super) fn is_repeatable(plan: &LogicalPlan, zipper: &Zipper) -> Result<Verdict<()>> {
    let mut verdict = Ok(());
    plan.apply_with_subqueries(|step| {
        if matches!(step, LogicalPlan::Limit(_)) {
            verdict = Err("LIMIT leaves it open which rows are taken".to_owned());
        }
        let reads_history = || step.exists(|below| Ok(history_scan(below, zipper).is_some()));
        step.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::ScalarFunction(call) = expr
                    && match call.func.signature().volatility {
                        Volatility::Immutable => false,
                        Volatility::Stable => reads_history()?,
                        Volatility::Volatile => true,
                    }
                {
                    verdict = Err(format!(
                        "{}() need not give the same value every time",
                        call.name()
                    ));
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(verdict)
}
