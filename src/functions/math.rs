//! Powers, logarithms, angles and random numbers. Outside its domain a logarithm or a square root
//! is NULL; the others give Java's `NaN` or `Infinity`.

use std::f64::consts::{E, LN_2, PI};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use datafusion::logical_expr::{Expr, lit};

use super::arithmetic::number_type;
use super::cast::{longs, shared, wrap};
use super::{Call, Function, kernel, volatile_kernel};
use crate::error::Result;
use crate::types::HiveType;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("abs", 1..=1, "abs(x)", abs),
    Function::new("acos", 1..=1, "acos(x)", |call| {
        unary(call, |x| Some(x.acos()))
    }),
    Function::new("asin", 1..=1, "asin(x)", |call| {
        unary(call, |x| Some(x.asin()))
    }),
    Function::new("atan", 1..=1, "atan(x)", |call| {
        unary(call, |x| Some(x.atan()))
    }),
    Function::new("cbrt", 1..=1, "cbrt(x)", |call| {
        unary(call, |x| Some(x.cbrt()))
    }),
    Function::new("cos", 1..=1, "cos(x)", |call| {
        unary(call, |x| Some(x.cos()))
    }),
    Function::new("degrees", 1..=1, "degrees(x)", |call| {
        unary(call, |x| Some(x.to_degrees()))
    }),
    Function::new("e", 0..=0, "e()", |_| Ok(lit(E))),
    Function::new("exp", 1..=1, "exp(x)", |call| {
        unary(call, |x| Some(x.exp()))
    }),
    Function::new("factorial", 1..=1, "factorial(n)", factorial),
    Function::new("ln", 1..=1, "ln(x)", |call| unary(call, ln)),
    Function::new("log", 1..=2, "log([base, ]x)", |call| {
        match call.args.len() {
            1 => unary(call, ln),
            _ => binary(call, |base, x| {
                Some(ln(x)? / ln(base).filter(|_| base > 1.0)?)
            }),
        }
    }),
    Function::new("log10", 1..=1, "log10(x)", |call| {
        unary(call, |x| ln(x).map(|_| x.log10()))
    }),
    Function::new("log2", 1..=1, "log2(x)", |call| {
        unary(call, |x| Some(ln(x)? / LN_2))
    }),
    Function::new("pi", 0..=0, "pi()", |_| Ok(lit(PI))),
    Function::new("pow", 2..=2, "pow(x, power)", |call| {
        binary(call, |x, y| Some(x.powf(y)))
    }),
    Function::new("power", 2..=2, "power(x, power)", |call| {
        call.call("pow", call.args.clone())
    }),
    Function::new("radians", 1..=1, "radians(x)", |call| {
        unary(call, |x| Some(x.to_radians()))
    }),
    Function::new("rand", 0..=1, "rand([seed])", rand),
    Function::new("sign", 1..=1, "sign(x)", sign),
    Function::new("sin", 1..=1, "sin(x)", |call| {
        unary(call, |x| Some(x.sin()))
    }),
    Function::new("sqrt", 1..=1, "sqrt(x)", |call| {
        unary(call, |x| if x < 0.0 { None } else { Some(x.sqrt()) })
    }),
    Function::new("tan", 1..=1, "tan(x)", |call| {
        unary(call, |x| Some(x.tan()))
    }),
];

fn ln(x: f64) -> Option<f64> {
    if x <= 0.0 { None } else { Some(x.ln()) }
}

fn unary(call: &Call, op: fn(f64) -> Option<f64>) -> Result<Expr> {
    Ok(kernel(
        call.name,
        DataType::Float64,
        vec![call.double(0)?],
        move |arrays| {
            Ok(shared::<Float64Type>(
                arrays[0].as_primitive::<Float64Type>().unary_opt(op),
            ))
        },
    ))
}

fn binary(call: &Call, op: fn(f64, f64) -> Option<f64>) -> Result<Expr> {
    let args = vec![call.double(0)?, call.double(1)?];
    Ok(kernel(call.name, DataType::Float64, args, move |arrays| {
        let [a, b] = [0, 1].map(|at| arrays[at].as_primitive::<Float64Type>());
        Ok(shared::<Float64Type>(
            a.iter().zip(b).map(|(a, b)| op(a?, b?)).collect(),
        ))
    }))
}

fn abs(call: &Call) -> Result<Expr> {
    let ty = match number_type(call, 0)? {
        DataType::Float32 | DataType::Float64 => return unary(call, |x| Some(x.abs())),
        DataType::Int8 | DataType::Int16 => DataType::Int32,
        ty => ty,
    };
    Ok(kernel(
        "abs",
        ty.clone(),
        vec![call.arg(0)],
        move |arrays| {
            Ok(match arrays[0].as_primitive_opt::<Decimal128Type>() {
                Some(exact) => {
                    let sizes = exact.unary::<_, Decimal128Type>(i128::wrapping_abs);
                    shared(sizes.with_data_type(ty.clone()))
                }
                None => wrap(&longs(&arrays[0])?.unary(i64::wrapping_abs), &ty),
            })
        },
    ))
}

fn sign(call: &Call) -> Result<Expr> {
    let sign = unary(call, |x| {
        Some(f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)))
    })?;
    match call.types[0] {
        DataType::Decimal128(..) => call.call("int", vec![sign]),
        _ => Ok(sign),
    }
}

fn factorial(call: &Call) -> Result<Expr> {
    let args = vec![call.integer(0, &HiveType::Int)?];
    Ok(kernel("factorial", DataType::Int64, args, |arrays| {
        let product = |n| (0..=20).contains(&n).then(|| (1..=i64::from(n)).product());
        Ok(shared::<Int64Type>(
            arrays[0].as_primitive::<Int32Type>().unary_opt(product),
        ))
    }))
}

/// The sequence of `java.util.Random`, so that a seed gives Hive's numbers.
fn rand(call: &Call) -> Result<Expr> {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    let step = |state: u64| state.wrapping_mul(MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
    let (name, seed) = match call.args.len() {
        0 => ("rand".to_owned(), rand::random()),
        _ => call
            .constant_integer(0)
            .map(|seed| (format!("rand[{seed}]"), seed as u64))?,
    };
    let state = AtomicU64::new(seed ^ MULTIPLIER);
    Ok(volatile_kernel(
        name,
        DataType::Float64,
        Vec::new(),
        move |_, rows| {
            let advance = |state| Some((0..2 * rows).fold(state, |state, _| step(state)));
            let (Ok(mut state) | Err(mut state)) =
                state.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance);
            let values = (0..rows).map(|_| {
                let high = step(state);
                state = step(high);
                (((high >> 22) << 27) + (state >> 21)) as f64 / (1u64 << 53) as f64
            });
            Ok(Arc::new(Float64Array::from_iter_values(values)))
        },
    ))
}
