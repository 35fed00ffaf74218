//! Exact decimal arithmetic, with Hive's precision and scale.
//!
//! A result is the exact one rounded half up to its scale, or NULL if it has too many digits.

use std::sync::Arc;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{Signed, ToPrimitive};
use datafusion::arrow::array::{ArrayRef, BooleanArray, Decimal128Array};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};

use super::arithmetic::Op;
use super::cast::{shared, wrap};
use crate::error::Result;
use crate::types::MAX_PRECISION;
use crate::types::text::{self, power_of_ten};

/// How many digits an exact type has before and after its point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Digits {
    pub whole: i32,
    pub scale: i32,
}

impl Digits {
    const MOST: i32 = MAX_PRECISION as i32;

    /// Those of a decimal or an integer type.
    pub fn of(ty: &DataType) -> Option<Self> {
        let (precision, scale) = match *ty {
            DataType::Int8 => (3, 0),
            DataType::Int16 => (5, 0),
            DataType::Int32 => (10, 0),
            DataType::Int64 => (19, 0),
            DataType::Decimal128(precision, scale) => (precision.into(), scale.into()),
            _ => return None,
        };
        Some(Self {
            whole: precision - scale,
            scale,
        })
    }

    /// Those that one unscaled value needs.
    pub fn in_value(mut value: i128, scale: i8) -> Self {
        let mut scale = i32::from(scale);
        while scale > 0 && value % 10 == 0 {
            (value, scale) = (value / 10, scale - 1);
        }
        let length = value.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1;
        Self {
            whole: (length - scale).max(0),
            scale,
        }
    }

    /// Enough for the values of both.
    pub fn max(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
        }
    }

    /// The decimal type, which beyond 38 digits gives up its scale as far as `least_scale`.
    pub fn to_type(self, least_scale: i32) -> DataType {
        let scale = self.scale.min((Self::MOST - self.whole).max(least_scale));
        DataType::Decimal128((self.whole + scale).clamp(1, Self::MOST) as u8, scale as i8)
    }
}

/// The type of `a op b`.
pub(super) fn result_type(op: Op, a: Digits, b: Digits) -> DataType {
    let both = a.max(b);
    let (whole, scale) = match op {
        Op::Add | Op::Subtract => (both.whole + 1, both.scale),
        Op::Multiply => (a.whole + b.whole + 1, a.scale + b.scale),
        Op::Divide => (a.whole + b.scale, (a.scale + b.whole + b.scale + 1).max(6)),
        Op::Remainder => (a.whole.min(b.whole), both.scale),
        Op::Modulo => (both.whole, both.scale),
    };
    Digits { whole, scale }.to_type(6)
}

/// `a op b` for each row, as the decimal type `to`.
pub(super) fn apply(op: Op, a: &Decimal128Array, b: &Decimal128Array, to: &DataType) -> ArrayRef {
    let scales = [a.scale().into(), b.scale().into(), scale_of(to)];
    let limit = limit_of(to);
    let results = a.iter().zip(b).map(|(a, b)| {
        let (a, b) = (a?, b?);
        let result = compute(op, a, b, scales)
            .or_else(|| compute(op, BigInt::from(a), BigInt::from(b), scales)?.to_i128())?;
        (result.unsigned_abs() < limit).then_some(result)
    });
    Arc::new(
        results
            .collect::<Decimal128Array>()
            .with_data_type(to.clone()),
    )
}

/// An integer that is tried first in a machine's width, and then without bounds.
trait Whole: Signed + Clone + PartialOrd {
    fn plus(self, other: Self) -> Option<Self>;
    fn times(self, other: Self) -> Option<Self>;
    fn power_of_ten(exponent: u32) -> Option<Self>;
}

impl Whole for i128 {
    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other).filter(|sum| *sum != Self::MIN)
    }

    fn times(self, other: Self) -> Option<Self> {
        self.checked_mul(other)
            .filter(|product| *product != Self::MIN)
    }

    fn power_of_ten(exponent: u32) -> Option<Self> {
        power_of_ten(exponent as usize)
    }
}

impl Whole for BigInt {
    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other)
    }

    fn times(self, other: Self) -> Option<Self> {
        Some(self * other)
    }

    fn power_of_ten(exponent: u32) -> Option<Self> {
        Some(Self::from(10).pow(exponent))
    }
}

fn compute<T: Whole>(op: Op, a: T, b: T, [left, right, scale]: [i32; 3]) -> Option<T> {
    if b.is_zero() && matches!(op, Op::Divide | Op::Remainder | Op::Modulo) {
        return None;
    }
    let common = left.max(right);
    let aligned = || {
        Some((
            shift(a.clone(), common - left)?,
            shift(b.clone(), common - right)?,
        ))
    };
    let exact = match op {
        Op::Multiply => return shift(a.times(b)?, scale - left - right),
        Op::Divide => {
            let places = scale - left + right;
            return Some(divide(
                shift(a, places.max(0))?,
                shift(b, (-places).max(0))?,
            ));
        }
        Op::Add => aligned().and_then(|(a, b)| a.plus(b))?,
        Op::Subtract => aligned().and_then(|(a, b)| a.plus(-b))?,
        Op::Remainder => aligned().map(|(a, b)| a % b)?,
        Op::Modulo => aligned().and_then(|(a, b)| Some((a % b.clone()).plus(b.clone())? % b))?,
    };
    shift(exact, scale - common)
}

/// `value` times ten to the power of `places`, rounded half up.
fn shift<T: Whole>(value: T, places: i32) -> Option<T> {
    match places {
        0 => Some(value),
        1.. => value.times(T::power_of_ten(places.unsigned_abs())?),
        _ => Some(divide(value, T::power_of_ten(places.unsigned_abs())?)),
    }
}

/// The quotient, rounded half up.
fn divide<T: Whole>(a: T, b: T) -> T {
    let (away, rest) = (a.signum() * b.signum(), (a.clone() % b.clone()).abs());
    let up = rest >= b.abs() - rest.clone();
    if up { a / b + away } else { a / b }
}

fn scale_of(ty: &DataType) -> i32 {
    Digits::of(ty).map_or(0, |digits| digits.scale)
}

/// The least unscaled value that is too large for a decimal type.
pub(super) fn limit_of(ty: &DataType) -> u128 {
    let precision = Digits::of(ty).map_or(0, |digits| digits.whole + digits.scale);
    10u128.pow(precision.unsigned_abs())
}

/// Unscaled `values` as BOOLEAN or as any numeric type; NULL where they do not fit.
pub(super) fn convert(values: &Decimal128Array, scale: i8, to: &DataType) -> Result<ArrayRef> {
    let unit = power_of_ten(scale.unsigned_abs().into()).unwrap_or(1);
    let spelt = |value| {
        let mut digits = Vec::new();
        text::write_decimal(value, scale, &mut digits);
        digits
    };
    Ok(match to {
        DataType::Boolean => Arc::new(BooleanArray::from_unary(values, |value| value != 0)),
        DataType::Float32 => {
            shared::<Float32Type>(values.unary_opt(|value| text::parse_float(spelt(value))))
        }
        DataType::Float64 => shared::<Float64Type>(values.unary_opt(|value| {
            // Dividing rounds correctly only while both numbers are exact as doubles.
            match value.unsigned_abs() < 1 << 53 && scale <= 22 {
                true => Some(value as i64 as f64 / unit as f64),
                false => text::parse_double(spelt(value)),
            }
        })),
        DataType::Decimal128(..) => {
            let (places, limit) = (scale_of(to) - i32::from(scale), limit_of(to));
            let fit = |value| shift(value, places).filter(|x: &i128| x.unsigned_abs() < limit);
            let fitted: Decimal128Array = values.unary_opt(fit);
            Arc::new(fitted.with_data_type(to.clone()))
        }
        _ => {
            let bound = 1i128 << (to.primitive_width().unwrap_or(8) * 8 - 1);
            let whole = |value: i128| Some(value / unit).filter(|x| (-bound..bound).contains(x));
            wrap(
                &values.unary_opt::<_, Int64Type>(|value| Some(whole(value)? as i64)),
                to,
            )
        }
    })
}

#[cfg(test)]
mod tests {
    use bigdecimal::{BigDecimal, RoundingMode};
    use datafusion::arrow::array::AsArray;
    use datafusion::arrow::datatypes::Decimal128Type;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn arithmetic_agrees_with_unbounded_decimals() {
        let mut random = StdRng::seed_from_u64(2);
        let mut operand = || {
            let precision = random.random_range(1..=38u8);
            let scale = random.random_range(0..=precision) as i8;
            let value = random.random::<i128>() % 10i128.pow(precision.into());
            let array = Decimal128Array::from(vec![value]);
            let array = array.with_precision_and_scale(precision, scale).unwrap();
            (array, BigDecimal::new(value.into(), scale.into()))
        };
        for _ in 0..500 {
            let ((a, x), (b, y)) = (operand(), operand());
            let mut expected = vec![
                (Op::Add, &x + &y),
                (Op::Subtract, &x - &y),
                (Op::Multiply, &x * &y),
            ];
            if y != 0 {
                expected.extend([(Op::Divide, &x / &y), (Op::Remainder, &x % &y)]);
            }
            for (op, exact) in expected {
                let digits = |array: &Decimal128Array| Digits {
                    whole: i32::from(array.precision()) - i32::from(array.scale()),
                    scale: array.scale().into(),
                };
                let ty = result_type(op, digits(&a), digits(&b));
                let rounded = exact.with_scale_round(scale_of(&ty).into(), RoundingMode::HalfUp);
                let unscaled = rounded.into_bigint_and_scale().0.to_i128();
                let expected = unscaled.filter(|value| value.unsigned_abs() < limit_of(&ty));
                let got = apply(op, &a, &b, &ty);
                let got = got.as_primitive::<Decimal128Type>().iter().next().unwrap();
                assert_eq!(got, expected, "{x} {op:?} {y}");
            }
        }
    }
}
