//! Rounding. A double is rounded by the digits that it prints, so `round(1.005D, 2)` is 1.01.

use std::cmp::Ordering;
use std::fmt::Write;

use datafusion::arrow::array::{AsArray, Decimal128Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::arithmetic::number_type;
use super::cast::{longs, shared, wrap};
use super::decimal::{Digits, limit_of};
use super::{Call, Function, convert, kernel};
use crate::error::Result;
use crate::types::text::power_of_ten;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("round", 1..=2, "round(x[, places])", |call| {
        round(call, Mode::HalfUp)
    }),
    Function::new("bround", 1..=2, "bround(x[, places])", |call| {
        round(call, Mode::HalfEven)
    }),
    Function::new("floor", 1..=1, "floor(x)", |call| {
        whole(call, Mode::Floor, f64::floor)
    }),
    Function::new("ceil", 1..=1, "ceil(x)", |call| {
        whole(call, Mode::Ceiling, f64::ceil)
    }),
    Function::new("ceiling", 1..=1, "ceiling(x)", |call| {
        whole(call, Mode::Ceiling, f64::ceil)
    }),
];

#[derive(Clone, Copy)]
enum Mode {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    Down,
}

impl Mode {
    /// `value` without its last `digits` digits.
    fn drop_digits(self, value: i128, digits: i32) -> i128 {
        let Some(unit) = power_of_ten(digits.max(0) as usize) else {
            return 0;
        };
        let (kept, rest) = (value / unit, (value % unit).abs());
        let away = match (self, rest.cmp(&(unit - rest))) {
            (Self::Down, _) => false,
            (Self::Floor, _) => value < 0 && rest > 0,
            (Self::Ceiling, _) => value > 0 && rest > 0,
            (Self::HalfEven, Ordering::Equal) => kept % 2 != 0,
            (_, half) => half.is_ge(),
        };
        kept + if away { value.signum() } else { 0 }
    }

    /// An unscaled `value` of that `scale`, at the scale `places` or at 0 if that is negative.
    fn round(self, value: i128, scale: i32, places: i32) -> Option<i128> {
        let zeros = (places - scale).max(-places).max(0);
        match self.drop_digits(value, scale - places) {
            0 => Some(0),
            kept => kept.checked_mul(power_of_ten(zeros as usize)?),
        }
    }

    fn round_double(self, value: f64, places: i32, text: &mut String) -> Option<f64> {
        if !value.is_finite() {
            return Some(value);
        }
        text.clear();
        write!(text, "{:e}", value.abs()).ok()?;
        let (mantissa, exponent) = text.split_once('e')?;
        let digits = mantissa.bytes().filter(u8::is_ascii_digit);
        let scale = digits.clone().count() as i32 - 1 - exponent.parse::<i32>().ok()?;
        let unscaled = digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        let kept = self.drop_digits(
            if value < 0.0 { -unscaled } else { unscaled },
            scale - places,
        );
        text.clear();
        write!(text, "{kept}e{}", -places.min(scale)).ok()?;
        text.parse().ok()
    }
}

/// `trunc(number[, places])`, which rounds towards zero.
pub(super) fn truncate(call: &Call) -> Result<Expr> {
    let truncated = round(call, Mode::Down)?;
    match truncated.get_type(call.schema)? {
        ty @ DataType::Decimal128(..) => {
            convert(truncated, &ty, &DataType::Decimal128(38, 18), call.env.zone)
        }
        _ => Ok(truncated),
    }
}

fn round(call: &Call, mode: Mode) -> Result<Expr> {
    let places = match call.args.len() {
        1 => 0,
        _ => call.constant_integer(1)?.clamp(-400, 400) as i32,
    };
    let (name, ty) = (format!("{}[{places}]", call.name), number_type(call, 0)?);
    match Digits::of(&ty) {
        Some(_) if ty.is_integer() && places >= 0 => Ok(call.arg(0)),
        Some(_) if ty.is_integer() => {
            Ok(kernel(name, ty.clone(), vec![call.arg(0)], move |arrays| {
                let round = |x: i64| Some(mode.round(x.into(), 0, places)? as i64);
                Ok(wrap(&longs(&arrays[0])?.unary_opt(round), &ty))
            }))
        }
        Some(digits) => Ok(exact(
            name,
            call.arg(0),
            digits,
            places,
            places < digits.scale,
            mode,
        )),
        None => {
            let rounded = kernel(
                name,
                DataType::Float64,
                vec![call.double(0)?],
                move |arrays| {
                    let (values, mut text) =
                        (arrays[0].as_primitive::<Float64Type>(), String::new());
                    let rounded = values
                        .iter()
                        .map(|x| mode.round_double(x?, places, &mut text));
                    Ok(shared::<Float64Type>(rounded.collect()))
                },
            );
            convert(rounded, &DataType::Float64, &ty, call.env.zone)
        }
    }
}

fn whole(call: &Call, mode: Mode, op: fn(f64) -> f64) -> Result<Expr> {
    let ty = number_type(call, 0)?;
    if let Some(digits) = Digits::of(&ty).filter(|_| !ty.is_integer()) {
        return Ok(exact(
            call.name.to_owned(),
            call.arg(0),
            digits,
            0,
            true,
            mode,
        ));
    }
    Ok(kernel(
        call.name,
        DataType::Int64,
        vec![call.double(0)?],
        move |arrays| {
            let values = arrays[0].as_primitive::<Float64Type>();
            Ok(shared::<Int64Type>(values.unary(|x| op(x) as i64)))
        },
    ))
}

/// Rounds a decimal; the result has room for one more whole digit if there may be a `carry`.
fn exact(name: String, value: Expr, from: Digits, places: i32, carry: bool, mode: Mode) -> Expr {
    let places = places.min(38);
    let digits = Digits {
        whole: from.whole + i32::from(carry),
        scale: places.max(0),
    };
    let ty = digits.to_type(digits.scale);
    kernel(name, ty.clone(), vec![value], move |arrays| {
        let limit = limit_of(&ty);
        let round = |x| {
            mode.round(x, from.scale, places)
                .filter(|x| x.unsigned_abs() < limit)
        };
        let rounded: Decimal128Array = arrays[0].as_primitive::<Decimal128Type>().unary_opt(round);
        Ok(shared(rounded.with_data_type(ty.clone())))
    })
}
