//! Recognises a query that works out every version's end from the start of the next version.
//!
//! ```sql
//! SELECT key, start, f(LAG(g(start), 1, default) OVER (PARTITION BY key ORDER BY start DESC)) FROM ..
//! ```
//!
//! LEAD in ascending order is the same. If the history was written by such a query with the same
//! `f`, `g` and default, then doing it again changes no end, unless the version has a new successor.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Window, ident, lit};
use xxhash_rust::xxh3::xxh3_64;

use super::Verdict;
use super::symbolic::{columns, is_repeatable, simplify, substitute, window_function};
use crate::error::Result;
use crate::functions;
use crate::optimizer::Shift;
use crate::pipeline::zipper::Zipper;
use crate::session::{Session, Write};

/// A query of that form.
#[derive(Debug)]
pub(super) struct Succession {
    /// A digest of how [`Self::derived`] follow from the next start. It is equal for queries that agree on that.
    pub rule: u64,
    /// The window that finds the next start.
    pub window: Window,
    /// The end, and any other column that follows from the next start, such as `is_current`.
    pub derived: Vec<String>,
}

impl Succession {
    /// Looks at the optimised `plan` of `write`.
    pub fn of(
        plan: &LogicalPlan,
        zipper: &Zipper,
        write: &Write,
        session: &Session,
    ) -> Result<Verdict<Self>> {
        let refuse = |cause: &str| Ok(Err(cause.to_owned()));
        if !write.overwrite || !write.is_static() || is_repeatable(&write.plan, zipper)?.is_err() {
            return refuse(
                "it does not overwrite one partition with rows that are the same every time",
            );
        }
        let (outputs, below) = flatten(plan, columns(plan.schema()))?;
        let LogicalPlan::Window(window) = below else {
            return refuse("a filter or another step stands above the window");
        };
        let inputs = columns(window.input.schema());
        let output = |name: &String| {
            let (at, column) = write
                .columns()
                .enumerate()
                .find(|(_, column)| column.name == *name)?;
            // A VARCHAR is cut to its length when it is stored, which does nothing to one that was stored before.
            let is_stored = |value: &&Expr| {
                let stored = session.zone().and_then(|zone| {
                    functions::assign(Expr::clone(value), &window.schema, &column.ty, zone)
                });
                stored.is_ok_and(|stored| stored == outputs[at])
            };
            Some(inputs.iter().find(is_stored).unwrap_or(&outputs[at]))
        };
        let (Some(start), Some(end)) = (output(&zipper.start.name), output(&zipper.end.name))
        else {
            return refuse("the start or the end is a fixed partition column");
        };
        let Some(function) = window
            .window_expr
            .first()
            .and_then(window_function)
            .filter(|_| window.window_expr.len() == 1)
        else {
            return refuse("the window has more than one function");
        };
        let keys: Option<Vec<_>> = zipper.key.iter().map(output).collect();
        let parts = &function.params.partition_by;
        if !keys.is_some_and(|keys| {
            keys.iter().all(|key| parts.contains(key))
                && parts.iter().all(|part| keys.contains(&part))
        }) {
            return refuse("the window is not partitioned by exactly the key");
        }
        let Some((argument, default)) =
            looks_at_successor(function, start).filter(|_| zipper.start.sorts())
        else {
            return refuse(
                "the window does not look at the next version: LAG by 1 in descending order of the start, or LEAD by 1 in ascending order",
            );
        };

        let (neighbour, schema) = (columns(&window.schema).pop(), window.schema.as_ref());
        let Some(neighbour) = neighbour else {
            return refuse("the window has no result");
        };
        let of_last = simplify(replace(end.clone(), &neighbour, &default)?, schema.clone());
        if !of_last.is_ok_and(|end| end.as_literal() == Some(&zipper.open_end)) {
            return refuse("the window's default does not come to open_end");
        }
        // Whatever is computed below the window is spelt out, down to the column of the start.
        let (inner, _) = flatten(&window.input, vec![argument.clone(), start.clone()])?;
        let argument = replace(inner[0].clone(), &inner[1], &ident("next start"))?;
        let known = ["next start", "neighbour", "start"].map(Column::new_unqualified);
        let is_known = |expr: &Expr| expr.column_refs().into_iter().all(|c| known.contains(c));
        let (mut formulas, mut derived) = (String::new(), Vec::new());
        for (column, value) in write.columns().zip(&outputs) {
            let formula = replace(value.clone(), &neighbour, &ident("neighbour"))?;
            let is_derived = formula != *value || column.name == zipper.end.name;
            let formula = replace(formula, start, &ident("start"))?;
            if is_derived && is_known(&formula) {
                formulas += &format!("{} = {formula}, ", column.name);
                derived.push(column.name.clone());
            }
        }
        if !is_known(&argument) || !derived.contains(&zipper.end.name) {
            return refuse("the end depends on more than the starts of a version and of the next");
        }
        let rule = format!(
            "{} {:?} {formulas} {argument} {default}",
            env!("CARGO_PKG_VERSION"),
            session.zone()?
        );
        Ok(Ok(Self {
            rule: xxh3_64(rule.as_bytes()),
            window: window.clone(),
            derived,
        }))
    }
}

/// The argument and the default of `function`, if it takes its value from the row with the next `start`.
fn looks_at_successor<'a>(function: &'a WindowFunction, start: &Expr) -> Option<(&'a Expr, Expr)> {
    let [order] = function.params.order_by.as_slice() else {
        return None;
    };
    let shift = Shift::of(function)?;
    let next = if order.asc { 1 } else { -1 };
    let default: ScalarValue = shift.default;
    (order.expr == *start && shift.rows == next).then(|| (&function.params.args[0], lit(default)))
}

/// Rewrites `exprs`, which are over `plan`, to be over the first step below its projections.
fn flatten(mut plan: &LogicalPlan, mut exprs: Vec<Expr>) -> Result<(Vec<Expr>, &LogicalPlan)> {
    loop {
        let (values, input) = match plan {
            LogicalPlan::Projection(projection) => (projection.expr.clone(), &projection.input),
            LogicalPlan::SubqueryAlias(alias) => (columns(alias.input.schema()), &alias.input),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                (columns(sort.input.schema()), &sort.input)
            }
            _ => return Ok((exprs, plan)),
        };
        let schema: &DFSchema = plan.schema();
        exprs = exprs
            .iter()
            .map(|expr| substitute(expr, schema, &values))
            .collect::<Result<_>>()?;
        plan = input;
    }
}

fn replace(expr: Expr, part: &Expr, by: &Expr) -> Result<Expr> {
    let replaced = expr.transform_down(|expr| {
        Ok(if expr == *part {
            Transformed::yes(by.clone())
        } else {
            Transformed::no(expr)
        })
    });
    Ok(replaced?.data)
}
