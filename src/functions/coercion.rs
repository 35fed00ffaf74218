//! The type in which two values meet. Hive has one rule for results, one for comparisons and one
//! for UNION; each gives `None` where the two types do not mix.

use datafusion::arrow::datatypes::DataType;

use super::cast::NANOSECONDS;
use super::decimal::Digits;
use crate::types::HiveType;

/// The type of `if(c, a, b)`, COALESCE, CASE and IN. Text wins: `coalesce('01', 1)` is `01`.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let spelt = |ty: &DataType| ty.is_numeric() || is_time(ty);
    match (a, b) {
        (DataType::Utf8, other) | (other, DataType::Utf8) if spelt(other) => Some(DataType::Utf8),
        _ if a.is_nested() && b.is_nested() && a != b => {
            let [a, b] = [a, b].map(|ty| HiveType::from_arrow(ty).ok());
            Some(common_nested(&a?, &b?)?.to_arrow())
        }
        _ => of_one_kind(a, b),
    }
}

fn common_nested(a: &HiveType, b: &HiveType) -> Option<HiveType> {
    let common = |a: &HiveType, b: &HiveType| {
        HiveType::from_arrow(&common_type(&a.to_arrow(), &b.to_arrow())?).ok()
    };
    match (a, b) {
        (HiveType::Array(a), HiveType::Array(b)) => Some(HiveType::Array(common(a, b)?.into())),
        (HiveType::Map(a, x), HiveType::Map(b, y)) => {
            Some(HiveType::Map(common(a, b)?.into(), common(x, y)?.into()))
        }
        (HiveType::Struct(a), HiveType::Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|((name, a), (other, b))| {
                (name == other).then_some((name.clone(), common(a, b)?))
            });
            fields.collect::<Option<_>>().map(HiveType::Struct)
        }
        _ => None,
    }
}

/// The type in which `a < b` is decided. Text gives way: `'10' > 9` compares doubles.
pub fn comparison_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let countable = |ty: &DataType| {
        ty.is_numeric()
            || matches!(
                ty,
                DataType::Utf8 | DataType::Boolean | DataType::Timestamp(..)
            )
    };
    match (a, b) {
        (DataType::Utf8, time) | (time, DataType::Utf8) if is_time(time) => Some(time.clone()),
        _ => of_one_kind(a, b)
            .or_else(|| (countable(a) && countable(b)).then_some(DataType::Float64)),
    }
}

/// The type of a column of a UNION. Text mixes with nothing, and integers take a decimal's type.
pub fn union_type(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        (exact @ DataType::Decimal128(..), whole) | (whole, exact @ DataType::Decimal128(..))
            if whole.is_integer() =>
        {
            Some(exact.clone())
        }
        _ => of_one_kind(a, b),
    }
}

/// What all three rules agree on: NULL takes any type, and numbers and times widen.
fn of_one_kind(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        _ if a == b => a.clone(),
        _ if is_time(a) && is_time(b) => HiveType::Timestamp.to_arrow(),
        _ if !a.is_numeric() || !b.is_numeric() => return None,
        (DataType::Float64, _) | (_, DataType::Float64) => DataType::Float64,
        (DataType::Float32, _) | (_, DataType::Float32) => DataType::Float32,
        _ if a.is_integer() && b.is_integer() => {
            std::cmp::max_by_key(a, b, |ty| ty.primitive_width()).clone()
        }
        _ => Digits::of(a)?.max(Digits::of(b)?).to_type(0),
    })
}

/// Whether this is DATE or TIMESTAMP.
pub(super) fn is_time(ty: &DataType) -> bool {
    *ty == DataType::Date32 || *ty == NANOSECONDS || *ty == HiveType::Timestamp.to_arrow()
}
