//! The `mask` functions, which hide the letters and digits of text, integers and dates.
//!
//! After the value and any count come optional constants: what to show for an upper-case letter, a
//! lower-case letter, a digit and any other character; then for a number's digit; then for a
//! date's day, month (from 0) and year (from 1900). -1 leaves that part as it is.

use std::ops::Range;

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::datatypes::{DataType, Date32Type, Int64Type};
use datafusion::logical_expr::Expr;

use super::rowwise::Rowwise;
use super::{Call, Function, cast, null};
use crate::error::{Error, Result};
use crate::types::HiveType;

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("mask", 1..=9, "mask(value[, upper, lower, digit, other])", |call| mask(call, 1, |_, size| 0..size)),
    Function::new("mask_first_n", 1..=7, "mask_first_n(value[, count, ...])", |call| mask(call, 2, |n, _| 0..n)),
    Function::new("mask_last_n", 1..=7, "mask_last_n(value[, count, ...])", |call| mask(call, 2, |n, size| size - n..size)),
    Function::new("mask_show_first_n", 1..=7, "mask_show_first_n(value[, count, ...])", |call| mask(call, 2, |n, size| n..size)),
    Function::new("mask_show_last_n", 1..=7, "mask_show_last_n(value[, count, ...])", |call| mask(call, 2, |n, size| 0..size - n)),
    Function::new("mask_hash", 1..=1, "mask_hash(text)", mask_hash),
];

fn mask_hash(call: &Call) -> Result<Expr> {
    match &call.types[0] {
        DataType::Utf8 => call.call("md5", call.args.clone()),
        other => null(other),
    }
}

fn number(call: &Call, at: usize, default: i64) -> Result<i64> {
    if at < call.args.len() {
        call.constant_integer(at)
    } else {
        Ok(default)
    }
}

fn character(call: &Call, at: usize, default: Option<char>) -> Result<Option<char>> {
    if let Some(text) = call.constant_text(at) {
        return Ok(text.chars().next().or(default));
    }
    let code = number(call, at, default.map_or(-1, |c| u32::from(c).into()))?;
    Ok(u32::try_from(code).ok().and_then(char::from_u32))
}

/// `hidden` gives the positions to hide from the count and the value's size; the options start at
/// argument `first`.
fn mask(call: &Call, first: usize, hidden: fn(usize, usize) -> Range<usize>) -> Result<Expr> {
    let count = if first > 1 {
        number(call, 1, 4)?.try_into().unwrap_or(0)
    } else {
        0
    };
    let hidden = move |size: usize| hidden(size.min(count), size);
    let options: Vec<_> = call.args[1..].iter().map(Expr::to_string).collect();
    let kernel = |value| Rowwise::new(call.name, [value]).capturing(options.join(", "));
    match &call.types[0] {
        DataType::Utf8 | DataType::Null => {
            let shown = |at, default| character(call, first + at, default);
            let (upper, lower) = (shown(0, Some('X'))?, shown(1, Some('x'))?);
            let (digit, other) = (shown(2, Some('n'))?, shown(3, None)?);
            Ok(kernel(call.text(0)?).text(move |row, out| {
                let hidden = hidden(row.text(0).chars().count());
                out.extend(row.text(0).chars().enumerate().map(|(at, c)| {
                    let shown = match c {
                        _ if !hidden.contains(&at) => None,
                        _ if c.is_uppercase() => upper,
                        _ if c.is_lowercase() => lower,
                        _ if c.is_numeric() => digit,
                        _ => other,
                    };
                    shown.unwrap_or(c)
                }));
                Some(())
            }))
        }
        ty if ty.is_integer() => {
            let digit = Some(number(call, first + 4, 1)?).filter(|digit| (0..10).contains(digit));
            let masked = kernel(call.cast(0, &HiveType::BigInt)?).value::<Int64Type>(move |row| {
                let value = row.integer(0);
                let size = value
                    .unsigned_abs()
                    .checked_ilog10()
                    .map_or(0, |places| places + 1);
                let hidden = hidden(size as usize);
                let digits = (0..size).map(|at| match hidden.contains(&(at as usize)) {
                    true => digit.unwrap_or(1) * value.signum(),
                    false => value / 10i64.pow(size - 1 - at) % 10,
                });
                Some(digits.fold(0, |number: i64, digit| {
                    number.wrapping_mul(10).wrapping_add(digit)
                }))
            });
            cast(
                masked,
                &DataType::Int64,
                &HiveType::from_arrow(ty)?,
                call.env.zone,
            )
        }
        DataType::Date32 => {
            let part = |at, default| {
                Ok::<_, Error>(u32::try_from(number(call, first + at, default)?).ok())
            };
            let (day, month, year) = (part(5, 1)?, part(6, 0)?, part(7, 0)?);
            Ok(kernel(call.arg(0)).value::<Date32Type>(move |row| {
                let date = NaiveDate::from_epoch_days(row.integer(0).try_into().ok()?)?;
                let year =
                    year.map_or(Some(date.year()), |year| 1900i32.checked_add_unsigned(year))?;
                let month = month.unwrap_or(date.month0()).checked_add(1)?;
                Some(
                    NaiveDate::from_ymd_opt(year, month, day.unwrap_or(date.day()))?
                        .to_epoch_days(),
                )
            }))
        }
        other => null(other),
    }
}
