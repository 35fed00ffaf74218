//! `format_number` and `printf`.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, Utf8Type};
use datafusion::logical_expr::{Expr, lit};

use super::java_format::{Argument, NumberPattern, Printf, Value};
use super::kernel::kernel;
use super::rowwise::Rowwise;
use super::{Call, Function, MANY};
use crate::error::{Error, Result};
use crate::types::HiveType;

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("format_number", 2..=2, "format_number(number, digits or '#,##0.00')", format_number),
    Function::new("printf", 1..=MANY, "printf(format, value, ...)", printf),
];

fn format_number(call: &Call) -> Result<Expr> {
    let number = match &call.types[0] {
        DataType::Decimal128(..) => call.arg(0),
        ty if ty.is_integer() => call.cast(0, &HiveType::Decimal(19, 0))?,
        _ => call.double(0)?,
    };
    let mut kernel = Rowwise::new(call.name, [number]).capturing(&call.types[1]);
    let pattern = match &call.types[1] {
        ty if ty.is_integer() => kernel.pattern(call.text(1)?, |digits| {
            let wrong = |_| Error::invalid(format!("`format_number` cannot show {digits} digits"));
            digits
                .parse()
                .map(NumberPattern::with_digits)
                .map_err(wrong)
        }),
        DataType::Utf8 | DataType::Null => kernel.pattern(call.text(1)?, NumberPattern::new),
        _ => Err(call.wrong_type(1, "an integer or a pattern")),
    }?;
    Ok(kernel.batch(DataType::Utf8, move |batch| {
        let numbers = &batch.arrays[0];
        batch.written::<Utf8Type, String>(|row, out| {
            pattern.with(row, |pattern| {
                let at = row.position();
                match numbers.as_primitive_opt::<Decimal128Type>() {
                    Some(exact) => pattern.write(
                        BigDecimal::new(exact.value(at).into(), exact.scale().into()),
                        out,
                    ),
                    None => {
                        pattern.write_double(numbers.as_primitive::<Float64Type>().value(at), out)
                    }
                }
                Ok(Some(()))
            })
        })
    }))
}

/// The kernel is given the format, then each value twice: as text, and as a number if it is one.
fn printf(call: &Call) -> Result<Expr> {
    let mut args = vec![call.text(0)?];
    for (at, ty) in call.types.iter().enumerate().skip(1) {
        args.extend(match ty {
            // Java shows a timestamp with at least one digit after the point.
            DataType::Timestamp(..) => {
                let args = vec![call.arg(at), lit(r":(\d\d)\z"), lit(":$1.0")];
                [call.call("regexp_replace", args)?, call.arg(at)]
            }
            DataType::Boolean => [call.text(at)?, call.arg(at)],
            DataType::Decimal128(..) => [
                call.call("concat", vec![call.double(at)?])?,
                call.double(at)?,
            ],
            _ if ty.is_integer() => [call.text(at)?, call.cast(at, &HiveType::BigInt)?],
            _ if ty.is_floating() => [call.text(at)?, call.double(at)?],
            _ => [call.text(at)?, call.text(at)?],
        });
    }
    let bits = call.types[1..]
        .iter()
        .map(|ty| 8 * ty.primitive_width().unwrap_or(8) as u32);
    let bits: Vec<_> = bits.collect();
    let constant = call
        .constant_text(0)
        .map(|format| Printf::new(format, bits.len()));
    let constant = constant.transpose()?;
    Ok(kernel(
        format!("printf{bits:?}"),
        DataType::Utf8,
        args,
        move |arrays| {
            let (mut results, mut out) = (StringBuilder::new(), String::new());
            for (row, format) in arrays[0].as_string::<i32>().iter().enumerate() {
                let argument = |at: usize| argument(&arrays[2 * at + 1..], bits[at], row);
                out.clear();
                match (&constant, format) {
                    (Some(printf), _) => printf.write(argument, &mut out)?,
                    (None, Some(format)) => {
                        Printf::new(format, bits.len())?.write(argument, &mut out)?
                    }
                    (None, None) => {}
                }
                results.append_option(format.map(|_| &out));
            }
            Ok(Arc::new(results.finish()))
        },
    ))
}

fn argument(pair: &[ArrayRef], bits: u32, row: usize) -> Argument {
    let (texts, values) = (pair[0].as_string::<i32>(), &pair[1]);
    let value = match values.data_type() {
        DataType::Int64 => Value::Integer(values.as_primitive::<Int64Type>().value(row), bits),
        DataType::Float64 => Value::Double(values.as_primitive::<Float64Type>().value(row)),
        DataType::Boolean => Value::Boolean(values.as_boolean().value(row)),
        _ => Value::Other,
    };
    Argument {
        text: texts.is_valid(row).then(|| texts.value(row).to_owned()),
        value,
    }
}
