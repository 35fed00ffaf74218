//! Arithmetic and bit operators, as Java computes them.
//!
//! Integers wrap around, dividing by zero gives NULL, and text counts as a DOUBLE.

use datafusion::arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray, PrimitiveArray};
use datafusion::arrow::compute::binary;
use datafusion::arrow::compute::kernels::numeric::neg_wrapping;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::cast::{longs, shared, wrap};
use super::decimal::{self, Digits};
use super::{Call, Function, common_type, interval, kernel};
use crate::error::Result;
use crate::types::HiveType;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("+", 2..=2, "a + b", |call| arithmetic(call, Op::Add)),
    Function::new("-", 2..=2, "a - b", |call| arithmetic(call, Op::Subtract)),
    Function::new("*", 2..=2, "a * b", |call| arithmetic(call, Op::Multiply)),
    Function::new("/", 2..=2, "a / b", |call| arithmetic(call, Op::Divide)),
    Function::new("%", 2..=2, "a % b", |call| arithmetic(call, Op::Remainder)),
    Function::new("mod", 2..=2, "mod(a, b)", |call| {
        arithmetic(call, Op::Remainder)
    }),
    Function::new("pmod", 2..=2, "pmod(a, b)", |call| {
        arithmetic(call, Op::Modulo)
    }),
    Function::new("div", 2..=2, "a DIV b", |call| {
        let args = vec![
            call.integer(0, &HiveType::BigInt)?,
            call.integer(1, &HiveType::BigInt)?,
        ];
        Ok(operator("div", Op::Divide, DataType::Int64, args))
    }),
    Function::new("positive", 1..=1, "+a", |call| {
        call.convert(0, &signed(call)?)
    }),
    Function::new("negative", 1..=1, "-a", |call| {
        let ty = signed(call)?;
        let args = vec![call.convert(0, &ty)?];
        Ok(kernel("negative", ty, args, |arrays| {
            Ok(neg_wrapping(&arrays[0])?)
        }))
    }),
    Function::new("&", 2..=2, "a & b", |call| {
        bitwise(call, "bit_and", |a, b| a & b)
    }),
    Function::new("|", 2..=2, "a | b", |call| {
        bitwise(call, "bit_or", |a, b| a | b)
    }),
    Function::new("^", 2..=2, "a ^ b", |call| {
        bitwise(call, "bit_xor", |a, b| a ^ b)
    }),
    Function::new("~", 1..=1, "~a", |call| bitwise(call, "bit_not", |a, _| !a)),
    Function::new("shiftleft", 2..=2, "shiftleft(a, bits)", |call| {
        shift(call, |a, by, _| a << by)
    }),
    Function::new("shiftright", 2..=2, "shiftright(a, bits)", |call| {
        shift(call, |a, by, _| a >> by)
    }),
    Function::new(
        "shiftrightunsigned",
        2..=2,
        "shiftrightunsigned(a, bits)",
        |call| {
            shift(call, |a, by, width| {
                ((a as u64 & u64::MAX >> (64 - width)) >> by) as i64
            })
        },
    ),
];

/// An operator on two numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `%`, which has the sign of the dividend.
    Remainder,
    /// `pmod`, which has the sign of the divisor.
    Modulo,
}

impl Op {
    /// Its name in a plan.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The type in which an argument takes part in arithmetic.
pub(super) fn number_type(call: &Call, at: usize) -> Result<DataType> {
    match &call.types[at] {
        DataType::Utf8 | DataType::Null => Ok(DataType::Float64),
        ty if ty.is_numeric() => Ok(ty.clone()),
        _ => Err(call.wrong_type(at, "a number")),
    }
}

fn signed(call: &Call) -> Result<DataType> {
    match &call.types[0] {
        ty @ (DataType::Interval(_) | DataType::Duration(_)) => Ok(ty.clone()),
        _ => number_type(call, 0),
    }
}

fn arithmetic(call: &Call, op: Op) -> Result<Expr> {
    if matches!(op, Op::Add | Op::Subtract) && call.types.iter().any(DataType::is_temporal) {
        return interval::arithmetic(call, op);
    }
    let ty = match common_type(&number_type(call, 0)?, &number_type(call, 1)?) {
        Some(DataType::Decimal128(..)) => return exact(call, op),
        Some(ty) if op != Op::Divide => ty,
        _ => DataType::Float64,
    };
    let args = call.convert_all(0..2, &ty)?;
    Ok(operator(&op.name(), op, ty, args))
}

fn exact(call: &Call, op: Op) -> Result<Expr> {
    // A constant counts with the digits that it has, not with those of its type.
    let digits = |at: usize| match (call.constant(at), call.constant_integer(at)) {
        (Some(&ScalarValue::Decimal128(Some(value), _, scale)), _) => {
            Ok(Digits::in_value(value, scale))
        }
        (_, Ok(value)) => Ok(Digits::in_value(value.into(), 0)),
        _ => Digits::of(&call.types[at]).ok_or_else(|| call.wrong_type(at, "a number")),
    };
    let (a, b) = (digits(0)?, digits(1)?);
    let args = vec![
        call.convert(0, &a.to_type(0))?,
        call.convert(1, &b.to_type(0))?,
    ];
    Ok(operator(
        &op.name(),
        op,
        decimal::result_type(op, a, b),
        args,
    ))
}

/// `op` over two decimals, or over two other numbers of the type `ty`.
pub(super) fn operator(name: &str, op: Op, ty: DataType, args: Vec<Expr>) -> Expr {
    kernel(name, ty.clone(), args, move |arrays| match ty {
        DataType::Int8 => apply::<Int8Type>(op, arrays),
        DataType::Int16 => apply::<Int16Type>(op, arrays),
        DataType::Int32 => apply::<Int32Type>(op, arrays),
        DataType::Int64 => apply::<Int64Type>(op, arrays),
        DataType::Float32 => apply::<Float32Type>(op, arrays),
        DataType::Float64 => apply::<Float64Type>(op, arrays),
        _ => Ok(decimal::apply(
            op,
            arrays[0].as_primitive(),
            arrays[1].as_primitive(),
            &ty,
        )),
    })
}

fn apply<T: ArrowPrimitiveType>(op: Op, arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let (a, b) = (arrays[0].as_primitive::<T>(), arrays[1].as_primitive::<T>());
    let divisors = || b.unary_opt::<_, T>(|b| (!b.is_zero()).then_some(b));
    // Rows that are NULL are computed too, so a zero must not reach the division.
    let safe = |b: T::Native| if b.is_zero() { T::Native::ONE } else { b };
    let result: PrimitiveArray<T> = match op {
        Op::Add => binary(a, b, |a, b| a.add_wrapping(b)),
        Op::Subtract => binary(a, b, |a, b| a.sub_wrapping(b)),
        Op::Multiply => binary(a, b, |a, b| a.mul_wrapping(b)),
        Op::Divide => binary(a, &divisors(), |a, b| a.div_wrapping(safe(b))),
        Op::Remainder => binary(a, &divisors(), |a, b| a.mod_wrapping(safe(b))),
        Op::Modulo => binary(a, &divisors(), |a, b| {
            a.mod_wrapping(safe(b))
                .add_wrapping(b)
                .mod_wrapping(safe(b))
        }),
    }?;
    Ok(shared(result))
}

fn bitwise(call: &Call, name: &str, op: fn(i64, i64) -> i64) -> Result<Expr> {
    let positions = 0..call.args.len();
    let args = positions
        .clone()
        .map(|at| call.integer(at, &HiveType::BigInt));
    let args = args.collect::<Result<_>>()?;
    let ty = match call.common_type(positions)? {
        DataType::Null => DataType::Int32,
        ty => ty,
    };
    Ok(kernel(name, ty.clone(), args, move |arrays| {
        let (a, b) = (longs(&arrays[0])?, longs(&arrays[arrays.len() - 1])?);
        Ok(wrap(&binary(&a, &b, op)?, &ty))
    }))
}

/// `op` is given the value, how far to shift it, and the width of the result in bits.
fn shift(call: &Call, op: fn(i64, i64, i64) -> i64) -> Result<Expr> {
    let (ty, width) = match call.types[0] {
        DataType::Int64 => (HiveType::BigInt, 64),
        _ => (HiveType::Int, 32),
    };
    let args = vec![call.integer(0, &ty)?, call.integer(1, &HiveType::Int)?];
    Ok(kernel(call.name, ty.to_arrow(), args, move |arrays| {
        let (a, by) = (longs(&arrays[0])?, longs(&arrays[1])?);
        let shifted = binary(&a, &by, |a, by| op(a, by & (width - 1), width))?;
        Ok(wrap(&shifted, arrays[0].data_type()))
    }))
}
