//! Aggregates: DataFusion's own, between the conversions that make their answers Hive's.
//!
//! A builder does not know whether its call has DISTINCT or OVER. It may use several aggregates,
//! and both are then applied to each of them.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Decimal128Array};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, Decimal256Type};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::expr_fn::{
    array_agg, avg, corr, count, covar_pop, covar_samp, max, min, stddev, stddev_pop, sum, var_pop,
    var_sample,
};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use super::arithmetic::{Op, operator};
use super::collection::{comparator, rearranged};
use super::conditional::first_that_holds;
use super::decimal::{Digits, limit_of};
use super::{Call, Function, MANY, convert, kernel, percentile};
use crate::error::Result;
use crate::types::HiveType;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "count",
        0..=MANY,
        "count(* | x | DISTINCT a, b, ...)",
        count_of,
    ),
    Function::new("sum", 1..=1, "sum(x)", sum_of),
    Function::new("avg", 1..=1, "avg(x)", average),
    Function::new("min", 1..=1, "min(x)", |call| Ok(min(typed(call)?))),
    Function::new("max", 1..=1, "max(x)", |call| Ok(max(typed(call)?))),
    Function::new("variance", 1..=1, "variance(x)", |call| {
        Ok(var_pop(call.double(0)?))
    }),
    Function::new("var_pop", 1..=1, "var_pop(x)", |call| {
        Ok(var_pop(call.double(0)?))
    }),
    Function::new("var_samp", 1..=1, "var_samp(x)", |call| {
        of_sample(call, var_sample)
    }),
    Function::new("std", 1..=1, "std(x)", |call| {
        Ok(stddev_pop(call.double(0)?))
    }),
    Function::new("stddev", 1..=1, "stddev(x)", |call| {
        Ok(stddev_pop(call.double(0)?))
    }),
    Function::new("stddev_pop", 1..=1, "stddev_pop(x)", |call| {
        Ok(stddev_pop(call.double(0)?))
    }),
    Function::new("stddev_samp", 1..=1, "stddev_samp(x)", |call| {
        of_sample(call, stddev)
    }),
    Function::new("corr", 2..=2, "corr(a, b)", |call| of_pairs(call, corr)),
    Function::new("covar_pop", 2..=2, "covar_pop(a, b)", |call| {
        of_pairs(call, covar_pop)
    }),
    Function::new("covar_samp", 2..=2, "covar_samp(a, b)", |call| {
        of_pairs(call, covar_samp)
    }),
    Function::new("collect_list", 1..=1, "collect_list(x)", |call| {
        collect(call, false)
    }),
    Function::new("collect_set", 1..=1, "collect_set(x)", |call| {
        collect(call, true)
    }),
    Function::new(
        "percentile",
        2..=2,
        "percentile(integer, p | array(p, ...))",
        percentile::exact,
    ),
    Function::new(
        "percentile_approx",
        2..=3,
        "percentile_approx(x, p | array(p, ...)[, bins])",
        percentile::of_histogram,
    ),
];

/// Applies DISTINCT, or its absence, to what a builder made.
pub(super) fn with_distinct(built: Expr, distinct: bool) -> Result<Expr> {
    each_aggregate(built, |mut aggregate| {
        aggregate.params.distinct = distinct;
        Expr::AggregateFunction(aggregate)
    })
}

/// Replaces a builder's aggregates, and not those in their arguments: `sum(sum(x)) OVER ()`.
pub(super) fn each_aggregate(
    built: Expr,
    replace: impl Fn(AggregateFunction) -> Expr,
) -> Result<Expr> {
    let replaced = built.transform_down(|expr| {
        Ok(match expr {
            Expr::AggregateFunction(aggregate) => {
                Transformed::new(replace(aggregate), true, TreeNodeRecursion::Jump)
            }
            other => Transformed::no(other),
        })
    });
    Ok(replaced?.data)
}

/// The first argument; a bare NULL counts as text.
pub(super) fn typed(call: &Call) -> Result<Expr> {
    if call.types[0].is_null() {
        call.text(0)
    } else {
        Ok(call.arg(0))
    }
}

fn count_of(call: &Call) -> Result<Expr> {
    let whole = call
        .args
        .iter()
        .cloned()
        .map(Expr::is_not_null)
        .reduce(Expr::and);
    Ok(count(match whole {
        None => lit(1i64),
        Some(_) if call.args.len() == 1 => typed(call)?,
        Some(whole) => {
            let row = call.call("struct", call.args.clone())?;
            let ty = row.get_type(call.schema)?;
            first_that_holds(vec![(whole, row)], None, &ty)?
        }
    }))
}

fn sum_of(call: &Call) -> Result<Expr> {
    match &call.types[0] {
        ty if ty.is_integer() => Ok(sum(call.cast(0, &HiveType::BigInt)?)),
        &DataType::Decimal128(precision, scale) if precision > 28 => {
            Ok(wide_sum(call.arg(0), scale))
        }
        DataType::Decimal128(..) => Ok(sum(call.arg(0))),
        _ => Ok(sum(call.double(0)?)),
    }
}

/// A sum that may pass 38 digits is NULL if it does, where 128 bits would wrap around unnoticed.
fn wide_sum(value: Expr, scale: i8) -> Expr {
    let (wide, ty) = (
        DataType::Decimal256(66, scale),
        DataType::Decimal128(38, scale),
    );
    let widened = kernel("widen", wide.clone(), vec![value], move |arrays| {
        Ok(compute::cast(&arrays[0], &wide)?)
    });
    kernel("narrow", ty.clone(), vec![sum(widened)], move |arrays| {
        let (sums, limit) = (arrays[0].as_primitive::<Decimal256Type>(), limit_of(&ty));
        let sums: Decimal128Array =
            sums.unary_opt(|x| x.to_i128().filter(|x| x.unsigned_abs() < limit));
        Ok(Arc::new(sums.with_data_type(ty.clone())))
    })
}

fn average(call: &Call) -> Result<Expr> {
    let Some(digits) = Digits::of(&call.types[0]).filter(|_| !call.types[0].is_integer()) else {
        return Ok(avg(call.double(0)?));
    };
    let scale = digits.scale + 4;
    let rows = convert(
        count(call.arg(0)),
        &DataType::Int64,
        &DataType::Decimal128(19, 0),
        call.env.zone,
    )?;
    let ty = Digits { scale, ..digits }.to_type(0);
    Ok(operator("mean", Op::Divide, ty, vec![sum_of(call)?, rows]))
}

/// In Hive a sample of one value has no spread, rather than an unknown one.
fn of_sample(call: &Call, spread: fn(Expr) -> Expr) -> Result<Expr> {
    let single = (count(call.double(0)?).eq(lit(1i64)), lit(0.0));
    first_that_holds(
        vec![single],
        Some(spread(call.double(0)?)),
        &DataType::Float64,
    )
}

fn of_pairs(call: &Call, statistic: fn(Expr, Expr) -> Expr) -> Result<Expr> {
    Ok(statistic(call.double(0)?, call.double(1)?))
}

/// The values that are not NULL, in the order in which they came.
fn collect(call: &Call, once_each: bool) -> Result<Expr> {
    let value = typed(call)?;
    let ty = DataType::new_list(value.get_type(call.schema)?, true);
    Ok(kernel(
        call.name,
        ty,
        vec![array_agg(value)],
        move |arrays| {
            let lists = arrays[0].as_list::<i32>();
            let (items, order) = (lists.values(), comparator(lists.values(), lists.values())?);
            let choose = |span: std::ops::Range<usize>, kept: &mut Vec<usize>| {
                kept.extend(span.filter(|at| items.is_valid(*at)));
                if once_each {
                    kept.sort_by(|a, b| order(*a, *b));
                    kept.dedup_by(|a, b| order(*a, *b).is_eq());
                    kept.sort_unstable();
                }
            };
            rearranged(lists, lists.offsets(), items, choose, None)
        },
    ))
}
