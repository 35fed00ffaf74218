//! The types of numbers written in SQL.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use super::decimal::Digits;
use crate::error::{Error, Result};
use crate::types::MAX_PRECISION;
use crate::types::text::parse_decimal;

/// A number as Hive types it: `1` is INT, `1L` BIGINT, `1.10` DECIMAL(2,1) and `1e3` DOUBLE.
pub fn number(text: &str) -> Result<Expr> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let double = || digits.parse().ok().map(|x| ScalarValue::Float64(Some(x)));
    let long = || digits.parse().ok().map(|x| ScalarValue::Int64(Some(x)));
    let value = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "Y" => digits.parse().ok().map(|x| ScalarValue::Int8(Some(x))),
        "S" => digits.parse().ok().map(|x| ScalarValue::Int16(Some(x))),
        "L" => long(),
        "BD" => decimal(digits),
        "D" => double(),
        "" if digits.contains(['e', 'E']) => double(),
        "" => (digits.parse().ok().map(|x| ScalarValue::Int32(Some(x))))
            .or_else(long)
            .or_else(|| decimal(digits))
            .or_else(double),
        _ => None,
    };
    let invalid = || Error::invalid(format!("`{text}` is not a number that its type can hold"));
    value.map(lit).ok_or_else(invalid)
}

/// A DECIMAL constant without the zeros that end its fraction, if it has any.
pub fn trimmed(value: &ScalarValue) -> Option<Expr> {
    let &ScalarValue::Decimal128(Some(unscaled), precision, scale) = value else {
        return None;
    };
    let needed = Digits::in_value(unscaled, scale).scale as i8;
    let unscaled = unscaled / 10i128.pow((scale - needed).unsigned_abs().into());
    (needed < scale).then(|| lit(ScalarValue::Decimal128(Some(unscaled), precision, needed)))
}

/// The number in the narrowest decimal type that holds as many of its digits as any can.
fn decimal(digits: &str) -> Option<ScalarValue> {
    let mut scales = (0..=MAX_PRECISION as i8).rev();
    let (value, scale) =
        scales.find_map(|scale| Some((parse_decimal(digits, MAX_PRECISION, scale)?, scale)))?;
    let Digits { whole, scale } = Digits::in_value(value, scale);
    let (precision, scale) = ((whole + scale) as u8, scale as i8);
    Some(ScalarValue::Decimal128(
        parse_decimal(digits, precision, scale),
        precision,
        scale,
    ))
}
