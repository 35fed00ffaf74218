//! Window functions, and OVER.
//!
//! The functions stay DataFusion's own in the plan, with Hive's types around them.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions_window::cume_dist::cume_dist;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use datafusion::functions_window::ntile::ntile;
use datafusion::functions_window::rank::{dense_rank, percent_rank, rank};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, ExprSchemable, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowUDF, lit,
};

use super::aggregate::{each_aggregate, typed};
use super::conditional::first_that_holds;
use super::{Call, Function, convert};
use crate::error::{Error, Result};
use crate::types::type_name;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("row_number", 0..=0, "row_number() OVER (...)", |call| {
        int(call, row_number())
    }),
    Function::new("rank", 0..=0, "rank() OVER (...)", |call| int(call, rank())),
    Function::new("dense_rank", 0..=0, "dense_rank() OVER (...)", |call| {
        int(call, dense_rank())
    }),
    Function::new("percent_rank", 0..=0, "percent_rank() OVER (...)", |_| {
        Ok(percent_rank())
    }),
    Function::new("cume_dist", 0..=0, "cume_dist() OVER (...)", |_| {
        Ok(cume_dist())
    }),
    Function::new(
        "ntile",
        1..=1,
        "ntile(buckets) OVER (...)",
        |call| match call.constant_integer(0)? {
            buckets @ 1.. => int(call, ntile(lit(buckets))),
            _ => Err(call.invalid("needs at least one bucket")),
        },
    ),
    Function::new(
        "lag",
        1..=3,
        "lag(x[, rows[, default]]) OVER (...)",
        |call| shifted(call, &lag_udwf()),
    ),
    Function::new(
        "lead",
        1..=3,
        "lead(x[, rows[, default]]) OVER (...)",
        |call| shifted(call, &lead_udwf()),
    ),
    Function::new(
        "first_value",
        1..=2,
        "first_value(x[, skip_nulls]) OVER (...)",
        |call| edge(call, first_value_udwf()),
    ),
    Function::new(
        "last_value",
        1..=2,
        "last_value(x[, skip_nulls]) OVER (...)",
        |call| edge(call, last_value_udwf()),
    ),
];

/// What follows OVER.
#[derive(Debug, Clone)]
pub struct Over {
    /// PARTITION BY.
    pub partition: Vec<Expr>,
    /// ORDER BY.
    pub order: Vec<SortExpr>,
    /// ROWS or RANGE. Without it, the rows up to the last that sorts with the current one.
    pub frame: Option<WindowFrame>,
    /// Whether the function's argument follows DISTINCT.
    pub distinct: bool,
}

impl Over {
    /// Puts what a builder made over this window.
    pub(super) fn apply(self, built: Expr, schema: &DFSchema) -> Result<Expr> {
        let frame = self.frame(schema)?;
        let over = |mut function: WindowFunction| {
            function.params.partition_by.clone_from(&self.partition);
            function.params.order_by.clone_from(&self.order);
            function.params.window_frame.clone_from(&frame);
            function.params.distinct = self.distinct;
            Expr::from(function)
        };
        let windowed = built.transform_up(|expr| {
            Ok(match expr {
                Expr::WindowFunction(function) => Transformed::yes(over(*function)),
                other => Transformed::no(other),
            })
        })?;
        if windowed.transformed {
            return Ok(windowed.data);
        }
        each_aggregate(windowed.data, |aggregate| {
            over(WindowFunction::new(aggregate.func, aggregate.params.args))
        })
    }

    /// The frame, with its distances as the text from which DataFusion types them.
    fn frame(&self, schema: &DFSchema) -> Result<WindowFrame> {
        let ranged = |frame: &WindowFrame| frame.units == WindowFrameUnits::Range;
        let frame = match (&self.frame, self.order.is_empty()) {
            (Some(frame), unordered) if !(unordered && ranged(frame)) => frame,
            (_, unordered) => return Ok(WindowFrame::new((!unordered).then_some(false))),
        };
        let distance = |value: &ScalarValue| {
            if value.is_null() {
                return Ok(ScalarValue::UInt64(None));
            }
            let unit = match self.order.as_slice() {
                _ if !ranged(frame) => "",
                [key] => match key.expr.get_type(schema)? {
                    DataType::Date32 => " days",
                    DataType::Timestamp(..) => " seconds",
                    ty if ty.is_numeric() => "",
                    ty => return Err(Error::unsupported(format!("a RANGE of {}", type_name(&ty)))),
                },
                _ => {
                    return Err(Error::invalid(
                        "a RANGE with a distance needs one ORDER BY key",
                    ));
                }
            };
            Ok(ScalarValue::from(format!("{value}{unit}")))
        };
        let bound = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(value) => distance(value).map(WindowFrameBound::Preceding),
            WindowFrameBound::CurrentRow => Ok(WindowFrameBound::CurrentRow),
            WindowFrameBound::Following(value) => distance(value).map(WindowFrameBound::Following),
        };
        let (start, end) = (bound(&frame.start_bound)?, bound(&frame.end_bound)?);
        Ok(WindowFrame::new_bounds(frame.units, start, end))
    }
}

fn int(call: &Call, count: Expr) -> Result<Expr> {
    convert(count, &DataType::UInt64, &DataType::Int32, call.env.zone)
}

/// LAG or LEAD, whose default takes the type of the value.
fn shifted(call: &Call, function: &WindowUDF) -> Result<Expr> {
    let rows = if call.args.len() > 1 {
        call.constant_integer(1)?
    } else {
        1
    };
    if rows < 0 {
        return Err(call.invalid("cannot move by a negative number of rows"));
    }
    let value = typed(call)?;
    if call.args.len() < 3 {
        return Ok(function.call(vec![value, lit(rows)]));
    }
    let ty = value.get_type(call.schema)?;
    let default = match call.constant_text(2) {
        // SQL pasted from the web has no-break spaces within quotes too, which would make it NULL.
        Some(text) if ty.is_temporal() => {
            let text = lit(text.replace('\u{a0}', " "));
            convert(text, &DataType::Utf8, &ty, call.env.zone)?
        }
        _ => call.convert(2, &ty)?,
    };
    if default.as_literal().is_some() {
        return Ok(function.call(vec![value, lit(rows), default]));
    }
    // DataFusion takes only a constant default, so a second call tells where there is no such row.
    let exists = function.call(vec![lit(true), lit(rows), lit(false)]);
    first_that_holds(
        vec![(exists, function.call(vec![value, lit(rows)]))],
        Some(default),
        &ty,
    )
}

fn edge(call: &Call, function: Arc<WindowUDF>) -> Result<Expr> {
    let mut function = WindowFunction::new(function, vec![typed(call)?]);
    function.params.null_treatment = match call.constant(1) {
        None if call.args.len() == 1 => None,
        Some(ScalarValue::Boolean(Some(skip))) => skip.then_some(NullTreatment::IgnoreNulls),
        _ => return Err(call.invalid("needs true or false as argument 2")),
    };
    Ok(function.into())
}
