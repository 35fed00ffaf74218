//! Functions that choose among their arguments.
//!
//! All but `greatest` and `least` become one CASE, which computes only the branch that a row takes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Datum};
use datafusion::arrow::compute::kernels::{cmp, zip::zip};
use datafusion::arrow::compute::{is_null, or_kleene};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::{array::BooleanArray, error::ArrowError};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, cast, lit};

use super::kernel::fold;
use super::once::once;
use super::{Call, Function, MANY, comparison_type, condition, kernel, null};
use crate::error::Result;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("if", 3..=3, "if(condition, then, else)", when),
    Function::new(
        "when",
        2..=MANY,
        "CASE WHEN condition THEN x ... [ELSE y] END",
        when,
    ),
    Function::new(
        "case",
        3..=MANY,
        "CASE a WHEN b THEN x ... [ELSE y] END",
        |call| once(call, 1, case),
    ),
    Function::new("coalesce", 1..=MANY, "coalesce(a, b, ...)", coalesce),
    Function::new("nvl", 2..=2, "nvl(value, default)", coalesce),
    Function::new("nvl2", 3..=3, "nvl2(value, if_not_null, if_null)", |call| {
        branches(call, 0, |at| Ok(call.arg(at).is_not_null()))
    }),
    Function::new("nullif", 2..=2, "nullif(a, b)", |call| {
        once(call, 1, nullif)
    }),
    Function::new("greatest", 2..=MANY, "greatest(a, b, ...)", |call| {
        extreme(call, cmp::gt)
    }),
    Function::new("least", 2..=MANY, "least(a, b, ...)", |call| {
        extreme(call, cmp::lt)
    }),
];

fn when(call: &Call) -> Result<Expr> {
    branches(call, 0, |at| condition(call.boolean(at)?, call.schema))
}

fn case(call: &Call) -> Result<Expr> {
    let values = (1..call.args.len() - 1).step_by(2);
    let ty = call.common_type(values.chain([0]))?;
    branches(call, 1, |at| {
        call.call("=", call.convert_all([0, at], &ty)?)
    })
}

/// Tests and results in turn from the argument `first` on, and perhaps an ELSE at the end.
fn branches(call: &Call, first: usize, test: impl Fn(usize) -> Result<Expr>) -> Result<Expr> {
    let last = call.args.len() - 1;
    let tests = (first..last).step_by(2);
    let otherwise = (last - first).is_multiple_of(2).then_some(last);
    let ty = call.common_type(tests.clone().map(|at| at + 1).chain(otherwise))?;
    let pairs = tests.map(|at| Ok((test(at)?, call.convert(at + 1, &ty)?)));
    let otherwise = otherwise.map(|at| call.convert(at, &ty)).transpose()?;
    let chosen = first_that_holds(pairs.collect::<Result<_>>()?, otherwise, &ty)?;
    // Hive replaces a CASE of one WHEN by the branch that a constant chooses.
    let is_replaced = call.name == "when" && call.args.len() <= 3;
    Ok(if is_replaced {
        chosen
    } else {
        unfolded(call, chosen)
    })
}

/// To Hive `coalesce(1.5, column)` is no constant, so it prints with the zeros of its scale. Two
/// casts keep it from being folded before the optimiser runs.
fn unfolded(call: &Call, chosen: Expr) -> Expr {
    match chosen.as_literal().map(ScalarValue::data_type) {
        Some(ty) if ty.is_decimal() && call.args.iter().any(|arg| arg.as_literal().is_none()) => {
            cast(cast(chosen, ty.clone()), ty)
        }
        _ => chosen,
    }
}

fn nullif(call: &Call) -> Result<Expr> {
    let equal = (call.call("=", call.args.clone())?, null(&call.types[0])?);
    first_that_holds(vec![equal], Some(call.arg(0)), &call.types[0])
}

fn coalesce(call: &Call) -> Result<Expr> {
    once(call, call.args.len() - 1, first_present)
}

fn first_present(call: &Call) -> Result<Expr> {
    let ty = call.common_type(0..call.args.len())?;
    let mut values = call.convert_all(0..call.args.len(), &ty)?;
    let otherwise = values.pop();
    let pairs = values
        .into_iter()
        .map(|value| (value.clone().is_not_null(), value));
    first_that_holds(pairs.collect(), otherwise, &ty).map(|chosen| unfolded(call, chosen))
}

/// A CASE of type `ty`, without the branches that constants rule out.
pub(super) fn first_that_holds(
    pairs: Vec<(Expr, Expr)>,
    mut otherwise: Option<Expr>,
    ty: &DataType,
) -> Result<Expr> {
    let mut open = Vec::new();
    for (test, result) in pairs {
        match fold(test) {
            Expr::Literal(ScalarValue::Boolean(Some(true)), _) => {
                otherwise = Some(result);
                break;
            }
            Expr::Literal(..) => {}
            test => open.push((Box::new(test), Box::new(result))),
        }
    }
    if open.is_empty() || ty.is_null() {
        return otherwise.map_or_else(|| null(ty), Ok);
    }
    // Without an operand, DataFusion tries each test once while it plans, which would cost
    // `rand(seed)` a draw.
    let is_random = open.iter().any(|(test, _)| test.is_volatile());
    let operand = is_random.then(|| Box::new(lit(true)));
    Ok(Expr::Case(Case::new(
        operand,
        open,
        otherwise.map(Box::new),
    )))
}

/// The argument that `beats` all others, or NULL if any is.
fn extreme(
    call: &Call,
    beats: fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>,
) -> Result<Expr> {
    let ty = call.unify(0..call.args.len(), comparison_type)?;
    if ty.is_nested() {
        return Err(call.invalid("cannot compare arrays, maps or structs"));
    }
    if ty.is_null() {
        return null(&ty);
    }
    let args = call.convert_all(0..call.args.len(), &ty)?;
    Ok(kernel(call.name, ty, args, move |arrays| {
        arrays[1..]
            .iter()
            .try_fold(Arc::clone(&arrays[0]), |best: ArrayRef, next| {
                let take = or_kleene(&beats(next, &best)?, &is_null(next as &dyn Array)?)?;
                Ok(zip(&take, next, &best)?)
            })
    }))
}
