//! Comparisons and logic.
//!
//! These stay DataFusion's own operators, and a constant takes the type of what it is compared
//! with wherever that changes nothing, so that joins hash and scans prune.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, lit};

use super::cast::{NANOSECONDS, constant_nanos};
use super::coercion::is_time;
use super::decimal::Digits;
use super::kernel::fold;
use super::once::once;
use super::{Call, Function, MANY, comparison_type, convert, explicit_cast, null};
use crate::error::{Error, Result};
use crate::types::text::parse_double;
use crate::types::{HiveType, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("=", 2..=2, "a = b", |call| compare(call, Operator::Eq)),
    Function::new("==", 2..=2, "a == b", |call| compare(call, Operator::Eq)),
    Function::new("<>", 2..=2, "a <> b", |call| compare(call, Operator::NotEq)),
    Function::new("!=", 2..=2, "a != b", |call| compare(call, Operator::NotEq)),
    Function::new("<", 2..=2, "a < b", |call| compare(call, Operator::Lt)),
    Function::new("<=", 2..=2, "a <= b", |call| compare(call, Operator::LtEq)),
    Function::new(">", 2..=2, "a > b", |call| compare(call, Operator::Gt)),
    Function::new(">=", 2..=2, "a >= b", |call| compare(call, Operator::GtEq)),
    Function::new("<=>", 2..=2, "a <=> b", |call| {
        compare(call, Operator::IsNotDistinctFrom)
    }),
    Function::new("between", 3..=3, "x BETWEEN low AND high", |call| {
        once(call, 2, between)
    }),
    Function::new("in", 2..=MANY, "x IN (a, b, ...)", in_list),
    Function::new("isnull", 1..=1, "x IS NULL", |call| {
        Ok(call.arg(0).is_null())
    }),
    Function::new("isnotnull", 1..=1, "x IS NOT NULL", |call| {
        Ok(call.arg(0).is_not_null())
    }),
    Function::new("and", 2..=2, "a AND b", |call| {
        Ok(call.boolean(0)?.and(call.boolean(1)?))
    }),
    Function::new("or", 2..=2, "a OR b", |call| {
        Ok(call.boolean(0)?.or(call.boolean(1)?))
    }),
    Function::new("not", 1..=1, "NOT a", not),
    Function::new("!", 1..=1, "! a", not),
];

const UNKNOWN: Expr = Expr::Literal(ScalarValue::Boolean(None), None);

/// `expr` as the condition of a WHERE, ON, HAVING or WHEN, where NULL counts as false.
pub fn condition(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match expr.get_type(schema)? {
        DataType::Boolean => Ok(when_true(expr)),
        DataType::Null => Ok(lit(false)),
        other => Err(Error::invalid(format!(
            "a condition must be boolean, not {}",
            type_name(&other)
        ))),
    }
}

/// Drops what only tells NULL from false: `a OR (b AND NULL)` becomes `a`.
fn when_true(expr: Expr) -> Expr {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else {
        return expr;
    };
    match (op, &*right) {
        (Operator::Or, Expr::BinaryExpr(never))
            if never.op == Operator::And && *never.right == UNKNOWN =>
        {
            when_true(*left)
        }
        (Operator::And | Operator::Or, _) => binary_expr(when_true(*left), op, when_true(*right)),
        _ => binary_expr(*left, op, *right),
    }
}

fn not(call: &Call) -> Result<Expr> {
    Ok(match call.boolean(0)? {
        Expr::InList(mut list) => {
            list.negated = !list.negated;
            Expr::InList(list)
        }
        other => Expr::Not(Box::new(other)),
    })
}

fn compare(call: &Call, op: Operator) -> Result<Expr> {
    let mut operands = comparable(call)?;
    // Hive reads a constant in the type of a numeric column: `id = '9007199254740993'` is exact.
    for (column, constant) in [(0, 1), (1, 0)] {
        let (ty, text) = (&call.types[column], call.constant_text(constant));
        if !matches!(call.args[column], Expr::Column(_)) || call.constant(constant).is_none() {
            continue;
        }
        let not_a_number = text.is_some_and(|text| parse_double(text).is_none());
        if op == Operator::Eq && not_a_number && (ty.is_integer() || ty.is_floating()) {
            return Ok(lit(false));
        }
        let whole = ty.is_integer() && text.is_some_and(|text| !text.contains('.'));
        if whole || (*ty == DataType::Float32 && call.types[constant] != DataType::Boolean) {
            let value = call.convert(constant, ty)?;
            if value.as_literal().is_some_and(|value| !value.is_null()) {
                (operands[column], operands[constant]) = (call.arg(column), value);
            }
        }
    }
    Ok(binary_expr(operands.remove(0), op, operands.remove(0)))
}

fn between(call: &Call) -> Result<Expr> {
    let end = |op, at| call.call(op, vec![call.arg(0), call.arg(at)]);
    let (above, below) = (end(">=", 1)?, end("<=", 2)?);
    let inside = fold(above.clone().and(below.clone()));
    // Hive does not look at the high end once the low one gives NULL.
    Ok(match (&above, &below) {
        (Expr::Literal(ScalarValue::Boolean(None), _), _) => UNKNOWN,
        (Expr::Literal(..), _) => inside,
        (Expr::BinaryExpr(low), Expr::BinaryExpr(high))
            if low.left == high.left
                && low.right.as_literal().is_some_and(|end| !end.is_null()) =>
        {
            inside
        }
        _ => inside.or(above.is_null().and(UNKNOWN)),
    })
}

fn in_list(call: &Call) -> Result<Expr> {
    let mut list = all_as(call, &call.common_type(0..call.args.len())?)?;
    Ok(list.remove(0).in_list(list, false))
}

/// Every argument, in the type in which they are compared.
fn comparable(call: &Call) -> Result<Vec<Expr>> {
    let positions = 0..call.args.len();
    if let Some(at) = call.types.iter().position(DataType::is_nested) {
        return Err(call.wrong_type(at, "a value that is not an array, a map or a struct"));
    }
    let ty = call.unify(positions.clone(), comparison_type)?;
    let fine =
        |at: usize| call.types[at] == NANOSECONDS || constant_nanos(&call.args[at]).is_some();
    if ty == DataType::Date32 || !is_time(&ty) || !positions.clone().any(fine) {
        return all_as(call, &ty);
    }
    // No number holds both nanoseconds and the year 9999, but their text sorts as they do.
    let spelt = positions.map(|at| {
        let zone = call.env.zone;
        let time = explicit_cast(call.arg(at), &call.types[at], &HiveType::Timestamp, zone)?;
        let ty = time.get_type(call.schema)?;
        convert(time, &ty, &DataType::Utf8, zone)
    });
    spelt.collect()
}

/// Every argument as `ty`, or in the type of the one that is not a constant if all fit in that.
fn all_as(call: &Call, ty: &DataType) -> Result<Vec<Expr>> {
    let positions = 0..call.args.len();
    if ty.is_null() {
        return positions.map(|_| null(&DataType::Boolean)).collect();
    }
    let wide = call.convert_all(positions.clone(), ty)?;
    let mut variables = positions.clone().filter(|at| call.constant(*at).is_none());
    if let (Some(variable), None) = (variables.next(), variables.next())
        && let own = &call.types[variable]
        && own != ty
        && Digits::of(own).is_some()
        && Digits::of(ty).is_some()
    {
        let narrow = call.convert_all(positions.clone(), own)?;
        let fits = |at: usize| {
            convert(narrow[at].clone(), own, ty, call.env.zone).is_ok_and(|back| back == wide[at])
        };
        if positions.into_iter().all(fits) {
            return Ok(narrow);
        }
    }
    Ok(wide)
}
