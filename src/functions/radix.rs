//! Numbers and bytes in other bases. A negative number is read as its 64 bits.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BinaryBuilder, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::logical_expr::Expr;

use super::kernel::written;
use super::{Call, Function, kernel};
use crate::error::Result;
use crate::types::HiveType;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("bin", 1..=1, "bin(integer)", |call| {
        spell(call, |value, out| drop(write!(out, "{value:b}")))
    }),
    Function::new("conv", 3..=3, "conv(digits, from_base, to_base)", conv),
    Function::new("hex", 1..=1, "hex(integer | text | binary)", hex),
    Function::new("unhex", 1..=1, "unhex(text)", unhex),
];

const DIGITS: &[u8; 36] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";

fn spell(call: &Call, write: fn(i64, &mut Vec<u8>)) -> Result<Expr> {
    let args = vec![call.integer(0, &HiveType::BigInt)?];
    Ok(kernel(call.name, DataType::Utf8, args, move |arrays| {
        let values = arrays[0].as_primitive::<Int64Type>();
        written(values.len(), values.logical_nulls(), |row, out| {
            write(values.value(row), out)
        })
    }))
}

fn hex(call: &Call) -> Result<Expr> {
    let bytes = match &call.types[0] {
        ty if ty.is_integer() => return spell(call, |value, out| drop(write!(out, "{value:X}"))),
        DataType::Binary => call.arg(0),
        _ => call.call("binary", vec![call.text(0)?])?,
    };
    Ok(kernel("hex", DataType::Utf8, vec![bytes], |arrays| {
        let values = arrays[0].as_binary::<i32>();
        written(values.len(), values.logical_nulls(), |row, out| {
            let halves = values
                .value(row)
                .iter()
                .flat_map(|byte| [byte >> 4, byte & 15]);
            out.extend(halves.map(|half| DIGITS[usize::from(half)]));
        })
    }))
}

fn unhex(call: &Call) -> Result<Expr> {
    Ok(kernel(
        "unhex",
        DataType::Binary,
        vec![call.text(0)?],
        |arrays| {
            let (mut results, mut bytes) = (BinaryBuilder::new(), Vec::new());
            for text in arrays[0].as_string::<i32>() {
                bytes.clear();
                let read = text.and_then(|text| {
                    text.as_bytes().rchunks(2).rev().try_for_each(|pair| {
                        let next = |byte: u32, digit: &u8| {
                            Some(byte * 16 + char::from(*digit).to_digit(16)?)
                        };
                        bytes.push(pair.iter().try_fold(0, next)? as u8);
                        Some(())
                    })
                });
                results.append_option(read.map(|()| &bytes));
            }
            Ok(Arc::new(results.finish()))
        },
    ))
}

fn conv(call: &Call) -> Result<Expr> {
    let base = |at| call.integer(at, &HiveType::Int);
    Ok(kernel(
        "conv",
        DataType::Utf8,
        vec![call.text(0)?, base(1)?, base(2)?],
        |arrays| {
            let [from, to] = [1, 2].map(|at| arrays[at].as_primitive::<Int32Type>());
            let (mut results, mut buffer) = (StringBuilder::new(), [0; 65]);
            for ((text, from), to) in arrays[0].as_string::<i32>().iter().zip(from).zip(to) {
                let given = text.zip(from).zip(to);
                results.append_option(
                    given.and_then(|((text, from), to)| rebase(text, from, to, &mut buffer)),
                );
            }
            Ok(Arc::new(results.finish()))
        },
    ))
}

/// Reads as many digits as are valid. A negative base `to` asks for a signed result.
fn rebase<'a>(text: &str, from: i32, to: i32, buffer: &'a mut [u8; 65]) -> Option<&'a str> {
    let valid = |base: &u32| (2..=36).contains(base);
    let from = u32::try_from(from).ok().filter(valid)?;
    let base = u64::from(Some(to.unsigned_abs()).filter(valid)?);
    let digits = text
        .strip_prefix('-')
        .unwrap_or(text)
        .chars()
        .map_while(|c| c.to_digit(from));
    let mut value = digits.fold(0u64, |sum, digit| {
        sum.saturating_mul(from.into()).saturating_add(digit.into())
    });
    let (mut negative, high) = (text.starts_with('-'), (value as i64) < 0);
    if to > 0 && negative {
        (value, negative) = (if high { u64::MAX } else { value.wrapping_neg() }, false);
    } else if to < 0 && high {
        (value, negative) = (value.wrapping_neg(), true);
    }
    let mut at = buffer.len();
    while value > 0 || at == buffer.len() {
        at -= 1;
        buffer[at] = DIGITS[(value % base) as usize];
        value /= base;
    }
    if negative {
        at -= 1;
        buffer[at] = b'-';
    }
    str::from_utf8(&buffer[at..]).ok()
}
