//! The steps at which the followed row meets others: joins, windows and groups.
//!
//! It may meet only rows with its own key, and each such step is recorded as a [`Meeting`].

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, JoinType, ScalarValue};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, LogicalPlan, Window, ident, lit, try_cast,
};

use super::{Class, Row, Step, Tracer, stop};
use crate::optimizer::Shift;
use crate::pipeline::day::proof::{Meeting, history_scan};
use crate::pipeline::day::symbolic::window_function;

impl Tracer<'_> {
    /// For each column of the key, the right side of the first of `pairs` whose left side is that
    /// column, as it is stored or as a wider integer. It is given in the column's type.
    fn matched<'e>(
        &self,
        pairs: impl Iterator<Item = (&'e Expr, &'e Expr)> + Clone,
        schema: &DFSchema,
        row: &Row,
    ) -> Option<Vec<Expr>> {
        let matched = self.zipper.key.iter().map(|name| {
            let forms = self.widened(&ident(name)).ok()?;
            let is_key = |expr| {
                self.evaluate(expr, schema, row)
                    .is_ok_and(|value| forms.contains(&value))
            };
            let (ours, theirs) = pairs.clone().find(|(ours, _)| is_key(ours))?;
            let stored = ident(name).get_type(&self.schema().ok()?).ok()?;
            match ours.get_type(schema).ok()? {
                // Equal floats need not have equal bits.
                ty if ty.is_floating() || ty.is_nested() => None,
                ty if ty == stored => Some(theirs.clone()),
                // A number that the column cannot hold matches no row, and neither does NULL.
                _ => Some(try_cast(theirs.clone(), stored)),
            }
        });
        matched.collect()
    }

    fn meet(&mut self, plan: &LogicalPlan, key: Vec<Expr>, is_unique: bool) {
        match self
            .meetings
            .iter_mut()
            .find(|known| known.plan == *plan && known.key == key)
        {
            Some(known) => known.is_unique |= is_unique,
            None => self.meetings.push(Meeting {
                plan: plan.clone(),
                key,
                is_unique,
            }),
        }
    }

    pub(super) fn join(&mut self, join: &Join, left: Vec<Row>, right: Vec<Row>) -> Step<Vec<Row>> {
        let is_left = !left.is_empty();
        let (rows, ours, theirs) = if is_left {
            (left, &join.left, &join.right)
        } else {
            (right, &join.right, &join.left)
        };
        if theirs.exists(|step| Ok(history_scan(step, self.zipper).is_some()))? {
            return stop("the history is on both sides of a join");
        }
        let pairs = join.on.iter().map(|(left, right)| {
            if is_left {
                (left, right)
            } else {
                (right, left)
            }
        });
        let kind = if is_left {
            join.join_type
        } else {
            join.join_type.swap()
        };
        let mut joined = Vec::new();
        for row in rows {
            let Some(key) = self.matched(pairs.clone(), ours.schema(), &row) else {
                return stop(
                    "the history is joined on something other than its key, compared as it is stored",
                );
            };
            let both = |other: Row| {
                if is_left {
                    [row.clone(), other]
                } else {
                    [other, row.clone()]
                }
                .concat()
            };
            let fields = theirs.schema().fields().iter();
            let any: Row = fields
                .clone()
                .map(|field| self.unknown(field.data_type()))
                .collect();
            // ON h.id = t.id AND h.end = '9999-12-31'
            let schema = join.left.schema().join(join.right.schema())?;
            let condition = join
                .filter
                .as_ref()
                .map(|filter| self.evaluate(filter, &schema, &both(any.clone())))
                .transpose()?;
            let may_match = self.class == Class::Closed && condition != Some(lit(false));
            if may_match || self.class == Class::Untouched {
                self.meet(theirs, key, may_match);
            }
            let other: Row = match (may_match, kind) {
                (true, JoinType::Left) => any,
                (true, _) => {
                    return stop(
                        "closed rows go into a join that is not a LEFT JOIN from the history",
                    );
                }
                (false, JoinType::Left | JoinType::Full) => fields
                    .map(|field| Ok(lit(ScalarValue::try_from(field.data_type())?)))
                    .collect::<Step<_>>()?,
                (false, JoinType::LeftAnti) => Vec::new(),
                (false, JoinType::LeftMark) => {
                    return stop("old rows go into EXISTS or IN under an OR");
                }
                (false, _) => continue,
            };
            joined.push(both(other));
        }
        // NOT IN gives no row at all once the other side holds a NULL.
        if join.null_aware {
            stop("old rows go into NOT IN")
        } else {
            Ok(joined)
        }
    }

    /// The followed row, if it is sure to be the only one in its group of `input`.
    pub(super) fn alone(
        &mut self,
        what: &str,
        input: &LogicalPlan,
        groups: &[Expr],
        rows: Vec<Row>,
    ) -> Step<Row> {
        let Ok([row]) = <[Row; 1]>::try_from(rows) else {
            return stop(format!("an old row goes into {what} twice"));
        };
        let Some(key) = self.matched(groups.iter().zip(groups), input.schema(), &row) else {
            return stop(format!("{what} does not keep the keys apart"));
        };
        if self.class == Class::Closed && !self.relies_on_rule {
            return stop(format!("closed rows go into {what}"));
        }
        self.meet(input, key, false);
        Ok(row)
    }

    pub(super) fn window(&mut self, window: &Window, rows: Vec<Row>) -> Step<Vec<Row>> {
        let functions: Vec<_> = window
            .window_expr
            .iter()
            .filter_map(window_function)
            .collect();
        let is_succession = self
            .succession
            .as_ref()
            .is_ok_and(|succession| succession.window == *window);
        if let Err(cause) = &self.succession
            && self.class == Class::Closed
            && functions
                .iter()
                .any(|function| matches!(function.fun.name(), "lag" | "lead"))
        {
            return stop(cause.clone());
        }
        self.relies_on_rule |= is_succession;
        let mut row = Vec::new();
        for function in &functions {
            row = self.alone(
                "a window",
                &window.input,
                &function.params.partition_by,
                rows.clone(),
            )?;
        }
        // Any closed rows of its key have been seen not to get here, or else to be covered by the rule.
        for (function, field) in functions
            .iter()
            .zip(&window.schema.fields()[window.input.schema().fields().len()..])
        {
            row.push(match (function.fun.name(), Shift::of(function)) {
                _ if is_succession => self.unknown(field.data_type()),
                ("row_number" | "rank" | "dense_rank", _) => {
                    lit(ScalarValue::new_one(field.data_type())?)
                }
                (_, Some(shift)) if shift.rows != 0 => {
                    lit(shift.default.cast_to(field.data_type())?)
                }
                _ => self.unknown(field.data_type()),
            });
        }
        Ok(vec![row])
    }
}
