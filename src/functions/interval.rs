//! Intervals, and arithmetic on dates and timestamps.
//!
//! An interval of years and months moves along the calendar. One of days and less is elapsed time,
//! as in Hive: a day is 24 hours even where clocks change.

use chrono::{Months, NaiveDate};
use datafusion::arrow::array::{ArrayRef, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, DurationMicrosecondType, IntervalUnit,
    IntervalYearMonthType, TimeUnit, TimestampMicrosecondType,
};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::arithmetic::Op;
use super::cast::shared;
use super::coercion::is_time;
use super::recipe::{Builder, Recipe};
use super::{Call, convert, kernel, null};
use crate::error::{Error, Result};
use crate::types::text::{MICROS_PER_DAY, MICROS_PER_SECOND, parse_decimal};
use crate::types::{HiveType, Zone, type_name};

const MONTHS: DataType = DataType::Interval(IntervalUnit::YearMonth);
const ELAPSED: DataType = DataType::Duration(TimeUnit::Microsecond);

type Micros = TimestampMicrosecondType;

/// `INTERVAL value unit`, where `unit` is from `year` to `second`, `year to month` or
/// `day to second`.
pub fn interval(value: Expr, unit: &str, schema: &DFSchema) -> Result<Expr> {
    let (builder, ty) = (Builder::Interval(unit.to_owned()), value.get_type(schema)?);
    Recipe::new(builder, Zone::UTC, [(&value, &ty)]).follow(|| build_interval(value, &ty, unit))
}

fn build_interval(value: Expr, from: &DataType, unit: &str) -> Result<Expr> {
    const MINUTE: i64 = 60 * MICROS_PER_SECOND;
    let unit = unit.to_ascii_lowercase();
    // What each field counts, with the marks that come between the fields.
    let (ty, sizes, marks): (_, &[i64], &str) = match unit.trim_end_matches('s') {
        "year" => (MONTHS, &[12], ""),
        "month" => (MONTHS, &[1], ""),
        "year to month" => (MONTHS, &[12, 1], "-"),
        "day" => (ELAPSED, &[MICROS_PER_DAY], ""),
        "hour" => (ELAPSED, &[60 * MINUTE], ""),
        "minute" => (ELAPSED, &[MINUTE], ""),
        "second" => (ELAPSED, &[MICROS_PER_SECOND], ""),
        "day to second" => (
            ELAPSED,
            &[MICROS_PER_DAY, 60 * MINUTE, MINUTE, MICROS_PER_SECOND],
            " ::",
        ),
        _ => {
            return Err(Error::invalid(format!(
                "`{unit}` is not a unit of an interval"
            )));
        }
    };
    let text = convert(value, from, &DataType::Utf8, Zone::UTC)?;
    if let Some(Some(constant)) = text.as_literal().and_then(|value| value.try_as_str())
        && parse(constant, sizes, marks).is_none()
    {
        return Err(Error::invalid(format!(
            "`{constant}` is not an interval in {unit}"
        )));
    }
    Ok(kernel(
        format!("interval[{unit}]"),
        ty.clone(),
        vec![text],
        move |arrays| {
            let counts = arrays[0]
                .as_string::<i32>()
                .iter()
                .map(|text| parse(text?, sizes, marks));
            Ok(match ty == MONTHS {
                true => shared::<IntervalYearMonthType>(
                    counts.map(|n| i32::try_from(n?).ok()).collect(),
                ),
                false => shared::<DurationMicrosecondType>(counts.collect()),
            })
        },
    ))
}

fn parse(text: &str, sizes: &[i64], marks: &str) -> Option<i64> {
    let text = text.trim();
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mut marks, mut total, mut limit) = (marks.chars(), 0i64, i64::MAX);
    for &size in sizes {
        let field;
        (field, rest) = marks
            .next()
            .map_or(Some((rest, "")), |mark| rest.split_once(mark))?;
        let amount = match size {
            MICROS_PER_SECOND => {
                let nanos = parse_decimal(field, 21, 9).filter(|nanos| nanos % 1000 == 0)?;
                (nanos / 1000) as i64
            }
            _ => field.parse::<i64>().ok()?.checked_mul(size)?,
        };
        total = total
            .checked_add(amount)
            .filter(|_| (0..limit).contains(&amount))?;
        limit = size;
    }
    Some(if text.starts_with('-') { -total } else { total })
}

/// `a + b` or `a - b`, where at least one is a date, a timestamp or an interval.
pub(super) fn arithmetic(call: &Call, op: Op) -> Result<Expr> {
    let (zone, sign) = (call.env.zone, if op == Op::Add { 1 } else { -1 });
    let (first, second) = if op == Op::Add && is_time(&call.types[1]) {
        (1, 0)
    } else {
        (0, 1)
    };
    let time = |at| call.cast(at, &HiveType::Timestamp);
    let (a, b, name) = (call.arg(first), call.arg(second), op.name());
    let timestamp = HiveType::Timestamp.to_arrow();
    Ok(match (&call.types[first], &call.types[second]) {
        (ty, DataType::Null) | (DataType::Null, ty) => null(ty)?,
        (&MONTHS, &MONTHS) => kernel(name, MONTHS, vec![a, b], move |arrays| {
            type T = IntervalYearMonthType;
            pairs::<T, T, T>(arrays, |a, b| a.checked_add(b.checked_mul(sign)?))
        }),
        (&ELAPSED, &ELAPSED) => kernel(name, ELAPSED, vec![a, b], move |arrays| {
            type T = DurationMicrosecondType;
            pairs::<T, T, T>(arrays, |a, b| a.checked_add(b.checked_mul(sign.into())?))
        }),
        (DataType::Date32, &MONTHS) => kernel(name, DataType::Date32, vec![a, b], move |arrays| {
            pairs::<Date32Type, IntervalYearMonthType, Date32Type>(arrays, |days, months| {
                add_months(days, months.checked_mul(sign)?)
            })
        }),
        (ty, &MONTHS) if is_time(ty) => {
            kernel(name, timestamp, vec![time(first)?, b], move |arrays| {
                pairs::<Micros, IntervalYearMonthType, Micros>(arrays, |micros, months| {
                    let days = micros.div_euclid(MICROS_PER_DAY) as i32;
                    let moved = add_months(days, months.checked_mul(sign)?)? - days;
                    micros.checked_add(i64::from(moved).checked_mul(MICROS_PER_DAY)?)
                })
            })
        }
        (ty, &ELAPSED) if is_time(ty) => {
            kernel(name, timestamp, vec![time(first)?, b], move |arrays| {
                pairs::<Micros, DurationMicrosecondType, Micros>(arrays, |local, elapsed| {
                    let utc = in_micros(zone, Zone::to_utc, local)?;
                    in_micros(
                        zone,
                        Zone::to_local,
                        utc.checked_add(elapsed.checked_mul(sign.into())?)?,
                    )
                })
            })
        }
        (a, b) if op == Op::Subtract && is_time(a) && is_time(b) => {
            kernel(name, ELAPSED, vec![time(0)?, time(1)?], move |arrays| {
                pairs::<Micros, Micros, DurationMicrosecondType>(arrays, |a, b| {
                    in_micros(zone, Zone::to_utc, a)?.checked_sub(in_micros(zone, Zone::to_utc, b)?)
                })
            })
        }
        (a, b) => {
            let (a, b) = (type_name(a), type_name(b));
            let error = call.invalid(format!("cannot mix {a} with {b}"));
            return Err(
                error.help("use date_add(day, n), or add an INTERVAL to a DATE or TIMESTAMP")
            );
        }
    })
}

fn pairs<A: ArrowPrimitiveType, B: ArrowPrimitiveType, T: ArrowPrimitiveType>(
    arrays: &[ArrayRef],
    op: impl Fn(A::Native, B::Native) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let pairs = arrays[0]
        .as_primitive::<A>()
        .iter()
        .zip(arrays[1].as_primitive::<B>());
    Ok(shared(
        pairs
            .map(|(a, b)| op(a?, b?))
            .collect::<PrimitiveArray<T>>(),
    ))
}

fn add_months(days: i32, months: i32) -> Option<i32> {
    let (date, step) = (
        NaiveDate::from_epoch_days(days)?,
        Months::new(months.unsigned_abs()),
    );
    let moved = if months < 0 {
        date.checked_sub_months(step)
    } else {
        date.checked_add_months(step)
    };
    Some(moved?.to_epoch_days())
}

/// One of a zone's conversions of seconds, for microseconds.
fn in_micros(zone: Zone, convert: fn(Zone, i64) -> Option<i64>, micros: i64) -> Option<i64> {
    let seconds = micros.div_euclid(MICROS_PER_SECOND);
    Some(micros + (convert(zone, seconds)? - seconds) * MICROS_PER_SECOND)
}
