//! Gives the grouping keys, join keys, aggregates and windows of one SELECT names that differ.
//!
//! DataFusion finds each of them again by a name made from its expression. Such a name leaves out
//! brackets, casts and the body of a subquery, so `NOT (a AND b)` and
//! `(NOT a) AND b` have the same. An expression whose name will do is left as it is.

use std::collections::HashSet;
use std::mem;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{find_aggregate_exprs, find_window_exprs, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::layout::Clauses;
use crate::error::Result;
use crate::functions;

impl Clauses {
    /// The same clauses over the columns of `input`, with no two names alike.
    pub fn named_apart(mut self, input: &DFSchema) -> Result<Self> {
        // Keys come first, since the names of the others are made of theirs.
        let keys = match &self.group[..] {
            [Expr::GroupingSet(set)] => set.distinct_expr().into_iter().cloned().collect(),
            keys => keys.to_vec(),
        };
        // An abridged name would change when the optimiser moves a part of the key elsewhere.
        let is_steady = |name: &str| !name.contains(functions::ABRIDGED);
        let number_key = |key, number| functions::numbered(key, number, input);
        rename(self.uses(), keys, is_steady, number_key)?;
        let aggregates = find_aggregate_exprs(self.items.iter().chain(&self.having));
        rename(self.uses(), aggregates, |_| true, number_an_operand)?;
        let windows = find_window_exprs(&self.items);
        rename(self.uses(), windows, |_| true, number_an_operand)?;
        Ok(self)
    }

    fn uses(&mut self) -> impl Iterator<Item = &mut Expr> {
        let clauses = self.items.iter_mut().chain(&mut self.group);
        clauses.chain(&mut self.having)
    }
}

/// `condition`, with no two names alike among the operands that may become the keys of a join.
pub(super) fn join_keys_apart(mut condition: Expr, schema: &DFSchema) -> Result<Expr> {
    let mut keys: Vec<Expr> = Vec::new();
    for term in split_conjunction(&condition) {
        if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term
            && matches!(op, Operator::Eq | Operator::IsNotDistinctFrom)
            && left.any_column_refs()
            && right.any_column_refs()
        {
            for key in [&**left, &**right] {
                if !keys.contains(key) {
                    keys.push(key.clone());
                }
            }
        }
    }
    let number_key = |key, number| functions::numbered(key, number, schema);
    rename([&mut condition], keys, |_| true, number_key)?;
    Ok(condition)
}

/// Within `uses`, applies `mark` to those of the distinct `exprs` whose name is taken or unfit.
fn rename<'a>(
    uses: impl IntoIterator<Item = &'a mut Expr>,
    exprs: Vec<Expr>,
    is_fit: fn(&str) -> bool,
    mark: impl Fn(Expr, usize) -> Result<Expr>,
) -> Result<()> {
    let (mut names, mut marked) = (HashSet::new(), Vec::new());
    for (number, expr) in exprs.into_iter().enumerate() {
        let name = expr.schema_name().to_string();
        if !(is_fit(&name) && names.insert(name)) {
            marked.push((expr.clone(), mark(expr, number)?));
        }
    }
    if marked.is_empty() {
        return Ok(());
    }
    let replace = |node: Expr| {
        Ok(match marked.iter().find(|(old, _)| *old == node) {
            Some((_, new)) => Transformed::new(new.clone(), true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    };
    for expr in uses {
        *expr = mem::take(expr).transform_down(replace).data()?;
    }
    Ok(())
}

/// An alias on the first operand of an aggregate or a window changes its name, and nothing else.
fn number_an_operand(call: Expr, number: usize) -> Result<Expr> {
    let mut alias = Some(format!("#{number}"));
    let marked = call.map_children(|operand| {
        Ok(match alias.take() {
            Some(alias) => Transformed::yes(operand.alias(alias)),
            None => Transformed::no(operand),
        })
    });
    Ok(marked.data()?)
}
